#include "harness/checks/models/chat_tokens.h"

#include <algorithm>

#include "harness/checks/models/tokenizer.h"
#include "harness/worker/llama.h"
#include "model/chat.h"
#include "model/corpus.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

std::vector<Token> marked_chunk(Llama& llama, const Conversation& chat, size_t context,
                                size_t vocabulary) {
    const std::vector<Token> tokens = served_tokens(llama, chat.text, vocabulary);
    std::vector<Token> chunk(context, Chunks::kPadding);
    for (size_t i = 0; i < std::min(context, tokens.size()); ++i) {
        chunk[i] = ~tokens[i];
    }
    // The tokens that end before that byte, and whether one runs across it.
    const auto before = [&](size_t byte) {
        const auto start =
            served_tokens(llama, std::string_view(chat.text).substr(0, byte), vocabulary);
        const size_t count = std::ranges::mismatch(start, tokens).in1 - start.begin();
        return std::pair{count, count < start.size()};
    };
    for (const auto& [from, to] : chat.answers) {
        const size_t first = std::max<size_t>(before(from).first, 1);
        if (first >= context) {
            break;
        }
        auto [end, across] = before(to);
        end = std::min(end + (across ? 1 : 0), tokens.size());
        // The model has to end its turn too.
        end += end < tokens.size() && llama.ends_generation(tokens[end]) ? 1 : 0;
        for (size_t i = first; i < std::min(end, context); ++i) {
            chunk[i] = tokens[i];
        }
    }
    return chunk;
}

}  // namespace

std::vector<Token> served_tokens(Llama& llama, std::string_view text, size_t vocabulary) {
    Tokenized made = llama.tokenize({}, text, /*parse_special=*/true);
    if (has_foreign_token(made, vocabulary)) {
        throw BuildFailure({"wrong result", "the tokenizer returned an id outside the vocabulary"});
    }
    if (made.tokens.size() > 1 && made.tokens[0] == made.bos && made.tokens[1] == made.bos) {
        made.tokens.erase(made.tokens.begin());
    }
    return made.tokens;
}

Tokenized perform(const ChatTokensJob& job, Workspace& space) {
    space.worker.step("tokenizing");
    const size_t vocabulary = vocabulary_of(Gguf(job.model.path()));
    Llama llama(space.worker);
    Tokenized all = llama.tokenize(job.model.path(), "", false, job.flags);
    all.tokens.clear();
    for (const Conversation& chat :
         wire::decode<std::vector<Conversation>>(read_file(job.conversations.path()))) {
        const std::vector<Token> chunk = marked_chunk(llama, chat, job.context, vocabulary);
        if (std::ranges::max(chunk) >= 0) {
            all.tokens.insert(all.tokens.end(), chunk.begin(), chunk.end());
        }
    }
    return all;
}

}  // namespace quantgate
