#include "model/kld_file.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "model/cursor.h"

namespace quantgate {
namespace {

constexpr std::string_view kKldMagic = "_logits_";
constexpr float kClip = 16;
/// A row starts with two floats, the step and the offset, in the room of four codes.
constexpr size_t kRowHeader = 4;

}  // namespace

size_t kld_row_size(size_t vocabulary) {
    return sizeof(uint16_t) * (kRowHeader + (vocabulary + 1) / 2 * 2);
}

KldFile::KldFile(const fs::path& path) : name_(path.string()), in_(open_file(path)) {
    const MappedFile file(path);
    refuse_placeholders(file.bytes(), name_);
    if (!file.bytes().starts_with(kKldMagic)) {
        throw Error("{} is not a base file of llama-perplexity", name_);
    }
    Cursor in{file.bytes().substr(kKldMagic.size()), name_};
    chunks_.context = in.read<int32_t>();
    const auto vocabulary = in.read<int32_t>();
    chunks_.count = in.read<int32_t>();
    if (chunks_.context < 4 || vocabulary < 1 || chunks_.count < 1) {
        throw Error("{} is damaged: it claims {} chunks of {} tokens, and a vocabulary of {}",
                    name_, chunks_.count, chunks_.context, vocabulary);
    }
    vocabulary_ = vocabulary;
    Cursor tokens{in.take(int64_t{chunks_.context} * chunks_.count, sizeof(Token)), name_};
    start_ = static_cast<std::streamoff>(file.bytes().size() - in.rest.size());
    in.take(int64_t{chunks_.scored()} * chunks_.count, kld_row_size(vocabulary_));
    if (!in.rest.empty()) {
        throw Error("{} is damaged: it is {} bytes longer than its header says", name_,
                    in.rest.size());
    }
    while (!tokens.rest.empty()) {
        if (const Token token = chunks_.tokens.emplace_back(tokens.read<Token>());
            token < 0 || token >= vocabulary) {
            throw Error("{} is damaged: the token {} is outside its vocabulary", name_, token);
        }
    }
    row_.resize(kld_row_size(vocabulary_) / sizeof(uint16_t));
}

TokenScore KldFile::score(int chunk, int row, std::span<const float> logits, Token next) {
    const auto size = static_cast<std::streamoff>(kld_row_size(vocabulary_));
    in_.seekg(start_ + (int64_t{chunk} * chunks_.scored() + row) * size);
    in_.read(reinterpret_cast<char*>(row_.data()), size);
    Cursor header{as_chars(row_), name_};
    const auto step = header.read<float>();
    const auto offset = header.read<float>();
    const auto codes = std::span(row_).subspan(kRowHeader, vocabulary_);
    const auto log_p = [&](size_t i) { return step * static_cast<float>(codes[i]) + offset; };

    TokenScore score{.nll = nll_of(logits, next), .reference_nll = -log_p(next)};
    const double log_sum = score.nll + logits[next];
    double mass = 0;
    for (size_t i = 0; i < codes.size(); ++i) {
        if (log_p(i) > -kClip) {
            const double p = std::exp(log_p(i));
            mass += p;
            score.kld += p * (log_p(i) - (logits[i] - log_sum));
        }
    }
    // Clipping loses up to e^-16 a token, and the codes' rounding a few parts in 10,000.
    if (!in_ ||
        !(mass < 1.01 && mass > 0.99 - static_cast<double>(codes.size()) * std::exp(-kClip))) {
        throw Error("{} is damaged: the probabilities of row {} of chunk {} sum to {:.3g}", name_,
                    row, chunk, mass);
    }
    score.kld = score.kld < 0 ? 0 : score.kld;
    score.same_top = std::ranges::max_element(codes) - codes.begin() ==
                     std::ranges::max_element(logits) - logits.begin();
    return score;
}

std::string kld_header(const Chunks& chunks, size_t vocabulary) {
    return fmt::format(
        "{}{}{}", kKldMagic,
        as_chars(std::array{chunks.context, static_cast<int32_t>(vocabulary), chunks.count}),
        as_chars(std::span(chunks.tokens).first(int64_t{chunks.context} * chunks.count)));
}

std::string kld_row(std::span<const float> logits) {
    const auto [least, most] = std::ranges::minmax(logits);
    const float floor = std::max(least, most - kClip);
    const float step = (most - floor) / UINT16_MAX;
    const auto offset = static_cast<float>(floor - (nll_of(logits, 0) + logits[0]));
    std::vector<uint16_t> codes(kld_row_size(logits.size()) / sizeof(uint16_t) - kRowHeader);
    std::ranges::transform(logits, codes.begin(), [&](float logit) {
        return static_cast<uint16_t>(
            logit > floor ? std::min(std::lround((logit - floor) / step), long{UINT16_MAX}) : 0);
    });
    return fmt::format("{}{}", as_chars(std::array{step, offset}), as_chars(codes));
}

}  // namespace quantgate
