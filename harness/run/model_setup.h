#pragma once

#include "harness/checks/models/plan.h"
#include "harness/checks/models/score.h"
#include "harness/run/tested_build.h"

namespace quantgate {

/// Runs the jobs that all of one model's cases rest on: tokens, the imatrix and the reference.
class ModelSetup {
  public:
    /// Tokenizes and, if need be, calibrates. The baseline, if any, supplies a calibrated imatrix.
    /// Warnings and that imatrix go into `run`, as does the model's protocol.
    ModelSetup(const TestedBuild& build, const ModelInputs& model, const Run* baseline, Run& run);

    [[nodiscard]] const Prepared& prepared() const { return prepared_; }

    /// Set if the build failed on the unquantized model, so that nothing of it can be measured.
    [[nodiscard]] const std::optional<Fault>& fault() const { return fault_; }

    /// Throws if one of the model's files is no longer the one that was hashed.
    void require_unchanged() const;

    /// How many workers this model leaves room for.
    [[nodiscard]] double most_workers() const;

    /// Makes sure of the disk space and the reference that the case needs, and returns its task
    /// with the cost that it has now.
    Task ready(const Case& planned, int workers);

    /// Makes sure that the reference of the first `count` chunks is in the scratch folder.
    void extend_reference(int count);

    /// The functions that those chunks rest on.
    [[nodiscard]] const Footprint& reference_footprint() const { return reference_footprint_; }

    /// Writes the reference of the protocol's chunks as llama-perplexity's base file.
    void write_kld_base(const fs::path& path);

  private:
    template <typename T>
    std::optional<typename T::Answer> run_step(const T& job, const std::string& title);

    enum class Reading { plain, special, chat };
    struct Text {
        std::string_view bytes;
        Reading reading;
    };
    static Reading reading_of(const ModelInputs& model);

    std::optional<Tokenized> tokenize(const InputFile& file, const Text& text, bool users_own);
    /// Of a long corpus, only as much as the chunks need.
    std::optional<Tokenized> tokenize_enough(const ModelInputs& model, const Run* baseline);
    std::vector<Token> tokens_of_base(const ModelInputs& model, const fs::path& base,
                                      const std::vector<Token>& own);
    void check_tokenizer(const ModelInputs& model, const std::string& name, const Upload& upload);
    void check_metadata(const ModelInputs& model, const std::string& name, const Upload& upload,
                        Run& run);
    void cut_chunks(const ModelInputs& model, Tokenized tokenized, Run& run);
    void compute_reference(const ReferenceJob& job);
    Imatrix calibrate(const Run* baseline, Run& run);

    const TestedBuild& build_;
    std::string scope_;
    ModelSources files_;
    unsigned time_limit_;
    Settings settings_;
    TemporaryFolder folder_;
    Prepared prepared_;
    std::optional<Fault> fault_;
    size_t bytes_used_ = 0;     ///< Of the corpus.
    int reference_chunks_ = 0;  ///< How many have their reference in the folder.
    Footprint reference_footprint_;
};

}  // namespace quantgate
