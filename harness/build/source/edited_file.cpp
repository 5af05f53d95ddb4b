#include "harness/build/source/edited_file.h"

#include <algorithm>
#include <regex>

#include "base/text.h"

namespace quantgate {
namespace {

/// A line that does nothing by itself. Adding one around code that cannot run here must not make
/// that change count as run.
bool is_inert(const Outline& outline, int line) {
    const std::string& code = outline.code(line);
    const std::string& directive = outline.directive(line);
    const std::vector<std::string> words = identifiers(code);
    return code.find_first_not_of("{}; \\") == std::string::npos ||
           (!words.empty() && words.front().ends_with("UNUSED")) ||
           !(directive.empty() || directive == "define" || directive.starts_with("if") ||
             directive == "elif");
}

bool is_condition(const Outline& outline, int line) {
    return outline.directive(line).starts_with("if") || outline.directive(line) == "elif";
}

/// Without spaces, and with #elif as #if: putting a branch before another changes neither.
std::string essence(const Outline& outline, int line) {
    return is_condition(outline, line) ? "#" + outline.regions()[outline.region(line)].condition
                                       : replace_all(outline.code(line), " ", "");
}

Lines lines_that_act(const Outline& outline, int first, int count) {
    Lines lines;
    for (int line = first; line < first + count && line <= outline.size(); ++line) {
        if (!is_inert(outline, line)) {
            lines.push_back(line);
        }
    }
    return lines;
}

bool is_quantization(const std::string& path, const Outline& outline, int line) {
    static const std::regex function(
        "quant|mul_mat|vec_dot|flash_attn|[gs]et_rows|_dup|_q_f32|lightning_indexer|type_traits");
    static const std::regex code(R"(quant|GGML_TYPE_([IT]?Q\d|\w*FP4|F8)|block_[it]?q\d)");
    const Definition* owner = outline.definition(line);
    return is_quantization_file(path) ||
           (path.starts_with("ggml/") &&
            ((owner != nullptr && std::regex_search(owner->name, function)) ||
             std::regex_search(outline.code(line).substr(0, 1000), code)));
}

/// The line that stands for code deleted after `line`: the next in the same block and branch, or
/// else the one before.
int beside(const Outline& outline, int line) {
    int next = line + 1;
    while (next <= outline.size() && outline.code(next).empty()) {
        ++next;
    }
    if (next <= outline.size() && outline.directive(next).empty() && !is_inert(outline, next)) {
        return next;
    }
    while (line > 1 && outline.code(line).empty()) {
        --line;
    }
    return std::max(line, 1);
}

/// Takes from both lists the lines that differ only in comments or spaces.
void cancel_equal(const Outline& old, Lines& removed, const Outline& outline, Lines& added) {
    const auto drop_conditions = [](const Outline& own, Lines& lines, const Outline& other,
                                    const Lines& others) {
        std::erase_if(lines, [&](int line) {
            return is_condition(own, line) && std::ranges::any_of(others, [&](int each) {
                       return essence(other, each) == essence(own, line);
                   });
        });
    };
    const Lines all_added = added;
    drop_conditions(outline, added, old, removed);
    drop_conditions(old, removed, outline, all_added);
    const auto same = [&](int a, int b) { return essence(old, a) == essence(outline, b); };
    const auto [old_start, start] = std::ranges::mismatch(removed, added, same);
    removed.erase(removed.begin(), old_start);
    added.erase(added.begin(), start);
    while (!removed.empty() && !added.empty() && same(removed.back(), added.back())) {
        removed.pop_back();
        added.pop_back();
    }
}

}  // namespace

bool is_quantization_file(const std::string& path) {
    static const std::regex of_ggml(
        "quant|repack|gemm|gemv|tiled/|amx/|kleidiai/|spacemit/|iqk/|ggml-common|mmq|mmv|vecdot|"
        "fattn|flash.attn|mul.m[amv]|matmul|[gs]et.?rows|/(cpy|convert)");
    return path.starts_with("src/llama-quant") || path.ends_with("/quantize/quantize.cpp") ||
           path.ends_with("/imatrix/imatrix.cpp") ||
           (path.starts_with("ggml/src/") && std::regex_search(path, of_ggml));
}

bool has_lines(const std::string& path) {
    return std::ranges::count(
               split(".c .cc .cpp .h .hpp .inc .m .mm .cu .cuh .metal .comp .glsl .cl .wgsl .tmpl",
                     ' '),
               fs::path(path).extension().string()) > 0;
}

EditedFile read_edits(const std::string& path, const std::string& old_text, const std::string& text,
                      const std::vector<Hunk>& hunks) {
    const Outline old(old_text);
    EditedFile file{path, Outline(text)};
    const Outline& outline = file.outline;
    std::set<int> lines;
    for (const Hunk& hunk : hunks) {
        Lines removed = lines_that_act(old, hunk.old_first, hunk.old_count);
        Lines added = lines_that_act(outline, hunk.first, hunk.count);
        cancel_equal(old, removed, outline, added);
        const bool was = std::ranges::any_of(
            removed, [&](int line) { return is_quantization(path, old, line); });
        if (added.empty() && !removed.empty() && outline.size() > 0) {
            added = {hunk.count > 0 ? hunk.first : beside(outline, hunk.first)};
            const auto branch = [&](int line) { return old.regions()[old.region(line)]; };
            if (std::ranges::all_of(removed, [&](int line) {
                    return old.region(line) > 0 && branch(line).first >= hunk.old_first;
                })) {
                file.deleted_branches[added.front()] = branch(removed.front()).condition;
            }
        }
        for (const int line : added) {
            if (was || is_quantization(path, outline, line)) {
                lines.insert(line);
            } else {
                file.other_code = true;
            }
        }
    }
    file.lines.assign(lines.begin(), lines.end());
    return file;
}

}  // namespace quantgate
