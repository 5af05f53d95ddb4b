#include "harness/source/plain_tree.h"

#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "harness/source/paths.h"

namespace quantgate {
namespace {

struct TreeEntry {
    std::string mode;
    std::string id;
    std::string path;

    bool operator==(const TreeEntry&) const = default;
};

using Entries = std::vector<TreeEntry>;

void add_tree(const Git& git, const std::string& tree, const std::string& prefix, Entries& to) {
    for (const std::string& line : split(git({"ls-tree", "-r", "-z", tree}), 0)) {
        const std::vector<std::string> words = split(line.substr(0, line.find('\t')), ' ');
        to.push_back({words.at(0), words.at(2), prefix + line.substr(line.find('\t') + 1)});
    }
}

std::string write_tree(const Git& git, const Entries& entries) {
    std::string list;
    for (const auto& [mode, id, path] : entries) {
        list += fmt::format("{} {}\t{}{}", mode, id, path, '\0');
    }
    git({"read-tree", "--empty"});
    git({"update-index", "-z", "--index-info"}, {}, list);
    return git({"write-tree"});
}

/// One that is not checked out, or lacks the commit, stays as it is.
void add_submodule(const Git& git, const TreeEntry& entry, Submodules submodules, Entries& to) {
    const std::optional<Git> own = fs::exists(git.root() / entry.path / ".git")
                                       ? std::optional(git.submodule(entry.path))
                                       : std::nullopt;
    if (own && submodules == Submodules::as_they_lie) {
        (*own)({"read-tree", "HEAD"});
        (*own)({"add", "--all"});
        add_tree(git, (*own)({"write-tree"}), entry.path + "/", to);
    } else if (own && own->succeeds({"cat-file", "-e", entry.id})) {
        add_tree(git, entry.id, entry.path + "/", to);
    } else {
        to.push_back(entry);
    }
}

/// One that leads nowhere stays as it is.
void add_link(const Git& git, const std::string& tree, const TreeEntry& entry, Entries& to) {
    const std::vector<std::string> answer = lines_of(git(
        {"cat-file", "--batch-check", "--follow-symlinks"}, {}, tree + ":" + entry.path + "\n"));
    const std::vector<std::string> words = split(answer.at(0), ' ');
    const fs::path outside = words.at(0) == "symlink" ? git.root() / answer.at(1) : fs::path();
    if (words.at(1) == "blob") {
        to.push_back({"100644", words[0], entry.path});
    } else if (words[1] == "tree") {
        add_tree(git, words[0], entry.path + "/", to);
    } else if (fs::is_regular_file(outside)) {
        to.push_back({"100644", git({"hash-object", "-w", "--", outside.string()}), entry.path});
    } else if (fs::is_directory(outside)) {
        throw Error("{} links to a folder outside the repository, whose changes git cannot show; "
                    "build both sides yourself, and give them to --before and --after",
                    entry.path);
    } else {
        to.push_back(entry);
    }
}

}  // namespace

std::string plain_tree(const Git& git, const std::string& tree, Submodules submodules) {
    constexpr int kDeepest = 8;
    std::string plain = tree;
    for (int depth = 0; depth < kDeepest; ++depth) {
        Entries entries;
        Entries opened;
        add_tree(git, plain, "", entries);
        for (const TreeEntry& entry : entries) {
            if (entry.mode == "160000" && is_library_source(entry.path)) {
                add_submodule(git, entry, submodules, opened);
            } else if (entry.mode == "120000" && is_library_source(entry.path)) {
                add_link(git, plain, entry, opened);
            } else {
                opened.push_back(entry);
            }
        }
        if (opened == entries) {
            return plain;
        }
        plain = write_tree(git, opened);
    }
    throw Error("{} nests links or submodules more than {} deep", git.root().string(), kDeepest);
}

}  // namespace quantgate
