#include "harness/source/python_lines.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// Those with code, from `first` on.
Lines code_in(const std::vector<std::string>& text, int first, int count) {
    Lines lines;
    for (int line = first; line < first + count && line <= std::ssize(text); ++line) {
        if (const std::string_view code = trim(text[line - 1]);
            !code.empty() && !code.starts_with('#')) {
            lines.push_back(line);
        }
    }
    return lines;
}

}  // namespace

Lines changed_python_lines(const std::string& old_text, const std::string& text,
                           const std::vector<Hunk>& hunks) {
    const std::vector<std::string> old = lines_of(old_text);
    const std::vector<std::string> now = lines_of(text);
    const int size = static_cast<int>(now.size());
    std::set<int> lines;
    for (const Hunk& hunk : hunks) {
        const Lines added = code_in(now, hunk.first, hunk.count);
        lines.insert(added.begin(), added.end());
        if (const Lines removed = code_in(old, hunk.old_first, hunk.old_count);
            added.empty() && !removed.empty()) {
            // The line after it may belong to another block.
            const auto indent = [](const std::string& line) { return line.find_first_not_of(' '); };
            const Lines earlier = code_in(now, 1, hunk.first);
            const Lines later = code_in(now, hunk.first + 1, size);
            const bool goes_on = !later.empty() &&
                                 indent(now[later.front() - 1]) >= indent(old[removed.front() - 1]);
            lines.insert(goes_on ? later.front() : earlier.empty() ? 1 : earlier.back());
        }
    }
    return {lines.begin(), lines.end()};
}

std::vector<ChangedFile> sort_python_lines(const std::map<std::string, Lines>& changed,
                                           const fs::path& source,
                                           const std::vector<PythonTrace>& traces) {
    std::map<std::string, std::set<int>> ran;
    std::set<std::string> words;
    for (const PythonTrace& trace : traces) {
        for (const auto& [path, lines] : trace.lines) {
            ran[path].insert(lines.begin(), lines.end());
        }
        words.insert(trace.words.begin(), trace.words.end());
    }
    std::map<std::string, std::set<int>> executed;
    if (!changed.empty() && !ran.empty()) {
        const CommandResult result = run_program(
            {"python3", "-I", (resource_folder() / "model/tools/lines.py").string(),
             source.string()},
            Errors::apart,
            nlohmann::json{{"changed", changed}, {"ran", ran}, {"words", words}}.dump());
        if (result.status != 0) {
            throw Error("the changed lines of Python cannot be read: {}", trim(result.errors));
        }
        nlohmann::json::parse(result.output).get_to(executed);
    }
    std::vector<ChangedFile> files;
    for (const auto& [path, lines] : changed) {
        ChangedFile& file = files.emplace_back(ChangedFile{.path = path, .built = false});
        for (const int line : lines) {
            (executed[path].contains(line) ? file.executed : file.not_executed).push_back(line);
        }
    }
    return files;
}

}  // namespace quantgate
