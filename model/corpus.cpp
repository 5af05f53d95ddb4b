#include "model/corpus.h"

#include <boost/locale/encoding_utf.hpp>

#include "base/error.h"
#include "model/cursor.h"

namespace quantgate {
namespace {

bool is_utf8_text(const std::string& bytes) {
    return bytes.find('\0') == std::string::npos &&
           boost::locale::conv::utf_to_utf<char>(bytes).size() == bytes.size();
}

}  // namespace

Corpus read_corpus(const fs::path& path) {
    const std::string bytes = read_file(path, 256 * kMiB);
    refuse_placeholders(bytes, path.string());
    if (!is_utf8_text(bytes)) {
        throw Error("{} is not UTF-8 text; save it as UTF-8, or convert it with iconv",
                    path.string());
    }
    Corpus corpus;
    corpus.cleaned = bytes.starts_with("\xEF\xBB\xBF");
    for (size_t i = corpus.cleaned ? 3 : 0; i < bytes.size(); ++i) {
        const bool carriage_return = bytes[i] == '\r';
        corpus.cleaned |= carriage_return;
        if (!carriage_return || bytes[i + 1] != '\n') {
            corpus.text += carriage_return ? '\n' : bytes[i];
        }
    }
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
