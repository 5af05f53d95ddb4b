#include "harness/source/repository.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/source/paths.h"
#include "harness/source/plain_tree.h"

namespace quantgate {

std::string Revision::name() const {
    return marked   ? "the copy that counts the shaders' lines"
           : edited ? "the working tree"
                    : fmt::format("commit {:.9}", commit.id);
}

Repository::Repository(const fs::path& folder, fs::path scratch)
    : git_(folder, std::move(scratch)) {
    if (!git_.succeeds({"cat-file", "-e", "HEAD:include/llama.h"})) {
        throw Error("{} is not a checkout of llama.cpp: it has no commit with include/llama.h. "
                    "Name one with --repo",
                    root().string());
    }
}

Revision Repository::revision(const std::string& name) const {
    if (name.starts_with('-') || !git_.succeeds({"rev-parse", "--verify", name + "^{commit}"})) {
        throw Error("{} has no commit, branch or tag '{}'{}", root().string(), name,
                    fs::is_directory(name)
                        ? "; to compare build folders, give one to both --before and --after"
                        : suggestion(name, split(git_({"for-each-ref", "--format=%(refname:short)",
                                                       "refs/heads", "refs/remotes"}),
                                                 '\n')));
    }
    const Words parts =
        lines_of(git_({"rev-list", "-1", "--format=%H%n%T%n%s.", name + "^{commit}", "--"}));
    return {{parts.at(1), parts.at(3).substr(0, parts.at(3).size() - 1)},
            plain_tree(git_, parts.at(2), Submodules::committed)};
}

Revision Repository::working_tree() const {
    // Not the user's index, which may be told to overlook a file.
    Revision head = revision("HEAD");
    git_({"read-tree", head.commit.id});
    git_({"update-index", "-q", "--refresh"});
    git_({"add", "--update"});
    for (const std::string& folder : split(
             "cmake common conversion ggml gguf-py include src tools/imatrix tools/quantize vendor",
             ' ')) {
        if (fs::exists(root() / folder)) {
            git_({"add", "--", folder});
        }
    }
    const fs::path users_index = git_.users_index();
    for (const std::string& path : split(git_({"diff-index", "--cached", "-z", "--name-only",
                                               "--diff-filter=A", head.commit.id},
                                              users_index),
                                         0)) {
        git_({"update-index", "--add", "--remove", "--", path});
    }
    const std::string tree = plain_tree(git_, git_({"write-tree"}), Submodules::as_they_lie);
    return {head.commit, tree, tree != head.tree};
}

Base Repository::merge_base(const Revision& revision) const {
    const std::string own = git_({"branch", "--show-current"});
    // The commits of the checked-out branch are the user's, unless no other branch can tell.
    std::vector<std::tuple<bool, int, std::string, std::string>> bases;
    for (const std::string& ref : lines_of(git_(
             {"for-each-ref", "--format=%(refname)", "refs/remotes/*/HEAD", "refs/remotes/*/master",
              "refs/remotes/*/main", "refs/heads/master", "refs/heads/main"}))) {
        if (const Words question{"merge-base", revision.commit.id, ref}; git_.succeeds(question)) {
            const std::string commit = git_(question);
            bases.emplace_back(
                ref == "refs/heads/" + own || ref.ends_with("/HEAD"),
                std::stoi(git_({"rev-list", "--count", commit + ".." + revision.commit.id, "--"})),
                ref.substr(ref.find('/', 5) + 1), commit);
        }
    }
    if (bases.empty()) {
        throw Error(
            "{} has no master or main branch that shares a commit with {}; fetch its history, "
            "or name the commit without the change with --before",
            root().string(), revision.name());
    }
    const auto& [last_resort, distance, branch, commit] = *std::ranges::min_element(bases);
    return {this->revision(commit), branch, distance};
}

std::vector<Revision> Repository::between(const Revision& first, const Revision& last) const {
    std::map<std::string, Words> parents;
    for (const std::string& line :
         lines_of(git_({"rev-list", "--ancestry-path", "--parents",
                        first.commit.id + ".." + last.commit.id, "--"}))) {
        parents[line.substr(0, line.find(' '))] = split(line.substr(line.find(' ')), ' ');
    }
    if (parents.empty()) {
        throw Error("{} does not come before {}", first.name(), last.name());
    }
    std::vector<Revision> found;
    for (std::string id = last.commit.id; id != first.commit.id;) {
        found.push_back(revision(id));
        id = *std::ranges::find_if(parents.at(id), [&](const std::string& parent) {
            return parent == first.commit.id || parents.contains(parent);
        });
    }
    std::ranges::reverse(found);
    return found;
}

std::vector<std::string> Repository::expectations(const Revision& before,
                                                  const Revision& after) const {
    return split(git_({"log", "--no-show-signature",
                       "--format=%(trailers:key=Quantgate-Expect,valueonly,unfold)",
                       before.commit.id + ".." + after.commit.id, "--"}),
                 '\n');
}

std::string Repository::build_number(const Revision& revision) const {
    return git_({"rev-parse", "--is-shallow-repository"}) == "true"
               ? ""
               : git_({"rev-list", "--count", revision.commit.id, "--"});
}

Revision Repository::with_texts(const Revision& revision,
                                const std::map<std::string, std::string>& texts) const {
    git_({"read-tree", revision.tree});
    for (const auto& [path, text] : texts) {
        git_({"update-index", "--cacheinfo", "100644",
              git_({"hash-object", "-w", "--stdin"}, {}, text), path});
    }
    return {revision.commit, git_({"write-tree"}), true, true};
}

std::vector<FileEdit> Repository::edits(const Revision& before, const Revision& after) const {
    const Words words =
        split(git_({"diff-tree", "-r", "-M", "-z", "--name-status", before.tree, after.tree}), 0);
    std::vector<FileEdit> found;
    for (size_t i = 0; i + 1 < words.size(); i += 2) {
        const char status = words[i].front();
        const std::string& path = words[i + 1];
        found.push_back({status == 'A' ? "" : path, status == 'D'   ? ""
                                                    : status == 'R' ? words.at(++i + 1)
                                                                    : path});
    }
    return found;
}

std::vector<Hunk> Repository::hunks(const Revision& before, const Revision& after,
                                    const FileEdit& edit) const {
    if (edit.old_path.empty()) {
        return {{0, 0, 1, static_cast<int>(lines_of(text(after, edit.path)).size())}};
    }
    const std::regex heading(R"(^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@)");
    std::vector<Hunk> found;
    for (const std::string& line :
         lines_of(git_({"diff", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U0",
                        "--inter-hunk-context=0", before.tree + ":" + edit.old_path,
                        after.tree + ":" + edit.path}))) {
        if (std::smatch match; line.starts_with("@@") && std::regex_search(line, match, heading)) {
            const auto number = [&](int i) { return match[i].matched ? std::stoi(match[i]) : 1; };
            found.push_back({number(1), number(2), number(3), number(4)});
        }
    }
    return found;
}

std::string Repository::text(const Revision& revision, const std::string& path) const {
    return path.empty() ? "" : git_({"cat-file", "-p", revision.tree + ":" + path});
}

SourceHashes Repository::hashes(const Revision& revision, bool with_tools) const {
    Sha256 all;
    Sha256 configuration;
    Words paths;
    for (const std::string& entry : split(git_({"ls-tree", "-r", "-z", revision.tree}), 0)) {
        const std::string path = entry.substr(entry.find('\t') + 1);
        if (is_library_source(path) ||
            (with_tools && (path.starts_with("common/") ||
                            std::ranges::any_of(tools_made_from(path), is_compiled)))) {
            all.add(entry + "\n");
            paths.push_back(path);
            const bool of_cmake = lower(path).find("cmake") != std::string::npos;
            configuration.add((of_cmake ? entry : path) + "\n");
        }
    }
    return {all.finish(), configuration.finish(), paths};
}

std::vector<std::string> Repository::python_paths(const Revision& revision) const {
    Words paths = split(git_({"ls-tree", "-r", "-z", "--name-only", revision.tree}), 0);
    std::erase_if(paths, [](const std::string& path) {
        return std::ranges::all_of(tools_made_from(path), is_compiled);
    });
    return paths;
}

void Repository::check_out(const Revision& revision, const fs::path& folder, const fs::path& index,
                           bool with_tools) const {
    const auto whole = [&](Words words, const fs::path& own_index, std::string_view input = {}) {
        words.insert(words.begin(),
                     {"-c", "core.sparseCheckout=false", "--work-tree", folder.string()});
        return git_(words, own_index, input);
    };
    fs::create_directories(folder);
    whole({"read-tree", revision.tree}, {});
    Words unbuilt{"ls-files", "-z", "--"};  // `git rm` would read every file
    std::ranges::copy(unbuilt_folders(with_tools), std::back_inserter(unbuilt));
    whole({"update-index", "--force-remove", "-z", "--stdin"}, {}, whole(unbuilt, {}));
    fs::remove(index.string() + ".lock");  // of a killed run; the caller has the folder to itself
    whole({"read-tree", "--reset", "-u", whole({"write-tree"}, {})}, index);
}

}  // namespace quantgate
