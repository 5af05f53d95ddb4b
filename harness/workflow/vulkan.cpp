#include "harness/workflow/vulkan.h"

#include <algorithm>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/source/gpu_marks.h"
#include "harness/workflow/steps.h"

namespace quantgate {
namespace {

/// The sweeps that run a shader, by the first glob that fits its name. Any other file gets all
/// cases.
constexpr std::array<std::pair<const char*, const char*>, 7> kSweepsOfFiles{{
    {"dequant_funcs*", "matmul/* experts/* gather/* load/* attention/exact"},
    {"dequant_*", "matmul/*"},
    {"mul_m*", "matmul/* experts/* gated*"},
    {"quantize_*", "matmul/*"},
    {"flash_attn*", "attention* sinks/*"},
    {"get_rows*", "gather/*"},
    {"copy_*_quant*", "load/* store/* scatter* copy/*"},
}};
/// The driver's paths differ only in how they multiply.
constexpr const char* kOfEveryPath = "kernels/*/matmul/* kernels/*/experts/* kernels/*/gated* "
                                     "kernels/*/attention* operations/*";
constexpr const char* kProducts = "mul_mat* flash_attn_ext fused large edge";
constexpr const char* kGraphs = "llama qwen3moe qwen3next mamba2 rwkv7";
/// These stand for the rest, where a line serves every type.
constexpr const char* kUsualTypes = "q4_0 q4_K f16";

fs::path own_glslc() {
    return data_folder() / "vulkan/glslc";
}

bool has_glslc() {
    return fs::exists(own_glslc()) || run_program({"glslc", "--version"}).status == 0;
}

bool is_common(const std::string& path) {
    return !is_shader(path) || path.ends_with("/types.glsl");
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
            if (type.name != "q8_1" &&
                contains(words, (type.block > 1 ? "_" : "_data_a_") + lower(type.name) + "_")) {
                named.push_back(type.name);
            }
        }
        if (!named.empty()) {
            return named;
        }
    }
    return split(kUsualTypes, ' ');
}

std::vector<std::string> filters_for(const ChangeText& change, const std::vector<Type>& types,
                                     bool on_first_path) {
    std::set<std::string> filters;
    for (const EditedFile& file : change.files) {
        const std::string name = fs::path(file.path).filename().string();
        const auto own = std::ranges::find_if(
            kSweepsOfFiles, [&](const auto& entry) { return matches_glob(entry.first, name); });
        const bool all = on_first_path && (is_common(file.path) || own == kSweepsOfFiles.end());
        const std::string sweeps = all                           ? "*"
                                   : own != kSweepsOfFiles.end() ? own->second
                                   : is_common(file.path) ? "matmul/* experts/e* attention/exact"
                                                          : "";
        for (const std::string& architecture : split(all ? kGraphs : "", ' ')) {
            filters.insert(CaseId(Family::graphs, architecture, "odd"));
        }
        const bool multiplies = is_common(file.path) || matches_one_of("mul_m* flash_attn*", name);
        for (const std::string& operation : split(all ? "*" : multiplies ? kProducts : "", ' ')) {
            filters.insert(CaseId(Family::operations, operation, "*"));
        }
        for (const int line : file.lines) {
            for (const std::string& type : types_of(file, line, types)) {
                for (const std::string& sweep : split(sweeps, ' ')) {
                    filters.insert(CaseId(Family::kernels, type, sweep));
                }
            }
        }
    }
    std::erase_if(filters, [&](const std::string& filter) {
        return !on_first_path && !matches_one_of(kOfEveryPath, filter);
    });
    return {filters.begin(), filters.end()};
}

bool has_lavapipe(const Build& build, MeasureOptions options) try {
    options.worker.device = lavapipe_paths().front().device;
    open_build(build, options);
    return true;
} catch (const Error&) {
    return false;
}

}  // namespace

bool is_of_vulkan(const std::string& path) {
    return path.starts_with("ggml/src/ggml-vulkan/");
}

