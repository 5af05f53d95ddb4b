#include "harness/checks/activations.h"

#include <algorithm>
#include <cmath>

#include "base/sha256.h"
#include "base/text.h"
#include "quant/random.h"

namespace quantgate {
namespace {

constexpr int64_t kWidth = 512;

/// The reference quantizers round to the nearest of 127 steps up to a block's largest value.
constexpr double kHalfAStep = 0.5 / 127;
/// Of the value. Scales are kept in half precision, and a GPU may keep the product so too.
constexpr double kScaleRounding = 0x1p-9;

/// Every 32 values of a row have the same largest one, so any size of block gives the same step.
std::vector<float> even_activations(int64_t tokens) {
    Random random(tokens, "activations");
    std::vector<float> values(tokens * kWidth);
    for (size_t first = 0; first < values.size(); first += 32) {
        const std::span<float> group = std::span(values).subspan(first, 32);
        std::ranges::generate(group, [&] { return random.bell() / 4; });
        group[random.between(0, 31)] = random.sign();
    }
    return values;
}

}  // namespace

bool shows_activations(const Type& type, bool on_cpu) {
    return std::ranges::count(split(on_cpu ? "q4_0 q4_1 q8_0 q4_K q6_K" : "q8_0 q6_K", ' '),
                              type.name) > 0;
}

Result perform(const ActivationsJob& job, Workspace& space) {
    std::vector<float> identity(kWidth * kWidth);
    for (int64_t i = 0; i < kWidth; ++i) {
        identity[i * kWidth + i] = 1;
    }
    space.worker.step("making the operands");
    const std::vector<char> weights = space.worker.encode(job.type, identity);
    space.worker.decode(job.type, weights.data(), identity);
    if (std::ranges::count(identity, 0.0F) != kWidth * (kWidth - 1)) {
        return {.status = Status::absent, .detail = "the type no longer holds the identity matrix"};
    }
    Result result;
    Sha256 hash;
    SweepCounts counts{.calls = 0, .tolerance_used = 0};
    int64_t call = 0;
    // Backends quantize one row, four at a time, or a whole prompt, each by other code.
    for (const int64_t tokens : {1, 4, 7, 67}) {
        const std::vector<float> activations = even_activations(tokens);
        for (const bool repack : {false, true}) {
            const std::string what = fmt::format("{} token{}{}", tokens, tokens > 1 ? "s" : "",
                                                 repack ? " and repacked weights" : "");
            space.worker.step("computing with " + what);
            const Computed computed = space.worker.compute(
                {.operands = {{job.type.id, {kWidth, kWidth, 1, 1}, weights},
                              {kF32, {kWidth, tokens, 1, 1}, as_chars(activations)}},
                 .threads = 2,
                 .repack = repack});
            std::vector<float> rounded(computed.supported ? activations.size() : 0);
            space.worker.decode(f32_type(), computed.result.data(), rounded);
            double worst = 0;
            for (size_t i = 0; i < rounded.size(); ++i) {
                const double error =
                    std::abs(rounded[i] / identity[i % kWidth * (kWidth + 1)] - activations[i]);
                const double used =
                    error / (kHalfAStep + kScaleRounding * std::abs(activations[i]) + 1e-5);
                worst = std::max(worst, std::isnan(used) ? INFINITY : used);
            }
            if (worst > 1) {
                result.add_fault(call,
                                 {"wrong result",
                                  fmt::format("an activation is off by {:.2f} times what rounding "
                                              "to the nearest step allows, for {}",
                                              worst, what)});
            }
            hash.add(rounded);
            *counts.calls += computed.supported ? 1 : 0;
            counts.tolerance_used = std::max(*counts.tolerance_used, worst);
            ++call;
        }
    }
    return result.status == Status::fault
               ? result
               : Result{.figures = counts, .hashes = {{"output", hash.finish()}}};
}

}  // namespace quantgate
