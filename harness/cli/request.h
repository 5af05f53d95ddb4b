#pragma once

#include "harness/run/options.h"
#include "harness/run/run.h"

namespace quantgate {

/// A parsed command line.
struct Request {
    Options options;
    fs::path build;  ///< For `compare`, the one after the change.
    fs::path before;
    fs::path headers;
    fs::path before_headers;
    fs::path baseline;
    fs::path run;  ///< A stored run, or a folder of them, to read.
    std::vector<fs::path> inputs;
    fs::path out;
    std::string word;  ///< The id of a case to explain, or what to list or do.
    std::string known;
    std::string name;
    bool kld_reading = false;
    bool speed = false;
    std::optional<double> speed_gate;  ///< Percent.

    std::string format = "text";
    bool scoreboard = false;
    std::string new_type;
    bool strict = false;
    bool bisect = false;
    bool timings = false;
};

/// " --NAME PATH" with the path made absolute, or nothing if it is empty.
std::string path_flag(const char* name, const fs::path& path);

/// The options that determine a case's result, as a replay needs them.
std::string selection_flags(const Request& request);

/// Those and the build's: all that it takes to measure the same again.
std::string measuring_flags(const Request& request);

/// Stands for a benchmark's file where the flag has none.
inline const std::string kQuizInCorpus = "-f";

/// llama-perplexity takes the tasks from -f, with a bare --hellaswag or --winogrande.
void take_quizzes_from_corpus(Options& options);

}  // namespace quantgate
