#include "harness/workflow/vulkan.h"

#include <algorithm>

#include "base/command.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/source/shader_marks.h"

namespace quantgate {
namespace {

/// The sweeps that run a file, by the first glob that fits its name. Other shaders are for plain
/// operations, which only whole graphs run on a GPU. The driver compiles attention anew for nearly
/// every call, so that has few.
constexpr std::array<std::pair<const char*, const char*>, 7> kSweepsOfFiles{{
    {"dequant_funcs*", "matmul/* experts/* gather/* load/*"},
    {"dequant_*", "matmul/*"},
    {"mul_m*", "matmul/* experts/* gated*"},
    {"quantize_*", "matmul/*"},
    {"flash_attn*", "attention/exact sinks/exact"},
    {"get_rows*", "gather/*"},
    {"copy_*_quant*", "load/* store/* scatter* copy/*"},
}};
constexpr const char* kGraphs = "llama qwen3next mamba2 rwkv7";
/// These stand for the rest, where a line serves every type.
constexpr const char* kUsualTypes = "q4_0 q4_K f16";

bool has_glslc() {
    return run_program({"glslc", "--version"}).status == 0;
}

/// What may say which types a line is for, the nearest first: the labels and conditions that lead
/// to it, its macro or function, and its file.
std::vector<std::string> surroundings_of(const EditedFile& file, int line) {
    const Outline& outline = file.outline;
    std::vector<std::string> texts{outline.code(line)};
    const Definition* owner = outline.definition(line);
    int depth = outline.depth(line);
    for (int at = line - 1; owner != nullptr && at >= owner->first; --at) {
        const int own = outline.depth(at) - (outline.code(at).starts_with('}') ? 1 : 0);
        if (own < depth || at == owner->first) {
            texts.push_back(outline.code(at));
            depth = own;
        }
    }
    for (int at = outline.region(line); at > 0; at = outline.regions()[at].parent) {
        texts.push_back(outline.regions()[at].condition);
    }
    std::erase_if(texts, [](const std::string& text) { return contains(text, "!"); });
    texts.push_back(fs::path(file.path).stem().string());
    return texts;
}

std::vector<std::string> types_of(const EditedFile& file, int line,
                                  const std::vector<Type>& types) {
    for (const std::string& text : surroundings_of(file, line)) {
        const std::string words = lower(fmt::format("_{}_", fmt::join(identifiers(text), "_")));
        std::vector<std::string> named;
        for (const Type& type : types) {
            // Activations have these formats, whatever the weights' type.
            if (type.block > 1 && type.name != "q8_1" &&
                contains(words, "_" + lower(type.name) + "_")) {
                named.push_back(type.name);
            }
        }
        if (!named.empty()) {
            return named;
        }
    }
    return split(kUsualTypes, ' ');
}

}  // namespace

bool is_of_vulkan(const std::string& path) {
    return path.starts_with("ggml/src/ggml-vulkan/");
}

bool goes_to_vulkan(const ChangeText& change, const WorkerOptions& worker) {
    if (!worker.device.empty()) {
        return worker.device == kLavapipe || worker.device.starts_with("vulkan");
    }
    return !change.files.empty() && change.tools.empty() && worker.runner.empty() &&
           std::ranges::all_of(change.files, is_of_vulkan, &EditedFile::path) &&
           std::ranges::all_of(change.uncounted, is_of_vulkan, &ChangedFile::path) && has_glslc();
}

std::vector<std::string> vulkan_arguments() {
    std::vector<std::string> arguments{"-DGGML_VULKAN=ON"};
    if (const fs::path headers = data_folder() / "vulkan"; fs::exists(headers / "include")) {
        arguments.push_back("-DCMAKE_PREFIX_PATH=" + headers.string());
    }
    return arguments;
}

std::string vulkan_device(const TestedBuild& build) {
    const std::vector<Device> all = build.devices();
    return std::ranges::count(all, "Vulkan0", &Device::name) > 0 ? "vulkan0" : kLavapipe;
}

std::vector<std::string> vulkan_filters(const ChangeText& change, const std::vector<Type>& types) {
    std::set<std::string> filters;
    for (const EditedFile& file : change.files) {
        const std::string name = fs::path(file.path).filename().string();
        const bool is_common = !is_shader(name) || name == "types.glsl";
        std::string sweeps;
        for (const auto& [glob, own] : kSweepsOfFiles) {
            if (is_common || (sweeps.empty() && matches_glob(glob, name))) {
                sweeps += fmt::format(" {}", own);
            }
        }
        for (const std::string& architecture :
             split(is_common || sweeps.empty() ? kGraphs : "", ' ')) {
            filters.insert(CaseId(Family::graphs, architecture, "odd"));
        }
        for (const int line : file.lines) {
            for (const std::string& type : types_of(file, line, types)) {
                for (const std::string& sweep : split(sweeps, ' ')) {
                    filters.insert(CaseId(Family::kernels, type, sweep));
                }
            }
        }
    }
    return {filters.begin(), filters.end()};
}

std::string vulkan_remedy(const ChangedFile& file, const std::string& command) {
    if (!has_glslc()) {
        return fmt::format("Install glslc and Vulkan's headers, as {} does, and run this again",
                           (resource_folder() / "scripts/install-vulkan").string());
    }
    if (!file.not_executed.empty()) {
        return "Select other cases with --filter. A path that the software driver lacks, such as "
               "cooperative matrices, needs a GPU that has it";
    }
    return file.executed.empty() ? fmt::format("Run: {} --device {}", command, kLavapipe) : "";
}

}  // namespace quantgate
