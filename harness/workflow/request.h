#pragma once

#include "harness/config/options.h"
#include "harness/record/run.h"

namespace quantgate {

/// What to measure, and how.
struct MeasureOptions {
    std::string suite = "quick";
    SelectionOptions selection;
    ModelOptions models;
    DecodeOptions decode;
    ReferenceOptions reference;
    SearchOptions search;
    WorkerOptions worker;
    ServerOptions server;
    CacheOptions cache;
    bool full = false;
    bool valgrind = false;
    bool speed = false;
    std::optional<double> speed_gate;  ///< Percent.
    /// The only parts of the suite to run, on another CPU or where a change reaches no others. They
    /// may lack what the selection names.
    std::set<Family> families;
    Tools changed_tools;
};

/// What fails, beyond the margins.
struct Criteria {
    bool strict = false;
    bool bisect = false;  ///< A build may predate a type.
    std::optional<double> max_kld;
    std::vector<std::string> expectations;
};

/// A build as the user names it.
struct BuildPaths {
    fs::path folder;
    fs::path headers;
};

struct ReportOptions {
    std::string format = "text";
    bool scoreboard = false;
    std::string new_type;
    bool timings = false;
    bool verbose = false;
    fs::path site;
};

/// A parsed command line. Only the commands see it whole.
struct Request {
    MeasureOptions options;
    BuildPaths build;  ///< For `compare`, the one after the change.
    BuildPaths before;
    SourceOptions source;  ///< In a repository, those two name revisions.
    fs::path baseline;
    fs::path run;  ///< A stored run, or a folder of them, to read.
    std::vector<fs::path> inputs;
    fs::path out;
    std::string word;  ///< The id of a case to explain, or what to list or do.
    std::string known;
    std::string name;
    std::string date;
    std::vector<std::string> columns;
    bool equal_size = false;
    fs::path kept_files;
    bool kld_reading = false;
    std::string event;
    bool pack = false;
    Criteria criteria;
    ReportOptions report;
};

/// " --NAME PATH" with the path made absolute, or nothing if it is empty.
std::string path_flag(const char* name, const fs::path& path);

/// The options that determine a case's result, as a replay needs them.
std::string selection_flags(const MeasureOptions& options, const fs::path& headers);

/// --repo and --cmake, as they were given.
std::string source_flags(const SourceOptions& source);

/// The selection's and the build's: all that it takes to measure the same again.
std::string measuring_flags(const MeasureOptions& options, const BuildPaths& build);

/// Stands for a benchmark's file where the flag has none.
inline const std::string kTasksInCorpus = "-f";

/// llama-perplexity takes the tasks from -f, with a bare --hellaswag or --winogrande.
void take_tasks_from_corpus(ModelOptions& options);

}  // namespace quantgate
