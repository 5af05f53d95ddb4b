#include "harness/checks/models/encoders.h"

#include <algorithm>

#include <Eigen/Core>

#include "base/text.h"
#include "harness/checks/models/tensors.h"

namespace quantgate {
namespace {

using Eigen::Index;
using Eigen::MatrixXf;
using Encodings = std::vector<std::vector<Token>>;

constexpr size_t kShortestPassage = 30;  // bytes
constexpr size_t kLongestPassage = 1 << 16;
constexpr Index kNearest = 10;
/// A query is the start of a passage. It is set against the rest of that, and the next ones.
constexpr Index kRivals = 8;

std::vector<Token> cut(std::vector<Token> tokens, size_t most) {
    if (tokens.size() > most) {  // the last may close the text
        tokens.erase(tokens.begin() + static_cast<ptrdiff_t>(most) - 1, tokens.end() - 1);
    }
    return tokens;
}

/// As llama-server joins them.
std::vector<Token> pair_of(const std::string& query, const std::string& document, Llama& llama,
                           const Gguf& model, size_t most) {
    if (const std::string form = model.text("tokenizer.chat_template.rerank"); !form.empty()) {
        const std::string text = replace_all(replace_all(form, "{query}", query), "{document}",
                                             printable(document.substr(0, most)));
        return cut(llama.tokenize({}, text, true).tokens, most);
    }
    std::vector<Token> tokens = cut(llama.tokenize({}, query).tokens, most / 2);
    const std::vector<Token> rest = llama.tokenize({}, document).tokens;
    if (model.text("tokenizer.ggml.model") != "bert" &&
        model.number("tokenizer.ggml.add_sep_token") == 1) {
        tokens.push_back(tokens.back());
    }
    tokens.insert(tokens.end(),
                  rest.begin() + (!rest.empty() && rest.front() == tokens.front() ? 1 : 0),
                  rest.end());
    return cut(tokens, most);
}

Encodings texts_for(const EncoderJob& job, const Gguf& model, Workspace& space) {
    const auto passages = wire::decode<std::vector<std::string>>(read_file(job.passages.path()));
    const size_t most = job.pair.settings.context;
    Llama llama(space.worker);
    space.worker.step("tokenizing");
    llama.tokenize(model.paths().front(), "", false, job.pair.settings.flags);
    Encodings texts;
    if (job.pair.settings.pooling != kRankPooling) {
        for (const std::string& passage : passages) {
            texts.push_back(cut(llama.tokenize({}, passage).tokens, most));
        }
        return texts;
    }
    for (size_t first = 0; first + kRivals <= passages.size(); first += kRivals) {
        const std::string& own = passages[first];
        const size_t space_at = own.find(' ', std::min<size_t>(own.size() / 3, 60));
        const size_t end = std::min(space_at, own.size() / 2);
        for (size_t i = first; i < first + kRivals; ++i) {
            texts.push_back(pair_of(printable(own.substr(0, end)),
                                    printable(passages[i].substr(i == first ? end : 0)), llama,
                                    model, most));
        }
    }
    return texts;
}

std::vector<float> encode_all(const Encodings& texts, Llama& llama, Workspace& space) {
    std::vector<float> all;
    for (double done = 0; const std::vector<Token>& tokens : texts) {
        space.worker.step(fmt::format("encoding text {}", done));
        space.progress(done++ / static_cast<double>(texts.size()));
        std::ranges::copy(llama.embedding_of(tokens), std::back_inserter(all));
    }
    return all;
}

/// The nearest first.
std::vector<Index> neighbours_of(const MatrixXf& vectors, Index own) {
    Eigen::VectorXf nearness = vectors.transpose() * vectors.col(own);
    nearness[own] = -INFINITY;
    std::vector<Index> order(vectors.cols());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + kNearest, {},
                              [&](Index i) { return -nearness[i]; });
    order.resize(kNearest);
    return order;
}

void compare_embeddings(MatrixXf right, MatrixXf own, Result& result) {
    for (Index i = 0; i < right.cols(); ++i) {
        right.col(i).normalize();
        own.col(i).normalize();
    }
    std::vector<double> cosines;
    std::vector<double> nearest;
    std::vector<double> shared;
    for (Index i = 0; i < right.cols(); ++i) {
        const double distance =
            own.col(i).isZero() ? 1 : (right.col(i) - own.col(i)).squaredNorm() / 2;
        const std::vector<Index> expected = neighbours_of(right, i);
        const std::vector<Index> found = neighbours_of(own, i);
        cosines.push_back(1 - distance);
        nearest.push_back(expected.front() == found.front() ? 1 : 0);
        shared.push_back(
            static_cast<double>(std::ranges::count_if(
                found, [&](Index other) { return std::ranges::count(expected, other) > 0; })) /
            kNearest);
        result.chunks.push_back({.kld = distance, .same_top = nearest.back()});
    }
    auto& figures = result.edit<Likeness>();
    add_mean("cosine", cosines, figures.agreement, figures);
    add_mean("same_nearest", nearest, figures.agreement, figures);
    add_mean("same_neighbours", shared, figures.agreement, figures);
    add_tail_of_cosines(cosines, figures);
}

/// Each column has a query's scores.
void compare_ranks(const MatrixXf& right, const MatrixXf& own, Result& result) {
    std::vector<double> gaps;
    std::vector<double> orders;
    std::vector<double> best;
    for (Index query = 0; query < right.cols(); ++query) {
        double alike = 0;
        for (Index i = 0; i < kRivals; ++i) {
            for (Index j = 0; j < i; ++j) {
                alike += (right(i, query) <=> right(j, query)) == (own(i, query) <=> own(j, query))
                             ? 1
                             : 0;
            }
        }
        std::array<Index, 2> tops{};
        right.col(query).maxCoeff(tops.data());
        own.col(query).maxCoeff(&tops[1]);
        gaps.push_back((right.col(query) - own.col(query)).cwiseAbs().mean());
        orders.push_back(2 * alike / (kRivals * (kRivals - 1)));
        best.push_back(tops[0] == tops[1] ? 1 : 0);
        result.chunks.push_back({.kld = gaps.back(), .same_top = best.back()});
    }
    auto& figures = result.edit<Likeness>();
    add_mean("score_gap", gaps, figures.loss, figures);
    add_mean("same_order", orders, figures.agreement, figures);
    add_mean("same_best", best, figures.agreement, figures);
}

}  // namespace

