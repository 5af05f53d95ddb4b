#pragma once

#include <vector>

#include "harness/record/source_change.h"
#include "harness/source/git.h"

namespace quantgate {

/// A commit, or the working tree on top of one.
struct Revision {
    Commit commit;
    std::string tree;  ///< Git's id of its files, with submodules and links opened.
    bool edited = false;
    bool marked = false;  ///< It has statements of ours that count lines.

    /// "commit 1a2b3c4d5", or "the working tree".
    [[nodiscard]] std::string name() const;
};

/// Where a revision left a main branch.
struct Base {
    Revision revision;
    std::string branch;
    int distance = 0;  ///< In commits.
};

/// Lines that a change replaces with others. Where a count is 0, `first` is the line before.
struct Hunk {
    int old_first = 0;
    int old_count = 0;
    int first = 0;
    int count = 0;
};

struct FileEdit {
    std::string old_path;  ///< Empty for a new file.
    std::string path;      ///< Empty for a deleted one.
};

/// Hashes of what the libraries, and perhaps the compiled tools, are built from.
struct SourceHashes {
    std::string all;
    std::string configuration;  ///< The names of the files, and the content of CMake's own.
    std::vector<std::string> paths;
};

/// A user's git repository of llama.cpp, which is only read.
class Repository {
  public:
    /// Throws unless `folder` lies in such a repository.
    Repository(const fs::path& folder, fs::path scratch);

    [[nodiscard]] const fs::path& root() const { return git_.root(); }

    [[nodiscard]] Revision revision(const std::string& name) const;
    /// With edits, staged or not, and new files: staged ones, and any in the sources' folders
    /// that git does not ignore.
    [[nodiscard]] Revision working_tree() const;
    /// The nearest among the master and main branches, local or of any remote.
    [[nodiscard]] Base merge_base(const Revision& revision) const;
    /// Those after `first` up to `last`, oldest first, by the first parents that descend from
    /// `first`.
    [[nodiscard]] std::vector<Revision> between(const Revision& first, const Revision& last) const;
    /// The globs of the Quantgate-Expect trailers in the commits that only `after` has.
    [[nodiscard]] std::vector<std::string> expectations(const Revision& before,
                                                        const Revision& after) const;
    /// The number in llama.cpp's release tags. Empty in a shallow clone, which cannot tell.
    [[nodiscard]] std::string build_number(const Revision& revision) const;

    /// The revision with marked texts in some of its files, by their paths.
    [[nodiscard]] Revision with_texts(const Revision& revision,
                                      const std::map<std::string, std::string>& texts) const;

    [[nodiscard]] std::vector<FileEdit> edits(const Revision& before, const Revision& after) const;
    [[nodiscard]] std::vector<Hunk> hunks(const Revision& before, const Revision& after,
                                          const FileEdit& edit) const;
    /// Empty for an empty path.
    [[nodiscard]] std::string text(const Revision& revision, const std::string& path) const;

    [[nodiscard]] SourceHashes hashes(const Revision& revision, bool with_tools = false) const;
    /// The files of gguf-py and the converter.
    [[nodiscard]] std::vector<std::string> python_paths(const Revision& revision) const;
    /// Brings `folder` to the revision, and touches only the files that differ. `index` is a file
    /// that remembers what the folder holds. What CMake does not read is left out.
    void check_out(const Revision& revision, const fs::path& folder, const fs::path& index,
                   bool with_tools) const;

  private:
    using Words = std::vector<std::string>;

    Git git_;
};

}  // namespace quantgate
