#pragma once

#include <optional>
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

/// The tensors of one kind, or of one layer.
struct LossPart {
    std::string name;
    double error_share = 0;     ///< Of all the tensors' squared errors, by their sizes.
    std::optional<double> kld;  ///< With only these quantized, if the independent pass can tell.
    double mib_to_spend = 0;    ///< To make them Q8_0, or F16 if they have 8 bits already.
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
    std::vector<LossPart> kinds;  ///< Largest first. These two are only for existing files.
    std::vector<LossPart> layers;
};

}  // namespace quantgate
