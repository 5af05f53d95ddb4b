#include "harness/report/page.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

constexpr size_t kColumns = 100;
constexpr size_t kLabel = 11;

/// Breaks at spaces. In a command, those within quotes and those after a flag are kept.
std::vector<std::string> wrapped(const std::string& words, size_t width, bool command = false) {
    std::vector<std::string> lines;
    size_t start = 0;
    size_t space = 0;
    size_t word = 0;
    char quote = 0;
    for (size_t at = 0; at <= words.size(); ++at) {
        const char c = at < words.size() ? words[at] : ' ';
        if (command && quote == 0 && c == '\\' && at + 1 < words.size()) {
            ++at;
        } else if (command && (c == quote || (quote == 0 && (c == '\'' || c == '"')))) {
            quote = quote == 0 ? c : '\0';
        } else if (c == ' ' && quote == 0) {
            if (at - start > width && space > start) {
                lines.push_back(words.substr(start, space - start));
                start = std::min(words.find_first_not_of(' ', space), at);
            }
            space = command && words[word] == '-' && words[std::min(at + 1, words.size())] != '-'
                        ? space
                        : at;
            word = at + 1;
        }
    }
    lines.push_back(words.substr(start));
    return lines;
}

}  // namespace

std::string Page::painted(const std::string& words, Ink ink) const {
    return colour_ && ink != Ink::plain
               ? fmt::format("\033[1;{}m{}\033[0m", ink == Ink::bad ? 31 : 32, words)
               : words;
}

void Page::paragraph(const std::string& words, Ink ink) {
    for (const std::string& part : wrapped(one_line(words), kColumns)) {
        text += part.empty() ? "" : painted(part, ink) + "\n";
    }
}

void Page::line(const std::string& label, const std::string& words, Ink ink) {
    text += painted(fmt::format("{:<{}}", label, kLabel), ink) +
            fmt::to_string(fmt::join(wrapped(one_line(words), kColumns - kLabel - 2),
                                     "\n" + std::string(kLabel + 2, ' '))) +
            "\n";
}

void Page::lines(const std::string& label, const std::vector<std::string>& all, size_t most) {
    const size_t shown = all.size() > most ? most - 1 : all.size();
    for (size_t i = 0; i < shown; ++i) {
        line(label, all[i]);
    }
    if (shown < all.size()) {
        line(label, fmt::format("{} more; --verbose shows them", all.size() - shown));
    }
}

void Page::facts(const std::vector<Fact>& all) {
    size_t width = 0;
    for (const Fact& fact : all) {
        width = std::max(width, fact.name.size() + 2);
    }
    for (const Fact& fact : all) {
        line("",
             std::string(trim(fmt::format("{:<{}}{} {}", fact.name, fact.name.empty() ? 0 : width,
                                          fact.value, fact.remark))));
    }
}

void Page::command(const std::string& label, const std::string& words) {
    text += fmt::format("{:>{}}  {}\n", label, kLabel - 2,
                        fmt::join(wrapped(one_line(words), kColumns - kLabel - 4, true),
                                  " \\\n" + std::string(kLabel + 2, ' ')));
}

void Page::gap() {
    text += text.empty() || text.ends_with("\n\n") ? "" : "\n";
}

}  // namespace quantgate
