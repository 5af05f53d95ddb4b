#pragma once

#include <vector>

#include "base/command.h"
#include "base/files.h"

namespace quantgate {

/// Runs git on a checkout that it only reads: the objects and indexes that it needs to write go to
/// `scratch`.
class Git {
  public:
    using Words = std::vector<std::string>;

    /// Throws unless `folder` lies in a checkout.
    Git(const fs::path& folder, fs::path scratch);

    [[nodiscard]] const fs::path& root() const { return root_; }

    /// The checkout of a submodule. Both then see the objects of either.
    [[nodiscard]] Git submodule(const std::string& path) const { return {root_ / path, scratch_}; }

    [[nodiscard]] fs::path users_index() const;

    /// Its output, without the last line end. Throws if it fails.
    std::string operator()(const Words& arguments, const fs::path& index = {},
                           std::string_view input = {}) const;
    [[nodiscard]] bool succeeds(const Words& arguments) const;

  private:
    [[nodiscard]] Words command(const Words& arguments, const fs::path& index) const;

    fs::path root_;
    fs::path scratch_;
};

/// The start of a command that runs without the variables that a git hook sets.
std::vector<std::string> outside_git_hooks();

}  // namespace quantgate
