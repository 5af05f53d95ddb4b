#pragma once

#include <set>

#include "harness/source/build_tree.h"

namespace quantgate {

/// What the compiler and gcov say of one source file.
struct FileTrace {
    bool compiled = false;            ///< Some object is made from it.
    bool traceable = false;           ///< By a C or C++ compiler, and not a GPU's.
    bool without_assertions = false;  ///< NDEBUG is defined for it.
    std::set<int> kept;               ///< The lines that the preprocessor keeps.
    std::map<int, bool> counted;      ///< The lines that gcov counts, and whether each ran.
};

/// By the path in the repository.
using Traces = std::map<std::string, FileTrace>;

/// A copy of a tree's libraries, in which the objects that are made from some files count the lines
/// that run. It is made with the tree's own commands, and leaves the tree's objects as they are.
class TracedBuild {
  public:
    /// Finds the objects and what the preprocessor keeps. Nothing is compiled yet. Its own files go
    /// into `folder`. The tree must be held, and at this revision, during each call.
    TracedBuild(BuildTree tree, fs::path folder, const std::vector<std::string>& paths);

    void install_to(const fs::path& prefix) const;

    /// With all that has run so far.
    [[nodiscard]] Traces read() const;

  private:
    /// One of Ninja's commands.
    struct Step {
        std::string output;
        std::string command;
    };

    [[nodiscard]] fs::path own_file(size_t object, const char* extension) const;
    /// That, as a word of a command.
    [[nodiscard]] std::string traced(size_t object, const char* extension) const;
    [[nodiscard]] std::string relative(const std::string& path) const;
    [[nodiscard]] std::set<std::string> find_objects();
    void read_preprocessed(std::string_view text);
    void shell(const std::vector<std::string>& commands) const;

    BuildTree tree_;
    fs::path folder_;
    std::vector<Step> compiles_;
    std::vector<Step> links_;
    std::string compiler_;
    bool clang_ = false;
    Traces traces_;
};

}  // namespace quantgate
