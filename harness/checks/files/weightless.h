#pragma once

// Models that cannot be run, but have the names, counts and row lengths on which
// llama_model_quantize decides. Baselines hold results by a weightless model's name, so add rather
// than change one.

#include <map>
#include <string>
#include <vector>

namespace quantgate {

struct WeightlessModel {
    std::string architecture = "llama";
    int layers = 1;
    int grouping = 1;  ///< Query heads for each K/V head.
    int experts = 0;
    int columns = 256;
    /// Names between spaces. Without a suffix, a name gets ".weight". After a colon may follow the
    /// number of rows, and after a second the length of a row.
    std::string in_layers;
    std::string others = "token_embd output output_norm:1";
    /// Without weights, the quantizers are not run, and only the choice of types is tested.
    bool has_weights = false;
    /// It has every key that one of the architectures with rules of their own insists on.
    bool has_all_keys = false;
    float odd_weight = 0;  ///< Unless it is 0, the last value of each ffn_up_exps.
};

/// A tensor's name and shape. Names with "_exps" have a matrix for each expert.
std::vector<std::pair<std::string, std::vector<int64_t>>> tensors_of(
    const WeightlessModel& weightless);

/// Those that every preset is tried on, by name.
const std::map<std::string, WeightlessModel>& weightless_models();

/// The architectures that llama_model_quantize has rules of their own for, apart from Falcon.
const std::vector<std::string>& architectures_with_rules();

/// One with the tensors that any of those rules name.
WeightlessModel weightless_of(const std::string& architecture);

/// One with weights and several layers, for the options of llama_model_quantize.
WeightlessModel weightless_for_options(float odd_weight, bool tied);

}  // namespace quantgate
