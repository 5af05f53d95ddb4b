#pragma once

#include <map>
#include <vector>

#include "model/gguf.h"
#include "model/llama_api.h"

namespace quantgate {

/// Mean squared activation by tensor name: one value for each column of each expert.
using Imatrix = std::map<std::string, std::vector<float>>;

/// Reads the GGUF format or the legacy one, and normalises it as llama-quantize does.
Imatrix read_imatrix(const fs::path& path);

/// The legacy format, which every build reads. It is also the form that gets hashed.
std::string serialize(const Imatrix& imatrix);

/// Removes entries that the model has no tensor for, and names them. If they are more than a tenth,
/// it is another model's imatrix, and stays as it is.
std::vector<std::string> drop_strays(Imatrix& imatrix, const Gguf& model);

/// Gives equal importance to the MTP layers' matrices, which no calibration reaches.
void fill_prediction_layers(Imatrix& imatrix, const Gguf& model);

/// Why the imatrix cannot be of this model, or nothing if it fits.
std::string misfit(const Imatrix& imatrix, const Gguf& model);

/// The layers' matrices that have no calibration data, and "NAME (experts 1, 5)" where only some
/// experts have none. MTP layers never have any, and are left out. The imatrix must fit the model.
std::vector<std::string> uncalibrated(const Imatrix& imatrix, const Gguf& model);

/// Gathers the inputs of the layers' matrices, as llama-imatrix does.
class ImatrixAccumulator {
  public:
    void observe(const Product& product);
    [[nodiscard]] Imatrix finish() const;

  private:
    struct Sums {
        std::vector<float> squares;
        std::vector<float> counts;
    };
    std::map<std::string, Sums> sums_;
};

}  // namespace quantgate
