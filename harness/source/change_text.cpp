#include "harness/source/change_text.h"

#include <algorithm>

#include "harness/source/paths.h"
#include "harness/source/python_lines.h"

namespace quantgate {

ChangeText read_change(const Repository& repository, const Revision& before,
                       const Revision& after) {
    ChangeText change;
    for (const FileEdit& edit : repository.edits(before, after)) {
        const bool stays = !edit.path.empty() && !is_unrelated(edit.path);
        const std::string& path = stays || edit.old_path.empty() ? edit.path : edit.old_path;
        const bool built =
            is_library_source(path) || (!edit.old_path.empty() && is_library_source(edit.old_path));
        change.touches_libraries |= built;
        const auto uncounted = [&](const char* why) {
            change.uncounted.push_back({.path = path, .uncounted = why, .built = built});
        };
        if (is_unrelated(path)) {
            change.unrelated.push_back(path);
            continue;
        }
        const Tools tools = tools_made_from(path);
        const bool compiled = built || std::ranges::any_of(tools, is_compiled);
        const size_t unrelated = change.unrelated.size();
        if (!stays) {
            uncounted("it was deleted");
        } else if (!tools.empty() && path.ends_with(".py") && !compiled) {
            const Lines lines = changed_python_lines(repository.text(before, edit.old_path),
                                                     repository.text(after, path),
                                                     repository.hunks(before, after, edit));
            if (!lines.empty()) {
                change.python[path] = lines;
            } else if (path == edit.old_path) {
                change.unrelated.push_back(path);
            } else {
                uncounted("it was moved, emptied or added with no code");
            }
        } else if (!compiled || !has_lines(path)) {
            uncounted(compiled ? "it has no lines that a case could run"
                               : "no case builds or runs it");
        } else if (EditedFile file = read_edits(path, repository.text(before, edit.old_path),
                                                repository.text(after, path),
                                                repository.hunks(before, after, edit));
                   !file.lines.empty()) {
            change.files.push_back(std::move(file));
        } else if (file.same_code && path == edit.old_path) {
            change.unrelated.push_back(path);
        } else {
            uncounted("it was moved, emptied or added with no code");
        }
        if (change.unrelated.size() == unrelated) {
            change.tools.insert(tools.begin(), tools.end());
        }
    }
    return change;
}

}  // namespace quantgate
