// Findings on what is broken, and on what was mended.

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/findings/causes.h"
#include "harness/record/served.h"

namespace quantgate {
namespace {

/// What the audit of an existing file finds, by its cause.
const Fields kOfAFile = {{"damaged weights", "has damaged weights"},
                         {"metadata", "has metadata that changes what it does"},
                         {"tokenizer", "has another tokenizer"}};

std::string actor_of(const Result& result) {
    if (kOfAFile.contains(result.cause)) {
        return "the file";
    }
    switch (result.id.family()) {
        case Family::quantizers:
            return "the quantizer";
        case Family::kernels:
        case Family::search:
            return result.id.name().starts_with("quantize") ? "the quantizer" : "a kernel";
        case Family::operations:
            return "the operation";
        case Family::files:
            return "the making of a file";
        case Family::graphs:
            return "the graph";
        case Family::sessions:
            return "a session";
        case Family::vocabularies:
            return "the tokenizer";
        case Family::tools:
            return "the tool";
        default:
            return result.kind == Kind::tokenizer ? "the tokenizer" : "the model";
    }
}

std::string deed_of(const JudgedCase& judged) {
    const Result& result = judged.result;
    const Fields faults = {{kCrash, "crashes"},
                           {kHang, "hangs"},
                           {kGaveUp, "gives up"},
                           {"wrong result", "gives wrong results"},
                           {"non-finite value", "gives NaN or infinity"}};
    if (judged.outcome == Outcome::fault) {
        return kOfAFile.contains(result.cause) ? kOfAFile.at(result.cause)
               : faults.contains(result.cause) ? faults.at(result.cause)
                                               : fmt::format("has a fault ({})", result.cause);
    }
    if (judged.outcome != Outcome::regressed) {
        return judged.outcome == Outcome::missing ? "no longer does all that it did"
                                                  : "gives other bits";
    }
    const std::map<Kind, const char*> losses = {
        {Kind::format, "reads stored bytes otherwise"},
        {Kind::kernel, "overflows more often"},
        {Kind::tokenizer, "gives other tokens"},
        {Kind::paths, "depends more on how it is run"},
        {Kind::benchmark, "answers fewer tasks rightly"},
        {Kind::graph, "computes something else"},
        {Kind::uses, result.id.family() == Family::vocabularies ? "gives other tokens"
                                                                : "computes something else"},
        {Kind::tool, "writes other files"}};
    return losses.contains(result.kind) ? losses.at(result.kind) : "loses quality";
}

std::string subject_of(const Result& result) {
    const Family family = result.id.family();
    const bool by_type =
        family == Family::files || (family == Family::models && result.kind != Kind::reference &&
                                    result.kind != Kind::tokenizer && !result.type.empty());
    if (std::string check = check_of_cause(result.cause); !check.empty()) {
        return check;
    }
    return result.kind == Kind::imported || kOfAFile.contains(result.cause) ? result.id.name()
           : by_type                                                        ? result.type
                                                                            : result.id.subject();
}

Finding failure(const std::string& subject, Cases cases) {
    std::ranges::stable_sort(cases, {}, [](const JudgedCase* c) {
        return std::tuple(!c->fails, c->outcome, !c->has_reproducer, -c->change.kld_in_margins());
    });
    const JudgedCase& first = *cases.front();
    const bool regressed = first.outcome == Outcome::regressed;
    const bool of_quality = regressed && (first.change.loss || first.change.accuracy);
    const bool served = first.result.type == kServer;
    const std::string check = check_of_cause(first.result.cause);
    const std::string text = (served ? "the server" : actor_of(first.result)) + " " +
                             (check.empty() ? deed_of(first) : kServerChecks.at(check));
    return {.about = of_quality ? About::quality : About::correctness,
            .subjects = {subject},
            .text = text,
            .clause = served ? text : "",
            .facts = {{"", check.empty() ? fmt::format("{}: {}", first.result.id, first.detail)
                                         : first.result.detail}},
            .cases = cases,
            .may_be_meant = regressed && !of_quality};
}

/// Of the failing cases that `belongs` names.
Findings by_subject(Cases& cases, const std::function<bool(const Result&)>& belongs) {
    Findings found;
    for (const auto& [subject, own] : take_by(cases, [&](const JudgedCase& c) {
             return is_lost(c) && belongs(c.result) ? " " + subject_of(c.result) : "";
         })) {
        found.push_back(failure(subject.substr(1), own));
    }
    return found;
}

bool uses_type(const Result& result, const std::string& type) {
    return lower(result.type).starts_with(lower(type)) ||
           std::ranges::any_of(result.tensors,
                               [&](const auto& tensor) { return tensor.second.type == type; });
}

/// Gives each finding the failures that `follow` from it.
void add_consequences(Findings& findings, Cases& cases,
                      const std::function<bool(const Finding&, const JudgedCase&)>& follow) {
    for (Finding& finding : findings) {
        std::ranges::copy(take_by(cases,
                                  [&](const JudgedCase& c) {
                                      return is_lost(c) && follow(finding, c) ? "own" : "";
                                  })["own"],
                          std::back_inserter(finding.cases));
    }
}

bool has_same_weights(const JudgedCase& judged) {
    return !judged.before || judged.result.tensors.empty() ||
           judged.before->tensors == judged.result.tensors;
}

}  // namespace

bool is_of_a_file(const Finding& finding) {
    return !finding.cases.empty() && kOfAFile.contains(finding.cases.front()->result.cause);
}

Findings broken_blocks(Cases& cases) {
    Findings found = by_subject(cases, [](const Result& result) {
        return result.kind == Kind::format ||
               (result.kind == Kind::quantizer && result.status != Status::ok);
    });
    add_consequences(found, cases, [](const Finding& finding, const JudgedCase& judged) {
        return uses_type(judged.result, finding.subjects.front());
    });
    Findings kernels = by_subject(cases, [](const Result& result) {
        return result.id.family() == Family::kernels || result.id.family() == Family::search;
    });
    add_consequences(kernels, cases, [](const Finding& finding, const JudgedCase& judged) {
        const Kind kind = judged.result.kind;
        return uses_type(judged.result, finding.subjects.front()) && has_same_weights(judged) &&
               kind != Kind::quantizer && kind != Kind::file && kind != Kind::speed;
    });
    std::ranges::copy(kernels, std::back_inserter(found));
    return found;
}

Findings other_failures(Cases& cases, Findings& earlier) {
    const auto of = [](Family family) {
        return [family](const Result& result) { return result.id.family() == family; };
    };
    // These run mixes of types, and do not say which.
    const auto runs_a_model = [](const Finding& cause, const JudgedCase& judged) {
        const Family family = judged.result.id.family();
        return cause.fails() && cause.about == About::correctness &&
               judged.result.type != kServer &&
               (family == Family::architectures || family == Family::sessions ||
                (family == Family::models && judged.result.kind != Kind::tokenizer &&
                 judged.result.kind != Kind::imported && has_same_weights(judged)) ||
                (family == Family::graphs && judged.result.kind == Kind::uses));
    };
    Findings operations = by_subject(cases, of(Family::operations));
    add_consequences(operations, cases, [](const Finding& cause, const JudgedCase& judged) {
        return cause.fails() && judged.result.id.family() == Family::graphs;
    });
    std::ranges::move(operations, std::back_inserter(earlier));
    add_consequences(earlier, cases, runs_a_model);
    Findings found = by_subject(cases, of(Family::graphs));
    add_consequences(found, cases, [&](const Finding& cause, const JudgedCase& judged) {
        const std::string& subject = judged.result.id.subject();
        return runs_a_model(cause, judged) && judged.result.id.family() != Family::sessions &&
               (subject == cause.subjects.front() ||
                (cause.subjects.front() == "llama" && judged.result.id.family() == Family::models));
    });
    for (const FamilyEntry& entry : kFamilies) {
        std::ranges::move(by_subject(cases, of(entry.family)), std::back_inserter(found));
    }
    std::ranges::move(by_subject(cases, of(Family::none)), std::back_inserter(found));
    return found;
}

Findings improvements(Cases& cases) {
    Findings found;
    for (const auto& [subject, own] : take_by(cases, [](const JudgedCase& c) {
             return c.outcome == Outcome::improved ? subject_of(c.result) : "";
         })) {
        const JudgedCase& first = *own.front();
        const bool fixed = first.before && first.before->status == Status::fault;
        found.push_back({.about = fixed ? About::correctness : About::quality,
                         .direction = Direction::better,
                         .subjects = {subject},
                         .text = fixed ? "a fault is gone" : "the model loses less",
                         .facts = {{"", fmt::format("{}: {}", first.result.id, first.detail)}},
                         .cases = own});
    }
    return found;
}

}  // namespace quantgate
