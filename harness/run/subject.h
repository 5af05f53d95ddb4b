#pragma once

#include <memory>

#include "harness/run/offer.h"
#include "harness/run/run.h"
#include "harness/run/suite.h"
#include "model/imatrix.h"
#include "model/questions.h"

namespace quantgate {

/// Stands for the unquantized model where a preset is expected.
inline const std::string kReference = "reference";

/// Where a subject's reference logits come from.
enum class Reference { independent, build, kld_file, none };

/// An existing file, scored as it is.
struct Upload {
    fs::path path;
    std::string type;  ///< The preset that its metadata names.
    std::string sha256;
};

/// A source model with all that fixes its protocol.
struct Subject {
    ModelSpec spec;
    std::string scope;
    std::string unavailable;  ///< Why the model cannot be read; it matters only if it is selected.
    std::shared_ptr<const Gguf> file;
    std::map<std::string, Upload> uploads;  ///< By name. With any, nothing is quantized.
    Fields stamps;                          ///< Of every model file when it was hashed, by path.
    double megaweights = 0;
    size_t vocabulary = 0;
    double trained_context = 0;
    Margins suite_margins;
    std::vector<Mix> mixes;
    std::string text;
    std::map<std::string, std::vector<Question>> quizzes;  ///< Empty where the file is missing.
    Imatrix imatrix;
    Chunks chunks;      ///< `count` is the protocol's.
    int budget = 0;     ///< The most chunks that an undecided case may take.
    Settings settings;  ///< For the files under test; the reference keeps an F16 cache.
    Reference reference = Reference::independent;
    fs::path kld_base;
    bool keep_logits = false;
    Fields protocol;
    /// By case: the baseline's hashes, where matching them lets the case stop early.
    std::map<std::string, Fields> expected;
    std::optional<Fault> fault;  ///< The build failed on the unquantized model.
    fs::path folder;             ///< For temporary files.
    int reference_chunks = 0;    ///< How many have their reference in the folder.

    /// The defaults, overridden by the suite's, overridden by the model's.
    [[nodiscard]] Metrics margins(const std::string& type) const;
    /// Of the file that tokenizes: the source model or, without one, the first upload.
    [[nodiscard]] std::string file_sha256() const;
    /// Null unless the name is a custom mix's.
    [[nodiscard]] const Mix* mix(const std::string& name) const;
    /// Seconds for one step: a large model's quantization takes hours.
    [[nodiscard]] unsigned time_limit() const {
        return 60 + static_cast<unsigned>(5 * megaweights);
    }
};

/// The suite's models, as the options replace or adjust them: a subject for each model and corpus.
/// Checks every input file.
std::vector<Subject> read_subjects(const Suite& suite, const Options& options, const Target& target,
                                   const Offer& offer, std::vector<std::string>& warnings);

}  // namespace quantgate
