// ggml's operations on floats, held to the results that they gave before.

#include <cmath>
#include <regex>

#include "base/text.h"
#include "harness/checks/families.h"
#include "harness/checks/operations/expression.h"
#include "harness/checks/trials.h"
#include "harness/config/catalog.h"

namespace quantgate {
namespace {

/// Raise it with any change to the ways. A baseline's results then count as of other inputs.
constexpr int kWays = 1;

/// Rows that fill some vectors and leave a rest, single rows, many short rows, and none.
const std::map<std::string, std::array<int, 4>> kOperandSizes = {{"odd", {67, 5, 3, 2}},
                                                                 {"single", {64, 1, 3, 1}},
                                                                 {"tall", {3, 70, 1, 2}},
                                                                 {"empty", {8, 0, 2, 1}}};

const Fields kLayouts = {{"padded", "view_4d(pad({0} 3 0 0 0) {1} {2} 0)"},
                         {"permuted", "permute(cont(permute({0} 0 2 1 3)) 0 2 1 3)"},
                         {"transposed", "transpose(cont(transpose({0})))"}};

/// A GPU binds buffers at aligned places, and has other kernels for rows longer than a workgroup.
constexpr const char* kMisaligned =
    "view_4d(pad_ext(reshape_1d({0} {4}) 1 0 0 0 0 0 0 0) {1} {3} 4)";
constexpr std::array kWideSizes{1056, 3, 2, 1};

/// Products of steep values pass the range of half precision, and those of faint ones fall below
/// it.
const Fields kValues = {{"steep", "scale({0} 256)"}, {"faint", "scale({0} 0.0001220703125)"}};

struct OperationJob {
    using Answer = Result;
    std::string expression;
};

/// Within the rounding of half precision.
bool are_alike(const std::vector<float>& expected, const std::vector<float>& values) {
    double gaps = 0;
    double squares = 0;
    for (size_t i = 0; i < std::min(expected.size(), values.size()); ++i) {
        const bool same = expected[i] == values[i];
        gaps += same ? 0 : std::pow(double{values[i]} - expected[i], 2);
        squares += std::isfinite(expected[i]) ? std::pow(expected[i], 2) : 0;
    }
    return expected.size() == values.size() && gaps <= 1e-3 * squares;
}

/// A GPU may multiply matrices in half precision.
bool is_rough(const protocol::Evaluate& request, bool on_gpu) {
    return std::ranges::any_of(request.terms, [&](const auto& term) {
        return (term.type != kF32 && term.type != kI32 && term.type != kI64) ||
               (on_gpu && (contains(term.function, "mul_mat") || contains(term.function, "conv_") ||
                           contains(term.function, "flash_attn")));
    });
}

Result perform(const OperationJob& job, Workspace& space) {
    const bool on_gpu = !space.target.on_cpu();
    Trials trials(space.worker);
    const std::string& text = job.expression;
    std::vector<float> plain;
    // ggml does not refuse all that it cannot do. So a way is held only if it gives the plain
    // result.
    const auto add = [&](const std::string& name, const std::string& expression,
                         const OperandForm& operands, bool like_plain, int threads = 1) {
        const protocol::Evaluate request{terms_of(expression, operands), threads};
        trials.add(
            name,
            [&](std::string& words) {
                protocol::Evaluate::Reply reply = space.worker.call(request);
                if (!reply.refusal.empty()) {
                    const size_t folder = reply.refusal.rfind('/', reply.refusal.find(": "));
                    words = kFails + "it aborts at " + reply.refusal.substr(folder + 1);
                    return Logits();
                }
                if (!reply.supported) {
                    words = kFails + "the device does not support it";
                    return Logits();
                }
                if (on_gpu && !like_plain) {
                    plain = space.worker.call(protocol::Evaluate{request.terms, 1, true}).values;
                }
                if ((like_plain || on_gpu) && !are_alike(plain, reply.values)) {
                    throw BuildFailure(
                        {"wrong result", on_gpu ? "it is unlike the CPU's"
                                                : "it is unlike that of plain operands"});
                }
                plain = like_plain ? plain : reply.values;
                words = fmt::format("a result of {}", fmt::join(reply.shape, "x"));
                Logits values;
                values.values.assign(reply.values.begin(), reply.values.end());
                return values;
            },
            is_rough(request, on_gpu) || operands.type != kF32 ? Rounding::rough : Rounding::fine);
        return trials.failure_of(name).empty();
    };
    const auto add_layouts = [&](const std::string& size, const std::array<int, 4>& sizes) {
        for (const auto& [name, layout] : kLayouts) {
            add(fmt::format("{}-{}", size, name), text, {.sizes = sizes, .layout = layout}, true);
        }
        if (on_gpu) {
            add(size + "-misaligned", text, {.sizes = sizes, .layout = kMisaligned}, true);
        }
    };

    std::array<int, 4> odd = kOperandSizes.at("odd");
    if (on_gpu && !add("odd", text, {odd}, false)) {
        odd[0] = 64;  // some kernels are for a few lengths of row alone
    }
    if (!add("odd", text, {odd}, false)) {
        return {.status = Status::absent, .detail = "the call fails: " + trials.failure_of("odd")};
    }
    // A GPU would take seconds over the same call again.
    if (on_gpu && !std::regex_search(text, std::regex("[( ][xp][ :)]"))) {
        return trials.finish(cache_key(kWays, job));
    }
    add_layouts("odd", odd);
    for (const auto& [name, values] : on_gpu ? kValues : Fields()) {
        add(name, text, {.sizes = odd, .layout = values}, false);
    }
    add("f16", text, {odd, kF16}, true);
    add("bf16", text, {odd, kBf16}, true);
    add("threads", text, {.sizes = odd, .layout = "cont({0})"}, true, 4);
    const std::string in_place = text.substr(0, text.find('(')) + "_inplace(";
    if (contains(read_file(space.target.build.header("ggml.h")), " ggml_" + in_place)) {
        add("in-place", in_place + text.substr(text.find('(') + 1), {odd}, true);
    }
    if (!on_gpu) {
        add("gradient", fmt::format("sum(sin(scale(cont({}) 0.7)))", text),
            {.sizes = odd, .variable = true}, false);
    }
    if (text.find_first_of("NRHB") != std::string::npos || !contains(text, ":")) {
        if (add("single", text, {kOperandSizes.at("single")}, false)) {
            add_layouts("single", kOperandSizes.at("single"));
        }
        add("tall", text, {kOperandSizes.at("tall")}, false);
        add("empty", text, {kOperandSizes.at("empty")}, false);
        if (on_gpu) {
            add("wide", text, {kWideSizes}, false);
        }
    }
    return trials.finish(cache_key(kWays, job));
}

}  // namespace

Plan plan_operations(const Planning& planning) {
    const Target& target = planning.target;
    // Other GPUs have not been tried. Some of these calls abort, and a GPU is slow to start again.
    if (!(target.on_cpu() || target.device.starts_with("vulkan")) || target.build.is_ik_llama) {
        return {.subjects = {"none"}};
    }
    Plan plan{.protocol = {{"inputs", "1"}}};
    auto calls = operation_calls("operations.toml");
    if (!target.on_cpu()) {
        plan.protocol["device"] = target.device;
        calls.merge(operation_calls("gpu-operations.toml"));
    }
    for (const auto& [names, expression] : calls) {
        if (const CaseId id(Family::operations, names.first, names.second);
            planning.selects(id, "f32")) {
            plan.cases.push_back({{id, Job(OperationJob{expression}), {}, 0.02, kTinyTimeLimit},
                                  "f32",
                                  Kind::uses,
                                  {{Margin::logits, rule_of(Margin::logits).usual}}});
        }
    }
    return plan;
}

}  // namespace quantgate
