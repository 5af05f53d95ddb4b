#include "harness/checks/files/weightless.h"

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

const std::string kAttention = "attn_norm:1 attn_q attn_k attn_v attn_output ";
const std::string kDense = kAttention + "ffn_gate ffn_up ffn_down";
const std::string kExperts = "ffn_gate_inp ffn_gate_exps ffn_up_exps ffn_down_exps";

/// Matrices of other architectures. Most must stay as they are, as their operations take floats.
const std::string kSpecialInLayers =
    "attn_v attn_q_norm attn_q.bias attn_gate attn_rel_b ffn_latent_up ffn_gate_tid2eid "
    "ffn_up_chexps engram_gate altup_router laurel_l ssm_conv1d ssm_in shortconv.conv.weight "
    "indexer.k_proj.weight indexer.q_proj.weight time_mix_first time_mix_w0 time_mix_w1 "
    "time_mix_w2 time_mix_v0 time_mix_v1 time_mix_v2 time_mix_a0 time_mix_a1 time_mix_a2 "
    "time_mix_g1 time_mix_g2 time_mix_decay_w1 time_mix_decay_w2 time_mix_lerp_fused time_mix_key "
    "hc_attn_fn mudd_w1 ffn_router_down";
const std::string kSpecial =
    "token_embd output per_layer_token_embd per_layer_model_proj position_embd token_types "
    "rope_freqs:1 v.position_embd.weight v.patch_embd.weight v.rel_pos_h.weight "
    "v.conv2d_spatial.weight v.sam.pos_embd.weight v.sam.neck.0.weight v.sam.net_2.weight "
    "mm.patch_merger.weight mm.a.code_embd.weight a.conv1d.1.weight a.conv_dw.weight "
    "a.gen.wav.quant.in.weight a.rvq.codebook.weight";

}  // namespace

std::vector<std::pair<std::string, std::vector<int64_t>>> tensors_of(
    const WeightlessModel& weightless) {
    std::vector<std::pair<std::string, std::vector<int64_t>>> tensors;
    const auto add = [&](const std::string& prefix, const std::string& names) {
        for (const std::string& entry : split(names, ' ')) {
            const std::vector<std::string> parts = split(entry, ':');
            const std::string& name = parts[0];
            tensors.push_back(
                {prefix + name + (name.find('.') == std::string::npos ? ".weight" : ""),
                 {parts.size() > 2 ? std::stoi(parts[2]) : weightless.columns,
                  parts.size() > 1 ? std::stoi(parts[1]) : 2,
                  name.ends_with("_exps") ? weightless.experts : 1}});
        }
    };
    add("", weightless.others);
    for (int layer = 0; layer < weightless.layers; ++layer) {
        add(fmt::format("blk.{}.", layer), weightless.in_layers);
    }
    return tensors;
}

const std::map<std::string, WeightlessModel>& weightless_models() {
    static const std::map<std::string, WeightlessModel> table = {
        {"dense", {.layers = 32, .grouping = 3, .in_layers = kDense}},
        {"grouped",
         {.layers = 30, .grouping = 4, .in_layers = kDense, .others = "token_embd output_norm:1"}},
        {"70b", {.layers = 80, .grouping = 8, .in_layers = "attn_v ffn_down"}},
        {"8-experts", {.layers = 18, .experts = 8, .in_layers = kAttention + kExperts}},
        {"4-experts",
         {.layers = 16,
          .experts = 4,
          .in_layers = "attn_q_a attn_kv_b attn_k attn_output ffn_down_shexp " + kExperts}},
        {"falcon",
         {.architecture = "falcon",
          .layers = 32,
          .in_layers = "attn_qkv attn_output ffn_up ffn_down"}},
        {"narrow", {.layers = 8, .columns = 384, .in_layers = kDense}},
        {"uneven", {.columns = 96, .in_layers = kDense + " ssm_out:2:40"}},
        {"special", {.in_layers = kSpecialInLayers, .others = kSpecial}},
        // Threads take 16384 values at a time, which are 64 of these rows.
        {"weights",
         {.experts = 3,
          .in_layers = "attn_norm:1 attn_v:3:512 attn_q:131 ffn_gate_inp:3 ffn_up_exps:23",
          .has_weights = true}}};
    return table;
}

const std::vector<std::string>& architectures_with_rules() {
    static const std::vector<std::string> names =
        split("glm5-next inkling2 inkling2_loop kimi-k31 limite metis16 muse-spark vllm-decision2 "
              "xing4_0 zaya1",
              ' ');
    return names;
}

WeightlessModel weightless_of(const std::string& architecture) {
    return {.architecture = architecture,
            .layers = 4,
            .grouping = 12,
            .experts = 1,
            .in_layers = "attn_qkv attn_gate attn_ve_gate attn_q_a attn_q_b attn_kv_a_mqa attn_k_b "
                         "attn_v_b attn_k_conv attn_q_clip attn_res_query attn_rel_bias "
                         "attn_pass_lora_a cca_conv_grp ffn_exp_embd ffn_latent_up ffn_router_down "
                         "hc_attn_fn indexer.attn_k.weight indexer.attn_q_b.weight "
                         "indexer.proj.weight indexer_compressor_ape indexer_compressor_gate "
                         "loop_gate mudd_w1 nextn.eh_proj.weight ssm_beta ssm_f_a ssm_f_b ssm_g_a "
                         "ssm_g_b",
            .others = "token_embd output cont_proj decision.proj.weight depth_mem_proj stream_embd",
            .has_all_keys = true};
}

WeightlessModel weightless_for_options(float odd_weight, bool tied) {
    return {.layers = 5,
            .experts = 2,
            .in_layers = kAttention + "ffn_up_exps:35 ffn_down_exps",
            .others = std::string(tied ? "token_embd:5" : "token_embd:5 output:5") +
                      " per_layer_token_embd output_norm:1",
            .has_weights = true,
            .odd_weight = odd_weight};
}

}  // namespace quantgate
