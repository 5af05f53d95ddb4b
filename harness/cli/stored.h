// The commands on stored runs, and what the measuring commands share with them.

#pragma once

#include "harness/cli/request.h"
#include "harness/judge/history.h"

namespace quantgate {

/// --baseline, or the working folder's baselines/, or else the shipped one.
fs::path baseline_folder(const Request& request);

/// Refuses a bad --out before any time is spent.
void check_out(const Request& request);

/// `command` is what a replay runs, less the program's name and the case.
DiffOptions diff_options(const Request& request, const std::string& command);

Diff diff_command(const Request& request);
Diff import_command(const Request& request);
Diff merge_command(const Request& request);
/// Reads every run in the folder, by date and then by name.
History read_history(const fs::path& folder);

/// Returns what it did, in words.
std::string accept_command(const Request& request);

}  // namespace quantgate
