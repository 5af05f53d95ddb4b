#pragma once

#include <Eigen/Core>

#include "harness/run/capabilities.h"
#include "harness/worker/worker.h"
#include "model/gguf.h"

namespace quantgate {

/// A row's place along a tensor's three outer axes.
using RowIndex = std::array<int64_t, 3>;

/// Reads the tensors of a node. Weights come from the file, and blocks go through the build's plain
/// decoders, which share no code with its kernels.
class NodeReader {
  public:
    NodeReader(const Gguf& file, Worker& decoder, const Capabilities& build)
        : file_(file), decoder_(decoder), build_(build) {}

    /// False if a type has no decoder, or the file lacks the weights.
    [[nodiscard]] bool can_read(const Node& node) const;

    [[nodiscard]] std::string_view bytes(const NodeTensor& tensor) const;
    [[nodiscard]] Type type(const NodeTensor& tensor) const;

    /// A column for each of `count` rows. An index past an axis wraps, as in broadcasting.
    [[nodiscard]] Eigen::ArrayXXf rows(const NodeTensor& tensor, RowIndex first,
                                       int64_t count) const;
    [[nodiscard]] Eigen::ArrayXd row(const NodeTensor& tensor, const RowIndex& index) const {
        return rows(tensor, index, 1).cast<double>();
    }

    /// Of a type without blocks.
    [[nodiscard]] float value(const NodeTensor& tensor, int64_t column,
                              const RowIndex& index) const;

    /// "q4_0 [576, 576]  blk.0.attn_q.weight".
    [[nodiscard]] std::string describe(const NodeTensor& tensor) const;

  private:
    const Gguf& file_;
    Worker& decoder_;
    const Capabilities& build_;
};

/// Where the row starts, in bytes.
int64_t offset_of(const NodeTensor& tensor, const RowIndex& index);

/// All the rows, or so many that include the first and the last.
std::vector<RowIndex> some_rows(const Extent& extent, int64_t most);

}  // namespace quantgate
