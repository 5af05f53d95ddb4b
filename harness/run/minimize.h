// Turns faults into bug reports.
#pragma once

#include "harness/run/case.h"
#include "quant/inputs.h"
#include "quant/kernel_reference.h"

namespace quantgate {

struct KernelDevice {
    std::string name;
    Arithmetic arithmetic;
};

/// Shrinks an input for as long as it gives a fault of the same cause. Every attempt runs in a
/// process of its own, so the worker must not have started its device.
Reproducer minimize(Worker& worker, const Type& type, const QuantizerInput& input,
                    const std::string& cause);
Reproducer minimize(Worker& worker, const Type& type, const KernelSpec& spec,
                    const std::string& cause, const KernelDevice& device);

/// Gives the first fault of each type and cause a reproducer, as an attachment and in the cache.
/// Known faults get one only when they are all that was selected.
void report_faults(const Target& target, const std::vector<Case>& cases, bool valgrind, Run& run);

}  // namespace quantgate
