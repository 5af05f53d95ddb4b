#pragma once

// The search suite: the quantizer, kernel and session checks on random values, shapes and steps.

#include "harness/checks/families.h"
#include "harness/checks/sessions/served_model.h"
#include "quant/inputs.h"
#include "quant/kernel_call.h"

namespace quantgate {

/// Runs trials from the seed on, until time is up or one has a fault that is not known.
struct SearchJob {
    using Answer = Result;
    enum class Of { quantizer, kernels, sessions };
    Type type;
    Of of = Of::quantizer;
    SearchSpec spec;
    std::vector<std::string> known_causes;
    std::vector<Serving> servings;  ///< For sessions: those with a cache of the type.
};

Result perform(const SearchJob& job, Workspace& space);

/// Trial n draws everything from the seed n.
QuantizerInput searched_input(const Type& type, int64_t trial);
KernelSpec searched_call(const Type& type, int64_t trial);

}  // namespace quantgate
