#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <numeric>
#include <utility>

#include <fmt/ranges.h>

namespace quantgate {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j < row.size(); ++j) {
            const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
        }
    }
    return row.back();
}

}  // namespace

std::string lower(std::string_view text) {
    std::string result(text);
    std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
    return result;
}

std::string_view trim(std::string_view text) {
    constexpr std::string_view kBlank = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
    return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

std::string_view without_bom(std::string_view text) {
    constexpr std::string_view kMark = "\xEF\xBB\xBF";
    return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

bool is_hex(std::string_view text, size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> pieces;
    for (size_t start = 0; start < text.size();) {
        const size_t end = std::min(text.find(separator, start), text.size());
        if (const auto piece = trim(text.substr(start, end - start)); !piece.empty()) {
            pieces.emplace_back(piece);
        }
        start = end + 1;
    }
    return pieces;
}

std::vector<std::string> lines_of(std::string_view text) {
    std::vector<std::string> lines;
    for (size_t start = 0; start < text.size(); start += lines.back().size() + 1) {
        lines.emplace_back(text.substr(start, text.find('\n', start) - start));
    }
    return lines;
}

bool contains(std::string_view text, std::string_view part) {
    constexpr size_t kWorthATable = 4096;
    return text.size() < kWorthATable
               ? text.find(part) != std::string_view::npos
               : std::search(text.begin(), text.end(),
                             std::boyer_moore_horspool_searcher(part.begin(), part.end())) !=
                     text.end();
}

bool in_natural_order(const std::string& first, const std::string& second) {
    const auto [one, other] = std::ranges::mismatch(first, second);
    const auto digits = [](auto from, const std::string& text) {
        return std::find_if(from, text.end(), [](char c) { return c < '0' || c > '9'; }) - from;
    };
    const auto own = digits(one, first);
    const auto others = digits(other, second);
    const bool in_a_number =
        (own > 0 && others > 0) || (one != first.begin() && digits(one - 1, first) > 0);
    return in_a_number && own != others ? own < others : first < second;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    return boost::algorithm::replace_all_copy(std::string(text), from, to);
}

bool matches_one_of(const std::string& globs, const std::string& text) {
    return std::ranges::any_of(split(globs, ' '),
                               [&](const std::string& glob) { return matches_glob(glob, text); });
}

std::string id_word(std::string_view text) {
    std::string word = one_line(text);
    std::ranges::replace_if(
        word, [](char c) { return std::string_view("/\\*?[] ").find(c) != std::string::npos; },
        '_');
    return word;
}

std::string printable(std::string_view bytes) {
    return boost::locale::conv::utf_to_utf<char>(bytes.data(), bytes.data() + bytes.size());
}

std::string one_line(std::string_view text) {
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
    if (std::ranges::all_of(text, is_plain)) {
        return std::string(text);
    }
    std::u32string letters =
        boost::locale::conv::utf_to_utf<char32_t>(text.data(), text.data() + text.size());
    // After C0 and C1 come the separators of lines, and the marks that turn text around.
    std::ranges::replace_if(
        letters,
        [](char32_t c) {
            return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
                   (c >= 0x2066 && c <= 0x2069);
        },
        U' ');
    return boost::locale::conv::utf_to_utf<char>(letters);
}

std::string shell_word(std::string_view word) {
    const auto plain = [](unsigned char c) {
        return std::isalnum(c) != 0 ||
               std::string_view("/._-+,:=").find(char(c)) != std::string::npos;
    };
    if (!word.empty() && std::ranges::all_of(word, plain)) {
        return std::string(word);
    }
    return "'" + replace_all(word, "'", "'\\''") + "'";
}

std::vector<std::string> shell_words(std::string_view line) {
    std::vector<std::string> words(1);
    bool quoted = false;
    for (size_t i = 0; i < line.size(); ++i) {
        if (line[i] == '\'') {
            quoted = !quoted;
        } else if (line[i] == ' ' && !quoted) {
            words.emplace_back();
        } else {
            i += line[i] == '\\' && !quoted && i + 1 < line.size() ? 1 : 0;
            words.back() += line[i];
        }
    }
    return words;
}

std::string first_few(const std::vector<std::string>& items, size_t limit) {
    const size_t shown = std::min(items.size(), limit);
    const auto text = fmt::to_string(fmt::join(items.data(), items.data() + shown, ", "));
    return shown == items.size() ? text : fmt::format("{} and {} more", text, items.size() - shown);
}

std::vector<std::string> ranges_of(const std::set<int>& numbers) {
    std::vector<std::string> ranges;
    for (const int number : numbers) {
        if (!numbers.contains(number - 1)) {
            ranges.push_back(std::to_string(number));
        } else if (!numbers.contains(number + 1)) {
            ranges.back() += "-" + std::to_string(number);
        }
    }
    return ranges;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
    size_t best = 2 + word.size() / 3;
    std::string result;
    for (const auto& candidate : candidates) {
        if (const size_t distance = edit_distance(lower(word), lower(candidate)); distance < best) {
            best = distance;
            result = fmt::format("; did you mean '{}'?", candidate);
        }
    }
    return result;
}

}  // namespace quantgate
