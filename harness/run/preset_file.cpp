#include "harness/run/preset_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "harness/worker/timesheet.h"
#include "quant/poison.h"

namespace quantgate {
namespace {

/// Gives back the memory of this process's read-only mappings of the file. They stay valid.
void release_mappings(const fs::path& path) {
    const std::string name = " " + fs::canonical(path).string();
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        char* start = nullptr;
        char* end = nullptr;
        if (line.ends_with(name) && line.find(" r--") == line.find(' ') &&
            std::sscanf(line.c_str(), "%p-%p", reinterpret_cast<void**>(&start),
                        reinterpret_cast<void**>(&end)) == 2) {
            madvise(start, end - start, MADV_DONTNEED);
        }
    }
}

/// Quantizes a tensor once for all the presets that give it the same type. The build still chooses
/// every type and writes the file.
class SharedTensors final : public RowQuantizer {
  public:
    SharedTensors(const Cache* cache, std::string code, const Gguf& source)
        : cache_(cache), code_(std::move(code)), source_(source) {}

    size_t quantize(const Rows& rows, Original original) override {
        // llama.cpp maps the source, and would end up holding all of it beside its own buffers.
        if (const size_t seen = values_seen_ += rows.values.size();
            seen % kReleaseEvery < rows.values.size()) {
            std::ranges::for_each(source_.paths(), release_mappings);
        }
        // Threaded quantizing comes in smaller pieces, and 8-bit types cost less than their hash.
        const bool shared = cache_ != nullptr && rows.values.size() >= 32768 &&
                            rows.out.size() < rows.values.size();
        const std::string key =
            !shared ? ""
                    : cache_key({"tensor", code_, fmt::format("{} {}", rows.type, rows.columns),
                                 as_chars(rows.importance), as_chars(rows.values)});
        if (const auto bytes = shared ? cache_->get(key) : std::nullopt) {
            return bytes->copy(rows.out.data(), rows.out.size());
        }
        // An uninitialised read then goes the same way on every machine. A small value keeps the
        // index that it becomes inside the quantizer's tables, where ggml notices it.
        poison_stack(8);
        const size_t size = original(rows);
        if (shared && size == rows.out.size()) {
            cache_->put(key, as_chars(rows.out));
        }
        return size;
    }

  private:
    static constexpr size_t kReleaseEvery = size_t{1} << 24;

    const Cache* cache_;
    std::string code_;
    const Gguf& source_;
    std::atomic<size_t> values_seen_ = 0;
};

WeightReader build_reader(const Gguf& file, const Offer& offer, Worker& worker) {
    return [&](const TensorInfo& tensor, int64_t first, std::span<float> out) {
        const Type& type = offer.type(static_cast<int>(tensor.type));
        worker.ggml().decode(
            type, &file.data(tensor, type.size_of(tensor.elements))[type.size_of(first)], out);
    };
}

}  // namespace

PresetFile::PresetFile(Worker& worker, const Subject& subject, const Offer& offer,
                       const std::string& name)
    : worker_(worker), subject_(subject), offer_(offer), folder_(subject.folder / "file-") {
    require_unchanged(subject.stamps);
    const std::string key = file_key(worker.target(), subject, offer, name);
    if (name == kReference || subject.uploads.contains(name)) {
        gguf_.emplace(name == kReference ? subject.spec.file : subject.uploads.at(name).path);
        identity_ = key;
        return;
    }
    const Cache& cache = *worker.target().cache;
    const fs::path path = folder_.path() / "model.gguf";
    worker.pulse().step("looking for the quantized file");
    if (!(identity_ = cache.fetch(key, path))) {
        if (!quantize(path, name)) {
            return;
        }
        identity_ = cache.adopt(key, path);
        if (fs::file_size(path) > cache.budget() / 1000) {  // smaller ones wait for the run's end
            cache.trim();
        }
    }
    gguf_.emplace(path);
}

bool PresetFile::quantize(const fs::path& target, const std::string& name) const {
    std::vector<ImportanceView> imatrix;
    for (const auto& [tensor, values] : subject_.imatrix) {
        imatrix.push_back({tensor.c_str(), values});
    }
    const Mix mix = subject_.mix(name) != nullptr ? *subject_.mix(name) : Mix{.preset = name};
    const auto id_of = [&](const std::string& type) {
        return type.empty() ? -1 : offer_.type(type).id;
    };
    std::vector<TensorOverride> overrides;
    for (const auto& [pattern, type] : mix.tensors) {
        overrides.push_back({pattern.c_str(), id_of(type)});
    }
    const Cache& cache = *worker_.target().cache;
    const bool room = 4e6 * subject_.megaweights < static_cast<double>(cache.budget());
    SharedTensors shared(room ? &cache : nullptr, offer_.fingerprints.quantizing, *subject_.file);
    Llama& llama = worker_.start().llama();
    worker_.pulse().step("quantizing");
    const BuildTime booked;
    return llama.quantize(
        subject_.spec.file.c_str(), target.c_str(),
        {offer_.presets.at(offer_.preset(mix.preset)), mix.pure, id_of(mix.output),
         id_of(mix.embedding), overrides, imatrix, worker_.threads(), &shared});
}

Llama& PresetFile::load(Settings settings) const {
    settings.context = settings.context > 0 ? settings.context : subject_.chunks.context;
    settings.threads = settings.threads > 0 ? settings.threads : worker_.threads();
    Llama& llama = worker_.start().llama();
    worker_.pulse().step("loading the model");
    const BuildTime booked;
    llama.load(gguf().paths().front().c_str(), settings);
    return llama;
}

WeightReader PresetFile::reader() const {
    return build_reader(gguf(), offer_, worker_);
}

std::string file_key(const Target& target, const Subject& subject, const Offer& offer,
                     const std::string& name) {
    const Mix* mix = subject.mix(name);
    Fields protocol = subject.protocol;
    return cache_key({"file", offer.fingerprints.quantizing, protocol["model"], protocol["imatrix"],
                      std::to_string(target.all_threads),
                      subject.uploads.contains(name) ? subject.uploads.at(name).sha256
                      : mix != nullptr               ? mix->description()
                                                     : name});
}

WeightReader source_reader(const Gguf& file, const Offer& offer, Worker& worker) {
    return [own = float_reader(file), builds = build_reader(file, offer, worker)](
               const TensorInfo& tensor, int64_t first, std::span<float> out) {
        (tensor.is_float() ? own : builds)(tensor, first, out);
    };
}

Result not_offered() {
    return {.status = Status::absent,
            .detail = "llama_model_quantize does not offer the preset, or a mix's overrides"};
}

}  // namespace quantgate
