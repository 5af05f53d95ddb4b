#include "harness/checks/models/decoding.h"

#include <algorithm>

#include "base/error.h"

namespace quantgate {

Chunks read_chunks(const ScoredText& text, int count) {
    const MappedFile file(text.tokens.path());
    Chunks chunks{.bos = text.bos, .context = text.context, .count = count};
    chunks.tokens.resize(
        std::min<size_t>(file.bytes().size() / sizeof(Token), int64_t{count} * text.context));
    file.bytes().copy(reinterpret_cast<char*>(chunks.tokens.data()),
                      as_chars(chunks.tokens).size());
    return chunks;
}

std::vector<DecodingPath> other_paths(bool on_cpu) {
    std::vector<DecodingPath> paths = {{"pieces", {}, {2, 3, 17, 5, 7}},
                                       {"one_by_one", {}, {1}},
                                       {"threads", {.threads = 7}, {}},
                                       {"flash_attention", {.flash_attention = true}, {}},
                                       {"no_repack", {.repack = false}, {}}};
    if (!on_cpu) {
        paths.push_back({"cpu", {.cpu_only = true}, {}});
    }
    return paths;
}

void ChunkDecoder::decode(int index, const Visit& visit, int window) const {
    const size_t vocabulary = vocabulary_of(model);
    window = window > 0 ? window : static_cast<int>(protocol::kBulkValues / vocabulary + 1);
    const std::vector<Token> tokens = chunks.chunk(index);
    Llama llama(worker);
    Logits rows;
    for (int start = 0; start < chunks.context; start += batch) {
        const int size = std::min(batch, chunks.context - start);
        worker.step(fmt::format("decoding chunk {}", index));
        before_batch();
        llama.decode(std::span(tokens).subspan(start, size), start, chunks.first_scored() - start,
                     observe);
        const int first = std::max(0, chunks.first_scored() - start);
        const int end = std::min(size, chunks.context - 1 - start);
        for (int at = first; at < end; at += window) {
            rows.values.clear();
            llama.add_logits(at, std::min(window, end - at), rows);
            if (rows.vocabulary != vocabulary) {
                throw Error("{} has {} tokens, but the build gives {} logits",
                            model.paths().front().string(), vocabulary, rows.vocabulary);
            }
            if (!visit(rows, at - first)) {
                return;
            }
        }
    }
}

}  // namespace quantgate
