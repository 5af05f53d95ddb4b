#include "harness/source/build_tree.h"

#include <algorithm>
#include <regex>

#include <fmt/ranges.h>

#include "base/command.h"
#include "base/machine.h"
#include "base/sha256.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "harness/binaries/origin.h"
#include "harness/source/borrowing.h"

namespace quantgate {
namespace {

/// The user's arguments come after these, and may overrule them.
const std::vector<std::string> kDefaults =
    split("-DCMAKE_BUILD_TYPE=Release -DLLAMA_BUILD_APP=OFF -DLLAMA_BUILD_COMMON=OFF "
          "-DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_SERVER=OFF -DLLAMA_BUILD_TESTS=OFF "
          "-DLLAMA_BUILD_TOOLS=OFF -DLLAMA_CURL=OFF --no-warn-unused-cli",
          ' ');

/// The libraries are copied away, and must find each other there.
const std::vector<std::string> kFixed =
    split(fmt::format("-GNinja -DBUILD_SHARED_LIBS=ON -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON "
                      "-DCMAKE_INSTALL_RPATH={} -DCMAKE_INSTALL_RPATH_USE_LINK_PATH=ON",
                      kOnMac ? "@loader_path" : "$ORIGIN"),
          ' ');

/// common/ computes nothing, and takes longer to optimise than all of libllama.
constexpr const char* kUnoptimised = R"(function(quantgate_hurry)
  foreach(target common llama-common cpp-httplib)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -O0)
    endif()
  endforeach()
endfunction()
cmake_language(DEFER CALL quantgate_hurry)
)";

/// While this file is there, a compiler may be at work in the tree.
constexpr const char* kBusy = "busy";

