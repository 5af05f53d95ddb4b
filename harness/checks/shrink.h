#pragma once

// Shrinks a faulty input for as long as it gives a fault of the same cause.

#include "harness/run/case.h"
#include "quant/inputs.h"
#include "quant/kernel_call.h"

namespace quantgate {

struct Reproducer {
    std::string summary;  ///< The input, in words.
    std::string source;   ///< A C program.
};

struct ShrinkInputJob {
    using Answer = Reproducer;
    Type type;
    QuantizerInput input;
    std::string cause;
};

struct ShrinkCallJob {
    using Answer = Reproducer;
    Type type;
    KernelSpec spec;
    std::string cause;
};

Reproducer perform(const ShrinkInputJob& job, Workspace& space);
Reproducer perform(const ShrinkCallJob& job, Workspace& space);

/// The job that shrinks this fault of that job, where that can be done.
std::optional<Job> shrinking_job(const Job& job, const Result& fault);

}  // namespace quantgate
