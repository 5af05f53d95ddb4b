// Model files that users bring.

#pragma once

#include "harness/run/subject.h"

namespace quantgate {

/// Opens a language model, and gives the subject its sizes and stamps.
std::shared_ptr<const Gguf> open_model(const fs::path& path, Subject& subject);

/// Sets the subject up for `eval`: its reference, and the files that must be of the same model.
void read_uploads(Subject& subject, const Options& options, const Offer& offer,
                  std::vector<std::string>& warnings);

}  // namespace quantgate
