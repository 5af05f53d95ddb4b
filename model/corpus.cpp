#include "model/corpus.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/cursor.h"

namespace quantgate {

std::string read_text_bytes(const fs::path& path, const TextOptions& options) {
    std::string bytes = read_file(path, 256 * kMiB);
    refuse_placeholders(bytes, path.string());
    if (!options.encoding.empty()) {
        bytes = to_utf8(std::move(bytes), options.encoding, path.string());
    }
    if (bytes.find('\0') != std::string::npos) {
        throw Error(
            "{} is not UTF-8 text, as it has zero bytes; if it is UTF-16, add --encoding UTF-16",
            path.string());
    }
    return bytes;
}

Corpus read_corpus(const fs::path& path, const TextOptions& options) {
    std::string bytes = read_text_bytes(path, options);
    Corpus corpus;
    if (const std::string valid = printable(bytes); valid.size() < bytes.size()) {
        const auto stray = std::ranges::mismatch(valid, bytes).in2;
        // `head -c` leaves the first bytes of a character.
        corpus.cut = bytes.end() - stray < 4 && bytes.starts_with(valid) && (*stray & 0xc0) == 0xc0;
        if (!corpus.cut) {
            throw Error(
                "{} is not UTF-8 text, in line {}; name its encoding with --encoding, such as "
                "UTF-16, GB18030 or CP1252",
                path.string(), 1 + std::count(bytes.begin(), stray, '\n'));
        }
        bytes = valid;
    }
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

void Chunks::find_answers() {
    answers.resize(tokens.size() / context);
    for (size_t i = 0; i < tokens.size(); ++i) {
        if (tokens[i] >= 0) {
            answers[i / context].push_back(static_cast<int>(i % context) - 1);
        } else {
            tokens[i] = tokens[i] == kPadding ? 0 : ~tokens[i];
        }
    }
}

std::vector<float> Chunks::scored_rows(int index, std::vector<float> rows, size_t width) const {
    for (int row = 0; row < scored(index); ++row) {
        std::memmove(&rows[row * width], &rows[(position(index, row) - position(index, 0)) * width],
                     width * sizeof(float));
    }
    rows.resize(scored(index) * width);
    return rows;
}

std::vector<Token> Chunks::chunk(int index) const {
    const auto start = tokens.begin() + int64_t{index} * context;
    std::vector<Token> result(start, start + position(index, scored(index) - 1) + 2);
    if (bos >= 0) {
        result.front() = bos;
    }
    return result;
}

}  // namespace quantgate
