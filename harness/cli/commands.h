// The commands that measure or judge.

#pragma once

#include "harness/cli/request.h"
#include "harness/diff/diff.h"

namespace quantgate {

/// --baseline, or the working folder's baselines/, or else the shipped one.
fs::path baseline_folder(const Request& request);

Diff run_command(const Request& request);
Diff check_command(const Request& request);
Diff compare_command(const Request& request);
Diff explain_command(const Request& request);
Diff eval_command(const Request& given);
Diff diff_command(const Request& request);
Diff import_command(const Request& request);
Diff merge_command(const Request& request);
/// Returns what it did, in words.
std::string accept_command(const Request& request);

}  // namespace quantgate
