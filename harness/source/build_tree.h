#pragma once

#include "base/error.h"
#include "harness/source/repository.h"

namespace quantgate {

inline const std::vector<std::string> kCompiledTools = {"llama-imatrix", "llama-quantize"};

/// A file of an install prefix.
struct InstalledFile {
    std::string path;
    std::string bytes;
    std::string link;  ///< What it points to, if it is a symbolic link.
};

/// Makes `prefix` hold those files and no others.
void install(const std::vector<InstalledFile>& files, const fs::path& prefix);

/// All but the source that decides what a build with these CMake arguments is: the compilers, their
/// variables, and the CPU that GGML_NATIVE builds for.
std::string toolchain_hash(const std::vector<std::string>& arguments);

/// A copy of llama.cpp's source with a Ninja tree for its libraries. It goes from one revision to
/// the next, so only what differs is compiled. The caller has the folder to itself.
class BuildTree {
  public:
    /// `target` is "llama", "ggml", or "build.ninja" for none. The tools are llama-quantize and
    /// llama-imatrix.
    BuildTree(fs::path folder, std::vector<std::string> cmake_arguments, std::string target,
              bool with_tools);

    [[nodiscard]] fs::path source() const { return folder_ / "source"; }
    [[nodiscard]] fs::path binary() const { return folder_ / "binary"; }

    void make(const Repository& repository, const Revision& revision) const;
    /// Further targets of the revision that was made last.
    void build(const Revision& revision, const std::vector<std::string>& targets) const;

    /// The libraries and headers of the revision that was made last. Tools lie beside the former.
    [[nodiscard]] std::vector<InstalledFile> files() const;

    /// The files that each object was last compiled from, as the compiler named them.
    using Dependencies = std::map<std::string, std::vector<std::string>>;
    [[nodiscard]] Dependencies dependencies() const;

    /// The output of one of Ninja's tools, such as "compdb".
    [[nodiscard]] std::string ninja_tool(const std::string& name) const;

  private:
    void configure(const Revision& revision, const std::string& configuration) const;
    void drop_shadowed(const std::vector<std::string>& paths) const;
    void cmake(const Revision& revision, const std::vector<std::string>& arguments) const;
    [[nodiscard]] std::vector<fs::path> libraries() const;

    fs::path folder_;
    std::vector<std::string> cmake_arguments_;
    std::string target_;
    bool with_tools_;
};

}  // namespace quantgate
