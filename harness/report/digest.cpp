#include "harness/report/digest.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

double value(const Metrics& metrics, const char* name) {
    return metrics.contains(name) ? metrics.at(name) : NAN;
}

bool scored(const JudgedCase& judged) {
    return judged.result.status == Status::ok && judged.result.metrics.contains("ppl");
}

/// The figure, after the baseline's if that reads differently.
std::string figure(const JudgedCase& judged, const char* name, const char* format,
                   double scale = 1) {
    const auto show = [&](const Result& result) {
        return fmt::format(fmt::runtime(format), scale * value(result.metrics, name));
    };
    const bool moved = judged.outcome != Outcome::identical && judged.before &&
                       judged.before->metrics.contains(name) &&
                       show(*judged.before) != show(judged.result);
    return (moved ? show(*judged.before) + " → " : "") + show(judged.result);
}

/// The paired change with its interval, and the smallest change that the run could have seen.
Cells kld_change(const Metrics& change) {
    if (!change.contains("kld_change")) {
        return {"", ""};
    }
    const double level = change.at("kld_before");
    const auto show = [&](double nats) {
        return level > change.at("kld_margin") ? fmt::format("{:+.2f}%", 100 * nats / level)
                                               : fmt::format("{:+.1e}", nats);
    };
    const double estimate = change.at("kld_change");
    return {show(estimate) + " ± " + show(change.at("kld_change_high") - estimate).substr(1),
            show(change.at("kld_change_detectable")).substr(1)};
}

std::string field(const Fields& fields, const char* name, size_t length = std::string::npos) {
    return fields.contains(name) ? fields.at(name).substr(0, length) : "unknown";
}

}  // namespace

std::vector<Finding> findings(const Diff& diff) {
    std::map<std::string, std::set<std::string>> types_by_detail;
    for (const JudgedCase& judged : diff.cases) {
        types_by_detail[judged.detail].insert(judged.result.type);
    }
    std::map<std::tuple<Outcome, std::string, std::string, std::string>, Finding> groups;
    for (const JudgedCase& judged : diff.cases) {
        const Result& result = judged.result;
        const bool harmless =
            judged.outcome >= Outcome::changed && judged.outcome != Outcome::known && !judged.fails;
        const bool same_weights = !judged.before || judged.before->tensors == result.tensors;
        if (judged.outcome == Outcome::identical || (harmless && scored(judged) && same_weights)) {
            continue;
        }
        // Harmless outcomes, and what befell a whole model, are told once for all types.
        const bool whole_model =
            family_of(result.id) == "models" && types_by_detail[judged.detail].size() > 8;
        const std::string group =
            scope_of(result.id) +
            ((harmless && !scored(judged)) || whole_model ? "" : "/" + result.type);
        const std::string why =
            judged.outcome == Outcome::skipped || whole_model ? judged.detail : result.cause;
        Finding& finding = groups
                               .try_emplace({judged.outcome, group, why,
                                             scored(judged) && !whole_model ? result.id : ""},
                                            Finding{&judged})
                               .first->second;
        finding.title =
            ++finding.count == 1 ? result.id : fmt::format("{}, {} cases", group, finding.count);
        // Show the case that has a reproducer.
        if (judged.detail.find("; shrunk to ") != std::string::npos) {
            finding.example = &judged;
        }
    }
    std::vector<Finding> list;
    std::ranges::transform(groups, std::back_inserter(list),
                           [](const auto& entry) { return entry.second; });
    return list;
}

std::string verdict_line(const Diff& diff) {
    std::map<Outcome, int> counts;
    for (const JudgedCase& judged : diff.cases) {
        ++counts[judged.outcome];
    }
    Cells parts;
    for (const auto& [outcome, count] : counts) {
        parts.push_back(fmt::format("{} {}", count, name_of(outcome)));
    }
    return fmt::format("{}: {}", diff.passed ? "PASS" : "FAIL", fmt::join(parts, ", "));
}

