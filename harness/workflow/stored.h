// The commands on stored runs, and what the measuring commands share with them.

#pragma once

#include "harness/judge/verdict.h"
#include "harness/workflow/request.h"

namespace quantgate {

/// Marks the provenance of a shipped baseline that does not fit the build.
inline const std::string kOfAnotherVersion = "of_another_version";

/// Saves the run with its verdict, if asked to and if there are grounds for one.
Evidence store_judged(const fs::path& out, Evidence evidence, Run& run);

/// The same for a run that was just measured with these flags.
Evidence conclude(const std::string& flags, const fs::path& out, Evidence evidence, Run& run);

/// Refuses a bad --out before any time is spent.
void check_out(const fs::path& out, const fs::path& given_baseline);

/// A replay runs that command with those flags.
DiffOptions diff_options(const Criteria& criteria, const std::string& command,
                         const std::string& flags);

Evidence diff_command(const Request& request);
Evidence report_command(const Request& request);
Evidence import_command(const Request& request);
Evidence merge_command(const Request& request);

}  // namespace quantgate
