#include "harness/run/path_cases.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/sha256.h"
#include "harness/run/codec.h"

namespace quantgate {
namespace {

constexpr size_t kPathTokens = 48;  // past the 32 at which backends switch kernels
constexpr int kTailTokens = 16;     // compared at the end of the full context
constexpr double kLongestContext = 8192;
constexpr size_t kGeneratedTokens = 16;

struct Path {
    const char* name;
    Settings settings;
    std::vector<int> batches;
};

const Fields kPrompts = {{"English", "The first thing to do in the morning is"},
                         {"Chinese", "请用一句话介绍一下中国的历史。"},
                         {"emoji", "🦙🚀 Good news, everyone! 🎉"}};

/// What the logits should be: the independent pass on the file's decoded weights or, where that
/// cannot run, the build's CPU backend in other batches. The latter replaces the loaded model.
Logits second_opinion(Worker& worker, const Subject& subject, const PresetFile& file,
                      std::span<const Token> tokens, int first) {
    if (unsupported(*subject.file).empty()) {
        worker.pulse().step("running the independent forward pass");
        return {subject.vocabulary,
                ForwardPass(file.gguf(), file.reader(), worker.threads()).logits(tokens, first)};
    }
    Llama& llama = file.load({.context = static_cast<int>(tokens.size()), .cpu_only = true});
    worker.pulse().step("decoding for a second opinion");
    return decode_logits(llama, tokens, first, {129});
}

/// The corpus, repeated if need be, up to the context that the model was trained on.
std::vector<Token> full_context(const Subject& subject) {
    std::vector<Token> tokens = subject.chunks.chunk(0);
    const auto length =
        static_cast<size_t>(std::clamp(subject.trained_context, 1.0, kLongestContext));
    while (tokens.size() < length) {
        tokens.push_back(subject.chunks.tokens[tokens.size() % subject.chunks.tokens.size()]);
    }
    return tokens;
}

Result check_paths(Worker& worker, const Subject& subject, const PresetFile& file, double bound) {
    Result result;
    Sha256 hash;
    const auto compare = [&](const std::string& name, const Logits& expected,
                             const Logits& logits) {
        const double kld = mean_kld(expected, logits);
        hash.add(logits.values());
        if (kld <= bound) {
            result.metrics["kld_" + name] = kld;
        } else if (result.status == Status::ok) {
            result.fail({std::isfinite(kld) ? "paths disagree" : "non-finite value",
                         fmt::format("the path '{}' has a mean KLD of {:.3g}; the bound is {}",
                                     name, kld, bound)});
        }
    };
    const auto decode = [&](const Path& path, std::span<const Token> tokens, int first) {
        Llama& llama = file.load(path.settings);
        worker.pulse().step(fmt::format("decoding on the path '{}'", path.name));
        return decode_logits(llama, tokens, first, path.batches);
    };

    std::vector<Token> tokens = subject.chunks.chunk(0);
    tokens.resize(std::min(tokens.size(), kPathTokens));
    const Logits whole = decode({"batch", {.threads = 1}, {}}, tokens, 0);
    std::vector<Path> paths = {{"pieces", {}, {2, 3, 17, 5, 7}},
                               {"one_by_one", {}, {1}},
                               {"threads", {.threads = 7}, {}},
                               {"flash_attention", {.flash_attention = true}, {}},
                               {"no_repack", {.repack = false}, {}}};
    if (!worker.target().on_cpu()) {
        paths.push_back({"cpu", {.cpu_only = true}, {}});
    }
    for (const Path& path : paths) {
        compare(path.name, whole, decode(path, tokens, 0));
    }

    tokens = full_context(subject);
    const auto length = static_cast<int>(tokens.size());
    const int first = std::max(0, length - kTailTokens);
    worker.pulse().set_time_limit(worker.pulse().time_limit() * (1 + length / 512));
    const Logits last = decode({"full_context", {.context = length}, {}}, tokens, first);
    compare("full_context", second_opinion(worker, subject, file, tokens, first), last);
    result.hashes["output"] = hash.finish();
    return result;
}

/// Appends greedy tokens, up to and including one that ends generation. False at a non-finite
/// logit.
bool generate(Llama& llama, std::vector<Token>& tokens) {
    const size_t end = tokens.size() + kGeneratedTokens;
    for (size_t decoded = 0; tokens.size() < end;) {
        const auto fresh = std::span(tokens).subspan(decoded);
        const int last = static_cast<int>(fresh.size()) - 1;
        llama.decode(fresh, static_cast<int>(std::exchange(decoded, tokens.size())), last);
        if (!all_finite(llama.logits(last))) {
            return false;
        }
        if (llama.ends_generation(tokens.emplace_back(top_token(llama.logits(last))))) {
            break;
        }
    }
    return true;
}

Result check_generation(Worker& worker, const Subject& subject, const PresetFile& file) {
    Result result;
    Sha256 hash;
    for (const auto& [language, prompt] : kPrompts) {
        worker.pulse().step("tokenizing a prompt");
        const auto prompted =
            worker.start().llama().tokenize(subject.spec.file.c_str(), prompt).tokens;
        std::vector<Token> tokens(prompted.begin(), prompted.end());
        const auto length = static_cast<int>(tokens.size());
        Llama& llama = file.load({.context = length + static_cast<int>(kGeneratedTokens)});
        worker.pulse().step(fmt::format("generating from the {} prompt", language));
        if (length == 0 || !generate(llama, tokens)) {
            result.fail(
                {length == 0 ? "empty generation" : "non-finite value",
                 fmt::format("the {} prompt gives no tokens, or non-finite logits", language)});
            return result;
        }
        const auto generated = std::span(tokens).subspan(length);
        hash.add(generated);
        const bool empty = spell(llama, generated).empty();
        if (!empty &&
            std::set(generated.begin() + std::ssize(generated) / 2, generated.end()).size() > 2) {
            continue;
        }
        // Small or badly damaged models do stop, or loop. It is a fault if these weights would not:
        // in most steps they make the chosen token less than half as likely as their best.
        const Logits expected = second_opinion(
            worker, subject, file, std::span(tokens).first(tokens.size() - 1), length - 1);
        size_t disputed = 0;
        for (size_t i = 0; i < generated.size(); ++i) {
            disputed +=
                std::ranges::max(expected.row(i)) - expected.row(i)[generated[i]] > 0.7F ? 1 : 0;
        }
        if (2 * disputed > generated.size()) {
            result.fail(
                {empty ? "empty generation" : "collapsed generation",
                 fmt::format("the {} prompt gives {}, which the reference does not", language,
                             empty ? "nothing" : "one or two tokens over and over")});
            return result;
        }
    }
    result.hashes["output"] = hash.finish();
    return result;
}

Result check_round_trip(Worker& worker, const Subject& subject) {
    if (const std::string kind = subject.file->text("tokenizer.ggml.model");
        kind != "llama" && kind != "gpt2") {
        return {.status = Status::skipped,
                .detail = fmt::format("a '{}' tokenizer may normalise its text", kind)};
    }
    Fields texts = kPrompts;
    texts["white space"] = "a  b\t\tc\r\n\n\n    d \n";
    texts["code and numbers"] = "x[i] += 1234567.890e-12; // it's \"so\"";
    texts["accented"] = "naïve cafe\u0301 Ελληνικά русский العربية 👩\u200d🔬";
    Llama& llama = worker.start().llama();
    Result result;
    Sha256 hash;
    for (const auto& [name, text] : texts) {
        worker.pulse().step(fmt::format("tokenizing the {} text", name));
        const auto tokens = llama.tokenize(subject.spec.file.c_str(), text).tokens;
        hash.add(tokens);
        // SentencePiece puts a space in front.
        if (const std::string back = spell(llama, tokens); back != text && back != " " + text) {
            result.fail({"round trip", fmt::format("the {} text comes back as {:?}", name, back)});
        }
    }
    result.hashes["output"] = hash.finish();
    return result;
}

}  // namespace

Case paths_case(const Subject& subject, const Offer& offer, const std::string& preset) {
    const double bound = subject.margins(preset).at("margin_paths");
    return file_case(subject, offer, preset, "paths", 0.3,
                     [&subject, bound](Worker& worker, const PresetFile& file) {
                         return check_paths(worker, subject, file, bound);
                     });
}

Case generation_case(const Subject& subject, const Offer& offer, const std::string& preset) {
    return file_case(subject, offer, preset, "generation", 0.1,
                     [&subject](Worker& worker, const PresetFile& file) {
                         return check_generation(worker, subject, file);
                     });
}

Case tokenizer_case(const Subject& subject) {
    return {
        .type = "tokenizer",
        .task = {
            .id = subject.scope + "/tokenizer", .cost = 0.1, .body = [&subject](Worker& worker) {
                return encode(check_round_trip(worker, subject));
            }}};
}

}  // namespace quantgate
