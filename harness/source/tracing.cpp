#include "harness/source/tracing.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/command.h"
#include "base/machine.h"
#include "base/text.h"
#include "harness/binaries/origin.h"
#include "harness/source/count_writer.h"

namespace quantgate {
namespace {

/// Counts from two threads would be lost without atomics, and gcov derives some counts from others.
constexpr const char* kTraceFlags = " -w -Og -fno-lto --coverage -fprofile-update=atomic";

/// x86's repacked kernels use aligned loads on unaligned data, which only -O3 gets away with.
constexpr const char* kUnalignedMoves = " -Wa,-muse-unaligned-vector-move";

bool is_tool(const std::string& output) {
    return output.starts_with("bin/") && std::ranges::count(kCompiledTools, output.substr(4)) > 0;
}

/// The gcov that belongs to the compiler.
std::vector<std::string> gcov_for(const std::string& compiler, bool clang) {
    const auto ask = [&](const char* question) {
        return std::string(trim(run_program({compiler, question}).output));
    };
    const std::string version = split(ask("-dumpversion") + ".0", '.').front();
    const std::string of_system = ask("-dumpmachine") + "-gcov-" + version;
    for (const auto& command :
         clang ? std::vector<std::vector<std::string>>{{ask("-print-prog-name=llvm-cov"), "gcov"},
                                                       {"llvm-cov-" + version, "gcov"}}
               : std::vector<std::vector<std::string>>{{replace_all(compiler, "gcc", "gcov")},
                                                       {of_system},
                                                       {"gcov-" + version},
                                                       {"gcov"}}) {
        if (command.front() != compiler &&
            run_program({command.front(), "--version"}).status == 0) {
            return command;
        }
    }
    throw Error("showing that the change ran needs {}; install it",
                clang ? "llvm-cov, of the package llvm" : "gcov, of the package gcc");
}

}  // namespace

TracedBuild::TracedBuild(BuildTree tree, fs::path folder, const std::vector<std::string>& paths)
    : tree_(std::move(tree)),
      folder_(std::move(folder)),
      compiler_(cmake_value(tree_.binary(), "CMAKE_C_COMPILER")),
      clang_(run_program({compiler_, "--version"}).output.find("clang") != std::string::npos) {
    for (const std::string& path : paths) {
        traces_[path] = {};
    }
    const std::set<std::string> objects = find_objects();
    for (const auto& entry : nlohmann::json::parse(tree_.ninja_tool("compdb"))) {
        const Step step{entry.at("output"), entry.at("command")};
        if (objects.contains(step.output)) {
            compiles_.push_back(step);
        } else if (contains(step.command, " -shared ") || is_tool(step.output)) {
            links_.push_back(step);
        }
    }
    fs::remove_all(folder_);
    fs::create_directories(folder_);
    std::vector<std::string> commands;
    for (size_t i = 0; i < compiles_.size(); ++i) {
        commands.push_back(replace_all(compiles_[i].command, compiles_[i].output, traced(i, "i")) +
                           " -w -E -dD");
    }
    shell(commands);
    for (size_t i = 0; i < compiles_.size(); ++i) {
        read_preprocessed(read_file(own_file(i, "i")));
    }
}

fs::path TracedBuild::own_file(size_t object, const char* extension) const {
    return folder_ / fmt::format("{}.{}", object, extension);
}

std::string TracedBuild::traced(size_t object, const char* extension) const {
    return shell_word(own_file(object, extension).string());
}

std::string TracedBuild::relative(const std::string& path) const {
    return (tree_.binary() / path)
        .lexically_normal()
        .lexically_relative(tree_.source())
        .generic_string();
}

/// Of the many objects that include a header, those of the lowest layer stand for the rest: ggml
/// with llama-quant.cpp, the rest of libllama, or its models.
std::set<std::string> TracedBuild::find_objects() {
    std::map<std::string, std::map<int, std::set<std::string>>> layers;
    for (const auto& [object, inputs] : tree_.dependencies()) {
        for (const std::string& input : inputs) {
            const auto found = traces_.find(relative(input));
            if (found == traces_.end()) {
                continue;
            }
            found->second.compiled = true;
            if (const fs::path kind = fs::path(object).stem().extension();
                kind == ".c" || kind == ".cpp" || kind == ".cxx") {
                const bool lowest =
                    object.starts_with("ggml/") ||
                    (contains(object, "quant") && found->first.starts_with("ggml/"));
                const bool of_models = contains(object, "/models/") || contains(object, "/Unity/");
                layers[found->first][lowest ? 0 : of_models ? 2 : 1].insert(object);
            }
        }
    }
    std::set<std::string> objects;
    for (auto& [path, users] : layers) {
        traces_[path].traceable = true;
        objects.merge(users.begin()->second);
    }
    return objects;
}

void TracedBuild::read_preprocessed(std::string_view text) {
    FileTrace* file = nullptr;
    int number = 0;
    const bool without_assertions = contains(text, "\n#define NDEBUG ");
    for (const std::string& line : lines_of(text)) {
        if (const size_t quote = line.find('"');
            line.starts_with("# ") && quote != std::string::npos) {
            const auto found =
                traces_.find(relative(line.substr(quote + 1, line.rfind('"') - quote - 1)));
            file = found == traces_.end() ? nullptr : &found->second;
            number = std::atoi(&line[2]);
            continue;
        }
        if (file != nullptr && !trim(line).empty()) {
            file->kept.insert(number);
            file->without_assertions = without_assertions;
        }
        ++number;
    }
}

void TracedBuild::shell(const std::vector<std::string>& commands) const {
    const fs::path list = folder_ / "commands";
    write_file(list, fmt::to_string(fmt::join(commands, std::string_view("\0", 1))));
    const CommandResult result =
        run_program({"env", "-C", tree_.binary().string(), "CCACHE_DISABLE=1", "xargs", "-0rn1",
                     "-a", list.string(), "-P", std::to_string(usable_cores()), "sh", "-c"});
    if (result.status != 0) {
        throw Error("the changed files do not build with line counts, so nothing shows that the "
                    "change ran:\n{}",
                    result.output.substr(0, 3000));
    }
}

void TracedBuild::install_to(const fs::path& prefix) const {
    // A Clang that cross-compiles has no runtime for the counts. Its debug information for RISC-V
    // crashes Debian 12's linker, and its counts need none.
    const std::string target = clang_ ? cmake_value(tree_.binary(), "CMAKE_C_COMPILER_TARGET") : "";
    const bool has_runtime = target.empty();
    write_file(folder_ / "writer.c", count_writer_source(!has_runtime));
    const std::string writer = shell_word((folder_ / "writer").string());
    std::vector<std::string> commands{
        fmt::format("{0} -fPIC -c {1}.c -o {1}.o", shell_word(compiler_), writer)};
    std::string further;
    if (!has_runtime) {
        commands.front() += " --target=" + shell_word(target);
        further = " -g0";
    } else if (run_program({compiler_, std::string(trim(kUnalignedMoves)), "-c", "-xc", "/dev/null",
                            "-o", (folder_ / "probe.o").string()})
                   .status == 0) {
        further = kUnalignedMoves;
    }
    for (size_t i = 0; i < compiles_.size(); ++i) {
        // With -g, a statement that consists of intrinsics keeps its own line. It slows the
        // compiler by half, and libllama has none.
        commands.push_back(replace_all(compiles_[i].command, compiles_[i].output, traced(i, "o")) +
                           kTraceFlags + (compiles_[i].output.starts_with("ggml/") ? " -g" : "") +
                           further);
    }
    shell(commands);

    install(tree_.files(), prefix);
    commands.clear();
    for (const Step& link : links_) {
        std::string command = link.command;
        for (size_t i = 0; i < compiles_.size(); ++i) {
            const std::string object = " " + compiles_[i].output;
            command = replace_all(command, object, " " + traced(i, "o"));
            // Where common/ is an archive, an object on the command line goes before its member.
            if (is_tool(link.output) && contains(object, "/common.dir/")) {
                command = replace_all(command, " -o ", " " + traced(i, "o") + " -o ");
            }
        }
        if (const fs::path library = prefix / "lib" / fs::path(link.output).filename();
            command != link.command && fs::exists(library)) {
            commands.push_back(
                replace_all(command, " -o " + link.output,
                            fmt::format("{} {}.o -o {}", has_runtime ? " --coverage" : "", writer,
                                        shell_word(library.string()))));
        }
    }
    shell(commands);
}

Traces TracedBuild::read() const {
    Traces traces = traces_;
    for (size_t i = 0; i < compiles_.size(); ++i) {
        if (!fs::exists(own_file(i, "gcno"))) {
            continue;
        }
        std::vector<std::string> command = gcov_for(compiler_, clang_);
        command.insert(command.begin(), {"env", "-C", tree_.binary().string()});
        command.insert(command.end(), {"--stdout", own_file(i, "gcda").string()});
        const CommandResult report = run_program(command, Errors::apart);
        if (report.status != 0) {
            throw Error("gcov cannot read the line counts: {}", report.errors);
        }
        // Its lines are COUNT:NUMBER:TEXT. The count is '-' without code, and not a number for 0.
        FileTrace* file = nullptr;
        for (const std::string& line : lines_of(report.output)) {
            const size_t colon = line.find(':');
            const std::string_view count = trim(std::string_view(line).substr(0, colon));
            const int number = colon == std::string::npos ? 0 : std::atoi(&line[colon + 1]);
            if (const size_t name = line.find(":Source:");
                number == 0 && name != std::string::npos) {
                const std::string path = relative(line.substr(name + 8));
                file = path.starts_with("..") ? nullptr : &traces[path];
            } else if (file != nullptr && number > 0 && !count.empty() && count != "-") {
                file->counted[number] |= count.front() >= '1' && count.front() <= '9';
            }
        }
    }
    return traces;
}

}  // namespace quantgate
