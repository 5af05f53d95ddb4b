#pragma once

// The speed cases. Each answers with a rate a second, or 0 if the device cannot do the work.

#include "harness/checks/models/model_file.h"
#include "harness/run/case.h"

namespace quantgate {

/// Weights quantized, or multiplications.
struct TimeTypeJob {
    using Answer = double;
    Type type;
    int64_t tokens = 0;  ///< Of a product; 0 times the quantizer.
};

/// Tokens decoded.
struct TimeModelJob {
    using Answer = double;
    ModelFile file;
    ScoredText text;
    Settings settings;
    bool generation = false;
};

double perform(const TimeTypeJob& job, Workspace& space);
double perform(const TimeModelJob& job, Workspace& space);

/// The ids of the timings that may go with a case.
std::vector<CaseId> timings_of(const CaseId& id, const std::string& type);

/// What to time for the types and presets of these cases.
std::vector<Case> plan_speed(const std::vector<Case>& measured, const Run& run,
                             const std::vector<Type>& types, bool on_cpu);

}  // namespace quantgate
