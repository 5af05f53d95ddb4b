#include "quant/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include <fmt/format.h>

namespace quantgate {
namespace {

constexpr uint64_t kSeed = 1;
constexpr float kTypical = 0x1p-6F;  // about the deviation of a trained matrix

using Pattern = std::function<float(Random&, int64_t index)>;
using Patterns = std::map<std::string, Pattern>;

/// Groups of 16, 32 and 64 values and one whole block of 256, as the types' sub-blocks lie.
bool in_dead_group(int64_t index) {
    const int64_t group = index / 16 % 64;
    return group == 1 || group == 4 || group == 5 || (group >= 16 && group < 20) || group >= 48;
}

/// Values stay below 1024 in size.
const Patterns& weight_shapes() {
    static const Patterns patterns = {
        {"normal", [](Random& r, int64_t) { return r.bell(); }},
        {"heavy-tailed",
         [](Random& r, int64_t) {
             const float x = r.bell();
             return x / std::sqrt(r.uniform() + 0x1p-12F);
         }},
        {"outliers",
         [](Random& r, int64_t i) { return r.bell() * (i % 199 == 7 ? 256.0F : 1.0F); }},
        {"sparse", [](Random& r, int64_t) { return r.one_in(24) ? r.bell() : 0.0F; }},
        {"zero-rows",
         [](Random& r, int64_t i) { return i / kInputColumns % 2 == 0 ? r.bell() : 0.0F; }},
        {"zero-groups", [](Random& r, int64_t i) { return in_dead_group(i) ? 0.0F : r.bell(); }},
        {"tiny-groups",
         [](Random& r, int64_t i) { return r.bell() * (in_dead_group(i) ? 0x1p-40F : 1.0F); }},
        {"constant", [](Random&, int64_t i) { return i / kInputColumns % 2 == 0 ? 1.0F : -3.0F; }},
        {"positive", [](Random& r, int64_t) { return 4 + r.bell(); }},
    };
    return patterns;
}

const Patterns& importance_shapes() {
    static const Patterns patterns = {
        {"ordinary", [](Random& r, int64_t) { return 1 / (r.uniform() + 0x1p-5F); }},
        {"zero", [](Random&, int64_t) { return 0.0F; }},
        {"partly-zero",
         [](Random& r, int64_t i) { return in_dead_group(i) || r.one_in(8) ? 0.0F : r.uniform(); }},
        {"tiny", [](Random& r, int64_t) { return r.uniform() * 0x1p-100F; }},
    };
    return patterns;
}

std::vector<float> generate(const std::string& name, int64_t count, const Pattern& pattern,
                            float scale) {
    Random random(kSeed, name);
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) {
        values[i] = pattern(random, i) * scale;
    }
    return values;
}

QuantizerInput input_of(const std::string& name, int64_t rows, int64_t columns,
                        const Pattern& weights, float scale, bool with_importance) {
    return {
        columns, generate(name, rows * columns, weights, scale),
        generate("ordinary", with_importance ? columns : 0, importance_shapes().at("ordinary"), 1)};
}

/// Fills `count` values with runs of random patterns, each scaled by 2^exponent().
std::vector<float> patchwork(Random& random, int64_t count, const Patterns& patterns,
                             const std::function<int()>& exponent) {
    std::vector<float> values;
    while (std::ssize(values) < count) {
        const int choice = random.between(0, static_cast<int>(patterns.size()) - 1);
        const Pattern& pattern = std::next(patterns.begin(), choice)->second;
        const int power = exponent();
        const int start = random.between(0, 63) * 16;
        const int length = random.pick({1, 4, 8, 16, 32, 32, 64, 256, 256, 1024});
        for (int i = 0; i < length; ++i) {
            values.push_back(std::ldexp(pattern(random, start + i), power));
        }
    }
    values.resize(count);
    return values;
}

}  // namespace

std::map<std::string, QuantizerInput> quantizer_inputs(
    const std::map<std::string, std::vector<float>>& real) {
    constexpr int64_t kCount = kInputRows * kInputColumns;
    std::map<std::string, std::vector<float>> weights;
    for (const auto& [name, pattern] : weight_shapes()) {
        weights[name] = generate(name, kCount, pattern, kTypical);
    }
    // Denormal floats; where squares underflow; ggml's own thresholds; denormal fp16; its edge.
    for (const int exponent : {-140, -126, -70, -48, -36, -26, -20, -14, 4, 14}) {
        const std::string name = fmt::format("exp{:+}", exponent);
        weights[name] =
            generate(name, kCount, weight_shapes().at("normal"), std::ldexp(0.999F, exponent));
    }
    for (const auto& [name, values] : real) {
        weights[name].assign(values.begin(), values.begin() + kCount);
    }

    std::map<std::string, QuantizerInput> inputs;
    for (const auto& [name, values] : weights) {
        inputs[name + "/none"] = {kInputColumns, values, {}};
        for (const auto& [kind, pattern] : importance_shapes()) {
            inputs[fmt::format("{}/{}", name, kind)] = {kInputColumns, values,
                                                        generate(kind, kInputColumns, pattern, 1)};
        }
    }
    return inputs;
}

