// The steps that all of a subject's cases rest on.

#pragma once

#include "harness/run/rig.h"
#include "harness/run/subject.h"

namespace quantgate {

/// Has the build tokenize the text, and cuts it into chunks.
void tokenize(const Rig& rig, const Options& options, Subject& subject,
              std::vector<std::string>& warnings);

/// Gives a subject without an imatrix the baseline's, or the cache's, or has the build make one.
/// Returns it serialized.
std::string calibrate(const Target& target, const Options& options, const Run* baseline,
                      Subject& subject);

/// Runs such a step. A fault is recorded in the subject.
std::optional<std::string> run_step(const Target& target, Subject& subject,
                                    const std::string& title,
                                    const std::function<std::string(Worker&)>& body);

}  // namespace quantgate
