#pragma once

// What is known of a change when the builds were made from a repository.

#include <map>
#include <string>
#include <vector>

namespace quantgate {

/// Line numbers in the file after the change, rising.
using Lines = std::vector<int>;

/// The changed lines of quantization code in one file.
struct ChangedFile {
    std::string path;
    Lines executed;
    Lines not_executed;
    std::map<std::string, Lines> not_compiled;  ///< By reason, such as "needs CUDA".
    Lines not_traced;  ///< A GPU's code. The cases ran on that device, which counts no lines.
    std::map<std::string, Lines> executed_on;  ///< Those that only another CPU ran, by its name.
};

struct SourceChange {
    std::vector<ChangedFile> files;
    std::vector<std::string> other_code;  ///< Library files changed outside quantization code.
    std::vector<std::string> unrelated;   ///< Changed files that no library is built from.
    std::vector<std::string> types;       ///< Those that the changed code names.
    std::string remedy;                   ///< How to run the lines that did not run.

    [[nodiscard]] bool touches_libraries() const { return !files.empty() || !other_code.empty(); }
};

struct Commit {
    std::string id;
    std::string subject;
};

/// What one commit did to a failing case.
struct CommitMove {
    Commit commit;
    std::string case_id;
    std::string detail;
};

struct Bisection {
    Commit first_bad;  ///< Empty if the last commit does not fail.
    /// The commit fails against the good one, but not against the one before it.
    bool drift = false;
    std::vector<CommitMove> moves;  ///< Oldest first.
    std::vector<Commit> skipped;    ///< They do not build, or cannot be judged.
    size_t commits = 0;
    size_t measured = 0;
};

}  // namespace quantgate
