#pragma once

#include <optional>

#include "harness/build/source/outline.h"
#include "harness/build/source/repository.h"

namespace quantgate {

/// A file as it is after a change.
struct EditedFile {
    std::string path;
    Outline outline;
    /// The changed lines of quantization code. Comments, braces and includes do not count, and
    /// deleted code counts as the line beside it.
    Lines lines;
    /// Lines that stand for deleted branches of the preprocessor, with the branch's condition.
    std::map<int, std::string> deleted_branches;
    bool other_code = false;  ///< It also has changes outside quantization code.
};

/// Whether all of the file is quantization code. In others, functions and lines go by their names.
bool is_quantization_file(const std::string& path);

/// Whether the file is source code whose lines a build can run.
bool has_lines(const std::string& path);

EditedFile read_edits(const std::string& path, const std::string& old_text, const std::string& text,
                      const std::vector<Hunk>& hunks);

}  // namespace quantgate
