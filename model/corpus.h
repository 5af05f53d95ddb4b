#pragma once

#include <vector>

#include "base/files.h"
#include "model/llama_api.h"

namespace quantgate {

/// How users' text files are read.
struct TextOptions {
    std::string encoding;        ///< A name that iconv knows; empty for UTF-8.
    bool raw = false;            ///< Keep a byte-order mark and carriage returns.
    bool parse_special = false;  ///< Text such as "<|im_end|>" becomes that token.
};

struct Corpus {
    std::string text;
    bool cleaned = false;  ///< A byte-order mark or carriage returns were removed.
    bool cut = false;      ///< It ended inside a character, which was removed.
};

/// Of up to 256 MiB. Only a named encoding changes them.
std::string read_text_bytes(const fs::path& path, const TextOptions& options);

/// Reads those as UTF-8. Like llama-perplexity, drops one final line end.
Corpus read_corpus(const fs::path& path, const TextOptions& options = {});

/// A tokenized corpus, cut as llama-perplexity cuts it.
struct Chunks {
    std::vector<Token> tokens;
    Token bos = -1;  ///< Overwrites each chunk's first token, unless negative.
    int context = 0;
    int count = 0;
    /// For conversations, each chunk's positions whose next token is the assistant's.
    std::vector<std::vector<int>> answers;

    /// In a conversation's chunk, a token that is not the assistant's is stored as its complement,
    /// and this fills the rest.
    static constexpr Token kPadding = INT32_MIN;

    /// Turns tokens that are stored so into plain ones, and fills `answers`.
    void find_answers();

    /// A conversation ends with its last answer.
    [[nodiscard]] std::vector<Token> chunk(int index) const;
    /// In plain text, positions from this one to the last but one are scored.
    [[nodiscard]] int first_scored() const { return context / 2; }
    [[nodiscard]] int scored() const { return context - 1 - first_scored(); }

    /// The same for any kind of chunk: how many positions are scored, and which is the nth.
    [[nodiscard]] int scored(int index) const {
        return answers.empty() ? scored() : static_cast<int>(answers[index].size());
    }
    [[nodiscard]] int position(int index, int row) const {
        return answers.empty() ? first_scored() + row : answers[index][row];
    }

    /// Keeps the scored ones of `width` values for each position from the first scored one on.
    [[nodiscard]] std::vector<float> scored_rows(int index, std::vector<float> rows,
                                                 size_t width) const;
};

}  // namespace quantgate
