#include "harness/report/digest.h"

#include <algorithm>

#include <set>
#include <tuple>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/record/served.h"

namespace quantgate {
namespace {

std::string field(const Fields& fields, const char* name, size_t length = std::string::npos) {
    return fields.contains(name) ? fields.at(name).substr(0, length) : "unknown";
}

bool is_imported(const Fields& provenance) {
    return field_of(provenance, "suite") == "import";
}

std::string as_stated(const Fields& protocol) {
    Cells parts{"imported"};
    for (const auto& [name, text] : protocol) {
        if (text != kUnverified) {
            parts.push_back(replace_all(replace_all(name, "_name", ""), "_", " ") + " " + text);
        }
    }
    return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace

std::string build_name(const Fields& provenance) {
    if (provenance.contains(kServer)) {
        return provenance.at(kServer);
    }
    if (is_imported(provenance)) {
        return "imported figures";
    }
    const std::string commit = field_of(provenance, "commit");
    const std::string number = field_of(provenance, "build_number");
    return commit.empty()
               ? "libraries sha256:" + field(provenance, "build", 12)
               : fmt::format("commit {:.9}{}{}", commit, number.empty() ? "" : " (b" + number + ")",
                             commit.ends_with("-dirty") ? " with edits" : "");
}

std::vector<CaseGroup> case_groups(const Diff& diff) {
    std::map<std::string, std::set<std::string>> types_by_detail;
    for (const JudgedCase& judged : diff.cases) {
        types_by_detail[judged.detail].insert(judged.result.type);
    }
    std::map<std::tuple<Outcome, bool, std::string, std::string, std::string>, CaseGroup> groups;
    for (const JudgedCase& judged : diff.cases) {
        const Result& result = judged.result;
        const bool harmless =
            judged.outcome >= Outcome::changed && judged.outcome != Outcome::known && !judged.fails;
        const bool same_weights = !judged.before || judged.before->tensors == result.tensors;
        const bool in_a_table =
            result.as<TaskScores>().accuracy || result.as<Rates>().per_second ||
            (scored(judged) && same_weights && !(judged.before && result.kind == Kind::imported));
        if (judged.outcome == Outcome::identical || (harmless && in_a_table)) {
            continue;
        }
        // Harmless outcomes, and what befell a whole model, are told once for all types.
        const bool whole_model =
            result.id.family() == Family::models && types_by_detail[judged.detail].size() > 8;
        const std::string group =
            result.id.scope().str() +
            ((harmless && !scored(judged)) || whole_model ? "" : "/" + result.type) +
            (judged.result.id.cpu().empty() ? "" : "@" + judged.result.id.cpu());
        const std::string why =
            judged.outcome == Outcome::skipped || whole_model ? judged.detail : result.cause;
        CaseGroup& own = groups
                             .try_emplace({judged.outcome, judged.expected, group, why,
                                           scored(judged) && !whole_model ? result.id.str() : ""},
                                          CaseGroup{&judged})
                             .first->second;
        own.title =
            ++own.count == 1 ? result.id.str() : fmt::format("{}, {} cases", group, own.count);
        if (judged.has_reproducer) {
            own.example = &judged;
        }
    }
    std::vector<CaseGroup> list;
    std::ranges::transform(groups, std::back_inserter(list),
                           [](const auto& entry) { return entry.second; });
    return list;
}

std::vector<Advice> advice_for(const Finding& finding) {
    const JudgedCase& first = *finding.cases.front();
    std::vector<Advice> advice;
    if (finding.may_be_meant && finding.fails()) {
        std::map<Family, std::set<std::string>> names;
        std::map<Family, std::set<std::string>> subjects;
        for (const JudgedCase* judged : finding.cases) {
            if (const CaseId& id = judged->result.id; judged->fails) {
                const bool of_mix = finding.about == About::size && id.subject() != kOptions;
                (of_mix ? names : subjects)[id.family()].insert(
                    of_mix ? "*/" + id.name() + (id.part().empty() ? "" : "/*")
                           : id.subject() + "/*");
            }
        }
        Cells flags;
        for (const auto& by_family : {names, subjects}) {
            for (const auto& [family, globs] : by_family) {
                for (const std::string& glob :
                     globs.size() > 3 ? std::set<std::string>{"*"} : globs) {
                    flags.push_back("--expect " + shell_word(name_of(family) + ("/" + glob)));
                }
            }
        }
        advice.push_back({"If that is meant, add", fmt::to_string(fmt::join(flags, " "))});
    }
    if (finding.about == About::quality && finding.direction != Direction::unresolved &&
        !first.explain.empty()) {
        advice.push_back({"", first.explain});
    } else if (finding.about != About::size && !finding.of_a_new_preset && !first.replay.empty() &&
               (finding.fails() || finding.direction == Direction::worse)) {
        advice.push_back({"", first.replay});
    }
    return advice;
}

bool asks_for_tables(const Diff& diff) {
    const std::string suite = field_of(diff.provenance, "suite");
    return diff.baseline_provenance.empty() || suite == "eval" || suite == "import" ||
           !diff.setting.empty();
}

std::string next_step(const Diff& diff, const std::vector<Finding>& findings) {
    if (asks_for_tables(diff) || diff.explanation || diff.decision() == Decision::no_verdict) {
        return "";
    }
    if (!diff.passed()) {
        return !findings.empty() && findings.front().may_be_meant
                   ? "Undo that, or say with --expect that it is meant."
                   : "Fix that first. The command below leads to its cause.";
    }
    return std::ranges::any_of(findings,
                               [](const Finding& finding) {
                                   return finding.direction == Direction::worse ||
                                          finding.of_a_new_preset;
                               })
               ? "Nothing fails, so weigh the gain against the cost."
               : "There is nothing to fix.";
}

std::vector<Cells> rows_for(const Diff& diff, const Finding& finding) {
    if (!finding.of_a_new_preset) {
        return {};
    }
    const auto fullest = std::ranges::max(new_type_tables(diff, finding.subjects.front()), {},
                                          [](const Table& table) { return table.rows.size(); });
    const std::set<std::string> minor = {"size, MiB", "PPL", "PPL ratio", "99% KLD"};
    std::vector<Cells> rows(fullest.rows.size());
    for (size_t column = 0; column < fullest.rows.front().size(); ++column) {
        const std::string& heading = fullest.rows.front()[column];
        for (size_t i = 0; i < rows.size() && !minor.contains(heading); ++i) {
            const std::string& cell = fullest.rows[i][column];
            rows[i].push_back(replace_all(cell.substr(0, cell.find(" ±")), "tokens/s", "t/s"));
        }
    }
    return rows;
}

std::string verdict_word(const Diff& diff) {
    return std::array{"PASS", "FAIL", "COULD NOT JUDGE"}.at(static_cast<size_t>(diff.decision()));
}

std::string verdict_line(const Diff& diff) {
    std::map<std::pair<Outcome, bool>, int> counts;
    for (const JudgedCase& judged : diff.cases) {
        ++counts[{judged.outcome, judged.expected}];
    }
    Cells parts;
    for (const auto& [kind, count] : counts) {
        parts.push_back(
            fmt::format("{} {}{}", count, name_of(kind.first), kind.second ? " as expected" : ""));
    }
    const auto undecided = std::ranges::count(diff.cases, true, &JudgedCase::undecided);
    if (parts.empty() && diff.source_change) {
        parts.emplace_back("the change does not touch the libraries");
    } else if (parts.empty()) {
        parts.emplace_back("no cases");
    }
    const size_t unchecked = gaps_of(diff, Effect::worth_knowing).size();
    const std::string bundled = field_of(diff.provenance, "bundled");
    return fmt::format("{}: {}{}{}{}", verdict_word(diff), fmt::join(parts, ", "),
                       unchecked == 0 ? "" : fmt::format("; {} unchecked", unchecked),
                       undecided == 0 ? "" : fmt::format(", {} of them undecided", undecided),
                       bundled.empty() ? "" : "; on quantgate's bundled llama.cpp " + bundled);
}

std::vector<Unchecked> gaps_of(const Diff& diff, Effect effect) {
    std::vector<Unchecked> gaps = diff.unchecked;
    std::erase_if(gaps, [&](const Unchecked& gap) { return gap.effect != effect; });
    return gaps;
}

std::vector<Unchecked> notable_gaps(const Diff& diff) {
    const Cells named = diff.source_change ? diff.source_change->types : Cells();
    std::vector<Unchecked> gaps = gaps_of(diff, Effect::worth_knowing);
    std::erase_if(gaps, [&](const Unchecked& gap) {
        const JudgedCase* judged = diff.find(CaseId(gap.id));
        return judged != nullptr && judged->outcome == Outcome::known &&
               !diff.baseline_provenance.empty() &&
               std::ranges::count(named, judged->result.type) == 0;
    });
    return gaps;
}

Cells gap_lines(const Diff& diff) {
    Cells lines;
    for (const std::string& line : unchecked_lines(gaps_of(diff, Effect::worth_knowing))) {
        lines.push_back("unchecked: " + line);
    }
    if (const size_t count = gaps_of(diff, Effect::not_applicable).size(); count > 0) {
        lines.push_back(fmt::format("not applicable here: {} of the cases", count));
    }
    return lines;
}

std::string checked_line(const Diff& diff) {
    std::map<std::string, double> counts;
    for (const JudgedCase& judged : diff.cases) {
        const Result& result = judged.result;
        if (result.measured() && judged.unchecked.empty() && result.kind != Kind::survey) {
            ++counts[scored(judged) ? "scored" : name_of(result.id.family())];
            counts["calls"] +=
                result.kind == Kind::kernel ? result.as<SweepCounts>().calls.value_or(0) : 0;
            counts["tokens"] += result.scores().tokens.value_or(0);
        }
    }
    Cells parts;
    const auto add = [&](const char* key, const char* one, const char* many,
                         const std::string& extent = "") {
        if (counts[key] > 0) {
            parts.push_back(
                fmt::format("{} {}{}", counts[key], counts[key] == 1 ? one : many, extent));
        }
    };
    add("quantizers", "quantizer case", "quantizer cases");
    add("kernels", "kernel sweep", "kernel sweeps",
        counts["calls"] > 0 ? fmt::format(" of {} calls", counts["calls"]) : "");
    add("files", "weightless file", "weightless files");
    add("operations", "float operation", "float operations");
    add("architectures", "tiny model", "tiny models");
    add("graphs", "model graph", "model graphs");
    add("sessions", "session case", "session cases");
    add("vocabularies", "vocabulary", "vocabularies");
    if (counts["tokens"] > 0) {
        add("scored", "file", "files", fmt::format(" on {} tokens", counts["tokens"]));
    } else {
        add("scored", "result", "results");
    }
    add("tools", "run of a tool", "runs of tools");
    add("models", "other model case", "other model cases");
    add("search", "search", "searches");
    add("speed", "timing", "timings");
    return parts.empty() ? (diff.cases.empty() ? "nothing" : "nothing in full")
                         : fmt::to_string(fmt::join(parts, ", "));
}

std::vector<std::string> unchecked_lines(const std::vector<Unchecked>& unchecked, bool by_kind) {
    struct Group {
        Cells ids;
        std::set<std::string> particulars;
    };
    // "undecided" comes before "skipped".
    std::map<std::pair<std::string, std::string>, Group, std::greater<>> groups;
    for (const auto& [id, why, effect, expected] : unchecked) {
        Group& group = groups[{why.topic, by_kind ? "" : why.particulars}];
        group.ids.push_back(id);
        group.particulars.insert(why.particulars);
    }
    Cells lines;
    for (const auto& [key, group] : groups) {
        const Cells particulars(group.particulars.begin(), group.particulars.end());
        const size_t shown = std::min<size_t>(particulars.size(), 2);
        lines.push_back(fmt::format("{} {}: {}{} ({})", group.ids.size(), key.first,
                                    fmt::join(std::span(particulars).first(shown), "; "),
                                    shown < particulars.size() ? "; ..." : "",
                                    first_few(group.ids, by_kind ? 1 : 4)));
    }
    return lines;
}

std::string provenance_line(const Diff& diff, bool with_signature) {
    const std::string branch = field_of(diff.baseline_provenance, "branch");
    const std::string baseline = diff.baseline_provenance.empty()
                                     ? "no baseline"
                                     : "against " + build_name(diff.baseline_provenance) +
                                           (branch.empty() ? "" : " of " + branch);
    if ((diff.cases.empty() && diff.source_change) || diff.provenance.contains(kServer) ||
        is_imported(diff.provenance)) {
        return build_name(diff.provenance) + ", " + baseline;
    }
    std::string machine = field(diff.provenance, "cpu");
    for (const auto& [name, words] : {std::pair{"cpu_variant", " as "},
                                      {"device", " with "},
                                      {"driver", ", driver "},
                                      {"runner", ", through "}}) {
        machine += diff.provenance.contains(name) ? words + diff.provenance.at(name) : "";
    }
    if (diff.source_change && diff.provenance.contains("cmake")) {
        machine += ", built with " + diff.provenance.at("cmake");
    }
    for (const OtherCpu& cpu : diff.cpus) {
        machine += fmt::format(", {}{}", cpu.emulated ? "emulated " : "", cpu.name);
    }
    return fmt::format("{}, {}, on {}{}", build_name(diff.provenance), baseline, machine,
                       with_signature ? "; signature " + diff.signature : "");
}

std::string protocol_line(const Fields& protocol) {
    if (field_of(protocol, "model") == kUnverified) {
        return as_stated(protocol);
    }
    if (protocol.contains("images")) {
        return fmt::format("{} images on {}; model {}", field(protocol, "images"),
                           field(protocol, "device"), field(protocol, "model", 8));
    }
    if (field_of(protocol, "device") == kServer) {
        return fmt::format(
            "{} replies to {} prompts, scored by the server's {}; model {}, corpus {}",
            field(protocol, "chunks"), field(protocol, "route"), field(protocol, "scoring"),
            field(protocol, "model", 8), field(protocol, "corpus", 8));
    }
    const auto unless = [&](const char* name, const char* usual, const char* form) {
        const std::string text = field_of(protocol, name);
        return text.empty() || text == usual ? "" : fmt::format(fmt::runtime(form), text);
    };
    return fmt::format("{} {} {} tokens on {}{}{}{}, {} reference; model {}, corpus {}, imatrix {}",
                       field(protocol, protocol.contains("passages") ? "passages" : "chunks"),
                       protocol.contains("passages")        ? "passages of up to"
                       : protocol.contains("chat_template") ? "conversations of up to"
                                                            : "chunks of",
                       field(protocol, "context"), field(protocol, "device"),
                       unless("kv_types", "f16", ", {} KV cache"),
                       unless("flash_attention", "off", ", flash attention {}"),
                       unless("env", "", ", with {}") + unless("flags", "", ", with {}") +
                           unless("overrides", "", ", overrides {}") +
                           unless("parse_special", "", ", special tokens parsed"),
                       field(protocol, "reference", 19), field(protocol, "model", 8),
                       field(protocol, "corpus", 8), field(protocol, "imatrix", 8));
}

std::vector<std::string> explanation_lines(const Explanation& explanation) {
    const auto& [id, cause, summary, loss, divergence, tensors, tokens, kinds, layers] =
        explanation;
    // With nothing to blame, the answer is what the loss itself comes from.
    const bool of_format = cause == "none" && loss.contains("format") && loss.at("total") > 0;
    Cells lines{of_format ? fmt::format("{}: the format causes {:.0f}% of its loss; {}", id,
                                        100 * std::min(1.0, loss.at("format") / loss.at("total")),
                                        summary)
                          : fmt::format("{}: cause: {}. {}", id, cause, summary)};
    if (loss.contains("format")) {
        lines.push_back(
            fmt::format("  mean KLD {:.4g}: the format costs {:.4g}, the kernels add {:.2g}",
                        loss.at("total"), loss.at("format"), loss.at("kernels")));
    }
    if (!divergence.tensor.empty()) {
        lines.push_back(
            fmt::format("  activations first differ {}at {}: {}",
                        divergence.layer < 0 ? "" : fmt::format("in layer {}, ", divergence.layer),
                        divergence.tensor, divergence.operation));
    }
    for (const Suspect& suspect : tensors) {
        lines.push_back(
            fmt::format("  tensor {}: {}{}", suspect.tensor, suspect.note,
                        suspect.kld != 0 ? fmt::format(", KLD {:+.2g}", suspect.kld) : ""));
    }
    for (const auto& [label, parts] : {std::pair{"kind", &kinds}, {"layer", &layers}}) {
        for (const LossPart& part : *parts) {
            lines.push_back(
                fmt::format("  {} {}: {}{:.1f}% of the weights' squared error{}", label, part.name,
                            part.kld ? fmt::format("KLD {:.2g} by itself, ", *part.kld) : "",
                            100 * part.error_share,
                            part.kld && part.mib_to_spend > 0
                                ? fmt::format("; more bits gain {:.2g} for each MiB",
                                              *part.kld / part.mib_to_spend)
                                : ""));
        }
    }
    for (const WorstToken& token : tokens) {
        lines.push_back(fmt::format(
            "  token {} of chunk {}: KLD {:.3g} after {:?}; top {:?}, reference {:?}",
            token.position, token.chunk, token.kld, token.context, token.top, token.reference_top));
    }
    return lines;
}

std::vector<std::string> all_warnings(const Diff& diff, bool brief) {
    std::map<std::string, Cells> by_text;
    for (const JudgedCase& judged : diff.cases) {
        if (!judged.result.warning.empty() &&
            !(brief && judged.before && judged.before->warning == judged.result.warning)) {
            by_text[judged.result.warning].push_back(judged.result.id);
        }
    }
    std::vector<std::string> warnings = diff.warnings;
    // A model's heading has these, and the other suites have no heading.
    for (const auto& [scope, protocol] : diff.protocols) {
        if (scope.family() != Family::models &&
            (protocol.contains("env") ||
             (protocol.contains("device") && protocol.at("device") != "cpu"))) {
            warnings.push_back(
                fmt::format("{} ran{}{}", scope,
                            protocol.contains("device") ? " on " + protocol.at("device") : "",
                            protocol.contains("env") ? " with " + protocol.at("env") : ""));
        }
    }
    for (const auto& [text, ids] : by_text) {
        warnings.push_back(fmt::format("{}: {}", first_few(ids, 6), text));
    }
    return warnings;
}

}  // namespace quantgate
