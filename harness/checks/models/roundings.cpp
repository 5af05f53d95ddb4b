#include "harness/checks/models/roundings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <Eigen/Core>

#include "model/kinship.h"
#include "quant/random.h"

namespace quantgate {
namespace {

/// What the columns and the rows of a tensor stand for.
enum class Axis { fixed, stream, values, heads, hidden };

/// A large model has a few inputs that are far larger than the rest, which is what an imatrix is
/// for. So here some grow where they are made, and shrink again in the weights that read them.
enum class Inputs { none, attention, feed_forward, hidden };
constexpr int kOneOutlierIn = 16;
constexpr float kOutlierSize = 4;

struct Role {
    Axis across;
    Axis down;
    Inputs reads = Inputs::none;
    Inputs makes = Inputs::none;
};

const std::map<std::string, Role> kRoles = {
    {"token_embd.weight", {Axis::stream, Axis::fixed}},
    {"output.weight", {Axis::stream, Axis::fixed}},
    {"output_norm.weight", {Axis::stream, Axis::fixed}},
    {"rope_freqs.weight", {Axis::fixed, Axis::fixed}},
    {"attn_norm.weight", {Axis::stream, Axis::fixed, Inputs::none, Inputs::attention}},
    {"attn_q.weight", {Axis::stream, Axis::fixed, Inputs::attention}},
    {"attn_k.weight", {Axis::stream, Axis::fixed, Inputs::attention}},
    {"attn_v.weight", {Axis::stream, Axis::values, Inputs::attention}},
    {"attn_output.weight", {Axis::heads, Axis::stream}},
    {"ffn_norm.weight", {Axis::stream, Axis::fixed, Inputs::none, Inputs::feed_forward}},
    {"ffn_gate.weight", {Axis::stream, Axis::hidden, Inputs::feed_forward}},
    {"ffn_up.weight", {Axis::stream, Axis::hidden, Inputs::feed_forward, Inputs::hidden}},
    {"ffn_down.weight", {Axis::hidden, Axis::stream, Inputs::hidden}}};

std::vector<float> growth_of(Inputs inputs, int64_t size, int layer, int number) {
    Random random(number, fmt::format("outliers {} {}", static_cast<int>(inputs), layer));
    std::vector<float> factors(size, 1);
    for (float& factor : factors) {
        factor = inputs != Inputs::none && random.next() % kOneOutlierIn == 0 ? kOutlierSize : 1;
    }
    return factors;
}

/// For each place along the axis, the one that it is filled from. Values stay within their head,
/// and move alike in all of a layer's heads.
std::vector<int64_t> order_of(Axis axis, int64_t size, int64_t head, int layer, int number) {
    const int64_t span = axis == Axis::values || axis == Axis::heads ? head
                         : axis == Axis::fixed                       ? 1
                                                                     : size;
    Random random(number, axis == Axis::stream   ? "stream"
                          : axis == Axis::hidden ? "hidden " + std::to_string(layer)
                                                 : "head " + std::to_string(layer));
    std::vector<int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = span - 1; i > 0; --i) {
        std::swap(order[i], order[random.next() % (i + 1)]);
    }
    for (int64_t i = span; i < size; ++i) {
        order[i] = order[i - span] + span;
    }
    return order;
}

template <typename Number> void store_as(const std::vector<float>& values, char* out) {
    const std::vector<Number> numbers(values.begin(), values.end());
    std::ranges::copy(as_chars(numbers), out);
}

/// The bytes of the model, with other values in each tensor.
std::string rewritten(const Gguf& model,
                      const std::function<std::vector<float>(const TensorInfo&)>& values_of) {
    std::string bytes = read_file(model.paths().front());
    char* data = bytes.data() + bytes.size() - model.data_size(0);
    for (const TensorInfo& tensor : model.tensors()) {
        (tensor.type == kTypeF32 ? store_as<float>
         : tensor.type == kTypeF16
             ? store_as<Eigen::half>
             : store_as<Eigen::bfloat16>)(values_of(tensor), data + tensor.offset);
    }
    return bytes;
}

/// With its units in another order, and some of them larger. The imatrix follows.
std::vector<float> shuffled(const Gguf& model, const TensorInfo& tensor, int number,
                            Imatrix& imatrix) {
    const int64_t head =
        model.find("blk.0.attn_output.weight")->shape[0] /
        static_cast<int64_t>(hyperparameter(model, "attention.head_count").value_or(1));
    const auto [across, down, reads, makes] = kRoles.at(tensor.role());
    const int64_t width = tensor.shape[0];
    const bool is_norm = tensor.shape[1] == 1;
    const auto columns = order_of(across, width, head, tensor.layer(), number);
    const auto rows = order_of(down, tensor.shape[1], head, tensor.layer(), number);
    const auto read = growth_of(reads, width, tensor.layer(), number);
    const auto made = growth_of(makes, tensor.shape[is_norm ? 0 : 1], tensor.layer(), number);
    const std::vector<float> old = model.floats(tensor);
    std::vector<float> values(old.size());
    for (int64_t row = 0; row < tensor.shape[1]; ++row) {
        for (int64_t i = 0; i < width; ++i) {
            values[row * width + i] =
                old[rows[row] * width + columns[i]] * made[is_norm ? i : row] / read[i];
        }
    }
    if (const auto entry = imatrix.find(tensor.name); entry != imatrix.end()) {
        const auto own = entry->second;
        for (int64_t i = 0; i < width; ++i) {
            entry->second.at(i) = own.at(columns[i]) * read[i] * read[i];
        }
    }
    return values;
}

/// The source's values, with each row's errors added to them or taken from them by chance.
std::vector<float> with_errors(const OpenModel& file, const TensorInfo& tensor, int number) {
    std::vector<float> values = file.source().floats(tensor);
    std::vector<float> rounded(values.size());
    file.reader()(*file.gguf().find(tensor.name), 0, rounded);
    Random random(number, tensor.name);
    for (int64_t first = 0; first < tensor.elements; first += tensor.shape[0]) {
        const float sign = (random.next() & 1) != 0 ? 1 : -1;
        for (int64_t i = first; i < first + tensor.shape[0]; ++i) {
            values[i] += sign * (rounded[i] - values[i]);
        }
    }
    return values;
}

}  // namespace

