#pragma once

#include "harness/config/mix.h"
#include "harness/config/options.h"
#include "harness/record/families.h"
#include "harness/record/margins.h"
#include "harness/record/tools.h"

namespace quantgate {

/// The margins that a suite, or one of its models, sets.
struct MarginOverrides {
    Margins all;
    std::map<std::string, Margins> by_type;  ///< By lower-case preset or type.

    void apply(const std::string& type, Margins& margins) const;
};

/// What a model is scored on.
struct CorpusSpec {
    std::vector<fs::path> files;  ///< Joined by an empty line...
    bool apart = false;           ///< ...or each scored under its own name.
    TextOptions text;
    int context = 0;  ///< 0 for 512, or the model's own context if that is shorter.
    /// The figures cover this many chunks, or as many as the corpus has.
    int chunks = 32;
    bool chunks_required = false;  ///< A shorter corpus is an error.
    /// An undecided case takes further chunks, up to this many in all; 0 for 8 times `chunks`.
    int max_chunks = 0;
};

/// Which presets and types get which cases, in lower case; "all" stands for every one.
struct CaseLists {
    std::vector<std::string> presets = {"all"};
    std::vector<std::string> paths = {"q4_0", "q4_k_m"};  ///< These get a generation case too.
    std::vector<std::string> kv_types;
    /// Those of `presets` that are also made without the imatrix. Unset, the usual ones.
    std::optional<std::vector<std::string>> statics;
    std::vector<std::string> benchmarked = {"all"};
    /// For every file: KLD by position, and greedy text from so many prompts.
    bool by_position = false;
    int generations = 0;
};

struct ModelSpec {
    std::string name;
    fs::path file;
    std::vector<std::string> uploads;  ///< With any, nothing is quantized.
    fs::path text_model;
    bool from_command_line = false;
    std::string needs;  ///< A word that libllama must hold, or it predates the architecture.
    /// Another model, in whose place this one runs only for a build or a baseline that lacks it.
    std::string replaced_by;
    fs::path imatrix;  ///< If empty, one is calibrated.
    bool no_imatrix = false;
    std::vector<fs::path> other_imatrices;  ///< Each is a setting of a grid.
    Mix overrides;
    /// An imatrix from the command line can fit only one of a suite's models, and so selects it.
    bool imatrix_selects = false;
    CorpusSpec corpus;
    CaseLists cases;
    std::map<std::string, BenchmarkSpec> benchmarks;
    MarginOverrides margins;
};

struct SearchSpec {
    double seconds = 600;
    int64_t seed = 1;
    int least_trials = 1;
};

/// All that is to be measured, and how.
struct Suite {
    std::string name;
    std::set<Family> families;               ///< Besides the models.
    std::vector<std::string> architectures;  ///< In lower case, or "all".
    Tools tools;                             ///< Those that run even if no change touches them.
    SearchSpec search;
    std::vector<ModelSpec> models;
    std::vector<Mix> mixes;
    MarginOverrides margins;
    DecodeOptions decode;
    ReferenceOptions reference;
};

std::vector<std::string> shipped_suites();

/// Takes the name of a shipped suite, or the path of a TOML file.
Suite load_suite(const std::string& name_or_path);

/// The suite as the command line adjusts it. With uploads, it is that of `eval`.
Suite configure_suite(const std::string& name_or_path, const ModelOptions& models,
                      const DecodeOptions& decode, const ReferenceOptions& reference,
                      const SearchOptions& search);

}  // namespace quantgate
