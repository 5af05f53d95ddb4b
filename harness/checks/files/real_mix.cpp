#include "harness/checks/files/real_mix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "base/system.h"
#include "base/text.h"
#include "harness/checks/models/model_file.h"
#include "harness/record/file_mix.h"

namespace quantgate {
namespace {

/// The largest file spans 2 TB.
bool has_room_for_holes(const fs::path& folder) {
    if (!has_no_size_limits()) {
        return false;
    }
    const fs::path probe = folder / "probe";
    write_gguf(probe, {}, {{.hole = kMiB}});
    const FileFacts facts = facts_of(probe).value_or(FileFacts());
    return facts.on_disk < facts.size / 2;
}

/// llama.cpp takes time by the square of the tensors' count. So a vector, which is never quantized,
/// is written for its first layer alone. Returns the bytes that are left out.
double write_hollow(const RealModel& model, const Capabilities& build, const fs::path& path) {
    std::vector<GgufTensor> tensors;
    double left_out = 0;
    for (const auto& [layers, name, shape, type_name] : model.tensors) {
        const Type& type = build.type(type_name);
        const int64_t values =
            std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
        GgufTensor tensor{name, static_cast<uint32_t>(type.id), shape, {}, type.size_of(values)};
        tensors.insert(tensors.end(), layers.empty() ? 1 : 0, tensor);
        for (const int layer : layers) {
            if (shape.size() == 1 && type.id == kF32 && layer != layers.front()) {
                left_out += static_cast<double>(tensor.hole);
            } else {
                tensors.emplace_back(tensor).name = fmt::format("blk.{}.{}", layer, name);
            }
        }
    }
    write_gguf(path, metadata_for(model.architecture, model.keys), tensors);
    return left_out;
}

/// As publishers make their "L" and "XL" files.
Mix with_overrides(const std::string& preset) {
    return {.preset = preset,
            .output = "q8_0",
            .embedding = "q8_0",
            .tensors = {{"^blk\\.[0-3]\\.ffn_down", "q5_1"}}};
}

struct Planned {
    std::vector<TensorInfo> tensors;
    double bytes = 0;
};

/// A tensor's line has its name and its size, and ends in its new type if it gets one. Nothing if
/// the lines do not add up to the total that the log states.
std::optional<Planned> read_log(const std::string& log, const Gguf& source,
                                const Capabilities& build) {
    Planned planned;
    double stated = NAN;
    for (const std::string& line : split(log, '\n')) {
        if (const size_t total = line.find("quant size"); total != std::string::npos) {
            stated = std::strtod(&line[line.find('=', total) + 1], nullptr);
        }
        const size_t start = line.find("] ") + 2;
        const TensorInfo* tensor =
            line.starts_with('[') && line.find("size =") != std::string::npos
                ? source.find(line.substr(start, line.find(' ', start) - start))
                : nullptr;
        if (tensor == nullptr) {
            continue;
        }
        TensorInfo& own = planned.tensors.emplace_back(*tensor);
        if (const size_t open = line.rfind('('); line.ends_with(')')) {
            const auto type = std::ranges::find(
                build.types, line.substr(open + 1, line.size() - open - 2), &Type::name);
            own.type = type != build.types.end() ? type->id : own.type;
        }
        planned.bytes += static_cast<double>(build.type(own).size_of(own.elements));
    }
    const bool whole = planned.tensors.size() == source.tensors().size() &&
                       std::abs(planned.bytes / kMiB - stated) < 0.011;
    return whole ? std::optional(planned) : std::nullopt;
}

}  // namespace

Result perform(const RealMixJob& job, Workspace& space) {
    const TemporaryFolder folder(space.scratch / "hollow-");
    if (!has_room_for_holes(folder.path())) {
        return {
            .status = Status::skipped,
            .detail = "it needs sparse files in the cache, and no ulimit on files or addresses"};
    }
    const double left_out = write_hollow(job.model, space.build, folder.path() / "source");
    const Gguf source(folder.path() / "source");
    Result result;
    Sha256 logs;
    for (const MixWay& way : kMixWays) {
        if (way.overridden && (job.preset.ends_with("F16") || job.preset == "F32")) {
            continue;  // llama.cpp takes no patterns for these
        }
        const Mix recipe = way.overridden ? with_overrides(job.preset) : Mix{.preset = job.preset};
        protocol::QuantizeModel request = request_for(recipe, space.build);
        request.options.may_refuse = true;  // as for rows that the preset has no fallback for
        request.source = (folder.path() / "source").string();
        if (const TensorInfo& first = source.tensors().front(); way.has_imatrix) {
            request.imatrix[first.name].assign(first.shape[0], 1);  // whole, it would be gigabytes
        }
        space.worker.step("choosing types");
        const std::optional<std::string> log = space.worker.call(protocol::DryRun{request});
        logs.add(space.worker.call(protocol::LastLog()));
        if (!log) {
            result.mix.add(way, no_file(kRefused));
            continue;
        }
        const std::optional<Planned> planned = read_log(*log, source, space.build);
        if (!planned) {
            return {.status = Status::absent,
                    .detail = "the tensors in the dry run's log do not add up to its total"};
        }
        require_obeyed(recipe, source, planned->tensors, space.build);
        result.mix.add(way, mix_of(planned->tensors, space.build));
        result.edit<FileSizes>().*way.size = planned->bytes + left_out;
    }
    if (columns_of(result.figures).empty()) {
        return {.status = Status::absent,
                .detail = "llama_model_quantize does not offer the preset, or refuses the model"};
    }
    result.hashes = {{"types", sha256(result.mix.text())}, {"log", logs.finish()}};
    return result;
}

}  // namespace quantgate
