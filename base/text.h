#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/ranges.h>

namespace quantgate {

/// Lower-cases ASCII letters.
std::string lower(std::string_view text);

std::string_view trim(std::string_view text);

/// Drops a leading UTF-8 byte-order mark.
std::string_view without_bom(std::string_view text);

/// Whether the text is exactly so many lower-case hex digits.
bool is_hex(std::string_view text, size_t digits);

/// The trimmed, non-empty pieces between separators.
std::vector<std::string> split(std::string_view text, char separator);

/// Every line, empty ones too, without its line feed.
std::vector<std::string> lines_of(std::string_view text);

/// Fast on megabytes.
bool contains(std::string_view text, std::string_view part);

/// In any letter case. '*' also matches slashes.
bool matches_glob(const std::string& glob, const std::string& text);

/// The globs are separated by spaces.
bool matches_one_of(const std::string& globs, const std::string& text);

/// "blk.2" comes before "blk.10".
bool in_natural_order(const std::string& first, const std::string& second);

/// `file` is for the message, if the bytes are not of that encoding.
std::string to_utf8(std::string bytes, const std::string& encoding, const std::string& file);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Makes text fit to be a part of a case's id: what a glob or a path would read becomes '_'.
std::string id_word(std::string_view text);

/// Drops the bytes that are no part of a UTF-8 character.
std::string printable(std::string_view bytes);

/// Replaces control characters, line ends among them, with spaces, and drops what is not UTF-8.
std::string one_line(std::string_view text);

/// Quotes a word for a POSIX shell, if it needs it.
std::string shell_word(std::string_view word);

/// Undoes that for each word of a line.
std::vector<std::string> shell_words(std::string_view line);

/// "a, b, c and 4 more".
std::string first_few(const std::vector<std::string>& items, size_t limit);

/// "0-3" and "6", for 0, 1, 2, 3 and 6.
std::vector<std::string> ranges_of(const std::set<int>& numbers);

/// "; did you mean 'x'?" for the nearest candidate, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace quantgate
