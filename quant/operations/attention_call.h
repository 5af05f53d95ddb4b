#pragma once

// A call of flash attention, and its reference. A row is a cached position, and a batch a K/V head.
// The operands are Q, K, V and the mask, and then sinks or the rows that each sequence attends to.

#include "quant/operations/operation.h"

namespace quantgate::operations {

/// The bits of a shape's variant.
enum AttentionOption {
    kSoftCap = 1,
    kAlibi = 2,
    kUnmasked = 4,
    kSlidingWindow = 8,
    kOtherValues = 16,    ///< V has another type than K.
    kOtherKeys = 32,      ///< K has another type than V.
    kShorterValues = 64,  ///< V's heads are 64 values shorter, as with latent attention.
    kValuesInKeys = 128,  ///< They are a view of the start of K's, as llama.cpp has them there.
};

KernelCall make_attention(const KernelSpec& spec, OperandMaker& maker, Random& random);
KernelCall make_sinks(const KernelSpec& spec, OperandMaker& maker, Random& random);
KernelCall make_attention_rows(const KernelSpec& spec, OperandMaker& maker, Random& random);

Expectation expect_attention(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic);

}  // namespace quantgate::operations
