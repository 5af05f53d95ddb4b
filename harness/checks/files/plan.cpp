#include "harness/checks/families.h"

#include <cmath>

#include <fmt/format.h>

#include "harness/checks/files/file_job.h"
#include "harness/checks/files/real_mix.h"
#include "quant/ik_llama.h"

namespace quantgate {
namespace {

const std::string kOptionsPreset = "Q4_K_M";

/// In llama.h since no option is a void*, and there is a dry run.
constexpr const char* kTyped = "tt_overrides";

struct OptionCase {
    const char* name;
    FileJob job;
    const char* needs = "";  ///< Words that llama.h must have, or the build lacks the option.
    bool tied = false;       ///< The embedding is the output matrix too.
};

/// Q8_0's quantizer is one that has no assertion to stop at.
FileJob with_weight(float weight) {
    return {.weightless = {.odd_weight = weight},
            .recipe = {.tensors = {{"ffn_up_exps", "q8_0"}}},
            .source_type = kF32,
            .flaw = Flaw::weight};
}

std::vector<OptionCase> option_cases() {
    using Kind = protocol::MetadataOverride::Kind;
    // The first names the preset's own type where its mix has another. The last two overlap.
    const std::vector<std::pair<std::string, std::string>> overrides = {{"ffn_down", "q4_K"},
                                                                        {"attn_v", "q5_0"},
                                                                        {"per_layer", "q5_1"},
                                                                        {"[13]\\.attn_q", "q8_0"},
                                                                        {"attn_[qk]", "q3_K"}};
    return {{"pure", {.recipe = {.pure = true}}},
            {"pure-with-types", {.recipe = {.pure = true, .output = "q5_0", .embedding = "q4_1"}}},
            {"output-type", {.recipe = {.output = "q5_0"}}},
            {"embedding-type", {.recipe = {.embedding = "q4_1"}}},
            {"tied-output-type", {.recipe = {.output = "q5_0"}}, "", true},
            {"tied-embedding-type", {.recipe = {.embedding = "q4_1"}}, "", true},
            {"tied-leave-output", {.options = {.leave_output = true}}, "", true},
            {"tensor-types", {.recipe = {.embedding = "q8_0", .tensors = overrides}}, kTyped},
            {"leave-output", {.options = {.leave_output = true}}},
            {"copy", {.options = {.only_copy = true}}},
            {"from-f32", {.source_type = kF32}},
            {"from-bf16", {.source_type = kBf16}},
            {"from-q8_0", {.source_type = kQ80}},
            {"requantize", {.options = {.requantize = true}, .source_type = kQ80}},
            {"from-f8_e4m3", {.source_type = kF8}, "FTYPE_MOSTLY_F8_E4M3"},
            {"misfit-imatrix", {.flaw = Flaw::misfit_imatrix}},
            {"nan-imatrix", {.flaw = Flaw::nan_imatrix}, kTyped},
            {"nan-weight", with_weight(NAN), kTyped},
            {"huge-weight", with_weight(1e12F), kTyped},
            {"unwritable", {.flaw = Flaw::unwritable}, kTyped},
            {"join-parts", {.source_parts = 3}},
            {"keep-split", {.options = {.keep_split = true}, .source_parts = 3}},
            {"prune", {.options = {.pruned = {1, 3}}}, kTyped},
            // Builds from before this type fail any pruning.
            {"prune-first", {.options = {.pruned = {0}}}, "FTYPE_MOSTLY_F8_E4M3"},
            {"dry-run", {.options = {.dry_run = true}}, kTyped},
            {"metadata",
             {.options = {.metadata = {{"test.integer", Kind::integer, 7},
                                       {"test.real", Kind::real, 0.25},
                                       {"test.flag", Kind::flag, 1},
                                       {"general.name", Kind::text, 0, "renamed"}}}},
             kTyped}};
}

}  // namespace

Plan plan_files(const Planning& planning) {
    const Capabilities& build = planning.build;
    const Target& target = planning.target;
    Plan plan{.protocol = {{"skeletons", "1"}}};
    const auto add = [&](const CaseId& id, const FileJob& job) {
        const std::string& preset = job.recipe.preset;
        const bool weighs = job.weightless.has_weights;
        if (planning.selects(id, preset)) {
            const Job work =
                ik_llama::lacks_decoder(preset) ? Job(SkipJob{ik_llama::kNoDecoder}) : Job(job);
            plan.cases.push_back({{id, work, weighs ? build.grids_for(preset) : std::vector<Type>(),
                                   weighs ? 0.2 : 0.01},
                                  preset,
                                  Kind::file});
        }
    };
    for (const auto& [preset, unused] : build.presets) {
        for (const auto& [name, weightless] : weightless_models()) {
            add(CaseId(Family::files, name, preset), {weightless, {.preset = preset}});
        }
    }
    for (const std::string& name : architectures_with_rules()) {
        const bool known = target.build.mentions(name);
        for (const char* preset : {"Q4_K_M", "Q5_K_M", "Q3_K_M", "BF16"}) {
            if (known && build.presets.contains(preset)) {
                add(CaseId(Family::files, name, preset), {weightless_of(name), {.preset = preset}});
            }
        }
    }
    const std::string header = read_file(target.build.header("llama.h"));
    for (const RealModel& model :
         header.find(kTyped) != std::string::npos ? real_models() : std::vector<RealModel>()) {
        const bool known = target.build.mentions(model.architecture);
        for (const auto& [preset, unused] : build.presets) {
            if (const CaseId id(Family::files, model.name, preset);
                known && planning.selects(id, preset)) {
                plan.cases.push_back(
                    {{id, Job(RealMixJob{model, preset}), {}, 0.02}, preset, Kind::file});
            }
        }
    }
    for (auto [name, job, needs, tied] : option_cases()) {
        job.weightless = weightless_for_options(job.weightless.odd_weight, tied);
        job.recipe.preset = kOptionsPreset;
        if (build.presets.contains(kOptionsPreset) && header.find(needs) != std::string::npos) {
            add(CaseId(Family::files, kOptions, name), job);
        }
    }
    return plan;
}

}  // namespace quantgate
