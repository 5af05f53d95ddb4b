#pragma once

#include <set>

// The descriptions of models without weights that ship in model/catalog.

#include "model/gguf_writer.h"

namespace quantgate {

/// By key, without the architecture's name, which all but those of xIELU have before them.
using Hyperparameters = std::map<std::string, GgufValue>;

/// Tensors of one name and shape.
struct TensorGroup {
    std::vector<int> layers;  ///< None for a tensor outside the layers.
    std::string name;
    std::vector<int64_t> shape;
    std::string type;
};

/// A published model, as llama.cpp's converter lays it out.
struct RealModel {
    std::string name;
    std::string architecture;
    Hyperparameters keys;
    std::vector<TensorGroup> tensors;
};

std::vector<RealModel> real_models();

/// What it takes to make a small model of an architecture.
struct TinyModel {
    Hyperparameters keys;
    std::vector<std::string> without;  ///< Parts of the names of optional tensors to leave out.
    bool causal = true;                ///< Otherwise a text must be decoded in one batch.
    bool embeddings = false;           ///< It gives those, and no logits.
    bool encoder = false;              ///< Its decoder attends to a text that an encoder has read.
    double noise = 1;       ///< How many times as far as usual rounding moves its logits.
    std::string unchecked;  ///< Why none can be made, if that is known.
};

/// By architecture. The one without a name serves for all others.
using TinyModels = std::map<std::string, TinyModel>;

/// By variant of variants.toml. Those of the one without a name are not varied.
const std::map<std::string, TinyModels>& tiny_models();

/// The names of the checkpoints that the converter is tried on. Python reads the rest.
std::vector<std::string> checkpoints();

/// By operation and variant, the expressions of that file of the catalog.
std::map<std::pair<std::string, std::string>, std::string> operation_calls(const std::string& file);

/// The metadata of a file of that architecture, with no vocabulary.
std::map<std::string, GgufValue> metadata_for(const std::string& architecture,
                                              const Hyperparameters& keys);

}  // namespace quantgate
