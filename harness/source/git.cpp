#include "harness/source/git.h"

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::vector<std::string> plain_git(const fs::path& folder) {
    std::vector<std::string> words = outside_git_hooks();
    words.insert(words.end(), {"-C", folder.string(), "GIT_OPTIONAL_LOCKS=0"});
    return words;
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

std::vector<std::string> outside_git_hooks() {
    return {"env", "-uGIT_DIR", "-uGIT_WORK_TREE", "-uGIT_INDEX_FILE", "-uGIT_DIFF_OPTS"};
}

Git::Git(const fs::path& folder, fs::path scratch) : scratch_(std::move(scratch)) {
    if (!fs::is_directory(folder)) {
        throw Error("the repository {} is not a folder", folder.string());
    }
    root_ = ask_about(folder, {"--show-toplevel"});
    fs::create_directories(scratch_ / "objects/info");
    std::ofstream(scratch_ / "objects/info/alternates", std::ios::binary | std::ios::app)
        << ask_about(folder, {"--git-path", "objects"}) << "\n";
}

fs::path Git::users_index() const {
    return ask_about(root_, {"--git-path", "index"});
}

Git::Words Git::command(const Words& arguments, const fs::path& index) const {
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

std::string Git::operator()(const Words& arguments, const fs::path& index,
                            std::string_view input) const {
    CommandResult result = run_program(command(arguments, index), Errors::apart, input);
    if (result.status != 0) {
        throw Error("git {} failed in {}: {}", first_few(arguments, 3), root_.string(),
                    trim(result.errors));
    }
    result.output.resize(result.output.size() - (result.output.ends_with('\n') ? 1 : 0));
    return result.output;
}

bool Git::succeeds(const Words& arguments) const {
    return run_program(command(arguments, {})).status == 0;
}

}  // namespace quantgate
