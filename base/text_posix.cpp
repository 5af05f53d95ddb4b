#include <fnmatch.h>
#include <iconv.h>

#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {

bool matches_glob(const std::string& glob, const std::string& text) {
    return fnmatch(glob.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
}

std::string to_utf8(std::string bytes, const std::string& encoding, const std::string& file) {
    iconv_t converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) {
        throw Error("'{}' is not an encoding; 'iconv -l' lists them", encoding);
    }
    std::string text(4 * bytes.size(), 0);
    char* in = bytes.data();
    char* out = text.data();
    size_t left = bytes.size();
    size_t room = text.size();
    iconv(converter, &in, &left, &out, &room);
    iconv_close(converter);
    if (left > 0) {
        throw Error("{} is not {} text, at byte {}", file, encoding, bytes.size() - left);
    }
    return text.substr(0, text.size() - room);
}

}  // namespace quantgate
