#pragma once

#include "harness/checks/models/projectors.h"
#include "harness/checks/models/reference.h"
#include "harness/config/suite.h"
#include "harness/record/run.h"
#include "model/questions.h"

namespace quantgate {

/// An existing file, scored as it is.
struct Upload {
    InputFile input;
    std::string type;   ///< The preset that its metadata names.
    std::string label;  ///< What tables call it.
};

/// A model's GGUF files, checked and hashed.
struct ModelSources {
    InputFile source;
    std::shared_ptr<const Gguf> gguf;       ///< Of the source.
    std::map<std::string, Upload> uploads;  ///< By name. With any, nothing is quantized.
    std::optional<Vision> vision;           ///< For a projector.
    Reference reference;
    /// The build's unquantized run is first held to the independent pass, and may take its place.
    bool cross_checked = false;
    Fields protocol;  ///< What these fix of it.
};

/// One model with one corpus, as read from disk before the build has seen either.
struct ModelInputs {
    CaseId scope;
    ModelSpec spec;
    std::string unavailable;  ///< Why the model cannot be read; it matters only if it is selected.
    ModelSources files;
    Imatrix imatrix;
    Settings settings;  ///< For the files under test.
    std::string text;   ///< Or its conversations, a line each.
    bool chat = false;
    std::string cell;  ///< What its setting in a grid adds to the scope.
    Fields facts;      ///< Names and sizes for reports, which are no part of the protocol.
    std::map<std::string, std::vector<Question>> benchmarks;  ///< Empty where the file is missing.
    Fields protocol;
};

/// The suite's models, one for each setting of a grid and each corpus that is scored apart. Checks
/// every input file.
std::vector<ModelInputs> read_models(const Suite& suite, const Target& target,
                                     const Capabilities& build, const Run* baseline,
                                     std::vector<std::string>& warnings);

}  // namespace quantgate