std::vector<std::string> passages_of(std::string_view text, size_t most) {
    std::vector<std::string> passages;
    for (size_t start = 0, end = 0; start < text.size() && passages.size() < most;
         start = end + 1) {
        end = std::min(text.find('\n', start), text.size());
        const std::string line =
            printable(trim(text.substr(start, end - start)).substr(0, kLongestPassage));
        if (line.size() >= kShortestPassage && std::ranges::count(passages, line) == 0) {
            passages.push_back(line);
        }
    }
    return passages;
}

Result perform(const EncoderJob& job, Workspace& space) {
    const OpenModel file(job.pair.file, space);
    if (!file.offered()) {
        return not_offered(job.pair.file);
    }
    Result result = measure_tensors(file, job.preset, true, space);
    result.figures = Likeness{.others = columns_of(result.figures)};
    if (result.status != Status::ok) {
        return result;
    }
    const Encodings texts = texts_for(job, file.source(), space);
    const std::vector<float> right =
        from_reference(job.pair, cache_key(texts), space,
                       [&](Llama& llama) { return encode_all(texts, llama, space); });
    Llama llama = file.load(job.pair.settings);
    const std::vector<float> own = encode_all(texts, llama, space);
    if (!all_finite(own) || !all_finite(right) || own.size() != right.size()) {
        result.fail(own.size() != right.size()
                        ? Fault{"wrong result", "its embeddings have another length"}
                        : kNotFinite);
        return result;
    }
    const bool ranks = job.pair.settings.pooling == kRankPooling;
    const Index rows = ranks ? kRivals : std::ssize(own) / std::ssize(texts);
    const auto matrix = [&](const std::vector<float>& values) -> MatrixXf {
        return MatrixXf::Map(values.data(), rows, std::ssize(values) / rows);
    };
    ranks ? compare_ranks(matrix(right), matrix(own), result)
          : compare_embeddings(matrix(right), matrix(own), result);
    result.hashes["output"] = sha256(own);
    return result;
}

}  // namespace quantgate
