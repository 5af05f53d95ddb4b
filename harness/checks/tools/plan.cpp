#include <algorithm>

#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/tools/tools.h"

namespace quantgate {
namespace {

/// The files in the folder whose paths from there match any of the globs.
void add_files(const fs::path& folder, const std::string& globs, Sha256& hash) {
    for (const std::string& glob : split(globs, ' ')) {
        std::error_code ignored;
        const fs::recursive_directory_iterator all(folder / fs::path(glob).parent_path(), ignored);
        for (const fs::path& path : std::set<fs::path>(begin(all), end(all))) {
            const std::string name = path.lexically_relative(folder).generic_string();
            if (matches_glob(glob, name) && fs::is_regular_file(path)) {
                hash.add(name).add(sha256_of_file(path));
            }
        }
    }
}

/// With no path if the build lacks it.
InputFile find_tool(Tool tool, const Build& build) {
    Sha256 hash;
    if (is_compiled(tool)) {
        const std::string name = fmt::format("llama-{}", kToolNames.at(static_cast<size_t>(tool)));
        const fs::path libraries = build.library("llama").parent_path();
        for (const fs::path& path : {libraries / name, build.root / "bin" / name}) {
            if (fs::is_regular_file(path)) {
                add_files(
                    libraries,
                    fmt::format(
                        "libllama-common.so libllama-common.dylib lib{0}-impl.so lib{0}-impl.dylib",
                        name),
                    hash);
                return {{path.string()}, hash.add(sha256_of_file(path)).finish()};
            }
        }
        return {};
    }
    const fs::path source = build.source();
    add_files(source, "gguf-py/gguf/*.py", hash);
    add_files(resource_folder(), "model/tools/*.py model/tools/*.txt", hash);
    if (tool == Tool::converter) {
        add_files(source, "conversion/*.py", hash);
        add_files(resource_folder(), "model/catalog/checkpoints.toml model/hub/converter-*.txt",
                  hash);
        if (!fs::exists(source / "convert_hf_to_gguf.py")) {
            return {};
        }
        for (const char* script :
             {"convert_hf_to_gguf.py", "convert_lora_to_gguf.py", "convert_llama_ggml_to_gguf.py",
              "examples/convert_legacy_llama.py"}) {
            hash.add(fs::exists(source / script) ? sha256_of_file(source / script) : "");
        }
    }
    return {{fs::exists(source / "gguf-py/gguf") ? source.string() : ""}, hash.finish()};
}

}  // namespace

CaseId ToolPlanner::id(const std::string& name) const {
    return CaseId(Family::tools, kToolNames.at(static_cast<size_t>(tool)), name);
}

Case* ToolPlanner::add(const std::string& name, const std::string& type, const Job& job,
                       double cost) {
    if (!planning.selects(id(name), type)) {
        return nullptr;
    }
    return &plan.cases.emplace_back(Case{{.id = id(name),
                                          .job = absence.empty() ? job : Job(SkipJob{absence}),
                                          .cost = cost,
                                          .watched = false},
                                         type,
                                         Kind::tool});
}

InputFile reference_file(const std::string& name) {
    const fs::path path = resource_folder() / "model/reference" / name;
    return {{path.string()}, sha256_of_file(path)};
}

Plan plan_tools(const Planning& planning) {
    constexpr std::array kPlanners = {plan_quantize, plan_imatrix, plan_gguf_py, plan_converter};
    const Target& target = planning.target;
    Plan plan{.protocol = {{"inputs", "1"}}, .subjects = {"none"}};
    for (const Tool tool : planning.suite.tools) {
        plan.subjects.emplace_back(kToolNames.at(static_cast<size_t>(tool)));
        ToolPlanner planner{planning, plan, tool, find_tool(tool, target.build)};
        planner.absence = !target.runner.empty() || target.build.is_for_windows()
                              ? "tools run only on this machine, under Linux"
                          : planner.program.location.path.empty() ? "the build lacks the tool"
                                                                  : "";
        kPlanners.at(static_cast<size_t>(tool))(planner);
    }
    return plan;
}

}  // namespace quantgate
