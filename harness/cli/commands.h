#pragma once

#include "harness/diff/diff.h"
#include "harness/run/options.h"

namespace quantgate {

/// A parsed command line.
struct Request {
    Options options;
    fs::path build;  ///< For `compare`, the one after the change.
    fs::path before;
    fs::path baseline;
    fs::path run;  ///< A stored run to read.
    fs::path out;
    std::string explain;  ///< The id of a case to look into.
    std::string known;
    std::string format = "text";
    bool strict = false;
};

Diff run_command(const Request& request);
Diff check_command(const Request& request);
Diff compare_command(const Request& request);
Diff explain_command(const Request& request);
Diff diff_command(const Request& request);

/// Returns what it did, in words.
std::string accept_command(const Request& request);

}  // namespace quantgate