QuantizerInput bulk_input(bool with_importance) {
    constexpr int64_t kColumns = 4096;
    const Pattern weights = [](Random& r, int64_t i) {
        const float x = r.bell();
        return i / kColumns % 2 == 0 ? x : x / (2 * std::sqrt(r.uniform() + 0x1p-5F));
    };
    return input_of("bulk", 32, kColumns, weights, kTypical, with_importance);
}

QuantizerInput threshold_input(bool with_importance) {
    constexpr std::array kPeaks = {1e-4F,  1e-5F,  1e-6F,  1e-7F,  1e-8F,  1e-9F,  1e-10F,
                                   1e-11F, 1e-12F, 1e-13F, 1e-14F, 1e-15F, 1e-20F, 1e-30F};
    const Pattern weights = [&](Random& r, int64_t i) {
        return kPeaks.at(i / kInputColumns) * (i % 16 == 5 ? 1 : 1.8F * r.uniform() - 0.9F);
    };
    return input_of("thresholds", std::ssize(kPeaks), kInputColumns, weights, 1, with_importance);
}

QuantizerInput offset_input(bool with_importance) {
    const Pattern weights = [](Random& r, int64_t i) {
        const int64_t row = i / kInputColumns;
        return (row % 4 == 3 ? -1.0F : 1.0F) *
               (1 + std::ldexp(r.bell(), -4 - static_cast<int>(row)));
    };
    return input_of("offset", 8, kInputColumns, weights, kTypical, with_importance);
}

QuantizerInput spike_input(bool with_importance) {
    constexpr int64_t kBlock = 256;
    const Pattern weights = [](Random& r, int64_t i) {
        const float sign = i / kBlock % 2 == 0 ? 1 : -1;
        return i % kBlock == i / (2 * kBlock) ? sign * (1 + r.uniform()) : 0.0F;
    };
    return input_of("spikes", kBlock, 2 * kBlock, weights, 1, with_importance);
}

double bulk_margin(const std::string& type, bool with_importance) {
    // Q2_K's first trial puts each group's maximum on the tie of 2.5, so fused multiply-add tips
    // them all one way, by 0.5% of the error. It moves no other by more than 0.04%.
    return type == "q2_K" && !with_importance ? 0.01 : 0.001;
}

double error_margin(const std::string& type, const std::string& name) {
    // A group of one sign fits IQ1_M's middle level, at nine times the scale, exactly as well as
    // its outer one. Rounding picks, and the larger scale coarsens the rest of the block.
    const bool tied = type == "iq1_m" && name.starts_with("positive/");
    // At exp-20, exp-26 and the thresholds, scales are fp16 denormals of a few bits.
    constexpr std::array kRough = {"constant/",   "sparse/", "outliers/", "exp-20/",     "exp-26/",
                                   "thresholds/", "offset/", "spikes/",   "/partly-zero"};
    return tied || std::ranges::any_of(
                       kRough,
                       [&](const char* part) { return name.find(part) != std::string::npos; })
               ? 0.5
               : 0.02;
}

QuantizerInput fit_to_blocks(const QuantizerInput& input, int64_t block, int64_t interleave) {
    QuantizerInput fitted{(input.columns + block - 1) / block * block, {}, {}};
    const int64_t rows = (input.rows() + interleave - 1) / interleave * interleave;
    const auto repeat = [&](const float* row, std::vector<float>& to) {
        for (int64_t left = fitted.columns; left > 0; left -= input.columns) {
            to.insert(to.end(), row, row + std::min(left, input.columns));
        }
    };
    for (int64_t row = 0; row < rows; ++row) {
        repeat(&input.values[row % input.rows() * input.columns], fitted.values);
    }
    if (!input.importance.empty()) {
        repeat(input.importance.data(), fitted.importance);
    }
    return fitted;
}

QuantizerInput random_input(Random& random, int64_t block, bool needs_importance) {
    QuantizerInput input;
    input.columns = std::max<int64_t>(block, 32) * random.between(1, 3);
    const int usual = random.one_in(2) ? -6 : random.between(-140, 5);
    input.values = patchwork(random, input.columns * random.between(1, 3), weight_shapes(), [&] {
        return random.one_in(6) ? random.between(-140, 5) : usual;  // 2^5 keeps them within fp16
    });
    if (needs_importance || !random.one_in(3)) {
        input.importance = patchwork(random, input.columns, importance_shapes(), [&] {
            return random.one_in(4) ? random.between(-30, 20) : 0;
        });
    }
    return input;
}

}  // namespace quantgate
