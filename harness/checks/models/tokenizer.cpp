#include "harness/checks/models/tokenizer.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "harness/worker/llama.h"
#include "model/gguf.h"

namespace quantgate {

const Fields& test_prompts() {
    static const Fields prompts = {{"English", "The first thing to do in the morning is"},
                                   {"Chinese", "请用一句话介绍一下中国的历史。"},
                                   {"emoji", "🦙🚀 Good news, everyone! 🎉"}};
    return prompts;
}

bool has_foreign_token(const Tokenized& text, size_t vocabulary) {
    const auto foreign = [&](Token token) {
        return token < 0 || std::cmp_greater_equal(token, vocabulary);
    };
    return std::ranges::any_of(text.tokens, foreign) || foreign(std::max(text.bos, 0));
}

std::string special_tokens(const Tokenized& text) {
    return fmt::format("BOS {}, EOS {}, EOT {}", text.special.at(0), text.special.at(1),
                       text.special.at(2));
}

std::string tokenizer_difference(const Tokenized& own, const Tokenized& expected) {
    if (own.special != expected.special) {
        return fmt::format("it has {}, not {}", special_tokens(own), special_tokens(expected));
    }
    if (own.bos != expected.bos) {
        return own.bos < 0 ? "it starts a text without BOS" : "it starts a text with BOS";
    }
    return own.tokens == expected.tokens
               ? ""
               : fmt::format(
                     "one text gives {} tokens, not {}, which differ from token {} on",
                     own.tokens.size(), expected.tokens.size(),
                     std::ranges::mismatch(own.tokens, expected.tokens).in1 - own.tokens.begin());
}

Tokenized perform(const TokenizeJob& job, Workspace& space) {
    const MappedFile text(job.text.path());
    Connection& connection = space.worker.connection();
    connection.set_time_limit(connection.time_limit() + text.bytes().size() / 100'000);
    space.worker.step("tokenizing");
    return Llama(space.worker)
        .tokenize(job.model.path(), text.bytes(), job.parse_special, job.flags);
}

Result perform(const RoundTripJob& job, Workspace& space) {
    if (const std::string kind = Gguf(job.model.path()).text("tokenizer.ggml.model");
        kind != "llama" && kind != "gpt2") {
        return {.status = Status::skipped,
                .detail = fmt::format("a '{}' tokenizer may normalise its text", kind)};
    }
    Fields texts = test_prompts();
    texts["white space"] = "a  b\t\tc\r\n\n\n    d \n";
    texts["code and numbers"] = "x[i] += 1234567.890e-12; // it's \"so\"";
    texts["accented"] = "naïve cafe\u0301 Ελληνικά русский العربية 👩\u200d🔬";
    Llama llama(space.worker);
    Result result;
    Sha256 hash;
    for (int64_t number = 0; const auto& [name, text] : texts) {
        space.worker.step(fmt::format("tokenizing the {} text", name));
        const auto tokens = llama.tokenize(job.model.path(), text).tokens;
        hash.add(tokens);
        // SentencePiece puts a space in front.
        if (const std::string back = llama.spell(tokens); back != text && back != " " + text) {
            result.add_fault(
                number, {"round trip", fmt::format("the {} text comes back as {:?}", name, back)});
        }
        ++number;
    }
    result.hashes["output"] = hash.finish();
    return result;
}

}  // namespace quantgate
