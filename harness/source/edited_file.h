#pragma once

#include <optional>
#include <set>

#include "harness/source/outline.h"
#include "harness/source/repository.h"

namespace quantgate {

/// A file as it is after a change.
struct EditedFile {
    std::string path;
    Outline outline;
    /// The changed lines. Comments do not count, and braces and includes only if no other line
    /// does. Deleted code counts as the line beside it.
    Lines lines;
    /// Lines that stand for deleted branches of the preprocessor, with the branch's condition.
    std::map<int, std::string> deleted_branches;
    std::set<int> assertions;  ///< Those of the new lines that are part of an assert().
    bool same_code = false;    ///< Only comments, indentation or empty lines changed.
};

/// Whether the file is source code whose lines a build can run.
bool has_lines(const std::string& path);

EditedFile read_edits(const std::string& path, const std::string& old_text, const std::string& text,
                      const std::vector<Hunk>& hunks);

}  // namespace quantgate
