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

/// Some rows of each of a tensor's matrices.
struct Rows {
    const TensorInfo* tensor;
    int64_t first;
    int64_t count;
};

/// The model's rows that make up a tensor of the file, though either may fuse some. Empty if there
/// are none.
std::vector<Rows> origin_of(const TensorInfo& tensor, const Gguf& file, const Gguf& model);

/// The factor that the file keeps beside a matrix, or 1.
float scale_of(const Gguf& file, const TensorInfo& tensor, int64_t expert);

}  // namespace quantgate
