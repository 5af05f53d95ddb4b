#include "harness/source/edited_file.h"

#include <algorithm>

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

bool is_in_assertion(const Outline& outline, int line) {
    const auto begins = [&](int at) {
        return replace_all(outline.code(at), " ", "").starts_with("assert(");
    };
    int first = line;
    while (first > std::max(1, line - 8) && !begins(first) &&
           !contains(outline.code(first - 1), ";")) {
        --first;
    }
    return begins(first);
}

/// Without spaces, and with #elif as #if: putting a branch before another changes neither.
std::string essence(const Outline& outline, int line) {
    return is_condition(outline, line) ? "#" + outline.regions()[outline.region(line)].condition
                                       : replace_all(outline.code(line), " ", "");
}

/// Which lines are taken for changes.
enum class Reading { what_acts, all_code };

Lines lines_in(const Outline& outline, int first, int count, Reading reading) {
    Lines lines;
    for (int line = first; line < first + count && line <= outline.size(); ++line) {
        if (reading == Reading::what_acts ? !is_inert(outline, line)
                                          : !outline.code(line).empty()) {
            lines.push_back(line);
        }
    }
    return lines;
}

std::vector<std::string> all_code(const Outline& outline) {
    std::vector<std::string> code;
    for (const int line : lines_in(outline, 1, outline.size(), Reading::all_code)) {
        code.push_back(outline.code(line));
    }
    return code;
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

void find_lines(const Outline& old, const std::vector<Hunk>& hunks, Reading reading,
                EditedFile& file) {
    const Outline& outline = file.outline;
    std::set<int> lines;
    for (const Hunk& hunk : hunks) {
        Lines removed = lines_in(old, hunk.old_first, hunk.old_count, reading);
        Lines added = lines_in(outline, hunk.first, hunk.count, reading);
        if (reading == Reading::what_acts) {
            cancel_equal(old, removed, outline, added);
        }
        std::ranges::copy_if(added, std::inserter(file.assertions, file.assertions.end()),
                             [&](int line) { return is_in_assertion(outline, line); });
        if (added.empty() && !removed.empty() && outline.size() > 0) {
            added = {hunk.count > 0 ? hunk.first : beside(outline, hunk.first)};
            const auto branch = [&](int line) { return old.regions()[old.region(line)]; };
            if (std::ranges::all_of(removed, [&](int line) {
                    return old.region(line) > 0 && branch(line).first >= hunk.old_first;
                })) {
                file.deleted_branches[added.front()] = branch(removed.front()).condition;
            }
        }
        lines.insert(added.begin(), added.end());
    }
    file.lines.assign(lines.begin(), lines.end());
}

}  // namespace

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
    file.same_code = all_code(old) == all_code(file.outline);
    for (const Reading reading : {Reading::what_acts, Reading::all_code}) {
        if (!file.same_code && file.lines.empty()) {
            find_lines(old, hunks, reading, file);
        }
    }
    return file;
}

}  // namespace quantgate
