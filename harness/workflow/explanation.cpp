#include "harness/workflow/explanation.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/explain.h"
#include "harness/record/protocols.h"

namespace quantgate {
namespace {

Explanation explain(Measurement& measurement, const Run& before, const JudgedCase& judged) {
    const Result& result = judged.result;
    const CaseId scope = result.id.scope();
    const bool retokenized =
        before.protocols.contains(scope) &&
        tokenization_changed(before.protocols.at(scope), measurement.run().protocols.at(scope));
    if (retokenized || (result.kind == Kind::tokenizer && judged.fails)) {
        return {result.id, "tokenizer", judged.detail};
    }
    ModelSetup& setup = measurement.model(result.id);
    setup.extend_reference(setup.prepared().chunks);
    const auto planned =
        std::ranges::find(measurement.cases(), result.id, [](const Case& c) { return c.task.id; });
    auto scoring = planned->scoring.as<ScoreJob>();
    if (setup.fault() || !scoring || result.status == Status::absent) {
        return {result.id, "none", "there are no logits to look into"};
    }
    const ExplainJob job{*scoring, result.tensors,
                         judged.before ? judged.before->tensors : TensorRecords(),
                         judged.before && judged.before->status == Status::ok &&
                             (is_loss(judged.outcome) || judged.outcome == Outcome::improved)};
    const Reply reply = measurement.build().run(
        {.id = result.id, .job = Job(job), .time_limit = planned->task.time_limit}, "explaining");
    Explanation explanation =
        reply.fault ? Explanation{.cause = "kernel",
                                  .summary = reply.fault->cause + ": " + reply.fault->detail}
                    : wire::decode<Explanation>(reply.answer);
    explanation.id = result.id;
    return explanation;
}

}  // namespace

Evidence with_explanation(Evidence evidence, const std::string& id, const Run& before,
                          Measurement& after) {
    const auto judged = std::ranges::find(
        evidence.cases, lower(id), [](const JudgedCase& c) { return lower(c.result.id.str()); });
    if (judged == evidence.cases.end() && !id.empty()) {
        throw Error("'{}' is not the id of one case; ids look like models/dense/Q4_0", id);
    }
    if (judged != evidence.cases.end() && judged->result.id.family() == Family::models &&
        after.run().results.contains(judged->result.id)) {
        evidence.explanation = explain(after, before, *judged);
    }
    return evidence;
}

}  // namespace quantgate
