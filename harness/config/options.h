#pragma once

// What the command line can say, in parts that each have one reader. Empty and zero values leave
// the choice to the suite.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "harness/config/mix.h"
#include "harness/record/case_id.h"
#include "model/corpus.h"

namespace quantgate {

/// Which of the suite's cases to run.
struct SelectionOptions {
    std::vector<std::string> types;
    std::vector<std::string> filters;
    std::string group;
    int shard = 0;  ///< From 1.
    int shards = 0;
    std::set<CaseId> cases;  ///< Ids, which the build need not have. None means all.
};

/// A multiple-choice benchmark: "hellaswag" or "winogrande".
struct BenchmarkSpec {
    fs::path file;
    int tasks = 0;  ///< 0 for the suite's number, or 400.
};

/// What replaces or adjusts the suite's models.
struct ModelOptions {
    fs::path model;
    /// For `eval`: existing files, each as FILE or NAME=FILE. `model` is then their reference.
    std::vector<std::string> uploads;
    std::vector<fs::path> imatrices;  ///< Several make a grid.
    Mix overrides;                    ///< For every preset. It has no name and no preset.
    std::vector<fs::path> corpora;
    std::map<std::string, BenchmarkSpec> benchmarks;
    TextOptions text;
    int context = 0;
    int chunks = 0;       ///< Negative for all that the corpus has.
    fs::path text_model;  ///< For vision projectors.
    bool by_position = false;
    int generations = 0;
};

inline bool means_none(const fs::path& imatrix) {
    return lower(imatrix.string()) == "none";
}

/// How the build decodes the files under test.
struct DecodeOptions {
    int batch = 0;
    int ubatch = 0;
    std::optional<int> device_layers;
    std::vector<std::string> key_types = {"f16"};  ///< Several, here or below, make a grid.
    std::vector<std::string> value_types = {"f16"};
    int sequences = 0;
    std::optional<bool> flash_attention;  ///< Empty for the baseline's, or else the build's.
    LlamaFlags flags;

    [[nodiscard]] bool changes_the_model() const {
        return std::ranges::any_of(
            flags, [](const auto& flag) { return quantgate::changes_the_model(flag.first); });
    }
};

struct ReferenceOptions {
    std::string source;  ///< "independent" or "build".
    fs::path kld_base;
    bool keep_logits = false;
};

struct SearchOptions {
    std::optional<int64_t> seed;
    std::optional<double> seconds;
    int least_trials = 1;
};

struct WorkerOptions {
    std::string device;
    int threads = 0;
    unsigned timeout = 0;
    std::string runner;                            ///< A command that starts the worker.
    std::map<std::string, std::string> variables;  ///< For the build's environment.
};

/// A running server, for `eval`.
struct ServerOptions {
    std::string url;
    std::string model;
    std::string preset;  ///< Empty for the one that the server names.
    int in_flight = 0;
    unsigned timeout = 0;
};

/// Where builds are made from, and how.
struct SourceOptions {
    fs::path repository;
    std::vector<std::string> cmake_arguments;
    std::vector<std::string> cpus = {"auto"};
};

struct CacheOptions {
    bool disabled = false;
    bool resume = false;
    std::optional<double> disk_budget;  ///< GiB.
};

}  // namespace quantgate
