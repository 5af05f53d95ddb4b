#include "harness/checks/quantizers.h"

#include <fmt/format.h>

#include "base/folders.h"
#include "model/gguf.h"
#include "quant/quantizer_check.h"

namespace quantgate {
namespace {

std::map<std::string, std::vector<float>> real_weights() {
    const Gguf dense(resource_folder() / "model/reference/dense.gguf");
    const Gguf moe(resource_folder() / "model/reference/moe.gguf");
    return {{"real-ffn", dense.floats(*dense.find("blk.2.ffn_down.weight"))},
            {"real-embedding", moe.floats(*moe.find("token_embd.weight"))}};
}

Result result_of(const QuantizerFigures& figures) {
    Result result;
    for (const Fault& fault : figures.faults) {
        result.add_fault(0, fault);
    }
    if (figures.faults.empty()) {
        result.hashes["output"] = figures.sha256;
        result.figures = QuantizerErrors{figures.rmse, figures.max_error, figures.weighted_rmse};
    }
    return result;
}

}  // namespace

Result perform(const QuantizerJob& job, Workspace& space) {
    if (job.type.needs_importance && job.input.importance.empty()) {
        return {.status = Status::skipped, .detail = "the type needs an importance matrix"};
    }
    return result_of(check_quantizer(space.worker, job.type, job.input,
                                     [&](std::string_view stage) { space.worker.step(stage); }));
}

Result perform(const BulkJob& job, Workspace& space) {
    const QuantizerInput input =
        (job.spikes ? spike_input : bulk_input)(job.way == BulkJob::Way::ordinary);
    space.worker.step("quantizing");
    return result_of(measure_quantizer(space.worker, job.type,
                                       fit_to_blocks(input, job.type.block, job.type.interleave),
                                       job.way == BulkJob::Way::plain));
}

Result perform(const FormatJob& job, Workspace& space) {
    space.worker.step(job.validation ? "validating" : "decoding");
    const auto fingerprint = job.validation ? validation_fingerprint : format_fingerprint;
    return {.hashes = {{"output", fingerprint(space.worker, job.type)}}};
}

Plan plan_quantizers(const Planning& planning) {
    const std::vector<Type>& types = planning.build.types;
    Plan plan;
    const auto add = [&](const std::string& name, const Type& type, const auto& job, double cost,
                         double margin) {
        const CaseId id(Family::quantizers, type.name, name);
        if (type.id != kF32 && planning.selects(id, type.name)) {
            plan.cases.push_back(block_case(id, Kind::quantizer, type, job, cost));
            plan.cases.back().margins = {{Margin::error, margin}};
        }
    };
    const auto add_input = [&](const std::string& name, const QuantizerInput& input) {
        for (const Type& type : types) {
            add(name, type, QuantizerJob{type, fit_to_blocks(input, type.block, type.interleave)},
                0.006, error_margin(type.name, name));
        }
    };
    // The protocol covers only these inputs, so that a baseline without the others still compares.
    Sha256 all_inputs;
    for (const auto& [name, input] : quantizer_inputs(real_weights())) {
        all_inputs.add(name).add(input.values).add(input.importance);
        add_input(name, input);
    }
    add_input("thresholds/none", threshold_input(false));
    add_input("thresholds/ordinary", threshold_input(true));
    add_input("offset/none", offset_input(false));
    add_input("offset/ordinary", offset_input(true));
    for (const Type& type : types) {
        for (const auto& [name, way, applies] :
             {std::tuple{"none", BulkJob::Way::none, !type.needs_importance},
              {"ordinary", BulkJob::Way::ordinary, true},
              {"plain", BulkJob::Way::plain, type.has_plain_encoder}}) {
            if (applies) {
                add(fmt::format("bulk/{}", name), type, BulkJob{type, way}, 0.2,
                    bulk_margin(type.name, way == BulkJob::Way::ordinary));
                const std::string spikes = fmt::format("spikes/{}", name);
                add(spikes, type, BulkJob{type, way, true}, 0.02, error_margin(type.name, spikes));
            }
        }
        for (const bool validation : {false, true}) {
            const CaseId id(Family::quantizers, type.name, validation ? "validation" : "format");
            if (planning.selects(id, type.name) && !(validation && type.needs_whole_rows())) {
                plan.cases.push_back(
                    block_case(id, Kind::format, type, FormatJob{type, validation}, 0.02));
                plan.cases.back().task.grids.clear();
            }
        }
    }
    plan.protocol = {{"inputs", all_inputs.finish()}};
    return plan;
}

}  // namespace quantgate
