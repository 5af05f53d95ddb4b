#pragma once

// What is known of a change when the builds were made from a repository.

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace quantgate {

/// Line numbers in the file after the change, rising.
using Lines = std::vector<int>;

/// The condition of an assert() in a release build.
constexpr const char* kWithAssertions = "assertions";

/// Why the build under test has no code for some lines.
struct Absence {
    std::string condition;  ///< Such as "CUDA" or "__ARM_NEON".
    bool removed = false;   ///< The change deletes the code for it.

    [[nodiscard]] std::string text() const {
        return (removed ? "removes the code for " : "needs ") + condition;
    }
    bool operator==(const Absence&) const = default;
    bool operator<(const Absence& other) const { return text() < other.text(); }
};

/// A changed file that can affect what users quantize or run, with its changed lines.
struct ChangedFile {
    std::string path;
    Lines executed;
    Lines not_executed;
    std::map<Absence, Lines> not_compiled;
    Lines not_traced;  ///< A GPU's code. The cases ran on that device, which counts no lines.
    std::map<std::string, Lines> executed_on;  ///< Those that only another CPU ran, by its name.
    std::string uncounted;  ///< Why it has no lines that could be counted, if it has none.
    bool built = true;      ///< Whether the libraries may be made from it.
    std::string remedy;     ///< How to run what did not run.

    [[nodiscard]] bool has_quantizers() const {
        return path.ends_with("ggml-quants.c") || path.ends_with("iqk_quantize.cpp");
    }
};

struct SourceChange {
    std::vector<ChangedFile> files;
    /// Changed files that are known to affect neither, and those of which only comments changed.
    std::vector<std::string> unrelated;
    std::vector<std::string> types;  ///< Those that the changed code names.

    /// That of the first file that has one.
    [[nodiscard]] std::string remedy() const {
        const auto found = std::ranges::find_if(
            files, [](const ChangedFile& file) { return !file.remedy.empty(); });
        return found == files.end() ? "" : found->remedy;
    }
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
