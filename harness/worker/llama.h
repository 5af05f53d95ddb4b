#pragma once

#include <algorithm>

#include "harness/worker/worker.h"
#include "model/logits.h"

namespace quantgate {

/// The one model that a worker's session holds.
class Llama {
  public:
    using Observer = std::function<void(const Product&)>;

    explicit Llama(Worker& worker) : worker_(worker) {}

    /// An empty `model` means the last one.
    Tokenized tokenize(const fs::path& model, std::string_view text, bool parse_special = false,
                       const LlamaFlags& flags = {}) {
        protocol::Tokenize request{model.string(), text, parse_special};
        std::ranges::copy_if(flags, std::back_inserter(request.flags),
                             [](const auto& flag) { return flag.first == "override-kv"; });
        return worker_.call(request);
    }

    /// By the vocabulary of the last `tokenize` or `load`.
    std::string spell(std::span<const Token> tokens) {
        return worker_.call(protocol::Spell{tokens});
    }
    bool ends_generation(Token token) {
        return std::ranges::count(worker_.call(protocol::ListEndings()), token) > 0;
    }

    void load(const fs::path& model, const Settings& settings,
              const std::optional<Watch>& watch = {});

    /// Decodes tokens at the positions from `start` on, from an empty cache if that is 0. `first`
    /// and the argument of `logits` count from the first of these tokens; earlier ones get no
    /// logits. `observe` sees the watched products.
    void decode(std::span<const Token> tokens, int start, int first, const Observer& observe = {});

    /// Appends that many rows.
    void add_logits(int first, int count, Logits& logits);

    /// The logits from position `first` on, decoding in batches of the given sizes in turn.
    Logits logits_of(std::span<const Token> tokens, int first,
                     const std::vector<int>& batches = {});

    /// Of an encoder that was loaded with a pooling.
    std::vector<float> embedding_of(std::span<const Token> tokens);

  private:
    Worker& worker_;
};

}  // namespace quantgate
