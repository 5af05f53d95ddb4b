#include "harness/build/compile.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <regex>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/build/folders.h"

namespace quantgate {
namespace {

/// A macro that lists the presets in llama.h's `enum llama_ftype`.
std::string presets_macro(const Build& build) {
    const std::regex enumerator(R"(^(LLAMA_FTYPE_(?:MOSTLY|ALL)_(\w+))\s*(=|,|/|$))");
    std::string macro = "-DQUANTGATE_PRESETS=";
    for (const std::string& line : split(read_file(build.header("llama.h")), '\n')) {
        if (std::smatch match; std::regex_search(line, match, enumerator)) {
            macro += fmt::format("QUANTGATE_PRESET({},{})", match.str(2), match.str(1));
        }
    }
    return macro;
}

}  // namespace

CommandResult run_program(const std::vector<std::string>& arguments) {
    std::vector<char*> argv(arguments.size() + 1);
    std::ranges::transform(arguments, argv.begin(),
                           [](const std::string& a) { return const_cast<char*>(a.c_str()); });
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw Error("cannot start {}: no pipe is available", arguments[0]);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child = 0;
    const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    CommandResult result{.status = 127};
    std::array<char, 4096> buffer{};
    for (ssize_t size = 0; (size = read(ends[0], buffer.data(), buffer.size())) > 0;) {
        result.output.append(buffer.data(), size);
    }
    close(ends[0]);
    if (int status = 0; failure == 0 && waitpid(child, &status, 0) == child) {
        result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return result;
}

std::vector<std::string> compiler() {
    const char* chosen = std::getenv("CXX");
    return split(chosen != nullptr && !trim(chosen).empty() ? chosen : "c++", ' ');
}

CompiledAdapter compile_adapter(const Build& build, const Cache& cache, const fs::path& folder) {
    const fs::path root = resource_folder();
    std::vector<std::string> command = compiler();
    command.insert(command.end(), {"-std=c++20", "-O1", "-w", "-shared", "-fPIC",
                                   "-I" + root.string(), presets_macro(build)});
    std::vector<fs::path> inputs = build.headers();
    for (const char* name : {"devices.cpp", "ggml_side.cpp", "llama_side.cpp", "quantize.cpp"}) {
        command.push_back(inputs.emplace_back(root / "harness/adapter" / name));
    }
    for (const char* name : {"harness/adapter/adapter.h", "harness/adapter/internal.h",
                             "model/llama_api.h", "quant/ggml_api.h"}) {
        inputs.push_back(root / name);
    }
    if (build.is_static()) {
        // Objects made for an executable fit in a library only if all that they name is inside it.
        command.insert(command.end(),
                       {inputs.emplace_back(root / "harness/adapter/position_dependent.cpp"),
                        "-DQUANTGATE_STATIC", "-static-libstdc++",
                        "-Wl,--wrap=ggml_quantize_chunk,--no-undefined,-Bsymbolic", "-Xlinker",
                        "--version-script=" +
                            inputs.emplace_back(root / "harness/adapter/exports.map").string()});
    }
    std::ranges::copy(build.ggml_flags(), std::back_inserter(command));
    if (const fs::path llama = build.library("libllama.so"); !llama.empty()) {
        command.insert(command.end(),
                       {llama, "-Xlinker", "-rpath=" + llama.parent_path().string()});
    }

    Sha256 sources;
    for (const fs::path& input : inputs) {
        sources.add(sha256_of_file(input));
    }
    // Shared libraries' contents are no part of the key, so a rebuilt kernel needs no new adapter.
    std::string libraries = build.is_static() ? build.sha256 : "";
    for (const fs::path& library : build.libraries) {
        // One step gives the SONAME. The file behind that has the build number in its name.
        libraries += fs::is_symlink(library) ? fs::read_symlink(library) : library;
    }
    CompiledAdapter adapter{folder / "adapter.so", sources.finish()};
    const std::string key =
        cache_key({"adapter", adapter.sha256, fmt::to_string(fmt::join(command, "\n")), libraries});
    if (cache.fetch(key, adapter.path)) {
        return adapter;
    }

    fmt::print(stderr, "compiling the adapter for {}\n", build.root.string());
    command.insert(command.end(), {"-o", adapter.path});
    const CommandResult result = run_program(command);
    if (result.status == 127) {
        throw Error("the compiler '{}' was not found; install g++, or set CXX", command[0]);
    }
    if (result.status != 0) {
        const auto says = [&](const char* words) {
            return result.output.find(words) != std::string::npos;
        };
        throw Error("the adapter does not compile against {} ({}):\n{}", build.root.string(),
                    says("-fPIC")
                        ? "configure this static build with -DCMAKE_POSITION_INDEPENDENT_CODE=ON"
                    : says("undefined reference")
                        ? "name the libraries that this static build needs in QUANTGATE_LDFLAGS"
                        : "llama.cpp from February 2025 on is supported",
                    result.output.substr(0, 3000));
    }
    require_unchanged(build.stamps);
    cache.adopt(key, adapter.path);
    return adapter;
}

}  // namespace quantgate
