#pragma once

// Seeded runs with every kind of result, whose numbers a run's tables hold exactly.

#include "harness/record/run.h"
#include "quant/random.h"

namespace quantgate {

struct KindSample {
    Kind kind;
    const char* id;
    const char* type;
    const char* hash;
};

/// No default, so that a new kind does not compile until it has a sample.
inline std::optional<KindSample> sample_of(Kind kind) {
    switch (kind) {
        case Kind::quantizer:
            return {{kind, "quantizers/q4_0/normal/none", "q4_0", "output"}};
        case Kind::format:
            return {{kind, "quantizers/q4_0/format", "q4_0", "output"}};
        case Kind::kernel:
            return {{kind, "kernels/q4_0/matmul/exact", "q4_0", "output"}};
        case Kind::search:
            return {{kind, "search/q4_0/kernels", "q4_0", nullptr}};
        case Kind::score:
            return {{kind, "models/m/Q4_0", "Q4_0", "logits"}};
        case Kind::reference:
            return {{kind, "models/m/reference", "reference", "logits"}};
        case Kind::perplexity:
            return {{kind, "models/alone/Q4_0", "Q4_0", "logits"}};
        case Kind::imported:
            return {{kind, "models/imported/log", "Q4_0", "output"}};
        case Kind::tokenizer:
            return {{kind, "models/m/tokenizer", "tokenizer", "output"}};
        case Kind::likeness:
            return {{kind, "models/m/Q4_0/greedy", "Q4_0", "output"}};
        case Kind::paths:
            return {{kind, "models/m/Q4_0/paths", "Q4_0", "output"}};
        case Kind::generation:
            return {{kind, "models/m/Q4_0/generation", "Q4_0", "output"}};
        case Kind::benchmark:
            return {{kind, "models/m/Q4_0/hellaswag", "Q4_0", "output"}};
        case Kind::survey:
            return {{kind, "kernels/q8_0/operations", "q8_0", "output"}};
        case Kind::file:
            return {{kind, "files/dense/Q4_0", "Q4_0", "types"}};
        case Kind::tiny_model:
            return {{kind, "architectures/llama/Q8_0", "Q8_0", "output"}};
        case Kind::graph:
            return {{kind, "graphs/llama/odd", "f32", "logits"}};
        case Kind::session:
            return {{kind, "sessions/llama/F32-kv-f16/steps", "F32", "output"}};
        case Kind::uses:
            return {{kind, "graphs/llama/uses", "f32", "logits"}};
        case Kind::tool:
            return {{kind, "tools/converter/llama", "f16", "contents"}};
        case Kind::speed:
            return {{kind, "speed/q4_0/matmul", "q4_0", nullptr}};
    }
    return std::nullopt;
}

inline double random_figure(Random& random) {
    return random.between(1, 64) / 16.0;
}

inline void add_random_figures(Result& result, Random& random) {
    const Kind kind = result.kind;
    std::vector<const char*> names;
    if (kind == Kind::quantizer) {
        names = {"rmse", "max_error", "weighted_rmse"};
    } else if (kind == Kind::kernel || kind == Kind::session) {
        names = {"calls", "tolerance_used"};
    } else if (kind == Kind::graph) {
        names = {"exact_a0", "exact_a1", "exact_a2", "flash_a0",
                 "flash_a1", "flash_a2", "spread_a"};
    } else if (kind == Kind::uses || kind == Kind::tool) {
        result.contents = {{"a key", random.one_in(2) ? "\"it's a = b, c\"" : "7"}, {"b", "模型"}};
    } else if (kind == Kind::paths) {
        names = {"kld_pieces", "kld_threads"};
    } else if (kind == Kind::speed) {
        names = {"per_second", "ratio", "ratio_low", "ratio_high"};
    } else if (kind == Kind::file) {
        result.mix =
            read_mix(random.one_in(2) ? "up q4_K; down q6_K in 0-2 5" : "with no imatrix refused");
    } else if (kind == Kind::benchmark) {
        names = {"accuracy"};
        const int right = random.between(0, 40);
        result.answers = std::string(right, 'y') + std::string(40 - right, 'n');
    } else if (kind == Kind::score || kind == Kind::reference || kind == Kind::perplexity ||
               kind == Kind::imported) {
        names = {"ppl", "tokens", "bits_per_weight"};
        names.insert(names.end(), kind == Kind::perplexity ? 0 : 1, "kld_mean");
        result.control = {.chunk_budget = 16, .lossy = random.one_in(2)};
        result.margins[Margin::kld] = random_figure(random) / 64;
        result.tensors["output.weight"] = {"q6_K", std::string(64, 'c'), random_figure(random),
                                           random.one_in(2) ? std::optional(0.5) : std::nullopt};
        const double level = random_figure(random);
        for (int count = random.pick({8, 16}); count > 0; --count) {
            result.chunks.push_back({level, level + random_figure(random) / 4, 0.5, level});
        }
    }
    Metrics columns;
    for (const char* name : names) {
        columns[name] = random_figure(random) / (kind == Kind::paths ? random.pick({1, 256}) : 1);
    }
    result.figures = with_columns(result.figures, columns);
}

inline Result random_result(const KindSample& sample, Random& random) {
    const std::array<const char*, 5> texts = {"", "=1+1", "a, \"b\"; c", "'é 模型", "-x"};
    Result result{.id = sample.id,
                  .type = sample.type,
                  .kind = sample.kind,
                  .figures = no_figures(sample.kind)};
    result.status = random.one_in(3) ? static_cast<Status>(random.between(1, 3)) : Status::ok;
    result.detail = texts.at(random.between(0, 4));
    result.warning = texts.at(random.between(0, 4));
    if (result.status == Status::fault) {
        result.cause = random.one_in(2) ? "crash" : "hang";
        result.reason = texts.at(random.between(0, 1));
        result.control.trial = random.between(0, 1 << 30);
        result.faults = {{0, "crash"}, {random.between(1, 47), "crash"}, {3, "hang"}};
        result.faults.resize(random.between(0, 3));
    } else if (result.status == Status::ok) {
        if (sample.hash != nullptr) {
            result.hashes[sample.hash] =
                std::string(64, static_cast<char>(random.pick({'a', 'b', 'c'})));
        }
        add_random_figures(result, random);
    }
    return result;
}

/// One result of each kind.
inline Run random_run(Random& random) {
    Run run{.provenance = {{"build", "b"}}};
    for (int kind = 0; const auto sample = sample_of(static_cast<Kind>(kind)); ++kind) {
        run.results[sample->id] = random_result(*sample, random);
        const CaseId scope = CaseId(sample->id).scope();
        if (sample->kind != Kind::speed && !run.protocols.contains(scope)) {
            run.protocols[scope] = {
                {"chunks", "8"},
                {"hellaswag", "40 tasks"},
                {"reference", sample->kind == Kind::perplexity ? "no" : "build"}};
            run.selection.scopes.push_back(scope);
        }
    }
    return run;
}

}  // namespace quantgate
