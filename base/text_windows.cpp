#include <windows.h>

#include <shlwapi.h>

#include <array>
#include <map>
#include <regex>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::wstring from_utf16(std::string_view bytes, bool big_endian) {
    std::wstring text;
    for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
        text += static_cast<wchar_t>(static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
                                     static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]));
    }
    return text;
}

UINT code_page_of(const std::string& encoding) {
    const std::map<std::string, UINT> named = {
        {"utf8", CP_UTF8},  {"gb18030", 54936}, {"gbk", 936},        {"big5", 950},
        {"shift_jis", 932}, {"latin1", 28591},  {"iso88591", 28591}, {"koi8r", 20866}};
    std::smatch number;
    const UINT page = named.contains(encoding) ? named.at(encoding)
                      : std::regex_match(encoding, number, std::regex(R"((?:cp|windows)(\d{3,5}))"))
                          ? std::stoi(number[1])
                          : 0;
    return IsValidCodePage(page) != 0 ? page : 0;
}

}  // namespace

bool matches_glob(const std::string& glob, const std::string& text) {
    thread_local std::map<std::string, std::regex> known;
    if (!known.contains(glob)) {
        const std::string escaped = std::regex_replace(glob, std::regex(R"([.+(){}|$])"), R"(\$&)");
        known[glob].assign(
            replace_all(replace_all(replace_all(escaped, "?", "."), "*", ".*"), "[!", "[^"),
            std::regex::icase);
    }
    return std::regex_match(text, known.at(glob));
}

std::string to_utf8(std::string bytes, const std::string& encoding, const std::string& file) {
    const std::string name = replace_all(lower(encoding), "-", "");
    std::wstring text;
    bool whole = bytes.size() % 2 == 0;
    if (name == "utf16" || name == "utf16le" || name == "utf16be") {
        text = from_utf16(bytes, name == "utf16be" || bytes.starts_with("\xFE\xFF"));
        text.erase(0, name == "utf16" && text.starts_with(L'\xFEFF') ? 1 : 0);
    } else if (const UINT page = code_page_of(name); page != 0) {
        text.resize(bytes.size());
        const auto size = static_cast<int>(bytes.size());
        text.resize(
            MultiByteToWideChar(page, MB_ERR_INVALID_CHARS, bytes.data(), size, text.data(), size));
        whole = text.empty() == bytes.empty();
    } else {
        throw Error("'{}' is not an encoding; give UTF-16, or a code page such as CP1252",
                    encoding);
    }
    bytes.assign(3 * text.size(), 0);
    bytes.resize(WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, text.data(),
                                     static_cast<int>(text.size()), bytes.data(),
                                     static_cast<int>(bytes.size()), nullptr, nullptr));
    if (!whole || bytes.empty() != text.empty()) {
        throw Error("{} is not {} text", file, encoding);
    }
    return bytes;
}

}  // namespace quantgate

/// GCC 12's fs::path widens its text with mbrtowc, which knows no UTF-8 in Windows's older C
/// runtime. The program is linked to call this one. A character of four bytes takes two calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" size_t __wrap_mbrtowc(wchar_t* out, const char* text, size_t size, mbstate_t* state) {
    auto& pending = reinterpret_cast<wchar_t&>(*state);
    if (pending != 0) {
        *out = std::exchange(pending, 0);
        return 2;
    }
    for (int length = 1; std::cmp_less_equal(length, std::min<size_t>(size, 4)); ++length) {
        std::array<wchar_t, 2> units{};
        if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, length, units.data(), 2) > 0) {
            *out = units[0];
            pending = units[1];
            return pending != 0 ? 2 : length;
        }
    }
    return static_cast<size_t>(-1);
}