bool can_be_shuffled(const Gguf& model) {
    return model.text("general.architecture") == "llama" && model.paths().size() == 1 &&
           model.find("blk.0.attn_output.weight") != nullptr &&
           !model.is_array("llama.attention.head_count") &&
           std::ranges::all_of(model.tensors(), [](const TensorInfo& tensor) {
               return tensor.is_float() && kRoles.contains(tensor.role());
           });
}

Result perform(const RoundingJob& job, Workspace& space) {
    const ScoreJob& scoring = job.scoring;
    const TemporaryFolder folder(space.scratch / "rounding-");
    const OpenModel original({.source = scoring.file.source, .imatrix = scoring.file.imatrix},
                             space);
    Imatrix imatrix = original.imatrix();
    ModelFile file = scoring.file;
    file.source = store_input(folder.path() / "source.gguf",
                              rewritten(original.source(), [&](const TensorInfo& tensor) {
                                  return shuffled(original.source(), tensor, job.number, imatrix);
                              }));
    if (file.imatrix) {
        file.imatrix = store_input(folder.path() / "imatrix", wire::encode(imatrix));
    }
    // Nothing of such a file is worth keeping but the answer.
    const Cache own_cache(folder.path() / "cache", 0);
    Workspace apart{space.worker,  space.target,  space.build,   own_cache,
                    space.scratch, space.threads, space.progress};
    const OpenModel model(file, apart);
    if (!model.offered()) {
        return not_offered(file);
    }
    const InputFile noisy = store_input(folder.path() / "noisy.gguf",
                                        rewritten(model.source(), [&](const TensorInfo& tensor) {
                                            return with_errors(model, tensor, job.number);
                                        }));
    const OpenModel scored({.source = noisy}, apart);
    scored.load(scoring.settings);
    const Chunks chunks = read_chunks(scoring.text, scoring.range.last);
    ReferenceReader reference(scoring.reference, original.source(), chunks, space);
    const ChunkDecoder decoder{space.worker, chunks, scoring.text.batch, original.source()};
    std::vector<double> losses;
    for (int i = 0; i < std::min(kChunksOfARounding, scoring.range.last); ++i) {
        const int index = (job.number * kChunksOfARounding + i) % scoring.range.last;
        int row = 0;
        decoder.decode(index, [&](const Logits& rows, int /*first*/) {
            for (size_t j = 0; j < rows.rows(); ++j) {
                losses.push_back(reference.score(index, row++, rows.row(j)).kld);
            }
            return true;
        });
    }
    const double kld =
        std::reduce(losses.begin(), losses.end()) / static_cast<double>(losses.size());
    if (std::isnan(kld)) {
        throw BuildFailure({"non-finite value", "a logit is NaN or infinite"});
    }
    return {.control = {.roundings = {std::max(kld, 1e-12)}}};
}

}  // namespace quantgate
