#include "quant/gpu.h"

#include "quant/operations/attention_call.h"

namespace quantgate::gpu {

bool is_cuda(std::string_view device) {
    return device.starts_with("cuda") || device.starts_with("rocm") || device.starts_with("musa");
}

std::optional<KernelSpec> fit_cuda(KernelSpec spec, const Type& type) {
    if (spec.operands == Operands::skipped) {
        return std::nullopt;
    }
    // The kernel for up to so many tokens has room for an expert only once a token.
    constexpr int kFewTokens = 24;
    if (int& tokens = spec.shape.tokens;
        spec.operands == Operands::repeated && tokens > 1 && tokens <= kFewTokens) {
        tokens += kFewTokens;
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
