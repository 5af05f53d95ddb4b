#include "harness/checks/models/decoding.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace quantgate {
namespace {

/// Returns where the chunk starts in the batch.
int decode_with_others(const ChunkDecoder& decoder, int index) {
    const Chunks& chunks = decoder.chunks;
    const int from = index - index % decoder.sequences;
    protocol::DecodeTogether request;
    int place = 0;
    for (int other = from; other < std::min(from + decoder.sequences, chunks.count); ++other) {
        request.pieces.push_back({chunks.chunk(other), chunks.position(other, 0), other - from});
        place += other < index ? static_cast<int>(request.pieces.back().tokens.size()) : 0;
    }
    if (std::exchange(decoder.decoded_from, from) != from || index == from) {
        decoder.worker.call(request);
    }
    return place;
}

}  // namespace

Chunks read_chunks(const ScoredText& text, int count) {
    const MappedFile file(text.tokens.path());
    Chunks chunks{.bos = text.bos, .context = text.context, .count = count};
    chunks.tokens.resize(
        std::min<size_t>(file.bytes().size() / sizeof(Token), int64_t{count} * text.context));
    file.bytes().copy(reinterpret_cast<char*>(chunks.tokens.data()),
                      as_chars(chunks.tokens).size());
    if (text.chat) {
        chunks.find_answers();
    }
    return chunks;
}

std::vector<DecodingPath> other_paths(bool on_cpu, bool flash_attention) {
    std::vector<DecodingPath> paths = {
        {"pieces", {}, {2, 3, 17, 5, 7}},
        {"one_by_one", {}, {1}},
        {"threads", {.threads = 7}, {}},
        {flash_attention ? "no_flash_attention" : "flash_attention", {.flash_attention = true}, {}},
        {"no_repack", {.repack = false}, {}}};
    if (!on_cpu) {
        paths.push_back({"cpu", {.cpu_only = true}, {}});
    }
    for (DecodingPath& path : paths) {
        path.settings.flash_attention = path.settings.flash_attention != flash_attention;
    }
    return paths;
}

void ChunkDecoder::decode(int index, const Visit& visit, int window) const {
    const size_t vocabulary = vocabulary_of(model);
    window = window > 0 ? window : static_cast<int>(protocol::kBulkValues / vocabulary + 1);
    const int first = chunks.position(index, 0);
    Llama llama(worker);
    Logits rows;
    int row = 0;
    // Of the positions [start, end), which lie from `place` on in the build's last batch.
    const auto visit_rows = [&](int start, int end, int place) {
        while (row < chunks.scored(index) && chunks.position(index, row) < end) {
            const int at = chunks.position(index, row);
            int count = 0;
            for (; count < std::min(window, end - at) && row < chunks.scored(index) &&
                   chunks.position(index, row) == at + count;
                 ++count, ++row) {
            }
            rows.values.clear();
            llama.add_logits(place + at - start, count, rows);
            if (rows.vocabulary != vocabulary) {
                throw Error("{} has {} tokens, but the build gives {} logits",
                            model.paths().front().string(), vocabulary, rows.vocabulary);
            }
            if (!visit(rows, at - std::max(start, first))) {
                return false;
            }
        }
        return true;
    };
    worker.step(fmt::format("decoding chunk {}", index));
    if (sequences > 1) {
        visit_rows(0, chunks.context, decode_with_others(*this, index));
        return;
    }
    const std::vector<Token> tokens = chunks.chunk(index);
    for (int start = 0; start < std::ssize(tokens); start += batch) {
        const int size = std::min(batch, static_cast<int>(tokens.size()) - start);
        before_batch();
        llama.decode(std::span(tokens).subspan(start, size), start, first - start, observe);
        if (!visit_rows(start, start + size, 0)) {
            return;
        }
    }
}

}  // namespace quantgate
