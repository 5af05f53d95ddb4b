#pragma once

// Runs a session, and holds every token's logits to those of its sequence alone.

#include <chrono>

#include "base/sha256.h"
#include "harness/checks/sessions/steps.h"
#include "harness/worker/llama.h"

namespace quantgate {

struct SessionSetting {
    fs::path file;
    Settings settings;
    double bound = 0;     ///< For the disagreement of logits.
    int state_flags = 0;  ///< llama.h's, for saving a sequence.
};

struct SessionOutcome {
    std::optional<Fault> fault;
    int taken = 0;  ///< The steps that the build did not refuse.
    double disagreement = 0;
};

/// The logits go into the hash.
SessionOutcome run_session(const Steps& steps, const SessionSetting& setting, Worker& worker,
                           Sha256& hash);

/// All the logits of a session, held to nothing. `taken` counts the steps that were not refused.
Logits logits_of_session(const Steps& steps, const SessionSetting& setting, Worker& worker,
                         int& taken);

constexpr std::chrono::seconds kShrinkingTime(20);

/// The fault of the shortest session found that has the same cause, with that session's steps.
Fault shrink_session(Steps steps, Fault fault, const SessionSetting& setting, Worker& worker,
                     std::chrono::seconds patience = kShrinkingTime);

}  // namespace quantgate
