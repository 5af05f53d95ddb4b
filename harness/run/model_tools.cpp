#include "harness/run/model_tools.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "harness/run/codec.h"
#include "harness/worker/timesheet.h"

namespace quantgate {

std::string type_of(const Subject& subject, const std::string& preset) {
    return subject.uploads.contains(preset) ? subject.uploads.at(preset).type : preset;
}

Case file_case(const Subject& subject, const Offer& offer, const std::string& preset,
               const std::string& name, double cost,
               const std::function<Result(Worker&, const PresetFile&)>& check) {
    return {.type = type_of(subject, preset),
            .task = {.id = fmt::format("{}/{}/{}", subject.scope, preset, name),
                     .cost = cost * subject.megaweights,
                     .time_limit = subject.time_limit(),
                     .body =
                         [&subject, &offer, preset, check](Worker& worker) {
                             const PresetFile file(worker, subject, offer, preset);
                             return encode(file.offered() ? check(worker, file) : not_offered());
                         }},
            .file = preset};
}

void decode_chunk(Worker& worker, const Subject& subject, int index,
                  const std::function<bool(std::span<const std::span<const float>>)>& visit) {
    const Chunks& chunks = subject.chunks;
    const std::vector<Token> tokens = chunks.chunk(index);
    Llama& llama = worker.start().llama();
    for (int start = 0; start < chunks.context; start += subject.settings.batch) {
        const int size = std::min(subject.settings.batch, chunks.context - start);
        worker.pulse().step(fmt::format("decoding chunk {}", index));
        std::vector<std::span<const float>> rows;
        {
            const BuildTime booked;
            llama.decode(std::span(tokens).subspan(start, size), start,
                         chunks.first_scored() - start);
        }
        for (int position = std::max(start, chunks.first_scored());
             position < std::min(start + size, chunks.context - 1); ++position) {
            if (rows.emplace_back(llama.logits(position - start)).size() != subject.vocabulary) {
                throw Error("{} has {} tokens, but the build gives {} logits",
                            subject.spec.file.string(), subject.vocabulary, rows.back().size());
            }
        }
        if (!visit(rows)) {
            return;
        }
    }
}

Logits decode_logits(Llama& llama, std::span<const Token> tokens, int first,
                     const std::vector<int>& batches) {
    const auto count = static_cast<int>(tokens.size());
    std::vector<float> values;
    size_t vocabulary = 1;
    for (int start = 0, turn = 0; start < count; ++turn) {
        const int size =
            std::min(batches.empty() ? count : batches[turn % batches.size()], count - start);
        const BuildTime booked;
        llama.decode(tokens.subspan(start, size), start, first - start);
        for (int i = std::max(0, first - start); i < size; ++i) {
            const std::span<const float> row = llama.logits(i);
            vocabulary = row.size();
            values.insert(values.end(), row.begin(), row.end());
        }
        start += size;
    }
    return {vocabulary, std::move(values)};
}

double mean_kld(const Logits& reference, const Logits& logits) {
    if (!all_finite(reference.values()) || !all_finite(logits.values())) {
        return INFINITY;
    }
    double sum = 0;
    for (size_t i = 0; i < reference.rows(); ++i) {
        sum += score_token(reference.row(i), logits.row(i), 0).kld;
    }
    return sum / static_cast<double>(reference.rows());
}

bool all_finite(std::span<const float> values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Token top_token(std::span<const float> logits) {
    return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

std::string spell(Llama& llama, std::span<const Token> tokens) {
    std::string text;
    for (const Token token : tokens) {
        text += as_chars(llama.spell(token));
    }
    return text;
}

}  // namespace quantgate
