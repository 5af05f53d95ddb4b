#pragma once

// Whether two files hold one model.

#include "model/gguf.h"

namespace quantgate {

/// How a file relates to a model, though another converter may have laid it out.
struct Kinship {
    std::string unlike;                    ///< Why it is another model; empty if it is not.
    std::vector<std::string> differences;  ///< What it stores otherwise.
};

Kinship kinship(const Gguf& model, const Gguf& other);

/// As `kinship`, for a file that must have the model's own layout.
std::string unlike(const Gguf& model, const Gguf& other);

/// The factor that the file keeps beside a matrix, or 1.
float scale_of(const Gguf& file, const TensorInfo& tensor, int64_t expert);

}  // namespace quantgate
