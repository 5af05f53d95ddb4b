#pragma once

// The search suite: the quantizer and kernel checks on random values and shapes.

#include "harness/checks/families.h"
#include "quant/inputs.h"
#include "quant/kernel_call.h"

namespace quantgate {

/// Runs trials from the seed on, until time is up or one has a fault that is not known.
struct SearchJob {
    using Answer = Result;
    enum class Of { quantizer, kernels };
    Type type;
    Of of = Of::quantizer;
    SearchSpec spec;
    std::vector<std::string> known_causes;
};

Result perform(const SearchJob& job, Workspace& space);

/// Trial n draws everything from the seed n.
QuantizerInput searched_input(const Type& type, int64_t trial);
KernelSpec searched_call(const Type& type, int64_t trial);

}  // namespace quantgate
