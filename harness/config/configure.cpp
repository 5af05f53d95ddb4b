// Folds the command line into a suite.

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "harness/config/suite.h"

namespace quantgate {
namespace {

void adjust(ModelSpec& model, const ModelOptions& options) {
    model.overrides = options.overrides;
    if (std::vector<fs::path> given = options.imatrices; !given.empty()) {
        std::stable_partition(given.begin(), given.end(), means_none);
        model.no_imatrix = means_none(given.front());
        model.imatrix = model.no_imatrix ? fs::path() : given.front();
        model.imatrix_selects = !means_none(given.back());
        model.other_imatrices.assign(given.begin() + 1, given.end());
    }
    model.cases.by_position = options.by_position;
    model.cases.generations = options.generations;
    CorpusSpec& corpus = model.corpus;
    corpus.text = options.text;
    if (!options.corpora.empty()) {
        corpus.files = options.corpora;
        corpus.apart = options.corpora.size() > 1;
    }
    corpus.context = options.context > 0 ? options.context : corpus.context;
    if (options.chunks != 0 || !options.uploads.empty()) {
        corpus.chunks_required = options.chunks > 0;
        corpus.chunks = corpus.max_chunks = options.chunks > 0 ? options.chunks : INT_MAX;
    }
    corpus.max_chunks = corpus.max_chunks > 0 ? corpus.max_chunks : 8 * corpus.chunks;
    for (const auto& [name, given] : options.benchmarks) {
        BenchmarkSpec& own = model.benchmarks[name];
        own = {given.file.empty() ? own.file : given.file,
               given.tasks > 0 ? given.tasks : own.tasks};
    }
    std::erase_if(model.benchmarks, [](const auto& entry) { return entry.second.file.empty(); });
}

bool adjusts_models(const ModelOptions& options) {
    return !options.corpora.empty() || !options.imatrices.empty() ||
           options.overrides.overrules() || options.context > 0 || options.chunks != 0 ||
           options.by_position || options.generations > 0 || !options.model.empty() ||
           !options.benchmarks.empty();
}

}  // namespace

Suite configure_suite(const std::string& name_or_path, const ModelOptions& models,
                      const DecodeOptions& decode, const ReferenceOptions& reference,
                      const SearchOptions& search) {
    Suite suite = models.uploads.empty() ? load_suite(name_or_path) : Suite{.name = "eval"};
    // One name for every file, so that renaming one cannot turn its cases into new ones.
    ModelSpec custom{.name = "custom",
                     .file = models.model,
                     .uploads = models.uploads,
                     .text_model = models.text_model,
                     .from_command_line = true};
    if (!models.uploads.empty()) {
        custom.cases.paths.clear();
        suite.models = {custom};
    } else if (suite.models.empty() && adjusts_models(models)) {
        throw Error("--model, --corpus, --imatrix, --ctx, --chunks, overrides and tasks apply to "
                    "models, and "
                    "the suite '{}' has none",
                    name_or_path);
    } else if (!models.model.empty()) {
        suite.models = {custom};
    }
    for (ModelSpec& model : suite.models) {
        adjust(model, models);
    }
    suite.search = {search.seconds.value_or(suite.search.seconds),
                    search.seed.value_or(suite.search.seed), search.least_trials};
    suite.decode = decode;
    suite.reference = reference;
    return suite;
}

}  // namespace quantgate
