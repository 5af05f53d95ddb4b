// The gate and up products of a feed-forward layer, with their biases and activation. A GPU fuses
// these into one kernel, which no single operation reaches.

#include <cmath>
#include <numbers>

#include "quant/operations/reference.h"

namespace quantgate::operations {
namespace {

/// The bits of a shape's variant. The products read the lowest.
enum GatedOption {
    kGelu = 2,
    kClamped = 4,  ///< As in gpt-oss.
    kUpAlone = 8,
    kBiased = 16,
    kUnfused = 32,
};

/// The operands are the gate's matrix and two biases, after those of the up product. An output is
/// never fused away.
constexpr const char* kGatedGraph = R"(
    const int options = (int)parameters[0], routed = (int)parameters[1];
    struct ggml_tensor* sides[2];
    for (int i = 0; i < 2; i++) {
        struct ggml_tensor *matrix = in[i == 0 ? 0 : 2 + routed], *bias = in[3 + routed + i];
        sides[i] = routed ? ggml_mul_mat_id(ctx, matrix, in[1], in[2]) : ggml_mul_mat(ctx, matrix, in[1]);
        if (options & 32) ggml_set_output(sides[i]);
        if (options & 16) sides[i] = routed ? ggml_add_id(ctx, sides[i], bias, in[2]) : ggml_add(ctx, sides[i], bias);
    }
    if (options & 8) return sides[0];
    if (options & 4) return ggml_swiglu_oai(ctx, sides[1], sides[0], 1.702f, 7.0f);
    return options & 2 ? ggml_geglu_split(ctx, sides[1], sides[0]) : ggml_swiglu_split(ctx, sides[1], sides[0]);)";

/// It came after all that the graph calls, and ik_llama.cpp lacks it.
constexpr const char* kSinceGatedGraphs = "ggml_opt_step_sgd";

bool is_routed(const KernelSpec& spec) {
    return spec.operation == "gated_experts";
}

const Operation& product_of(const KernelSpec& spec) {
    return operation_named(is_routed(spec) ? "experts" : "matmul");
}

KernelCall make_gated(const KernelSpec& spec, OperandMaker& maker, Random& random) {
    KernelCall call = product_of(spec).make(spec, maker, random);
    call.operands.push_back(maker.weights(random, spec));
    for (int side = 0; side < 2; ++side) {
        std::vector<float> bias(int64_t{spec.shape.rows} * spec.shape.batches);
        std::ranges::generate(bias, [&] { return random.bell(); });
        call.operands.push_back(plain(kF32, {spec.shape.rows, spec.shape.batches, 1, 1}, bias));
    }
    const int options = spec.shape.variant;
    call.parameters = {static_cast<float>(options), is_routed(spec) ? 1.0F : 0.0F};
    call.remark = std::string((options & kUpAlone) != 0   ? " with no gate"
                              : (options & kClamped) != 0 ? " with clamped SwiGLU"
                              : (options & kGelu) != 0    ? " with GEGLU"
                                                          : " with SwiGLU") +
                  ((options & kBiased) != 0 ? " and biases" : "") +
                  ((options & kUnfused) != 0 ? ", unfused" : "");
    return call;
}

/// Side 0 is the up product, and side 1 the gate's.
Expectation expect_side(Ggml& ggml, KernelCall call, Arithmetic arithmetic, size_t side) {
    const size_t gate = call.operands.size() - 3;
    if (side == 1) {
        std::swap(call.operands[0], call.operands[gate]);
    }
    Expectation result = product_of(call.spec).expect(ggml, call, arithmetic);
    const MatrixXd biases = decode(ggml, call.operands[gate + 1 + side]);
    const Index rows = call.spec.shape.rows;
    for (Index i = 0; (call.spec.shape.variant & kBiased) != 0 && i < call.result_count; ++i) {
        const double bias =
            biases(i % rows, is_routed(call.spec) ? id_at(call.operands[2], i / rows) : 0);
        result.values[i] += bias;
        result.tolerances[i] += 4 * kHalf * std::abs(bias);
    }
    return result;
}

double activation(double x, int options) {
    const double slope = (options & kClamped) != 0 ? 1.702
                         : (options & kGelu) != 0
                             ? std::sqrt(8 / std::numbers::pi) * (1 + 0.044715 * x * x)
                             : 1;
    return x / (1 + std::exp(-slope * x));
}

Expectation expect_gated(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic) {
    constexpr double kSteepest = 1.13;  // of the three activations
    const int options = call.spec.shape.variant;
    Expectation result = expect_side(ggml, call, arithmetic, 0);
    if ((options & kUpAlone) != 0) {
        return result;
    }
    const Expectation gate = expect_side(ggml, call, arithmetic, 1);
    const bool clamped = (options & kClamped) != 0;
    for (size_t i = 0; i < result.values.size(); ++i) {
        const double up = clamped ? std::clamp(result.values[i], -7.0, 7.0) + 1 : result.values[i];
        const double opening =
            activation(clamped ? std::min(gate.values[i], 7.0) : gate.values[i], options);
        result.values[i] = up * opening;
        result.tolerances[i] =
            std::abs(opening) * result.tolerances[i] +
            (std::abs(up) + result.tolerances[i]) * kSteepest * gate.tolerances[i] +
            4 * kHalf * std::abs(result.values[i]);
    }
    return result;
}

/// Few tokens, as in generation.
void adjust_fused(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    spec.shape = {.blocks = blocks_for(nth({256, 1024, 512, 4096, 256}), type),
                  .rows = nth({64, 33, 128, 7, 160}),
                  .tokens = spec.seed < 7 ? 1 : nth({2, 4, 8, 3}),
                  .batches = is_routed(spec) ? nth({4, 8}) : 1,
                  .group = is_routed(spec) ? nth({2, 4, 1}) : 1,
                  .variant = nth({0, kGelu, kClamped, kBiased, kGelu | kBiased, kClamped | kBiased,
                                  kUpAlone | kBiased})};
}

/// The same calls, so that a fault of the fusion can be told from one of its parts.
void adjust_unfused(KernelSpec& spec, const Type& type) {
    adjust_fused(spec, type);
    spec.shape.variant |= kUnfused;
}

/// CUDA fuses a prompt's products only if their tiles, of 64 rows, fill nine tenths of its
/// multiprocessors. One of these sizes does so for any count up to 192.
void adjust_prompt(KernelSpec& spec, const Type& type) {
    const Nth nth{spec.seed};
    const bool routed = is_routed(spec);
    spec.shape = {.blocks = blocks_for(256, type),
                  .rows = routed ? 128 * (6 + static_cast<int>(spec.seed))
                                 : 64 * nth({96, 106, 116, 128, 142, 156, 172, 190}),
                  .tokens = 32,
                  .batches = routed ? 8 : 1,
                  .group = routed ? 2 : 1,
                  .variant = nth({0, kGelu, kClamped}),
                  .distinct = 23};
}

}  // namespace

Operation gated() {
    return {.checks = "",
            .graph = kGatedGraph,
            .sweeps = {for_gpus({Operands::exact, 14, "fused", adjust_fused}),
                       for_gpus({Operands::exact, 7, "unfused", adjust_unfused}),
                       for_gpus({Operands::exact, 8, "prompt", adjust_prompt})},
            .make = make_gated,
            .expect = expect_gated,
            .needs = kSinceGatedGraphs,
            .sums = true};
}

Operation gated_experts() {
    return gated();
}

}  // namespace quantgate::operations