bool goes_to_vulkan(const ChangeText& change, const WorkerOptions& worker) {
    if (!worker.device.empty()) {
        return lavapipe_path(worker.device) != nullptr || worker.device.starts_with("vulkan");
    }
    return !change.files.empty() && change.tools.empty() && worker.runner.empty() &&
           std::ranges::all_of(change.files, is_of_vulkan, &EditedFile::path) &&
           std::ranges::all_of(change.uncounted, is_of_vulkan, &ChangedFile::path) && has_glslc();
}

std::vector<std::string> vulkan_arguments() {
    std::vector<std::string> arguments{"-DGGML_VULKAN=ON"};
    if (const fs::path glslc = own_glslc(); fs::exists(glslc)) {
        arguments.push_back("-DCMAKE_PREFIX_PATH=" + glslc.parent_path().string());
        arguments.push_back("-DVulkan_GLSLC_EXECUTABLE=" + glslc.string());
    }
    return arguments;
}

std::string vulkan_device(const TestedBuild& build) {
    const std::vector<Device> all = build.devices();
    return std::ranges::count(all, "Vulkan0", &Device::name) > 0 ? "vulkan0"
                                                                 : lavapipe_paths().front().device;
}

std::string narrow_for_lavapipe(const ChangeText& change, const std::vector<Type>& types,
                                MeasureOptions& options) {
    if (lavapipe_path(options.worker.device) == nullptr || is_narrowed(options)) {
        return "";
    }
    options.selection.filters =
        filters_for(change, types, options.worker.device == lavapipe_paths().front().device);
    options.families = {Family::kernels, Family::operations, Family::graphs};
    return first_few(options.selection.filters, 6);
}

void compare_vulkan_paths(const Branch& branch, const Sides& first, SourceChange& change,
                          Evidence& evidence) {
    const ChangeText own = narrowed(branch.text, [](const EditedFile& file) {
        return is_of_vulkan(file.path) ? file.lines : Lines();
    });
    if (own.files.empty() || evidence.has_failure() || !branch.options.worker.device.empty() ||
        !branch.options.worker.runner.empty() || !has_glslc()) {
        return;
    }
    std::optional<SourceBuilds> apart;
    SourceBuilds& builds = first.after.target().on_cpu()
                               ? apart.emplace(branch.builds, vulkan_arguments())
                               : branch.builds;
    const Build before =
        apart ? builds.build(branch.before, "before") : first.before.target().build;
    const Build after = apart ? builds.build(branch.after, "after") : first.after.target().build;
    const auto compare = [&](const std::string& device) {
        MeasureOptions options = branch.options;
        options.worker.device = device;
        options.changed_tools.clear();
        const std::string only =
            narrow_for_lavapipe(own, first.after.capabilities().types, options);
        if (!evidence.has_failure() && (is_narrowed(options) || lavapipe_path(device) == nullptr)) {
            fmt::print(stderr, "testing on {}\n", device);
            compare_elsewhere({device, "", builds, before, after, options, own, only}, branch,
                              change, evidence);
        }
    };
    const std::string usual = vulkan_device(open_build(after, branch.options));
    if (apart) {
        compare(usual);
    }
    for (const LavapipePath& path : lavapipe_paths()) {
        const auto serves = [&](const EditedFile& file) {
            return is_common(file.path) ||
                   matches_one_of(path.shaders, fs::path(file.path).filename().string());
        };
        // Beside a GPU, the software driver is only there to count lines.
        if (path.device != usual && has_lavapipe(after, branch.options) &&
            ((lavapipe_path(usual) != nullptr && std::ranges::any_of(own.files, serves)) ||
             !not_yet_run(own, change).files.empty())) {
            compare(path.device);
        }
    }
}

std::string vulkan_remedy(const ChangedFile& file, const std::string& command) {
    if (!has_glslc()) {
        return fmt::format("Install glslc and Vulkan's headers, as {} does, and run this again",
                           (resource_folder() / "scripts/install-vulkan").string());
    }
    if (!file.not_executed.empty()) {
        return "Select other cases with --filter. Lavapipe cannot run the code for "
               "cooperative matrices, such as the shaders with cm in their names";
    }
    return file.executed.empty() ? fmt::format("Run: {} --device lavapipe", command) : "";
}

}  // namespace quantgate
