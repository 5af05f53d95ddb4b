#include "harness/worker/llama.h"

#include <algorithm>

namespace quantgate {

void Llama::load(const fs::path& model, const Settings& settings,
                 const std::optional<Watch>& watch) {
    worker_.step("loading the model");
    worker_.call(protocol::LoadModel{model.string(), settings, watch});
}

void Llama::decode(std::span<const Token> tokens, int start, int first, const Observer& observe) {
    worker_.call(protocol::Decode{{tokens.begin(), tokens.end()}, start, first},
                 [&](uint32_t /*message*/, std::string_view body) {
                     std::ranges::for_each(wire::decode<protocol::Products>(body).rows, observe);
                     return wire::encode(protocol::Done());
                 });
}

void Llama::add_logits(int first, int count, Logits& logits) {
    for (const int end = first + count; first < end;) {
        for (const std::span<const float> row :
             worker_.started().connection().call(protocol::GetLogits{first, end - first})) {
            logits.vocabulary = row.size();
            logits.values.insert(logits.values.end(), row.begin(), row.end());
            ++first;
        }
    }
}

std::vector<float> Llama::embedding_of(std::span<const Token> tokens) {
    decode(tokens, 0, 0);
    Logits pooled;
    add_logits(0, 1, pooled);
    return std::move(pooled.values);
}

Logits Llama::logits_of(std::span<const Token> tokens, int first, const std::vector<int>& batches) {
    const auto count = static_cast<int>(tokens.size());
    Logits logits;
    for (int start = 0, turn = 0; start < count; ++turn) {
        const int size =
            std::min(batches.empty() ? count : batches[turn % batches.size()], count - start);
        decode(tokens.subspan(start, size), start, first - start);
        const int skipped = std::max(0, first - start);
        add_logits(skipped, size - skipped, logits);
        start += size;
    }
    return logits;
}

}  // namespace quantgate
