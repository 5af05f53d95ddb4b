#pragma once

#include <functional>

#include "harness/source/edited_file.h"
#include "harness/source/tracing.h"

namespace quantgate {

/// What the cases came to, besides lines.
struct Exercised {
    std::string device;
    /// In lower case: the types, presets and architectures of all cases, and of those that compute.
    std::set<std::string> subjects;
    std::set<std::string> computed;
    /// The macros, tables and types that some executed line names, directly or through others.
    std::set<std::string> names;
};

std::set<std::string> names_in_use(
    const Traces& traces, const Exercised& exercised,
    const std::function<const Outline&(const std::string&)>& outline);

/// Sorts a file's changed lines by what became of them. A line outside any function counts as
/// executed if what it defines is in use. A table's row, an enumerator or a label for a type or an
/// architecture counts only if that had a case.
ChangedFile sort_lines(const EditedFile& file, const FileTrace& trace, const Exercised& exercised);

}  // namespace quantgate
