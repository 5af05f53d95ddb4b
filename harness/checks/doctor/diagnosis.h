#pragma once

// Finds where a model goes wrong on this machine: in its file, or in the build.

#include "harness/checks/doctor/switches.h"
#include "harness/config/options.h"
#include "harness/run/tested_build.h"

namespace quantgate {

struct Diagnosis {
    enum class Culprit { none, file, settings, build };
    Culprit culprit = Culprit::none;
    std::string headline;
    std::vector<std::string> evidence;
    std::vector<std::string> outputs;  ///< What each prompt gave on each device.
    Remedies remedies;
    std::vector<std::string> notes;
    std::string reproducer;  ///< In C.
};

/// `prompts` are the user's own, by name.
Diagnosis diagnose(const TestedBuild& build, const fs::path& model, const DecodeOptions& decode,
                   const Fields& prompts);

}  // namespace quantgate
