#pragma once

// Which changed lines of gguf-py and the converter the cases execute.

#include "harness/record/source_change.h"
#include "harness/record/tools.h"
#include "harness/source/repository.h"

namespace quantgate {

/// The changed lines, without comments and empty ones. Deleted code counts as the line after it.
Lines changed_python_lines(const std::string& old_text, const std::string& text,
                           const std::vector<Hunk>& hunks);

/// Sorts each file's lines. `source` has the files as they ran.
std::vector<ChangedFile> sort_python_lines(const std::map<std::string, Lines>& changed,
                                           const fs::path& source,
                                           const std::vector<PythonTrace>& traces);

}  // namespace quantgate
