#pragma once

#include <optional>
#include <vector>

#include "harness/run/mix.h"
#include "harness/run/options.h"
#include "model/scoring.h"

namespace quantgate {

/// How large a loss must be to fail. Keys are those of `default_margins`.
struct Margins {
    Metrics all;
    std::map<std::string, Metrics> by_type;  ///< By lower-case preset or type.

    /// Overwrites the margins in `metrics` that are set here.
    void apply(const std::string& type, Metrics& metrics) const;
};

/// Margins as a result's metrics carry them, so that two stored runs can be judged alone.
const Metrics& default_margins();

/// Replacements for a mixture of experts, where rounding can send one token to another expert.
const Metrics& routed_margins();

struct ModelSpec {
    std::string name;
    fs::path file;
    fs::path imatrix;  ///< If empty, one is calibrated.
    /// Texts, joined by an empty line.
    std::vector<fs::path> corpus;
    int context = 0;  ///< 0 for 512, or the model's own context if that is shorter.
    /// The figures cover this many chunks, or as many as the corpus has.
    int chunks = 32;
    /// An undecided case takes further chunks, up to this many in all.
    int max_chunks = 0;
    /// Presets to quantize, in lower case; "all" stands for every one.
    std::vector<std::string> presets = {"all"};
    /// Those that get the paths and generation cases.
    std::vector<std::string> paths = {"q4_0", "q4_k_m"};
    std::vector<std::string> kv_types;
    std::map<std::string, QuizSpec> quizzes;
    std::vector<std::string> quizzed = {"all"};  ///< Those that take the quizzes.
    Margins margins;
};

struct SearchSpec {
    double seconds = 600;
    int64_t seed = 1;
};

struct Suite {
    bool quantizers = false;
    bool kernels = false;
    std::optional<SearchSpec> search;
    std::vector<ModelSpec> models;
    std::vector<Mix> mixes;
    Margins margins;
    bool early_stop = true;
};

std::vector<std::string> shipped_suites();

/// Takes the name of a shipped suite, or the path of a TOML file.
Suite load_suite(const std::string& name_or_path);

}  // namespace quantgate
