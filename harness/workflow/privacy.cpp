#include "harness/workflow/privacy.h"

#include <algorithm>
#include <regex>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "harness/cache/cache.h"
#include "harness/record/secrets.h"

namespace quantgate {
namespace {

/// The path in a word such as "/models/a.gguf" or "NAME=/models/a.gguf", or an empty one.
fs::path path_in(const std::string& word) {
    const fs::path path = fs::path(word).is_absolute() ? word : word.substr(word.find('=') + 1);
    return !path.is_absolute() ? fs::path() : path.has_filename() ? path : path.parent_path();
}

bool starts_a_word(const std::string& text, size_t at) {
    return at == 0 || contains(" '\"(=", text.substr(at - 1, 1));
}

/// Where the folder is the whole of a path in the text, or its start.
size_t find_folder(const std::string& text, const std::string& folder) {
    for (size_t at = 0; !folder.empty() && (at = text.find(folder, at)) != std::string::npos;
         ++at) {
        if (starts_a_word(text, at) && contains("/ '\")", text.substr(at + folder.size(), 1))) {
            return at;
        }
    }
    return std::string::npos;
}

/// The part of a flag's value that may be a secret, which is its end.
std::string secret_in(const std::string& flag, const std::string& value) {
    if (flag == "--env") {
        const std::string rest = value.substr(value.find('=') + 1);
        return is_plain_value(rest) ? "" : rest;
    }
    if (flag == "--server") {
        return std::regex_match(
                   value.substr(0, 200),
                   std::regex(R"((http://)?(localhost|127\.0\.0\.1)(:\d+)?(/v1[/a-z]*|/)?)"))
                   ? ""
                   : value;
    }
    const size_t space = value.find(' ');
    const bool emulator = value.starts_with("qemu-") && !contains(value, " -E");
    return flag == "--runner" && space != std::string::npos && !emulator ? value.substr(space + 1)
                                                                         : "";
}

/// Quotes it for a shell that has the home folder in ~ and $HOME.
std::string shell_word_from(const std::string& home, const std::string& word) {
    const size_t at = find_folder(word, home);
    if (at == std::string::npos) {
        return shell_word(word);
    }
    const std::string rest = word.substr(at + home.size());
    if (at == 0 && rest.size() > 1 && rest[0] == '/') {
        return "~/" + shell_word_from(home, rest.substr(1));
    }
    return (at == 0 ? "" : shell_word(word.substr(0, at))) + "\"$HOME\"" +
           (rest.empty() ? "" : shell_word_from(home, rest));
}

std::string without_secrets(const std::string& line,
                            const std::function<std::string(const std::string&)>& quoted) {
    std::vector<std::string> words;
    std::string flag;
    for (const std::string& word : shell_words(line)) {
        const size_t secret = secret_in(std::exchange(flag, word), word).size();
        words.push_back(quoted(word.substr(0, word.size() - secret) + (secret > 0 ? "..." : "")));
    }
    return line.empty() ? "" : fmt::to_string(fmt::join(words, " "));
}

std::string key_of(const Run& stored) {
    return cache_key("arguments", stored.arguments, field_of(stored.provenance, "build"),
                     field_of(stored.provenance, "date"));
}

}  // namespace

Redactor::Redactor(Audience audience, const std::string& arguments) : audience_(audience) {
    const char* home = std::getenv("HOME");
    if (const fs::path folder = path_in(home != nullptr ? home : ""); folder.has_relative_path()) {
        folders_.insert((home_ = folder.string()) + "/");
    }
    std::string flag;
    for (const std::string& word : shell_words(arguments)) {
        if (const fs::path folder = path_in(word).parent_path();
            folder.has_relative_path() && fs::exists(folder)) {
            folders_.insert((folder / "").string());
        }
        // ssh names the host without the user.
        for (const std::string& piece :
             split(replace_all(secret_in(std::exchange(flag, word), word), "@", " "), ' ')) {
            if (const std::string value = piece.substr(piece.find('=') + 1);
                audience != Audience::terminal && !is_plain_value(value)) {
                secrets_.push_back(value);
            }
        }
    }
}

std::string Redactor::without_folders(std::string text) const {
    for (const std::string& folder : folders_) {
        for (size_t at = 0; (at = text.find(folder, at)) != std::string::npos; ++at) {
            if (starts_a_word(text, at)) {
                text.erase(
                    at, folder.size() - 1);  // what is left starts with a slash, as any path does
            }
        }
    }
    for (size_t at = 0; (at = text.find('/', at)) != std::string::npos; ++at) {
        const std::string word =
            starts_a_word(text, at) ? text.substr(at, text.find_first_of(" '\"", at) - at) : "";
        text.erase(at, word.size() > 1 ? word.find_last_of('/', word.size() - 2) + 1 : 0);
    }
    return text;
}

std::string Redactor::text(std::string text) const {
    for (const std::string& secret : secrets_) {
        text = replace_all(text, secret, "...");
    }
    if (audience_ == Audience::anyone) {
        return without_folders(std::move(text));
    }
    for (size_t at = 0; (at = find_folder(text, home_)) != std::string::npos;) {
        text.replace(at, home_.size(), "~");
    }
    return text;
}

std::string Redactor::command(const std::string& line) const {
    const auto quoted = [&](const std::string& word) {
        return audience_ == Audience::anyone
                   ? shell_word(word == home_ && !word.empty() ? "." : without_folders(word))
                   : shell_word_from(home_, word);
    };
    if (audience_ != Audience::terminal) {
        return without_secrets(line, quoted);
    }
    std::vector<std::string> words = shell_words(line);
    std::ranges::transform(words, words.begin(), quoted);
    return line.empty() ? "" : fmt::to_string(fmt::join(words, " "));
}

void Redactor::clean(std::vector<std::string>& notes) const {
    for (std::string& note : notes) {
        note = text(note);
    }
}

void Redactor::clean(Why& why) const {
    why = {text(why.topic), text(why.particulars)};
}

void Redactor::clean(Result& result) const {
    result.warning = text(result.warning);
    result.detail = result.status == Status::ok ? result.detail : text(result.detail);
}

Evidence Redactor::operator()(Evidence evidence) const {
    if (audience_ != Audience::anyone) {
        std::ranges::copy(evidence.local_notes, std::back_inserter(evidence.warnings));
    }
    clean(evidence.warnings);
    evidence.why_no_grounds = text(evidence.why_no_grounds);
    for (JudgedCase& judged : evidence.cases) {
        clean(judged.result);
        judged.detail = text(judged.detail);
        clean(judged.unchecked);
        judged.replay = command(judged.replay);
        judged.explain = command(judged.explain);
    }
    for (Unchecked& gap : evidence.unchecked) {
        clean(gap.why);
    }
    if (evidence.explanation) {
        evidence.explanation->summary = text(evidence.explanation->summary);
    }
    if (evidence.source_change) {
        for (ChangedFile& file : evidence.source_change->files) {
            file.remedy = text(file.remedy);
        }
    }
    return evidence;
}

Run Redactor::operator()(Run run) const {
    run.arguments = command(run.arguments);
    clean(run.warnings);
    for (auto& [id, result] : run.results) {
        clean(result);
    }
    for (auto& [id, failure] : run.verdict.failures) {
        failure.detail = text(failure.detail);
    }
    for (auto& [id, why] : run.verdict.blocked) {
        clean(why);
    }
    return run;
}

Run shareable(Run run) {
    const std::string local = without_secrets(run.arguments, shell_word);
    const Redactor redact(Audience::anyone, run.arguments);
    run = redact(std::move(run));
    if (local != run.arguments) {
        user_cache({}).put(key_of(run), local);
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
                    Redactor(Audience::anyone, run.arguments).command(run.arguments));
    if (!run.selection.types.empty()) {
        command += " --types " + shell_word(fmt::to_string(fmt::join(run.selection.types, ",")));
    }
    for (const std::string& filter : run.selection.filters) {
        command += " --filter " + shell_word(filter);
    }
    return command;
}

}  // namespace quantgate
