#include "quant/gpu.h"

#include "quant/operations/attention_call.h"

namespace quantgate::gpu {
namespace {

/// The variant of a call of experts whose rows stay as they are.
constexpr int kRagged = 2;

void fit_experts(KernelSpec& spec) {
    Shape& shape = spec.shape;
    // The kernel for up to so many tokens has room for an expert only once a token.
    constexpr int kFewTokens = 24;
    if (spec.operands == Operands::repeated && shape.tokens > 1 && shape.tokens <= kFewTokens) {
        shape.tokens += kFewTokens;
    }
    // The kernel for one token takes up to so many rows at once, and writes them all.
    constexpr int kRowsAtOnce = 8;
    if (shape.tokens == 1 && shape.group > 1 &&
        !(spec.operation == "experts" && shape.variant == kRagged)) {
        shape.rows = (shape.rows + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce;
    }
    if (shape.layout(1) == Layout::interleaved) {
        shape.layouts -= 3;  // to padded
    }
}

}  // namespace

bool is_cuda(std::string_view device) {
    return device.starts_with("cuda") || device.starts_with("rocm") || device.starts_with("musa");
}

std::optional<KernelSpec> fit_cuda(KernelSpec spec, const Type& type) {
    if (spec.operands == Operands::skipped) {
        return std::nullopt;
    }
    if (spec.operation.ends_with("experts")) {
        fit_experts(spec);
    }
    if (operation_named(spec.operation).expect != operations::expect_attention) {
        return spec;
    }
    // A soft cap is compiled only for heads of 128 and more.
    if ((spec.shape.variant & operations::kSoftCap) != 0) {
        spec.shape.blocks = blocks_for(128, type);
    }
    // The kernel for heads of 576 reads V from K.
    if (spec.shape.blocks == blocks_for(576, type)) {
        spec.shape.variant |= operations::kValuesInKeys;
    }
    return spec;
}

std::vector<KernelSpec> ragged_experts() {
    std::vector<KernelSpec> calls;
    for (uint64_t seed = 0; seed < 24; ++seed) {
        const int rows = std::array{1025, 33, 7, 2, 5}.at(seed % 5);
        calls.push_back({.operation = "experts",
                         .shape = {.rows = rows, .batches = 8, .group = 4, .variant = kRagged},
                         .seed = seed});
    }
    return calls;
}

void add_sparse_sweeps(std::map<std::string, std::vector<KernelSpec>>& sweeps,
                       const std::string& sweep, bool repacked) {
    std::map<std::string, std::vector<KernelSpec>> sparse;
    for (const auto& [name, calls] : sweeps) {
        for (KernelSpec call : calls) {
            if (call.operands == Operands::exact && call.repack == repacked &&
                (repacked ? call.operation == "matmul" : operation_named(call.operation).sums)) {
                call.operands = Operands::sparse;
                sparse[name.substr(0, name.find('/') + 1) + sweep].push_back(call);
            }
        }
    }
    for (const auto& [name, calls] : sparse) {
        sweeps[name].insert(sweeps[name].end(), calls.begin(), calls.end());
    }
}

}  // namespace quantgate::gpu
