#include "harness/worker/worker.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

void prepare_environment(const Target& target) {
    std::vector<std::string> names;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        names.emplace_back(*entry, std::string_view(*entry).find('='));
    }
    for (const std::string& name : names) {
        if ((name.starts_with("LLAMA_") || name.starts_with("GGML_")) &&
            !name.ends_with("_DEVICES")) {
            unsetenv(name.c_str());
        }
    }
    setenv("GGML_NO_BACKTRACE", "1", 1);  // or an abort starts gdb
    // Grid set-up must start no OpenMP threads, which would not survive the fork. Graphs name their
    // own thread counts, and often have more threads than there are cores.
    setenv("OMP_NUM_THREADS", "1", 1);
    setenv("OMP_WAIT_POLICY", "passive", 1);
    if (target.on_cpu()) {
        setenv("GGML_DISABLE_VULKAN", "1", 1);  // saves starting a driver in every case
    }
}

/// Builds share SONAMEs but not struct layouts: the wrong library would run, and mislead.
void check_loaded_files(const Build& build) {
    std::vector<fs::path> loaded;
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* list) {
            static_cast<std::vector<fs::path>*>(list)->emplace_back(info->dlpi_name);
            return 0;
        },
        &loaded);
    for (const fs::path& file : loaded) {
        const std::string name = file.filename();
        const auto same = [&](const fs::path& library) { return fs::equivalent(library, file); };
        if ((name.starts_with("libggml") || name.starts_with("libllama.")) &&
            std::ranges::none_of(build.libraries, same)) {
            throw Error("{} was loaded, but is no part of the build {}; check LD_PRELOAD and "
                        "LD_LIBRARY_PATH",
                        file.string(), build.root.string());
        }
    }
}

}  // namespace

Worker::Worker(const Target& target, Pulse& pulse) : target_(target), pulse_(pulse) {
    pulse.step("loading the build");
    prepare_environment(target);
    void* library = dlopen(target.adapter.path.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) {
        throw Error("cannot load the build {}: {}", target.build.root.string(), dlerror());
    }
    adapter_ =
        reinterpret_cast<decltype(&quantgate_adapter)>(dlsym(library, "quantgate_adapter"))();
    adapter_->ggml();
    require_unchanged(target.build.stamps);
}

std::string Worker::start_backends() {
    pulse_.step("starting the device");
    std::string lines =
        adapter_->start(target_.build.backend_folder.c_str(), target_.cpu_library.c_str());
    for (const auto& [name, path] : target_.build.cpu_variants()) {
        // ggml asks each variant in the same way; the answer's own code runs on any CPU.
        void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
        const auto score = reinterpret_cast<int (*)()>(
            library != nullptr ? dlsym(library, "ggml_backend_score") : nullptr);
        lines += score != nullptr && score() > 0 ? name + "\tother\ta CPU variant\n" : "";
        if (library != nullptr) {
            dlclose(library);
        }
    }
    return lines;
}

Adapter& Worker::start() {
    if (!std::exchange(started_, true)) {
        pulse_.step("starting the device");
        const char* lines =
            adapter_->start(target_.build.backend_folder.c_str(), target_.cpu_library.c_str());
        if (!adapter_->select(target_.device.c_str())) {
            if (!target_.cpu_library.empty()) {
                throw Error("this CPU cannot run {}", target_.cpu_library.filename().string());
            }
            std::vector<std::string> names;
            std::ranges::transform(parse_devices(lines), std::back_inserter(names), &Device::name);
            throw Error("the build has no device '{}'; it has: {}", target_.device,
                        names.empty() ? "none, as no CPU backend is beside its libraries"
                                      : first_few(names, 16));
        }
        check_loaded_files(target_.build);
        require_unchanged(target_.build.stamps);
    }
    return *adapter_;
}

std::vector<Device> parse_devices(const std::string& lines) {
    std::vector<Device> devices;
    for (const std::string& line : split(lines, '\n')) {
        std::vector<std::string> cells = split(line, '\t');
        cells.resize(3);
        devices.push_back({cells[0], cells[1] == "gpu", cells[2]});
    }
    return devices;
}

}  // namespace quantgate
