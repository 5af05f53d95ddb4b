#pragma once

// The search suite: the quantizer and kernel checks on random values and shapes.

#include "harness/config/suite.h"
#include "harness/run/case.h"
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

/// The cases share the time, `workers` of them at once.
Plan plan_search(const std::vector<Type>& types, const Selects& selects, const std::string& device,
                 SearchSpec spec, int workers);

/// Trial n draws everything from the seed n.
QuantizerInput searched_input(const Type& type, int64_t trial);
KernelSpec searched_call(const Type& type, int64_t trial);

}  // namespace quantgate
