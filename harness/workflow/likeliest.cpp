#include "harness/workflow/likeliest.h"

#include <algorithm>

#include "base/text.h"
#include "harness/source/gpu_marks.h"
#include "harness/source/paths.h"

namespace quantgate {
namespace {

std::vector<Family> families_near(const std::string& path) {
    using enum Family;
    return !is_library_source(path)              ? std::vector{tools}
           : path.starts_with("src/llama-quant") ? std::vector{files, models}
           : path.starts_with("src/models/") ? std::vector{graphs, sessions, architectures, models}
           : path.starts_with("src/llama-vocab") || path.starts_with("src/unicode")
               ? std::vector{vocabularies, models}
           : path.starts_with("src/")
               ? std::vector{sessions, vocabularies, graphs, architectures, models, files}
           : path.starts_with("ggml/src/ggml-quants.")
               ? std::vector{quantizers, kernels, files, models}
               : std::vector{operations, kernels, graphs, models, quantizers, files};
}

/// Those of the file's model or of the scripts, or Llama's for a file that serves them all, and
/// then the other cases.
std::vector<std::set<CaseId>> checkpoints_first(const fs::path& file, const Measurement& planned) {
    std::string start = "tools/converter/";
    if (file.parent_path() == "conversion" && file.stem() != "base") {
        start += file.stem().string();
    } else {
        start += matches_one_of("*/scripts/* *legacy* *ggml*", file.generic_string()) ? "script"
                                                                                      : "llama";
    }
    std::vector<std::set<CaseId>> stages(2);
    for (const Case& one : planned.cases()) {
        stages[one.task.id.str().starts_with(start) ? 0 : 1].insert(one.task.id);
    }
    return stages;
}

}  // namespace

std::vector<std::string> named_types(const ChangeText& change, const std::vector<Type>& types) {
    std::set<std::string> found;
    const auto add_first = [&](const std::string& name) {
        const std::string words = "_" + lower(name) + "_";
        std::optional<std::pair<size_t, std::string>> first;
        for (const Type& type : types) {
            const std::pair place(words.find("_" + lower(type.name) + "_"), type.name);
            if (place.first != std::string::npos && type.id != kF32 && (!first || place < *first)) {
                first = place;
            }
        }
        if (first) {
            found.insert(first->second);
        }
        return first.has_value();
    };
    for (const EditedFile& file : change.files) {
        for (const int line : file.lines) {
            if (const Definition* owner = file.outline.definition(line);
                owner == nullptr || !add_first(owner->name)) {
                std::ranges::for_each(identifiers(file.outline.code(line)), add_first);
            }
        }
    }
    return {found.begin(), found.end()};
}

std::vector<std::set<CaseId>> likeliest_first(const ChangeText& change,
                                              const Measurement& planned) {
    if (change.files.empty()) {
        return change.python.empty() ? std::vector<std::set<CaseId>>()
                                     : checkpoints_first(change.python.begin()->first, planned);
    }
    std::vector<std::string> types = named_types(change, planned.build().capabilities().types);
    if (types.empty()) {
        types = {"q4_0", "q4_K", "q8_0", "tokenizer"};
    }
    const std::vector<Family> families = families_near(change.files.front().path);
    std::vector<std::set<CaseId>> stages(2 * (families.size() + 1));
    for (const Case& one : planned.cases()) {
        const Family family = one.task.id.family();
        const auto may_run = [&](const EditedFile& file) {
            return !is_library_source(file.path)
                       ? family == Family::tools
                       : needs_llama(family) || !file.path.starts_with("src/");
        };
        const auto is_its = [&](const std::string& type) {
            return lower(one.type).starts_with(lower(type));
        };
        const auto is_named_for_it = [&](const EditedFile& file) {
            const std::string stem = fs::path(file.path).stem().string();
            return (is_shader(file.path) && family == Family::operations &&
                    (stem.starts_with(one.task.id.subject()) ||
                     one.task.id.subject().starts_with(stem))) ||
                   file.path ==
                       "src/models/" + replace_all(one.task.id.subject(), "_", "-") + ".cpp";
        };
        if (std::ranges::any_of(change.files, may_run)) {
            const bool named = std::ranges::any_of(types, is_its) ||
                               std::ranges::any_of(change.files, is_named_for_it);
            stages[(named ? 0 : stages.size() / 2) +
                   (std::ranges::find(families, family) - families.begin())]
                .insert(one.task.id);
        }
    }
    std::erase(stages, std::set<CaseId>());
    return stages;
}

}  // namespace quantgate
