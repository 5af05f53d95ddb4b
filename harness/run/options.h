#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/corpus.h"

namespace quantgate {

/// A multiple-choice benchmark: "hellaswag" or "winogrande".
struct QuizSpec {
    fs::path file;
    int tasks = 0;  ///< 0 for the suite's number, or 400.
};

/// The command line's selection. Empty and zero values leave the choice to the suite.
struct Options {
    std::string suite = "quick";
    std::vector<std::string> types;
    /// Names that `types` may use though the build lacks them.
    std::vector<std::string> other_types;
    std::vector<std::string> filters;
    std::string group;
    int shard = 0;  ///< From 1.
    int shards = 0;
    int one_of = 1;  ///< How many runs like this make up one gate.
    fs::path model;
    std::vector<fs::path> corpora;
    fs::path imatrix;
    std::map<std::string, QuizSpec> quizzes;
    TextOptions text;
    int context = 0;
    int chunks = 0;  ///< Negative for all that the corpus has.
    int threads = 0;
    int batch = 0;
    std::string device;
    std::optional<int> device_layers;
    std::string key_type = "f16";
    std::string value_type = "f16";
    bool flash_attention = false;
    std::string reference;
    unsigned timeout = 0;
    bool full = false;
    bool valgrind = false;
    std::optional<int64_t> seed;
    std::optional<double> search_seconds;

    /// For `eval`: existing files, each as FILE or NAME=FILE. `model` is then their reference.
    std::vector<std::string> uploads;
    fs::path kld_base;

    bool early_stop = false;
    bool no_cache = false;
    bool resume = false;
    bool keep_logits = false;
    std::optional<double> disk_budget;  ///< GiB.
};

}  // namespace quantgate