/// What a failed step printed, without the build's progress, the command and earlier warnings.
std::string complaint_in(const std::string& output) {
    constexpr size_t kMostLines = 40;
    std::vector<std::string> lines = lines_of(output);
    const auto failed = std::ranges::find_if(
        lines, [](const std::string& line) { return line.starts_with("FAILED: "); });
    lines.erase(lines.begin(), lines.end() - failed > 2 ? failed + 2 : lines.begin());
    std::erase_if(lines, [](const std::string& line) {
        return line.empty() || line.starts_with('[') || line.starts_with("ninja: build") ||
               line.starts_with("-- ");
    });
    const auto error = std::ranges::find_if(
        lines, [](const std::string& line) { return line.find("error: ") != std::string::npos; });
    if (error != lines.end() && error - lines.begin() > 3) {
        lines.erase(lines.begin(), error - 3);
    }
    lines.resize(std::min(lines.size(), kMostLines));
    return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace

void install(const std::vector<InstalledFile>& files, const fs::path& prefix) {
    fs::remove_all(prefix);
    for (const auto& [path, bytes, link] : files) {
        fs::create_directories((prefix / path).parent_path());
        if (link.empty()) {
            write_file(prefix / path, bytes);
            fs::permissions(prefix / path, fs::perms::owner_exec, fs::perm_options::add);
        } else {
            fs::create_symlink(link, prefix / path);
        }
    }
}

std::string toolchain_hash(const std::vector<std::string>& arguments) {
    std::string all =
        fmt::format("{} {} {} {} {}", arguments, kDefaults, kFixed, cpu_model(), cpu_features());
    const std::regex steers_a_build(
        "CC|CXX|CUDA(CXX|HOSTCXX|ARCHS)|HIPCXX|(C|CXX|CPP|LD|CUDA|HIP|ASM)FLAGS|NVCC_.*|C(_INCLUDE_"
        "|PLUS_INCLUDE_)?PATH|"
        "LIBRARY_PATH|CMAKE_(?!BUILD_PARALLEL).*|VULKAN_SDK|(ROCM|HIP|CUDA|PKG_CONFIG)_PATH");
    for (const auto& [name, value] : own_environment()) {
        all += std::regex_match(name.substr(0, 100), steers_a_build)
                   ? fmt::format(" {}={:?}", name, value)
                   : "";
    }
    all += run_program({"sh", "-c", "${CC:-cc} --version; ${CXX:-c++} --version"}).output;
    for (const std::string& argument : arguments) {
        const std::string value = argument.substr(argument.find('=') + 1);
        all += argument.find("_COMPILER=") != std::string::npos
                   ? run_program({value, "--version"}).output
               : fs::is_regular_file(value) ? sha256_of_file(value)
                                            : "";
    }
    return sha256(all);
}

BuildTree::BuildTree(fs::path folder, std::vector<std::string> cmake_arguments, std::string target,
                     bool with_tools)
    : folder_(std::move(folder)),
      cmake_arguments_(std::move(cmake_arguments)),
      target_(std::move(target)),
      with_tools_(with_tools) {}

void BuildTree::cmake(const Revision& revision, const std::vector<std::string>& arguments) const {
    // ggml's build asks git for the commit, which would change every file's flags with every
    // revision, so git is kept from finding any. With SOURCE_DATE_EPOCH it would not build for this
    // CPU. It uses ccache, whose direct mode misses a new header that shadows another.
    std::vector<std::string> words = outside_git_hooks();
    words.insert(words.end(), {"-uSOURCE_DATE_EPOCH", "GIT_CEILING_DIRECTORIES=" + folder_.string(),
                               "CCACHE_DIR=" + (folder_ / "ccache").string(), "CCACHE_MAXSIZE=500M",
                               "CCACHE_NODIRECT=1", "LC_ALL=C"});
    std::ranges::move(borrowing_variables(folder_), std::back_inserter(words));
    words.emplace_back("cmake");
    words.insert(words.end(), arguments.begin(), arguments.end());
    write_file(folder_ / kBusy, "");
    CommandResult result;
    try {
        result = run_program(words);
    } catch (const Error&) {
        fs::remove(folder_ / kBusy);  // an interrupt has ended them all
        throw;
    }
    if (result.status <= 128) {
        fs::remove(folder_ / kBusy);
    }
    if (result.status == 0) {
        return;
    }
    const std::string complaint =
        replace_all(complaint_in(result.output), source().string() + "/", "");
    for (const char* sign :
         {"No space left", "Killed signal", "memory exhausted", "interrupted by",
          "Subprocess killed", "Subprocess terminated", "Cannot allocate memory"}) {
        if (result.status > 128 || result.output.find(sign) != std::string::npos) {
            throw Error("the build of {} was cut short:\n{}", revision.name(), complaint);
        }
    }
    throw Error("{} does not build:\n{}", revision.name(), complaint);
}

/// CMake would keep an option's old default, and miss a new file.
void BuildTree::configure(const Revision& revision, const std::string& configuration) const {
    const fs::path stamp = folder_ / "configured";
    const std::string wanted =
        configuration + folder_.string() + (with_tools_ ? " with tools" : "");
    if (fs::exists(stamp) && read_file(stamp) == wanted) {
        return;
    }
    fs::remove(stamp);
    fs::remove(binary() / "CMakeCache.txt");
    for (const fs::path& library : libraries()) {
        fs::remove(library);
    }
    std::vector<std::string> words{"-S", source().string(), "-B", binary().string()};
    for (const auto* part : {&kDefaults, &cmake_arguments_, &kFixed}) {
        words.insert(words.end(), part->begin(), part->end());
    }
    if (with_tools_) {
        write_file(folder_ / "tools.cmake", kUnoptimised);
        words.insert(words.end(),
                     {"-DLLAMA_BUILD_COMMON=ON", "-DLLAMA_OPENSSL=OFF",
                      fs::exists(source() / "tools/quantize") ? "-DLLAMA_BUILD_TOOLS=ON"
                                                              : "-DLLAMA_BUILD_EXAMPLES=ON",
                      "-DCMAKE_PROJECT_llama.cpp_INCLUDE=" + (folder_ / "tools.cmake").string()});
    }
    cmake(revision, words);
    write_file(stamp, wanted);
}

/// Ninja does not know that a new file may be found in place of one of the same name.
void BuildTree::drop_shadowed(const std::vector<std::string>& paths) const {
    const fs::path list = folder_ / "paths";
    const std::vector<std::string> listed = lines_of(fs::exists(list) ? read_file(list) : "");
    const std::set<std::string> old(listed.begin(), listed.end());
    std::set<fs::path> names;
    for (const std::string& path : paths) {
        if (!old.contains(path)) {
            names.insert(fs::path(path).filename());
        }
    }
    for (const auto& [object, inputs] : names.empty() ? Dependencies() : dependencies()) {
        if (std::ranges::any_of(
                inputs, [&](const fs::path& input) { return names.contains(input.filename()); })) {
            fs::remove(binary() / object);
        }
    }
    write_file(list, fmt::to_string(fmt::join(paths, "\n")));
}

BuildTree::Dependencies BuildTree::dependencies() const {
    Dependencies found;
    std::string object;
    for (const std::string& line : lines_of(ninja_tool("deps"))) {
        if (line.starts_with(' ')) {
            found[object].emplace_back(trim(line));
        } else {
            object = line.substr(0, line.find(": #deps"));
        }
    }
    return found;
}

void BuildTree::make(const Repository& repository, const Revision& revision) const {
    for (const auto& [tool, package] : {std::pair{"cmake", "cmake"}, {"ninja", "ninja-build"}}) {
        if (run_program({tool, "--version"}).status != 0) {
            throw Error("building llama.cpp needs {}; install the package {}", tool, package);
        }
    }
    // A tree keeps the paths of its tools, which go with a Python environment.
    const auto is_gone = [&](const char* tool) {
        const std::string path = cmake_value(binary(), tool);
        return !path.empty() && !fs::exists(path);
    };
    // What outlived a killed run writes by relative paths, and so not into a new folder.
    if (fs::exists(folder_ / kBusy) || is_gone("CMAKE_MAKE_PROGRAM") || is_gone("CMAKE_COMMAND")) {
        fs::remove(folder_ / "configured");
        fs::remove_all(binary());
    }
    if (!fs::exists(binary())) {
        start_borrowing(folder_, repository.root());
    }
    fmt::print(stderr, "building {}{}\n", revision.name(),
               fs::exists(binary()) ? "" : "; the first build takes some minutes");
    repository.check_out(revision, source(), folder_ / "index", with_tools_);
    const SourceHashes sources = repository.hashes(revision, with_tools_);
    configure(revision, sources.configuration);
    drop_shadowed(sources.paths);
    std::vector<std::string> targets = with_tools_ ? kCompiledTools : std::vector<std::string>();
    targets.push_back(target_);
    build(revision, targets);
    stop_borrowing(folder_);
}

void BuildTree::build(const Revision& revision, const std::vector<std::string>& targets) const {
    std::vector<std::string> words{"--build", binary().string(), "--parallel",
                                   std::to_string(usable_cores()), "--target"};
    words.insert(words.end(), targets.begin(), targets.end());
    cmake(revision, words);
}

std::vector<fs::path> BuildTree::libraries() const {
    std::vector<fs::path> found;
    std::error_code ignored;
    for (const char* folder : {"bin", "src", "ggml/src"}) {
        for (const auto& entry : fs::directory_iterator(binary() / folder, ignored)) {
            const std::string name = entry.path().filename().string();
            const bool of_a_tool =
                name.starts_with("libllama-") || std::ranges::count(kCompiledTools, name) > 0;
            if ((of_a_tool || !library_name(entry).empty()) && !name.ends_with(".a")) {
                found.push_back(entry);
            }
        }
    }
    return found;
}

std::vector<InstalledFile> BuildTree::files() const {
    std::vector<InstalledFile> found;
    for (const fs::path& library : libraries()) {
        const bool link = fs::is_symlink(library);
        found.push_back({"lib/" + library.filename().string(),
                         link ? "" : read_file(library, SIZE_MAX),
                         link ? fs::read_symlink(library).string() : ""});
    }
    for (const char* folder : {"include", "ggml/include"}) {
        for (const auto& header : fs::directory_iterator(source() / folder)) {
            if (header.is_regular_file()) {
                found.push_back(
                    {"include/" + header.path().filename().string(), read_file(header)});
            }
        }
    }
    return found;
}

std::string BuildTree::ninja_tool(const std::string& name) const {
    const CommandResult result =
        run_program({"ninja", "-C", binary().string(), "-t", name}, Errors::apart);
    if (result.status != 0) {
        throw Error("ninja -t {} failed: {}", name, result.errors);
    }
    return result.output;
}

}  // namespace quantgate
