#include "harness/worker/worker.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "harness/worker/timesheet.h"

namespace quantgate {
namespace {

/// For starting, and for a type's grids. IQ1's take up to 15 s.
unsigned set_up_time_limit(const Target& target) {
    constexpr unsigned kSeconds = 120;
    return std::max(kSeconds, target.time_limit_for(kSeconds));
}

/// Builds share SONAMEs but not struct layouts: the wrong library would run, and mislead.
void check_loaded_files(const Target& target, const std::vector<protocol::LoadedFile>& loaded) {
    const Build& build = target.build;
    for (const protocol::LoadedFile& file : loaded) {
        const auto same = [&](const fs::path& library) {
            return target.remote ? fs::path(file.path).parent_path().filename() ==
                                       fs::path(target.remote->path()).filename()
                                 : fs::equivalent(library, file.path);
        };
        if (!library_name(file.path).empty() && std::ranges::none_of(build.libraries, same)) {
            throw Error("{} was loaded, but is no part of the build {}; check LD_PRELOAD and "
                        "LD_LIBRARY_PATH",
                        file.path, build.root.string());
        }
    }
}

}  // namespace

Worker::Worker(const Target& target) try
    : target_(target), connection_(target.launch(), set_up_time_limit(target)) {
    if (target.remote) {
        remote_.emplace(connection_, *target.remote);
    }
    require_unchanged(target.build.stamps);
} catch (const Error& error) {
    throw Error("cannot load the build {}: {}", target.build.root.string(), error.what());
}

void Worker::prepare(const Type& type, int threads) {
    end_session();
    const std::string stage = connection_.stage();
    const unsigned time_limit = connection_.time_limit();
    step("setting up " + type.name);
    connection_.set_time_limit(set_up_time_limit(target_));
    connection_.prepare(type.id, threads);
    book();
    connection_.set_time_limit(time_limit);
    step(stage);
}

void Worker::end_session() {
    started_ = false;
    connection_.end_session();
    if (on_gpu_ && on_gpu_->connection_.has_failed()) {
        on_gpu_->has_model_ = false;
        on_gpu_->end_session();
    } else if (on_gpu_ && std::exchange(on_gpu_->has_model_, false)) {
        on_gpu_->connection_.call(protocol::CloseModel());
    }
    if (on_gpu_) {
        on_gpu_->connection_.forget_words();
    }
}

void Worker::book() const {
    book_build_time(connection_.last_seconds());
}

std::vector<Device> Worker::start_backends() {
    step("starting the device");
    return connection_.call(
        protocol::StartBackends{target_.backend_folder(), target_.place_of(target_.cpu_library)});
}

std::vector<Device> Worker::list_devices() {
    std::vector<Device> devices = start_backends();
    for (const auto& [name, path] : target_.build.cpu_variants()) {
        if (connection_.call(protocol::ProbeVariant{target_.place_of(path)})) {
            devices.push_back({name, false, "a CPU variant"});
        }
    }
    return devices;
}

void Worker::start() {
    if (std::exchange(started_, true)) {
        return;
    }
    const std::string stage = connection_.stage();
    const std::vector<Device> devices = start_backends();
    if (!connection_.call(protocol::SelectDevice{target_.device})) {
        if (!target_.cpu_library.empty()) {
            throw Error("this CPU cannot run {}", target_.cpu_library.filename().string());
        }
        std::vector<std::string> names;
        std::ranges::transform(devices, std::back_inserter(names), &Device::name);
        throw Error("the build has no device '{}'; it has: {}", target_.device,
                    names.empty() ? "none, as no CPU backend is beside its libraries"
                                  : first_few(names, 16));
    }
    check_loaded_files(target_, connection_.call(protocol::ListLoadedFiles{!kOnWindows}));
    require_unchanged(target_.build.stamps);
    connection_.forget_words();
    step(stage);
}

std::vector<protocol::LoadedFile> Worker::loaded_files() {
    return started().connection_.call(protocol::ListLoadedFiles{!kOnWindows});
}

Quantized Worker::quantize(const QuantizerCall& call) {
    return connection_.call(protocol::QuantizeRows{call});
}

std::vector<char> Worker::encode(const Type& type, std::span<const float> values) {
    const std::string_view bytes = as_chars(values);
    return type.id == kF32 ? std::vector<char>(bytes.begin(), bytes.end())
                           : connection_.call(protocol::Encode{type.id, values});
}

bool Worker::decode(const Type& type, const char* data, std::span<float> out) {
    if (type.id == kF32) {
        std::memcpy(out.data(), data, out.size_bytes());
        return true;
    }
    const std::lock_guard lock(decoding_);
    const int64_t most =
        std::max<int64_t>(1, static_cast<int64_t>(protocol::kBulkValues) / type.block) * type.block;
    bool intact = true;
    for (int64_t first = 0; first < std::ssize(out); first += most) {
        const int64_t count = std::min(most, std::ssize(out) - first);
        const protocol::Decoded decoded = connection_.call(
            protocol::Dequantize{type, {data + type.size_of(first), type.size_of(count)}});
        std::ranges::copy(decoded.values.first(std::min<size_t>(count, decoded.values.size())),
                          out.begin() + first);
        intact &= decoded.guards_intact;
    }
    return intact;
}

std::vector<char> Worker::validate(const Type& type, std::span<const char> data, size_t piece) {
    return connection_.call(protocol::Validate{type.id, data, piece});
}

Computed Worker::compute(const Graph& graph) {
    return started().connection_.call(protocol::Compute{graph});
}

Worker& Worker::started() {
    if (target_.on_cpu()) {
        start();
        return *this;
    }
    if (!on_gpu_ || (!on_gpu_->connection_.alive() && !on_gpu_->connection_.has_failed())) {
        on_gpu_ = std::make_unique<Worker>(target_);
    }
    on_gpu_->connection_.set_time_limit(connection_.time_limit());
    on_gpu_->step(connection_.stage());
    on_gpu_->start();
    return *on_gpu_;
}

}  // namespace quantgate
