#pragma once

#include "harness/checks/models/inputs.h"
#include "harness/run/case.h"

namespace quantgate {

/// An upload that does not tokenize or compute as the source does.
struct Defect {
    Fault fault;
    /// Its own tokens, and their chunks. Only where there is no reference is it scored on them.
    ScoredText text;
    int chunks = 0;
};

/// What the build made of a model's inputs. All of the model's cases rest on it.
struct Prepared {
    ScoredText text;       ///< For an encoder, its tokens are the passages.
    int chunks = 0;        ///< The protocol's.
    int budget = 0;        ///< The most that an undecided case may take.
    ScoredText long_text;  ///< For KLD by position.
    int long_chunks = 0;
    int prompts = 0;  ///< To generate from.
    std::optional<InputFile> imatrix;
    Reference reference;
    double disagreement = 0;  ///< The mean KLD for which the build's run became the reference.
    std::map<std::string, Defect> defects;  ///< By the upload's name.
};

/// Every case of a model; without preparation, they serve only for their ids and margins. Refuses
/// names in the suite that the build does not know.
std::vector<Case> plan_model(const ModelInputs& model, const Prepared& prepared, const Suite& suite,
                             const Capabilities& build);

/// Seconds for one call into the build: a large model's quantization takes hours.
unsigned time_limit_for(const ModelInputs& model);

}  // namespace quantgate
