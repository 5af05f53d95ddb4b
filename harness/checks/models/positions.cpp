#include "harness/checks/models/positions.h"

#include <algorithm>
#include <utility>

#include "model/scoring.h"

namespace quantgate {
namespace {

constexpr int kFirstEnd = 32;
/// Of the reference's for one chunk.
constexpr size_t kMostLogits = size_t{1} << 25;

struct Window {
    int start = 0;
    int end = 0;
};

std::vector<Window> windows_for(int context, size_t vocabulary) {
    std::vector<Window> windows;
    for (int start = 0, end = std::min(kFirstEnd, context); start < context;
         end = std::min(2 * end, context)) {
        windows.push_back({std::exchange(start, end), end});
    }
    const int most =
        std::max(kFirstEnd, static_cast<int>(kMostLogits / vocabulary / windows.size()));
    for (Window& window : windows) {
        window.start = std::max(window.start, window.end - most);
    }
    return windows;
}

std::vector<Logits> logits_in(const std::vector<Window>& windows, const std::vector<Token>& tokens,
                              int batch, Llama& llama) {
    std::vector<Logits> all;
    for (int start = 0; const Window& window : windows) {
        Logits& logits = all.emplace_back();
        while (start < window.end) {
            const int size = std::min(batch, window.end - start);
            const int first = std::clamp(window.start - start, 0, size);
            llama.decode(std::span(tokens).subspan(start, size), start, std::min(first, size - 1));
            llama.add_logits(first, size - first, logits);
            start += size;
        }
    }
    return all;
}

}  // namespace

Result perform(const PositionsJob& job, Workspace& space) {
    const OpenModel file(job.pair.file, space);
    if (!file.offered()) {
        return not_offered(job.pair.file);
    }
    const Chunks chunks = read_chunks(job.text, job.chunks);
    const std::vector<Window> windows = windows_for(chunks.context, vocabulary_of(file.source()));
    std::vector<std::vector<double>> by_chunk(windows.size());
    std::vector<std::vector<double>> by_token(windows.size());
    Result result;
    Sha256 output;
    for (int index = 0; index < job.chunks; ++index) {
        space.progress(1.0 * index / job.chunks);
        const std::vector<Token> tokens = chunks.chunk(index);
        const auto decode = [&](Llama& llama) {
            space.worker.step(fmt::format("decoding long chunk {}", index));
            return logits_in(windows, tokens, job.text.batch, llama);
        };
        const std::vector<Logits> right =
            from_reference(job.pair, cache_key("positions", tokens), space, decode);
        Llama llama = file.load(job.pair.settings);
        ChunkRecord& record = result.chunks.emplace_back();
        for (size_t i = 0; const Logits& own : decode(llama)) {
            if (!all_finite(own.values) || !all_finite(right[i].values)) {
                Result failed;
                failed.fail(
                    {kNotFinite.cause,
                     fmt::format("a logit is NaN or infinite before position {}", windows[i].end)});
                return failed;
            }
            double sum = 0;
            for (size_t row = 0; row < own.rows(); ++row) {
                sum +=
                    by_token[i].emplace_back(score_token(right[i].row(row), own.row(row), 0).kld);
            }
            record.kld += by_chunk[i++].emplace_back(sum / static_cast<double>(own.rows())) /
                          static_cast<double>(windows.size());
            output.add(own.values);
        }
    }
    auto& figures = result.edit<Likeness>();
    for (size_t i = 0; i < windows.size(); ++i) {
        const std::string name = fmt::format("kld_to_{}", windows[i].end);
        add_mean(name, by_token[i], figures.loss, figures);
        const double of_tokens = figures.error[name];
        add_mean(name, by_chunk[i], figures.loss, figures);
        figures.error[name] = std::max(figures.error[name], of_tokens);
    }
    result.hashes = {{"inputs", job.text.tokens.sha256}, {"output", output.finish()}};
    return result;
}

}  // namespace quantgate
