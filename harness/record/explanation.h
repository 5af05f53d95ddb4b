#pragma once

#include <string>
#include <vector>

#include "model/scoring.h"

namespace quantgate {

/// The first operation of a pass whose result is not what it should be.
struct Divergence {
    std::string tensor;  ///< Empty if there is none.
    int layer = -1;      ///< -1 outside the layers.
    std::string operation;
};

struct Suspect {
    std::string tensor;
    std::string note;
    double kld = 0;  ///< Its estimated part of the change, or of the loss if nothing changed.
};

struct WorstToken {
    int chunk = 0;
    int position = 0;
    double kld = 0;
    std::string context;
    std::string reference_top;
    std::string top;
};

struct Explanation {
    std::string id;
    std::string cause;  ///< "tokenizer", "type mix", "quantizer", "kernel" or "none".
    std::string summary;
    Metrics loss;  ///< Mean KLD: "total", which is "format" plus "kernels".
    Divergence divergence;
    std::vector<Suspect> tensors;  ///< Largest part first.
    std::vector<WorstToken> tokens;
};

}  // namespace quantgate
