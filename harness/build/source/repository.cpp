#include "harness/build/source/repository.h"

#include <algorithm>
#include <regex>

#include "base/command.h"
#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// Folders that CMake does not read when it builds the libraries alone.
const std::vector<std::string> kUnusedFolders =
    split("app benches ci conversion docker docs examples gguf-py github-data grammars media "
          "models pocs prompts requirements scripts skills tests tools ui",
          ' ');

const std::vector<std::string> kLibraryFolders = {"cmake", "ggml", "include", "src"};

/// A git hook sets the first three for the commands that it starts.
std::vector<std::string> plain_git(const fs::path& folder) {
    return {"env",
            "-C",
            folder.string(),
            "-uGIT_DIR",
            "-uGIT_WORK_TREE",
            "-uGIT_INDEX_FILE",
            "-uGIT_DIFF_OPTS",
            "GIT_OPTIONAL_LOCKS=0"};
}

std::string ask_about(const fs::path& folder, const std::vector<std::string>& question) {
    std::vector<std::string> words = plain_git(folder);
    words.insert(words.end(), {"git", "rev-parse", "--path-format=absolute"});
    words.insert(words.end(), question.begin(), question.end());
    const CommandResult result = run_program(words, Errors::apart);
    if (result.status == 127) {
        throw Error("git is not installed");
    }
    if (result.status != 0) {
        throw Error("{} is not a git checkout ({}). Run this in llama.cpp's, name it with --repo, "
                    "or give compare two build folders with --before and --after",
                    folder.string(), trim(one_line(result.errors)));
    }
    return result.output.substr(0, result.output.size() - 1);
}

}  // namespace

std::string Revision::name() const {
    return edited ? "the working tree" : fmt::format("commit {:.9}", commit.id);
}

bool is_library_source(const std::string& path) {
    static const std::regex beside(
        R"(.*\.(py|toml|json|nix|lock|sh|ini|hcl|swift)|requirements.*|AUTHORS|CODEOWNERS|Makefile)");
    const std::string top = path.substr(0, path.find('/'));
    return !top.starts_with('.') && !path.ends_with(".md") && top != "common" &&
           std::ranges::count(kUnusedFolders, top) == 0 &&
           !(top == path && std::regex_match(path, beside));
}

Repository::Repository(const fs::path& folder, fs::path scratch) : scratch_(std::move(scratch)) {
    if (!fs::is_directory(folder)) {
        throw Error("the repository {} is not a folder", folder.string());
    }
    root_ = ask_about(folder, {"--show-toplevel"});
    fs::create_directories(scratch_ / "objects/info");
    write_file(scratch_ / "objects/info/alternates",
               ask_about(folder, {"--git-path", "objects"}) + "\n");
    if (!succeeds({"cat-file", "-e", "HEAD:include/llama.h"})) {
        throw Error("{} is not a checkout of llama.cpp: it has no commit with include/llama.h. "
                    "Name one with --repo",
                    root_.string());
    }
}

Repository::Words Repository::command(const Words& arguments, const fs::path& index) const {
    Words words = plain_git(root_);
    words.insert(
        words.end(),
        {"GIT_OBJECT_DIRECTORY=" + (scratch_ / "objects").string(),
         "GIT_INDEX_FILE=" + (index.empty() ? scratch_ / "index" : index).string(), "git"});
    for (const char* setting :
         {"core.splitIndex=false", "core.fsmonitor=false", "core.ignoreStat=false",
          "core.hooksPath=/dev/null", "core.safecrlf=false", "submodule.recurse=false"}) {
        words.insert(words.end(), {"-c", setting});
    }
    words.insert(words.end(), arguments.begin(), arguments.end());
    return words;
}

std::string Repository::git(const Words& arguments, const fs::path& index) const {
    CommandResult result = run_program(command(arguments, index), Errors::apart);
    if (result.status != 0) {
        throw Error("git {} failed in {}: {}", first_few(arguments, 3), root_.string(),
                    trim(result.errors));
    }
    result.output.resize(result.output.size() - (result.output.ends_with('\n') ? 1 : 0));
    return result.output;
}

bool Repository::succeeds(const Words& arguments) const {
    return run_program(command(arguments, {})).status == 0;
}

Revision Repository::revision(const std::string& name) const {
    if (name.starts_with('-') || !succeeds({"rev-parse", "--verify", name + "^{commit}"})) {
        throw Error("{} has no commit, branch or tag '{}'{}", root_.string(), name,
                    fs::is_directory(name)
                        ? "; to compare build folders, give one to both --before and --after"
                        : suggestion(name, split(git({"for-each-ref", "--format=%(refname:short)",
                                                      "refs/heads", "refs/remotes"}),
                                                 '\n')));
    }
    const Words parts =
        lines_of(git({"rev-list", "-1", "--format=%H%n%T%n%s.", name + "^{commit}", "--"}));
    return {{parts.at(1), parts.at(3).substr(0, parts.at(3).size() - 1)}, parts.at(2)};
}

