#include "model/corpus.h"

#include <boost/locale/encoding_utf.hpp>

#include "base/error.h"
#include "base/text.h"
#include "model/cursor.h"

namespace quantgate {
namespace {

bool is_utf8_text(const std::string& bytes) {
    return bytes.find('\0') == std::string::npos &&
           boost::locale::conv::utf_to_utf<char>(bytes).size() == bytes.size();
}

}  // namespace

Corpus read_corpus(const fs::path& path, const TextOptions& options) {
    std::string bytes = read_file(path, 256 * kMiB);
    refuse_placeholders(bytes, path.string());
    if (!options.encoding.empty()) {
        bytes = to_utf8(std::move(bytes), options.encoding, path.string());
    }
    if (!is_utf8_text(bytes)) {
        throw Error("{} is not UTF-8 text; name its encoding with --encoding, such as UTF-16, "
                    "GB18030 or CP1252",
                    path.string());
    }
    Corpus corpus;
    corpus.text = options.raw
                      ? bytes
                      : replace_all(replace_all(std::string_view(bytes).substr(
                                                    bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0),
                                                "\r\n", "\n"),
                                    "\r", "\n");
    corpus.cleaned = corpus.text != bytes;
    if (corpus.text.ends_with('\n')) {
        corpus.text.pop_back();
    }
    return corpus;
}

std::vector<Token> Chunks::chunk(int index) const {
    const auto start = tokens.begin() + int64_t{index} * context;
    std::vector<Token> result(start, start + context);
    if (bos >= 0) {
        result.front() = bos;
    }
    return result;
}

}  // namespace quantgate
