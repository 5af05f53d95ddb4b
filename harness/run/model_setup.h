#pragma once

#include <memory>

#include "harness/run/options.h"
#include "harness/run/run.h"
#include "harness/run/suite.h"
#include "harness/worker/pool.h"
#include "model/corpus.h"
#include "model/imatrix.h"

namespace quantgate {

/// A source model with all that fixes its protocol.
struct Subject {
    ModelSpec spec;
    std::string scope;
    std::shared_ptr<const Gguf> file;
    double megaweights = 0;
    size_t vocabulary = 0;
    double trained_context = 0;
    Margins suite_margins;
    std::string text;
    Imatrix imatrix;
    Chunks chunks;   ///< `count` is the protocol's.
    int budget = 0;  ///< The most chunks that an undecided case may take.
    Fields protocol;
    std::optional<Fault> fault;  ///< The build failed on the unquantized model.
    fs::path folder;             ///< For temporary files.
    int reference_chunks = 0;    ///< How many have reference logits in the folder.

    /// The defaults, overridden by the suite's, overridden by the model's.
    [[nodiscard]] Metrics margins(const std::string& type) const;

    /// Seconds for one step: a large model's quantization takes hours.
    [[nodiscard]] unsigned time_limit() const {
        return 60 + static_cast<unsigned>(5 * megaweights);
    }
};

/// The suite's models, as the options replace or adjust them. Checks every input file.
std::vector<Subject> read_subjects(const Suite& suite, const Options& options,
                                   std::vector<std::string>& warnings);

/// Has the build tokenize the text, and cuts it into chunks.
void tokenize(const Target& target, const Options& options, Subject& subject,
              std::vector<std::string>& warnings);

/// Gives a subject without an imatrix the baseline's, or the cache's, or has the build make one.
/// Returns it serialized.
std::string calibrate(const Target& target, const Run* baseline, Subject& subject);

/// Runs a step that all the subject's cases depend on. A fault is recorded in the subject.
std::optional<std::string> run_step(const Target& target, Subject& subject,
                                    const std::string& title,
                                    const std::function<std::string(Worker&)>& body);

}  // namespace quantgate
