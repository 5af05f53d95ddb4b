#include "harness/checks/files/source.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "model/gguf_writer.h"
#include "quant/random.h"

namespace quantgate {
namespace {

/// The values only have to be ones that the loader accepts.
void add_all_keys(const WeightlessModel& weightless, std::map<std::string, GgufValue>& metadata) {
    const auto add = [&](const char* keys, const GgufValue& value) {
        for (const std::string& key : split(keys, ' ')) {
            metadata[weightless.architecture + "." + key] = value;
        }
    };
    add("attention.indexer.head_count attention.indexer.key_length attention.indexer.kpool "
        "attention.indexer.top_k attention.key_length_mla attention.kv_lora_rank "
        "attention.log_scale_floor attention.pass_lora_rank attention.q_lora_rank "
        "attention.relative_extent attention.relative_length attention.sliding_window "
        "attention.value_length_mla attn_res.block_size expert_feed_forward_length "
        "expert_gating_func expert_shared_count expert_shared_feed_forward_length "
        "hyper_connection.sinkhorn_iterations kda.head_dim loop.count loop.gate_rank loop.start "
        "metis.memory_length metis.pass_count metis.route_length moe_latent_size "
        "router_hidden_size shortconv.l_cache ssm.conv_kernel ssm.group_count ssm.inner_size "
        "ssm.state_size ssm.time_step_rank vocab_size vocab_size_unpadded",
        uint32_t{2});
    add("hyper_connection.count loop.end", uint32_t{4});
    add("activation.situ_beta activation.situ_linear_beta attention.log_scale_alpha "
        "attention.qk_clip attention.relative_clip attention.scale expert_weights_scale "
        "final_logit_softcapping hyper_connection.epsilon logit_scale "
        "metis.continuation_logit_limit post_norm_epsilon rope.freq_base_swa ssm.norm_epsilon",
        1.0F);
    add("expert_weights_norm", true);
    add("attention.sliding_window_pattern",
        GgufNumbers{.is_array = true, .numbers = std::vector<double>(weightless.layers, 1)});
}

std::map<std::string, GgufValue> metadata_of(const WeightlessModel& weightless) {
    std::map<std::string, GgufValue> metadata = {{"general.architecture", weightless.architecture},
                                                 {"general.name", "skeleton"},
                                                 {"general.file_type", uint32_t{1}}};
    const std::string prefix = weightless.architecture + ".";
    constexpr int kHeads = 24;
    for (const auto& [key, value] :
         std::map<std::string, int>{{"context_length", 128},
                                    {"embedding_length", kHeads * 64},
                                    {"feed_forward_length", 256},
                                    {"block_count", weightless.layers},
                                    {"attention.head_count", kHeads},
                                    {"attention.head_count_kv", kHeads / weightless.grouping},
                                    {"expert_count", weightless.experts},
                                    {"expert_used_count", std::min(weightless.experts, 2)}}) {
        metadata[prefix + key] = static_cast<uint32_t>(value);
    }
    metadata[prefix + "attention.layer_norm_epsilon"] = 1e-5F;
    metadata[prefix + "attention.layer_norm_rms_epsilon"] = 1e-5F;
    if (weightless.has_all_keys) {
        add_all_keys(weightless, metadata);
    }
    return metadata;
}

}  // namespace

fs::path write_source(const WeightlessModel& weightless, const Type& type, int parts,
                      Worker& worker, const fs::path& folder) {
    std::vector<GgufTensor> tensors;
    for (const auto& [name, shape] : tensors_of(weightless)) {
        const Type own = shape[1] == 1 ? f32_type() : type;
        std::vector<float> values(shape[0] * shape[1] * shape[2]);
        std::vector<char> data(own.size_of(std::ssize(values)));
        if (weightless.has_weights) {
            Random random(0, name);
            std::ranges::generate(values, [&] { return random.bell() / 16; });
            if (weightless.odd_weight != 0 && name.ends_with("ffn_up_exps.weight")) {
                values.back() = weightless.odd_weight;
            }
            const std::string_view floats = as_chars(values);
            data = own.id == kF32 ? std::vector(floats.begin(), floats.end())
                                  : worker.encode(own, values);
        }
        tensors.push_back({name, static_cast<uint32_t>(own.id), shape, std::move(data)});
    }
    return write_parts(folder / "source", parts, metadata_of(weightless), std::move(tensors));
}

Imatrix imatrix_for(const WeightlessModel& weightless) {
    Imatrix imatrix;
    for (const auto& [name, shape] : tensors_of(weightless)) {
        if (shape[1] > 1 && name != "token_embd.weight") {
            Random random(1, name);
            std::vector<float>& values = imatrix[name];
            values.resize(shape[0] * shape[2]);
            std::ranges::generate(values, [&] { return 0.05F + random.uniform(); });
        }
    }
    return imatrix;
}

}  // namespace quantgate
