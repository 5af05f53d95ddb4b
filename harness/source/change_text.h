#pragma once

#include "harness/record/source_change.h"
#include "harness/record/tools.h"
#include "harness/source/edited_file.h"
#include "harness/source/repository.h"

namespace quantgate {

/// A change between two revisions, as its text alone tells it.
struct ChangeText {
    std::vector<EditedFile> files;  ///< Compiled ones, with lines that can be counted.
    std::map<std::string, Lines> python;
    std::vector<ChangedFile> uncounted;
    std::vector<std::string> unrelated;
    bool touches_libraries = false;
    Tools tools;  ///< Those that it touches.
};

ChangeText read_change(const Repository& repository, const Revision& before, const Revision& after);

}  // namespace quantgate
