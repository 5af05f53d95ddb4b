#pragma once

#include "harness/checks/doctor/examination.h"

namespace quantgate {

/// Each as a user types it.
struct Remedies {
    std::vector<std::string> help;
    std::vector<std::string> no_help;
};

/// Tries llama.cpp's flags and variables. `cures` says whether the trouble is gone on a set-up.
Remedies try_switches(const Setup& setup, const Trouble& trouble, const Gguf& file,
                      const std::function<bool(const Setup&)>& cures);

}  // namespace quantgate
