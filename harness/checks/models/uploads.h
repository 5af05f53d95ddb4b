#pragma once

// Model files that users bring.

#include "harness/checks/models/inputs.h"

namespace quantgate {

/// Refuses a GGUF that is not a language model.
std::shared_ptr<const Gguf> open_model(const fs::path& path);

/// Whether their tokenizers' metadata is the same.
bool same_tokenizer(const Gguf& a, const Gguf& b);

InputFile hashed(const Gguf& file);

/// For `eval`: the reference, and the files that must be of the same model.
ModelSources read_uploads(const ModelSpec& spec, const ReferenceOptions& options,
                          const Capabilities& build, std::vector<std::string>& warnings);

/// Whether it can stand for a model as its makers released it: in floats, or with weights in a
/// format that models are trained for, as gpt-oss's experts are in MXFP4.
bool is_original(const Gguf& file, const Capabilities& build);

}  // namespace quantgate
