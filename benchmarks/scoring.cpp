// The scoring pass beside the scalar expf loop that it replaces. `error` is the largest relative
// error of a KLD against double precision.

#include "model/scoring.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "quant/random.h"

namespace quantgate {
namespace {

TokenScore scalar_loop(std::span<const float> reference, std::span<const float> logits,
                       Token next) {
    const auto reference_top = std::ranges::max_element(reference);
    const auto top = std::ranges::max_element(logits);
    double reference_sum = 0;
    double sum = 0;
    double gap = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
        const float p = reference[i] - *reference_top;
        const float q = logits[i] - *top;
        const float weight = std::exp(p);
        reference_sum += weight;
        sum += std::exp(q);
        gap += weight * (p - q);
    }
    return {std::log(sum) - (logits[next] - *top),
            std::log(reference_sum) - (reference[next] - *reference_top),
            gap / reference_sum + std::log(sum / reference_sum),
            top - logits.begin() == reference_top - reference.begin()};
}

template <auto Score> void scoring(benchmark::State& state) {
    Random random(1);
    std::vector<float> reference(state.range(0));
    std::vector<float> logits(reference.size());
    std::ranges::generate(reference, [&] { return 4 * random.bell(); });
    double error = 0;
    for (const float noise : {1.0F, 0.001F, 0.01F, 0.1F}) {
        std::ranges::transform(reference, logits.begin(),
                               [&](float x) { return x + noise * random.bell(); });
        error = std::max(error, std::abs(Score(reference, logits, 0).kld /
                                             score_token_exactly(reference, logits, 0).kld -
                                         1));
    }
    while (state.KeepRunning()) {
        benchmark::DoNotOptimize(Score(reference, logits, 0));
    }
    state.counters["error"] = error;
}

BENCHMARK(scoring<scalar_loop>)->Arg(50257)->Arg(151936);
BENCHMARK(scoring<score_token>)->Arg(50257)->Arg(151936);

}  // namespace
}  // namespace quantgate

BENCHMARK_MAIN();
