// ggml's operations on floats, held to the results that they gave before.

#include <cmath>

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

Result perform(const OperationJob& job, Workspace& space) {
    Trials trials(space.worker);
    const std::string& text = job.expression;
    std::vector<float> plain;
    // ggml does not refuse all that it cannot do. So a way is held only if it gives the plain
    // result.
    const auto add = [&](const std::string& name, const std::string& expression,
                         const OperandForm& operands, bool like_plain, int threads = 1) {
        const protocol::Evaluate request{terms_of(expression, operands), threads};
        const bool rough = std::ranges::any_of(request.terms, [](const auto& term) {
            return term.type != kF32 && term.type != kI32 && term.type != kI64;
        });
        trials.add(
            name,
            [&](std::string& words) {
                protocol::Evaluate::Reply reply = space.worker.call(request);
                if (!reply.refusal.empty()) {
                    const size_t folder = reply.refusal.rfind('/', reply.refusal.find(": "));
                    words = kFails + "it aborts at " + reply.refusal.substr(folder + 1);
                    return Logits();
                }
                if (like_plain && !are_alike(plain, reply.values)) {
                    throw BuildFailure({"wrong result", "it is unlike that of plain operands"});
                }
                plain = like_plain ? plain : reply.values;
                words = fmt::format("a result of {}", fmt::join(reply.shape, "x"));
                Logits values;
                values.values.assign(reply.values.begin(), reply.values.end());
                return values;
            },
            rough || operands.type != kF32 ? Rounding::rough : Rounding::fine);
        return trials.failure_of(name).empty();
    };
    const auto add_layouts = [&](const std::string& size) {
        for (const auto& [name, layout] : kLayouts) {
            add(fmt::format("{}-{}", size, name), text,
                {.sizes = kOperandSizes.at(size), .layout = layout}, true);
        }
    };

    const std::array<int, 4>& odd = kOperandSizes.at("odd");
    if (!add("odd", text, {odd}, false)) {
        return {.status = Status::absent, .detail = "the call fails: " + trials.failure_of("odd")};
    }
    add_layouts("odd");
    add("f16", text, {odd, kF16}, true);
    add("bf16", text, {odd, kBf16}, true);
    add("threads", text, {.sizes = odd, .layout = "cont({0})"}, true, 4);
    const std::string in_place = text.substr(0, text.find('(')) + "_inplace(";
    if (contains(read_file(space.target.build.header("ggml.h")), " ggml_" + in_place)) {
        add("in-place", in_place + text.substr(text.find('(') + 1), {odd}, true);
    }
    add("gradient", fmt::format("sum(sin(scale(cont({}) 0.7)))", text),
        {.sizes = odd, .variable = true}, false);
    if (text.find_first_of("NRHB") != std::string::npos || !contains(text, ":")) {
        if (add("single", text, {kOperandSizes.at("single")}, false)) {
            add_layouts("single");
        }
        add("tall", text, {kOperandSizes.at("tall")}, false);
        add("empty", text, {kOperandSizes.at("empty")}, false);
    }
    return trials.finish(cache_key(kWays, job));
}

}  // namespace

Plan plan_operations(const Planning& planning) {
    // llama.cpp's test-backend-ops holds other devices to the CPU.
    if (!planning.target.on_cpu() || planning.target.build.is_ik_llama) {
        return {.subjects = {"none"}};
    }
    Plan plan{.protocol = {{"inputs", "1"}}};
    for (const auto& [names, expression] : operation_calls()) {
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
