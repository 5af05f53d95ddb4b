#include "harness/worker/process.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {

std::vector<std::string> entries_of(const std::map<std::string, std::string>& variables) {
    std::vector<std::string> entries;
    std::ranges::transform(variables, std::back_inserter(entries),
                           [](const auto& entry) { return entry.first + "=" + entry.second; });
    return entries;
}

std::optional<std::string> Child::await_line(std::string_view words, unsigned patience) {
    constexpr size_t kLongestBanner = 1 << 16;
    std::string line;
    char letter = 0;
    for (size_t count = 0; count < kLongestBanner && read(&letter, 1, patience); ++count) {
        if (letter != '\n') {
            line += letter;
        } else if (const size_t start = line.rfind(words); start != std::string::npos) {
            return line.substr(start + words.size());
        } else {
            line.clear();
        }
    }
    return std::nullopt;
}

protocol::Ending ending_of(int exit_status) {
    const int signal = exit_status - 128;
    return signal > 0 && signal < 32 ? protocol::Ending{0, signal, signal == protocol::kAlarm}
                                     : protocol::Ending{exit_status};
}

std::string describe(const protocol::Ending& ending) {
    if (ending.signal == 0) {
        return fmt::format("exit status {}", ending.exit_status);
    }
    const std::vector<std::string> names =
        split("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD "
              "CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS RT",
              ' ');
    return fmt::format("SIG{} (signal {})",
                       names[std::min<size_t>(ending.signal, names.size()) - 1], ending.signal);
}

std::string last_words_in(std::string_view text) {
    std::vector<std::string> lines =
        split(text.substr(text.size() - std::min(text.size(), kLastBytes)), '\n');
    lines.erase(lines.begin(), lines.end() - std::min<ptrdiff_t>(std::ssize(lines), 4));
    std::string words;
    for (const std::string& line : lines) {
        words += words.empty() ? "" : " | ";
        for (const std::string& word : split(one_line(line), ' ')) {
            // Source paths belong to the machine that made the build.
            const bool path = word.size() > 2 &&
                              (word[0] == '/' || word.find(":\\") == 1 || word.find(":/") == 1);
            words += (path ? word.substr(word.find_last_of("/\\") + 1) : word) + " ";
        }
        words = trim(words);
    }
    return words.empty() ? "" : "; last words: " + words;
}

}  // namespace quantgate
