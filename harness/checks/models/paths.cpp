#include "harness/checks/models/paths.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "harness/checks/models/tokenizer.h"

namespace quantgate {
namespace {

constexpr size_t kPathTokens = 48;  // past the 32 at which backends switch kernels
constexpr int kTailTokens = 16;     // compared at the end of the full context
constexpr double kLongestContext = 8192;
constexpr size_t kGeneratedTokens = 16;

/// What the logits should be: the independent pass on the file's decoded weights or, where that
/// cannot run, the build's CPU backend in other batches. The latter replaces the loaded model.
Logits second_opinion(const OpenModel& file, std::span<const Token> tokens, int first,
                      Workspace& space) {
    if (unsupported(file.source()).empty()) {
        space.worker.step("decoding weights for the independent forward pass");
        return {vocabulary_of(file.source()),
                ForwardPass(file.gguf(), file.reader(), space.threads).logits(tokens, first)};
    }
    Llama llama = file.load({.context = static_cast<int>(tokens.size()), .cpu_only = true});
    space.worker.step("decoding for a second opinion");
    return llama.logits_of(tokens, first, {129});
}

/// The part of a mean KLD that comes from tokens far above the usual, as where rounding tips the
/// choice of an expert. That befalls few tokens, so only the worst quarter can count.
double rerouted_kld(const Logits& expected, const Logits& logits) {
    std::vector<double> klds(expected.rows());
    for (size_t i = 0; i < klds.size(); ++i) {
        klds[i] = score_token(expected.row(i), logits.row(i), 0).kld;
    }
    std::ranges::sort(klds);
    const size_t worst = klds.size() - klds.size() / 4;
    double sum = 0;
    for (size_t i = worst; i < klds.size(); ++i) {
        sum += klds[i] > std::max(1e-3, 10 * klds[worst - 1]) ? klds[i] : 0;
    }
    return sum / static_cast<double>(klds.size());
}

/// The corpus, repeated if need be, up to the context that the model was trained on.
std::vector<Token> full_context(const ScoredText& text, const Gguf& model) {
    const auto length =
        static_cast<int>(std::clamp(trained_context_of(model), 1.0, kLongestContext));
    const Chunks chunks = read_chunks(text, length / text.context + 1);
    std::vector<Token> tokens = chunks.chunk(0);
    while (std::ssize(tokens) < length) {
        tokens.push_back(chunks.tokens[tokens.size() % chunks.tokens.size()]);
    }
    return tokens;
}

/// Appends greedy tokens, up to and including one that ends generation. False at a non-finite
/// logit.
bool generate(Llama& llama, std::vector<Token>& tokens) {
    const size_t end = tokens.size() + kGeneratedTokens;
    for (size_t decoded = 0; tokens.size() < end;) {
        const auto fresh = std::span(tokens).subspan(decoded);
        const int last = static_cast<int>(fresh.size()) - 1;
        llama.decode(fresh, static_cast<int>(std::exchange(decoded, tokens.size())), last);
        Logits logits;
        llama.add_logits(last, 1, logits);
        if (!all_finite(logits.values)) {
            return false;
        }
        if (llama.ends_generation(tokens.emplace_back(top_token(logits.values)))) {
            break;
        }
    }
    return true;
}

}  // namespace

Result perform(const PathsJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    if (!file.offered()) {
        return not_offered(job.file);
    }
    const bool has_experts = hyperparameter(file.source(), "expert_count") > 1;
    Result result;
    Sha256 hash;
    int64_t number = 0;
    const auto compare = [&](const std::string& name, const Logits& expected,
                             const Logits& logits) {
        const double kld = mean_kld(expected, logits);
        hash.add(logits.values);
        if (kld <= job.most_kld) {
            result.edit<PathLosses>().kld[name] = kld;
            if (const double part = has_experts ? rerouted_kld(expected, logits) : 0; part > 0) {
                result.edit<PathLosses>().rerouted_kld[name] = part;
            }
        } else {
            result.add_fault(number,
                             {std::isfinite(kld) ? "paths disagree" : "non-finite value",
                              fmt::format("the path '{}' has a mean KLD of {:.3g}; the bound is {}",
                                          name, kld, job.most_kld)});
        }
        ++number;
    };
    const auto decode = [&](const DecodingPath& path, std::span<const Token> tokens, int first) {
        Settings settings = path.settings;
        settings.context = std::max(job.text.context, static_cast<int>(tokens.size()));
        Llama llama = file.load(settings);
        space.worker.step(fmt::format("decoding on the path '{}'", path.name));
        return llama.logits_of(tokens, first, path.batches);
    };

    std::vector<Token> tokens = read_chunks(job.text, 1).chunk(0);
    tokens.resize(std::min(tokens.size(), kPathTokens));
    const Logits whole =
        decode({"batch", {.threads = 1, .flash_attention = job.flash_attention}, {}}, tokens, 0);
    for (const DecodingPath& path : other_paths(space.target.on_cpu(), job.flash_attention)) {
        compare(path.name, whole, decode(path, tokens, 0));
    }

    tokens = full_context(job.text, file.source());
    const auto length = static_cast<int>(tokens.size());
    const int first = std::max(0, length - kTailTokens);
    Connection& connection = space.worker.connection();
    connection.set_time_limit(connection.time_limit() * (1 + length / 512));
    const Logits last =
        decode({"full_context", {.flash_attention = job.flash_attention}, {}}, tokens, first);
    compare("full_context", second_opinion(file, tokens, first, space), last);
    result.hashes["output"] = hash.finish();
    return result;
}

Result perform(const GenerationJob& job, Workspace& space) {
    const OpenModel file(job.file, space);
    if (!file.offered()) {
        return not_offered(job.file);
    }
    Result result;
    Sha256 hash;
    for (int64_t number = -1; const auto& [language, prompt] : test_prompts()) {
        ++number;
        space.worker.step("tokenizing a prompt");
        std::vector<Token> tokens =
            Llama(space.worker).tokenize(job.file.source.path(), prompt).tokens;
        const auto length = static_cast<int>(tokens.size());
        Llama llama = file.load({.context = length + static_cast<int>(kGeneratedTokens),
                                 .flash_attention = job.flash_attention});
        space.worker.step(fmt::format("generating from the {} prompt", language));
        if (length == 0 || !generate(llama, tokens)) {
            result.add_fault(
                number,
                {length == 0 ? "empty generation" : "non-finite value",
                 fmt::format("the {} prompt gives no tokens, or non-finite logits", language)});
            continue;
        }
        const auto generated = std::span(tokens).subspan(length);
        hash.add(generated);
        const bool empty = llama.spell(generated).empty();
        if (!empty &&
            std::set(generated.begin() + std::ssize(generated) / 2, generated.end()).size() > 2) {
            continue;
        }
        // Small or badly damaged models do stop, or loop. It is a fault if these weights would not:
        // in most steps they make the chosen token less than half as likely as their best.
        const Logits expected =
            second_opinion(file, std::span(tokens).first(tokens.size() - 1), length - 1, space);
        size_t disputed = 0;
        for (size_t i = 0; i < generated.size(); ++i) {
            disputed +=
                std::ranges::max(expected.row(i)) - expected.row(i)[generated[i]] > 0.7F ? 1 : 0;
        }
        if (2 * disputed > generated.size()) {
            result.add_fault(
                number,
                {empty ? "empty generation" : "collapsed generation",
                 fmt::format("the {} prompt gives {}, which the reference does not", language,
                             empty ? "nothing" : "one or two tokens over and over")});
        }
    }
    result.hashes["output"] = hash.finish();
    return result;
}

}  // namespace quantgate