Revision Repository::working_tree() const {
    // Not the user's index, which may be told to overlook a file.
    Revision head = revision("HEAD");
    git({"read-tree", head.tree});
    git({"update-index", "-q", "--refresh"});
    git({"add", "--update"});
    for (const std::string& folder : kLibraryFolders) {
        if (fs::exists(root_ / folder)) {
            git({"add", "--", folder});
        }
    }
    const fs::path users_index = ask_about(root_, {"--git-path", "index"});
    for (const std::string& path :
         split(git({"diff-index", "--cached", "-z", "--name-only", "--diff-filter=A", head.tree},
                   users_index),
               0)) {
        git({"update-index", "--add", "--remove", "--", path});
    }
    const std::string tree = git({"write-tree"});
    return {head.commit, tree, tree != head.tree};
}

Revision Repository::merge_base(const Revision& revision) const {
    for (const char* branch :
         {"remotes/upstream/HEAD", "remotes/upstream/master", "remotes/upstream/main",
          "remotes/origin/master", "remotes/origin/main", "heads/master", "heads/main",
          "remotes/origin/HEAD"}) {
        if (const Words question{"merge-base", revision.commit.id, fmt::format("refs/{}", branch)};
            succeeds(question)) {
            return this->revision(git(question));
        }
    }
    throw Error("{} has no master or main branch that shares a commit with {}; fetch its history, "
                "or name the commit without the change with --before",
                root_.string(), revision.name());
}

std::vector<Revision> Repository::between(const Revision& first, const Revision& last) const {
    if (first.commit.id == last.commit.id ||
        !succeeds({"merge-base", "--is-ancestor", first.commit.id, last.commit.id})) {
        throw Error("{} does not come before {}", first.name(), last.name());
    }
    std::vector<Revision> found;
    for (const std::string& line :
         lines_of(git({"rev-list", "--reverse", "--first-parent", "--format=%H %T %s",
                       first.commit.id + ".." + last.commit.id, "--"}))) {
        if (const size_t length = line.find(' '); !line.starts_with("commit ")) {
            found.push_back({{line.substr(0, length), line.substr(2 * length + 2)},
                             line.substr(length + 1, length)});
        }
    }
    return found;
}

std::string Repository::build_number(const Revision& revision) const {
    return git({"rev-parse", "--is-shallow-repository"}) == "true"
               ? ""
               : git({"rev-list", "--count", revision.commit.id, "--"});
}

std::vector<FileEdit> Repository::edits(const Revision& before, const Revision& after) const {
    const Words words =
        split(git({"diff-tree", "-r", "-M", "-z", "--name-status", before.tree, after.tree}), 0);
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
         lines_of(git({"diff", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "-U0",
                       "-b", "--inter-hunk-context=0", before.tree + ":" + edit.old_path,
                       after.tree + ":" + edit.path}))) {
        if (std::smatch match; line.starts_with("@@") && std::regex_search(line, match, heading)) {
            const auto number = [&](int i) { return match[i].matched ? std::stoi(match[i]) : 1; };
            found.push_back({number(1), number(2), number(3), number(4)});
        }
    }
    return found;
}

std::string Repository::text(const Revision& revision, const std::string& path) const {
    return path.empty() ? "" : git({"cat-file", "-p", revision.tree + ":" + path});
}

SourceHashes Repository::hashes(const Revision& revision) const {
    Sha256 all;
    Sha256 configuration;
    for (const std::string& entry : split(git({"ls-tree", "-r", "-z", revision.tree}), 0)) {
        if (const std::string path = entry.substr(entry.find('\t') + 1); is_library_source(path)) {
            all.add(entry + "\n");
            const bool of_cmake = lower(path).find("cmake") != std::string::npos;
            configuration.add((of_cmake ? entry : path) + "\n");
        }
    }
    return {all.finish(), configuration.finish()};
}

void Repository::check_out(const Revision& revision, const fs::path& folder,
                           const fs::path& index) const {
    const auto whole = [&](Words words, const fs::path& own_index) {
        words.insert(words.begin(),
                     {"-c", "core.sparseCheckout=false", "--work-tree", folder.string()});
        return git(words, own_index);
    };
    fs::create_directories(folder);
    whole({"read-tree", revision.tree}, {});
    Words removal{"rm", "-rfq", "--cached", "--ignore-unmatch", "--"};
    removal.insert(removal.end(), kUnusedFolders.begin(), kUnusedFolders.end());
    whole(removal, {});
    fs::remove(index.string() + ".lock");  // of a killed run; the caller has the folder to itself
    whole({"read-tree", "--reset", "-u", whole({"write-tree"}, {})}, index);
}

}  // namespace quantgate
