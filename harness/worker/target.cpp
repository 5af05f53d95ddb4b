#include "harness/worker/target.h"

#include <algorithm>

#include "base/folders.h"
#include "base/system.h"

namespace quantgate {
namespace {

using Variables = std::map<std::string, std::string>;

bool changes_results(const std::string& name) {
    return (name.starts_with("LLAMA_") || name.starts_with("GGML_")) &&
           !name.ends_with("_DEVICES") && name != "GGML_NO_BACKTRACE";
}

/// What quantgate and the user set for the build, on whichever machine it runs.
Variables settings_for(const Target& target) {
    // Grid set-up must start no OpenMP threads, which would not survive the fork. Graphs name their
    // own thread counts, and often have more threads than there are cores.
    Variables values = {{"OMP_NUM_THREADS", "1"},
                        {"OMP_WAIT_POLICY", "passive"},
                        {"GGML_NO_BACKTRACE", "1"}};  // or an abort starts gdb
    if (target.on_cpu()) {
        values["GGML_DISABLE_VULKAN"] = "1";  // saves starting a driver in every case
    }
    if (target.lavapipe) {
        values.merge(target.lavapipe->variables());
    }
    for (const auto& [name, value] : target.variables) {
        values[name] = value;
    }
    return values;
}

void add_windows_settings(const Target& target, Variables& values) {
    std::string& search = values[kOnWindows ? "PATH" : "WINEPATH"];
    for (const fs::path& folder : target.program.library_folders) {
        search.insert(0, folder.string() + ";");
    }
    if (!kOnWindows) {
        const fs::path prefix = data_folder() / "wine";
        std::error_code ignored;
        fs::create_directories(data_folder(), ignored);
        values["LC_ALL"] = "C.UTF-8";  // Wine reads the names of files by it
        // Without the overrides, a new prefix asks whether to install Mono and Gecko.
        values.insert({{"WINEPREFIX", prefix.string()},
                       {"WINEDEBUG", "-all,err+module"},
                       {"WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe,winemenubuilder.exe="}});
    }
}

}  // namespace

bool Target::emulated() const {
    return lavapipe || (!build.cross.processor.empty() && !remote) ||
           std::ranges::any_of(runner, [](const fs::path& word) {
               return word.filename().string().starts_with("qemu-");
           });
}

bool Target::checks_heap() const {
    return on_cpu() && runner.empty() && !build.is_for_windows() && !build.is_for_macos();
}

Launch Target::launch() const {
    Variables values = settings_for(*this);
    if (remote) {
        return remote->launch(entries_of(values));
    }
    for (const auto& [name, value] : own_environment()) {
        if (!changes_results(name)) {
            values.emplace(name, value);
        }
    }
    if (build.is_for_windows()) {
        add_windows_settings(*this, values);
    } else if (checks_heap()) {
        // glibc then aborts on freeing a block that was written past, even by one byte.
        values.emplace("MALLOC_CHECK_", "3");
        values["LD_PRELOAD"] += " libc_malloc_debug.so.0";
        // Logits and ggml's buffers then take far fewer page faults.
        values.emplace("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x1000000:"
                                         "glibc.malloc.mmap_threshold=0x2000000:"
                                         "glibc.malloc.trim_threshold=0x4000000");
    }
    if (watched) {
        values[std::string(protocol::kWatchVariable)] = "1";
    }
    Launch launch{runner, entries_of(values)};
    launch.command.push_back(program.path.string());
    return launch;
}

std::vector<std::string> Target::dropped_variables() const {
    std::vector<std::string> names;
    for (const auto& [name, value] : own_environment()) {
        names.insert(names.end(), changes_results(name) && !variables.contains(name) ? 1 : 0, name);
    }
    return names;
}

std::string Target::place_of(const fs::path& library) const {
    return remote && !library.empty() ? remote->place_of(library) : library.string();
}

std::string Target::backend_folder() const {
    return remote ? remote->path() : build.backend_folder.string();
}

}  // namespace quantgate
