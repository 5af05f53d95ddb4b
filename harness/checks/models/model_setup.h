#pragma once

#include "harness/checks/models/model_steps.h"
#include "harness/checks/models/plan.h"
#include "harness/checks/models/score.h"

namespace quantgate {

/// Roughly, on one thread. Types with grids are the slow ones.
double seconds_to_quantize(const Gguf& model, const std::string& preset);

/// Runs the jobs that all of one model's cases rest on: tokens, the imatrix and the reference.
class ModelSetup {
  public:
    /// Tokenizes and, if need be, calibrates. The baseline, if any, supplies a calibrated imatrix.
    /// Warnings and that imatrix go into `run`, as does the model's protocol.
    ModelSetup(const TestedBuild& build, const ModelInputs& model, const Run* baseline, Run& run);

    [[nodiscard]] const Prepared& prepared() const { return prepared_; }

    /// Set if the build failed on the unquantized model, so that nothing of it can be measured.
    [[nodiscard]] const std::optional<Fault>& fault() const { return steps_.fault(); }

    /// Throws if one of the model's files is no longer the one that was hashed.
    void require_unchanged() const { steps_.require_unchanged(); }

    /// How many workers this model leaves room for.
    [[nodiscard]] double most_workers() const;
    /// Roughly, on one thread.
    [[nodiscard]] double seconds_to_score(int chunks) const;

    /// Makes sure of the disk space and the reference that the case needs, and returns its task
    /// with the cost that it has now.
    Task ready(const Case& planned, int workers);

    /// Makes sure that the reference of the first `count` chunks is in the scratch folder.
    void extend_reference(int count);

    [[nodiscard]] double megaweights() const { return megaweights_of(*files_.gguf); }

    /// The functions that those chunks rest on.
    [[nodiscard]] const FunctionsRun& reference_functions() const { return reference_functions_; }

    /// Writes the reference of the protocol's chunks as llama-perplexity's base file.
    void write_kld_base(const fs::path& path);

  private:
    void cross_check(const ModelInputs& model, Run& run);
    void compute_reference(const ReferenceJob& job);
    Imatrix calibrate(const Run* baseline, Run& run);

    const TestedBuild& build_;
    CaseId scope_;
    ModelSources files_;
    Settings settings_;
    ModelSteps steps_;
    Prepared prepared_;
    int reference_chunks_ = 0;  ///< How many have their reference in the folder.
    FunctionsRun reference_functions_;
};

}  // namespace quantgate
