#include "quant/ik_llama.h"

#include "base/text.h"
#include "quant/operations/attention_call.h"

namespace quantgate::ik_llama {
namespace {

bool among(std::string_view names, const std::string& name) {
    return std::ranges::count(split(names, ' '), name) > 0;
}

int round_up(int value, int step) {
    return (value + step - 1) / step * step;
}

/// Its caches are padded to 256 positions and hold one sequence. ALiBi, a missing mask and other
/// sizes of head leave its own kernels.
bool fit_attention(Shape& shape, const Type& type) {
    shape.rows = round_up(shape.rows, 256);
    shape.sequences = 1;
    shape.variant &= operations::kSoftCap | operations::kSlidingWindow |
                     (type.id == kBf16 ? 0 : operations::kOtherValues | operations::kOtherKeys);
    shape.blocks = shape.blocks > 4 ? 8 : std::max(2, shape.blocks);
    return among("f16 q8_0 q6_0 q4_0 q4_1 iq4_nl", type.name);
}

}  // namespace

std::optional<KernelSpec> fit(KernelSpec spec, const Type& type) {
    Shape& shape = spec.shape;
    shape.tail = 0;
    if (spec.repack || spec.operands == Operands::repeated) {
        return std::nullopt;
    }
    if (among("matmul experts", spec.operation)) {
        shape.rows = round_up(shape.rows, 16);
        // These have one scale of their activations for 128 values.
        shape.blocks = round_up(shape.blocks, among("iq1_s_r4 iq1_m_r4", type.name) ? 4 : 1);
        // Their activations are quantized in rows of 512 values or more.
        shape.blocks = std::max(shape.blocks, among("iq1_bn iq2_bn", type.name) ? 8 : 1);
        // Its kernels for these take only rows of whole multiples of 256.
        shape.blocks = round_up(shape.blocks, type.name.starts_with("q8_KV") ? 8 : 1);
        // Their activations share scales along a whole row, so they cannot hold the exact ones.
        if (among("iq1_bn iq2_bn iq2_bn_r4 q8_KV q8_KV_r8", type.name) &&
            spec.operands != Operands::large) {
            spec.operands = Operands::ordinary;
        }
        if (type.id == kQ80 && spec.operands == Operands::exact) {
            spec.operands = Operands::ordinary;  // it mishandles -128, which no quantizer writes
        }
        return spec;
    }
    const bool used = among("attention sinks", spec.operation) ? fit_attention(shape, type)
                      : spec.operation == "store"              ? type.block <= 32
                                                               : spec.operation == "gather";
    return used ? std::optional(spec) : std::nullopt;
}

/// From 16 rows of activations on, it may convert the weights to an 8-bit type first.
Arithmetic arithmetic_for(const KernelSpec& spec) {
    const bool exact = spec.operation == "gather" || (among("matmul experts", spec.operation) &&
                                                      spec.shape.tokens * spec.shape.group < 16);
    return exact ? Arithmetic::single : Arithmetic::eight_bit;
}

bool lacks_decoder(const std::string& preset) {
    return among("Q4_0_4_4 Q4_0_4_8 Q4_0_8_8", preset);
}

const char* why_not_run(const std::string& preset, std::optional<double> width) {
    if (preset.ends_with("_BN") && width && *width < 512) {
        return "ik_llama.cpp runs this type only in rows of 512 values or more";
    }
    return lacks_decoder(preset) ? kNoDecoder : nullptr;
}

}  // namespace quantgate::ik_llama
