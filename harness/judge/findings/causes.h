#pragma once

// Each function takes the cases that its kind of cause explains, and leaves the others.

#include "harness/judge/findings/finding.h"

namespace quantgate {

using Cases = std::vector<const JudgedCase*>;
using Findings = std::vector<Finding>;

/// Removes the cases for which `key_of` gives a key, and returns them by it.
std::map<std::string, Cases> take_by(Cases& cases,
                                     const std::function<std::string(const JudgedCase&)>& key_of);

/// Whether it fails, or would but for --expect.
inline bool is_lost(const JudgedCase& judged) {
    return judged.fails || judged.expected;
}

/// Faults and other bytes out of the same blocks, with what follows from them.
Findings broken_blocks(Cases& cases);
Findings changed_mixes(const Diff& diff, Cases& cases);
Findings changed_quantizers(Cases& cases);
Findings new_presets(const Diff& diff, Cases& cases);
Findings changed_speeds(Cases& cases);
/// All that still fails. What follows from one of `earlier` is added to that.
Findings other_failures(Cases& cases, Findings& earlier);
Findings improvements(Cases& cases);

/// A type as people write it, such as Q4_K. Any other name stays as it is.
std::string type_name(const std::string& name);

/// "+1.4%"
std::string percent_text(double fraction);

/// With its interval before the remark.
Fact interval_fact(const std::string& name, const Change& change, const std::string& remark);

/// Such faults of several files have no common cause, so each is told.
bool is_of_a_file(const Finding& finding);

}  // namespace quantgate