std::string provenance_line(const Diff& diff) {
    const std::string baseline =
        diff.baseline_provenance.empty()
            ? "no baseline"
            : "against build " + field(diff.baseline_provenance, "build", 12);
    return fmt::format("build {}, {}, on {}; signature {}", field(diff.provenance, "build", 12),
                       baseline, field(diff.provenance, "cpu"), diff.signature);
}

std::string protocol_line(const Fields& protocol) {
    return fmt::format(
        "{} chunks of {} tokens on {}, {} reference; model {}, corpus {}, imatrix {}",
        field(protocol, "chunks"), field(protocol, "context"), field(protocol, "device"),
        field(protocol, "reference"), field(protocol, "model", 8), field(protocol, "corpus", 8),
        field(protocol, "imatrix", 8));
}

std::vector<Cells> model_table(const Diff& diff, const std::string& scope) {
    std::vector<const JudgedCase*> cases;
    for (const JudgedCase& judged : diff.cases) {
        if (scope_of(judged.result.id) == scope && scored(judged)) {
            cases.push_back(&judged);
        }
    }
    std::ranges::stable_sort(
        cases, {}, [](const JudgedCase* c) { return value(c->result.metrics, "bits_per_weight"); });
    const bool changes = std::ranges::any_of(
        cases, [](const JudgedCase* c) { return c->change.contains("kld_change"); });
    std::vector<Cells> rows;
    for (const JudgedCase* judged : cases) {
        if (rows.empty()) {
            rows.push_back({"preset", "outcome", "bits/weight", "PPL", "mean KLD", "same top",
                            "KLD change", "detectable"});
        }
        rows.push_back(
            {judged->result.id.substr(scope.size() + 1), std::string(name_of(judged->outcome)),
             figure(*judged, "bits_per_weight", "{:.2f}"), figure(*judged, "ppl", "{:#.6g}"),
             figure(*judged, "kld_mean", "{:#.4g}"), figure(*judged, "same_top", "{:.2f}%", 100)});
        std::ranges::copy(kld_change(judged->change), std::back_inserter(rows.back()));
    }
    for (Cells& row : rows) {
        row.resize(row.size() - (changes ? 0 : 2));
    }
    return rows;
}

std::vector<std::string> explanation_lines(const Explanation& explanation) {
    const auto& [id, cause, summary, loss, parting, tensors, tokens] = explanation;
    Cells lines{fmt::format("{}: cause: {}. {}", id, cause, summary)};
    if (loss.contains("format")) {
        lines.push_back(
            fmt::format("  mean KLD {:.4g}: the format costs {:.4g}, the kernels add {:.2g}",
                        loss.at("total"), loss.at("format"), loss.at("kernels")));
    }
    if (!parting.tensor.empty()) {
        lines.push_back(
            fmt::format("  activations first part {}at {}: {}",
                        parting.layer < 0 ? "" : fmt::format("in layer {}, ", parting.layer),
                        parting.tensor, parting.operation));
    }
    for (const Suspect& suspect : tensors) {
        lines.push_back(
            fmt::format("  tensor {}: {}{}", suspect.tensor, suspect.note,
                        suspect.kld != 0 ? fmt::format(", KLD {:+.2g}", suspect.kld) : ""));
    }
    for (const WorstToken& token : tokens) {
        lines.push_back(fmt::format(
            "  token {} of chunk {}: KLD {:.3g} after {:?}; top {:?}, reference {:?}",
            token.position, token.chunk, token.kld, token.context, token.top, token.reference_top));
    }
    return lines;
}

std::vector<std::string> all_warnings(const Diff& diff) {
    std::map<std::string, Cells> by_text;
    for (const JudgedCase& judged : diff.cases) {
        if (!judged.result.warning.empty()) {
            by_text[judged.result.warning].push_back(judged.result.id);
        }
    }
    std::vector<std::string> warnings = diff.warnings;
    for (const auto& [text, ids] : by_text) {
        warnings.push_back(fmt::format("{}: {}", first_few(ids, 6), text));
    }
    return warnings;
}

}  // namespace quantgate
