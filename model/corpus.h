#pragma once

#include <vector>

#include "base/files.h"
#include "model/llama_api.h"

namespace quantgate {

/// How users' text files are read.
struct TextOptions {
    std::string encoding;  ///< A name that iconv knows; empty for UTF-8.
    bool raw = false;      ///< Keep a byte-order mark and carriage returns.
};

struct Corpus {
    std::string text;
    bool cleaned = false;  ///< A byte-order mark or carriage returns were removed.
};

/// Reads text of up to 256 MiB. Like llama-perplexity, drops one final line end.
Corpus read_corpus(const fs::path& path, const TextOptions& options = {});

/// A tokenized corpus, cut as llama-perplexity cuts it.
struct Chunks {
    std::vector<Token> tokens;
    Token bos = -1;  ///< Overwrites each chunk's first token, unless negative.
    int context = 0;
    int count = 0;

    [[nodiscard]] std::vector<Token> chunk(int index) const;
    /// Positions from this one to the last but one are scored.
    [[nodiscard]] int first_scored() const { return context / 2; }
    [[nodiscard]] int scored() const { return context - 1 - first_scored(); }
};

}  // namespace quantgate
