#pragma once

#include "harness/checks/input_file.h"
#include "harness/worker/llama.h"
#include "model/corpus.h"
#include "model/sizes.h"

namespace quantgate {

/// A tokenized corpus, and how it is fed to the build.
struct ScoredText {
    InputFile tokens;
    Token bos = -1;
    int context = 0;
    int batch = 0;
    bool chat = false;  ///< Each chunk is a conversation.
};

/// Chunks [first, last).
struct ChunkRange {
    int first = 0;
    int last = 0;

    /// How much of the range lies before the chunk.
    [[nodiscard]] double share(int chunk) const { return 1.0 * (chunk - first) / (last - first); }
};

/// Reads no more than the first `count` chunks need.
Chunks read_chunks(const ScoredText& text, int count);

/// A way to decode tokens that should not change their logits.
struct DecodingPath {
    const char* name;
    Settings settings;
    std::vector<int> batches;  ///< Their sizes, in turn; none for one batch.
};

/// Those that are held against one batch on one thread, with that kind of attention.
std::vector<DecodingPath> other_paths(bool on_cpu, bool flash_attention = false);

/// Decodes chunks with the loaded model, a batch at a time, so that memory does not grow with the
/// context.
struct ChunkDecoder {
    /// Gets some scored rows, and the first one's number among its batch's. False ends the chunk.
    using Visit = std::function<bool(const Logits&, int first)>;

    /// `window` is the most rows in a visit; 0 chooses by the vocabulary.
    void decode(int index, const Visit& visit, int window = 0) const;

    Worker& worker;
    const Chunks& chunks;
    int batch;
    const Gguf& model;
    std::function<void()> before_batch = [] {};
    Llama::Observer observe;
    int sequences = 1;              ///< So many chunks share a batch. Ask for them in order.
    mutable int decoded_from = -1;  ///< The first of those that the build holds.
};

}  // namespace quantgate
