#include "harness/workflow/cuda.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/command.h"
#include "base/error.h"
#include "base/text.h"
#include "harness/source/gpu_marks.h"

namespace quantgate {
namespace {

/// Ada's code takes the most branches. Only code for a real GPU has its assembly checked.
const std::vector<std::string> kArguments = {"-DGGML_CUDA=ON", "-DGGML_CUDA_NCCL=OFF",
                                             "-DCMAKE_CUDA_ARCHITECTURES=89-real"};

/// How many includes lead from a source to the file: 0 from itself, and -1 if none do.
int distance_to(const fs::path& file, const fs::path& source) {
    std::vector<std::pair<fs::path, int>> found{{source, 0}};
    for (size_t i = 0; i < found.size(); ++i) {
        const auto [path, distance] = found[i];
        if (path == file) {
            return distance;
        }
        for (const std::string& line : lines_of(fs::is_regular_file(path) ? read_file(path) : "")) {
            const std::vector<std::string> parts = split(line, '"');
            const fs::path next = parts.size() > 1 && parts[0] == "#include"
                                      ? (path.parent_path() / parts[1]).lexically_normal()
                                      : source;
            if (std::ranges::count(found, next, &std::pair<fs::path, int>::first) == 0) {
                found.emplace_back(next, distance + 1);
            }
        }
    }
    return -1;
}

/// All that include a header would take an hour. The nearest plain source stands for them, and the
/// nearest instance of a template, in a type that the change names. They are keyed by file name.
std::map<std::string, std::string> objects_for(const SourceChange& change, const BuildTree& tree) {
    std::map<std::string, std::string> objects;
    const auto steps = nlohmann::json::parse(tree.ninja_tool("compdb"));
    for (const ChangedFile& file : change.files) {
        std::map<bool, std::map<std::tuple<int, bool, std::string>, std::string>> candidates;
        for (const auto& step : steps) {
            const fs::path source = step.at("file").get<std::string>();
            const int distance = is_cuda(file.path) && source.extension() == ".cu"
                                     ? distance_to(tree.source() / file.path, source)
                                     : -1;
            const std::string name = source.filename().string();
            const bool fits = source.stem() == fs::path(file.path).stem() ||
                              std::ranges::any_of(change.types, [&](const std::string& type) {
                                  return contains(name, lower(type));
                              });
            if (distance >= 0) {
                candidates[contains(name, "-instance-")][{distance, !fits, name}] =
                    step.at("output");
            }
        }
        for (const auto& [is_instance, nearest] : candidates) {
            objects[std::get<2>(nearest.begin()->first)] = nearest.begin()->second;
        }
    }
    return objects;
}

/// Returns the names of the sources.
std::vector<std::string> compile(SourceBuilds& builds, const Revision& revision,
                                 const SourceChange& change) {
    const HeldTree held = builds.tree_at(revision);
    std::vector<std::string> names;
    std::vector<std::string> targets;
    for (const auto& [name, object] : objects_for(change, held.tree)) {
        names.push_back(name);
        targets.push_back(object);
    }
    if (!targets.empty()) {
        fmt::print(stderr, "compiling {} with nvcc\n", first_few(names, 4));
        held.tree.build(revision, targets);
    }
    return names;
}

}  // namespace

void compile_cuda(const Branch& branch, const SourceChange& change, Evidence& evidence) {
    const char* named = std::getenv("CUDACXX");
    if (evidence.has_failure() ||
        std::ranges::none_of(change.files,
                             [](const ChangedFile& file) {
                                 return is_cuda(file.path) && file.not_compiled.contains({"CUDA"});
                             }) ||
        run_program({named != nullptr ? named : "nvcc", "--version"}).status != 0) {
        return;
    }
    SourceBuilds builds(branch.builds, kArguments, "build.ninja");
    try {
        if (const auto names = compile(builds, branch.after, change); !names.empty()) {
            evidence.warnings.push_back(
                fmt::format("nvcc compiles {}, but no CUDA code ran", first_few(names, 4)));
        }
    } catch (const Error&) {
        try {
            compile(builds, branch.before, change);
        } catch (const Error& error) {
            evidence.local_notes.push_back("nvcc cannot compile even the base: " +
                                           one_line(error.what()).substr(0, 300));
            return;
        }
        throw;
    }
}

}  // namespace quantgate
