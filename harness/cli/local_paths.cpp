#include "harness/cli/local_paths.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/cache/cache.h"

namespace quantgate {
namespace {

/// The path in a word such as "/models/a.gguf" or "NAME=/models/a.gguf", or an empty one.
fs::path path_in(const std::string& word) {
    const fs::path path = fs::path(word).is_absolute() ? word : word.substr(word.find('=') + 1);
    return !path.is_absolute() ? fs::path() : path.has_filename() ? path : path.parent_path();
}

/// Knows the folders of a run's arguments, which may have spaces in their names.
class FolderRemover {
  public:
    explicit FolderRemover(const Run& run) {
        for (const std::string& word : shell_words(run.arguments)) {
            if (const fs::path folder = path_in(word).parent_path();
                folder.has_relative_path() && fs::exists(folder)) {
                folders_.insert((folder / "").string());
            }
        }
    }

    std::string operator()(std::string text) const {
        for (const std::string& folder : folders_) {
            for (size_t at = 0; (at = text.find(folder, at)) != std::string::npos;) {
                starts_a_word(text, at) ? void(text.erase(at, folder.size())) : void(++at);
            }
        }
        for (size_t at = 0; (at = text.find('/', at)) != std::string::npos; ++at) {
            const std::string word =
                starts_a_word(text, at) ? text.substr(at, text.find_first_of(" '\"", at) - at) : "";
            text.erase(at, word.size() > 1 ? word.find_last_of('/', word.size() - 2) + 1 : 0);
        }
        return text;
    }

  private:
    static bool starts_a_word(const std::string& text, size_t at) {
        return at == 0 || contains(" '\"(=", text.substr(at - 1, 1));
    }

    std::set<std::string, std::greater<>> folders_;  ///< One comes before those that hold it.
};

std::string shared_arguments(const Run& run) {
    const FolderRemover without_folders(run);
    std::vector<std::string> words;
    for (const std::string& word : shell_words(run.arguments)) {
        words.push_back(shell_word(without_folders(word)));
    }
    return run.arguments.empty() ? "" : fmt::to_string(fmt::join(words, " "));
}

std::string key_of(const Run& stored) {
    return cache_key("arguments", stored.arguments, field_of(stored.provenance, "build"),
                     field_of(stored.provenance, "date"));
}

}  // namespace

Run without_local_paths(Run run) {
    const FolderRemover without_folders(run);
    if (const std::string whole = std::exchange(run.arguments, shared_arguments(run));
        whole != run.arguments) {
        user_cache({}).put(key_of(run), whole);
    }
    std::erase_if(run.warnings, [](const std::string& text) {
        return text.starts_with("C reproducers are in ");
    });
    std::ranges::transform(run.warnings, run.warnings.begin(), without_folders);
    for (auto& [id, result] : run.results) {
        result.detail =
            result.status == Status::fault ? without_folders(result.detail) : result.detail;
    }
    for (auto& [id, failure] : run.verdict.failures) {
        failure.detail = without_folders(failure.detail);
    }
    return run;
}

std::string local_arguments(const Run& run) try {
    return user_cache({}).get(key_of(run)).value_or(run.arguments);
} catch (const Error&) {
    return run.arguments;  // reading a run needs no cache
}

std::string command_to_repeat(const Run& run) {
    if (run.arguments.empty()) {
        return "";
    }
    std::string command =
        fmt::format("quantgate {} {}", field_of(run.provenance, "suite") == "eval" ? "eval" : "run",
                    shared_arguments(run));
    if (!run.selection.types.empty()) {
        command += " --types " + shell_word(fmt::to_string(fmt::join(run.selection.types, ",")));
    }
    for (const std::string& filter : run.selection.filters) {
        command += " --filter " + shell_word(filter);
    }
    return command;
}

}  // namespace quantgate
