#pragma once

#include <algorithm>
#include <memory>

#include "harness/binaries/build.h"
#include "harness/binaries/cpus.h"
#include "harness/cache/cache.h"
#include "harness/cache/kept_folder.h"
#include "harness/cache/scratch.h"
#include "harness/config/options.h"
#include "harness/record/tools.h"
#include "harness/source/build_tree.h"

namespace quantgate {

/// A build tree that no other process may touch while this lasts.
struct HeldTree {
    std::unique_ptr<KeptFolder> folder;
    BuildTree tree;
};

/// Builds a repository's revisions, all with the same options, in the cache.
class SourceBuilds {
  public:
    SourceBuilds(const SourceOptions& source, const CacheOptions& cache);
    /// The same repository for another CPU. The first must outlive it.
    SourceBuilds(const SourceBuilds& native, const Cpu& cpu, bool with_llama);
    /// Likewise, with these arguments for CMake before the user's own.
    SourceBuilds(const SourceBuilds& native, const std::vector<std::string>& arguments,
                 std::string target = "llama");
    SourceBuilds(const SourceBuilds&) = delete;
    SourceBuilds& operator=(const SourceBuilds&) = delete;

    [[nodiscard]] const Repository& repository() const { return *repository_; }
    [[nodiscard]] const Cache& cache() const { return cache_; }

    /// From now on a build has these too. Call it before the first.
    void include(const Tools& tools) { included_ = tools; }

    /// The same for CMake's arguments. The user's own come after them.
    void prepend(const std::vector<std::string>& arguments) {
        cmake_arguments_.insert(cmake_arguments_.begin(), arguments.begin(), arguments.end());
        toolchain_ = toolchain_hash(cmake_arguments_);
    }

    /// Equal for revisions that give the same libraries and tools.
    [[nodiscard]] std::string key_of(const Revision& revision) const;

    /// Installs the revision's libraries in place of those that had the role.
    Build build(const Revision& revision, const std::string& role);

    /// Where a role's libraries lie. It stays the same, so one compiled worker serves them all.
    /// Each of several processes has its own.
    fs::path prefix(const std::string& role);

    /// What lies there now.
    Build installed(const std::string& role);

    /// The build tree, brought to the revision. Others wait for it, so measure nothing meanwhile.
    HeldTree tree_at(const Revision& revision);

  private:
    [[nodiscard]] bool compiles_tools() const {
        return std::ranges::any_of(included_, is_compiled);
    }
    /// Of the compiled files.
    [[nodiscard]] std::string binary_key(const Revision& revision) const;
    [[nodiscard]] std::vector<InstalledFile> python_files(const Revision& revision) const;

    std::shared_ptr<const Cache> users_cache_;
    Scratch scratch_;
    Cache cache_;
    std::shared_ptr<const Repository> repository_;
    std::vector<std::string> cmake_arguments_;
    std::string target_ = "llama";
    Tools included_;
    CrossTools tools_;
    std::string toolchain_;
    std::optional<KeptFolder> installed_;
};

}  // namespace quantgate
