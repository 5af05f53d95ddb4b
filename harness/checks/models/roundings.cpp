#include "harness/checks/models/roundings.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <Eigen/Core>

#include "model/kinship.h"
#include "quant/random.h"

namespace quantgate {
namespace {

/// What the columns and the rows of a tensor stand for.
enum class Axis { fixed, stream, values, heads, hidden };

const std::map<std::string, std::pair<Axis, Axis>> kAxes = {
    {"token_embd.weight", {Axis::stream, Axis::fixed}},
    {"output.weight", {Axis::stream, Axis::fixed}},
    {"output_norm.weight", {Axis::stream, Axis::fixed}},
    {"rope_freqs.weight", {Axis::fixed, Axis::fixed}},
    {"attn_norm.weight", {Axis::stream, Axis::fixed}},
    {"attn_q.weight", {Axis::stream, Axis::fixed}},
    {"attn_k.weight", {Axis::stream, Axis::fixed}},
    {"attn_v.weight", {Axis::stream, Axis::values}},
    {"attn_output.weight", {Axis::heads, Axis::stream}},
    {"ffn_norm.weight", {Axis::stream, Axis::fixed}},
    {"ffn_gate.weight", {Axis::stream, Axis::hidden}},
    {"ffn_up.weight", {Axis::stream, Axis::hidden}},
    {"ffn_down.weight", {Axis::hidden, Axis::stream}}};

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

/// The bytes of the model with its units in another order. The imatrix is given that order too.
std::string shuffled(const Gguf& model, int number, Imatrix& imatrix) {
    std::string bytes = read_file(model.paths().front());
    char* data = bytes.data() + bytes.size() - model.data_size(0);
    const int64_t head =
        model.find("blk.0.attn_output.weight")->shape[0] /
        static_cast<int64_t>(hyperparameter(model, "attention.head_count").value_or(1));
    for (const TensorInfo& tensor : model.tensors()) {
        const auto [across, down] = kAxes.at(tensor.role());
        const auto columns = order_of(across, tensor.shape[0], head, tensor.layer(), number);
        const std::string_view old = model.float_data(tensor);
        const size_t size = old.size() / tensor.elements;
        char* out = data + tensor.offset;
        for (const int64_t row : order_of(down, tensor.shape[1], head, tensor.layer(), number)) {
            for (const int64_t column : columns) {
                out = std::copy_n(&old[(row * tensor.shape[0] + column) * size], size, out);
            }
        }
        if (const auto entry = imatrix.find(tensor.name); entry != imatrix.end()) {
            std::ranges::transform(
                columns, entry->second.begin(),
                [own = entry->second](int64_t column) { return own.at(column); });
        }
    }
    return bytes;
}

template <typename Number> void store_as(const std::vector<float>& values, char* out) {
    const std::vector<Number> numbers(values.begin(), values.end());
    std::ranges::copy(as_chars(numbers), out);
}

/// The bytes of the file's source, with each row's errors added to it or taken from it by chance.
std::string with_errors_of(const OpenModel& file, int number) {
    const Gguf& source = file.source();
    std::string bytes = read_file(source.paths().front());
    char* data = bytes.data() + bytes.size() - source.data_size(0);
    for (const TensorInfo& tensor : source.tensors()) {
        std::vector<float> values = source.floats(tensor);
        std::vector<float> rounded(values.size());
        file.reader()(*file.gguf().find(tensor.name), 0, rounded);
        Random random(number, tensor.name);
        for (int64_t first = 0; first < tensor.elements; first += tensor.shape[0]) {
            const float sign = (random.next() & 1) != 0 ? 1 : -1;
            for (int64_t i = first; i < first + tensor.shape[0]; ++i) {
                values[i] += sign * (rounded[i] - values[i]);
            }
        }
        (tensor.type == kTypeF32   ? store_as<float>
         : tensor.type == kTypeF16 ? store_as<Eigen::half>
                                   : store_as<Eigen::bfloat16>)(values, data + tensor.offset);
    }
    return bytes;
}

}  // namespace

bool can_be_shuffled(const Gguf& model) {
    return model.text("general.architecture") == "llama" && model.paths().size() == 1 &&
           model.find("blk.0.attn_output.weight") != nullptr &&
           !model.is_array("llama.attention.head_count") &&
           std::ranges::all_of(model.tensors(), [](const TensorInfo& tensor) {
               return tensor.is_float() && kAxes.contains(tensor.role());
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
                              shuffled(original.source(), job.number, imatrix));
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
    const InputFile noisy =
        store_input(folder.path() / "noisy.gguf", with_errors_of(model, job.number));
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
