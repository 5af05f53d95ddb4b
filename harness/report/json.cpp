#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "harness/report/digest.h"
#include "harness/report/history_report.h"
#include "harness/report/report.h"

namespace quantgate {

void to_json(nlohmann::ordered_json& json, const CaseId& id) {
    json = id.str();
}

namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportFormat = 1;

std::string dump(const Json& report) {
    // A build's last words need not be UTF-8.
    std::string text = report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
    // JSON may hold C1 controls as they are, and a terminal would obey them.
    for (size_t at = 0; (at = text.find('\xc2', at)) != std::string::npos; ++at) {
        if (const auto code = static_cast<unsigned char>(text[at + 1]); code < 0xa0) {
            text = replace_all(text, text.substr(at, 2), fmt::format("\\u{:04x}", code));
        }
    }
    return text;
}

Json case_json(const JudgedCase& judged) {
    const Result& result = judged.result;
    Json json{
        {"id", result.id},         {"type", result.type},     {"outcome", name_of(judged.outcome)},
        {"detail", judged.detail}, {"replay", judged.replay}, {"metrics", columns_of(result)},
        {"sha256", result.hashes}};
    for (const auto& [name, text] : Fields{{"cause", result.cause},
                                           {"warning", result.warning},
                                           {"cpu", judged.result.id.cpu()}}) {
        if (!text.empty()) {
            json[name] = text;
        }
    }
    if (judged.expected) {
        json["expected"] = true;
    }
    if (judged.undecided) {
        json["undecided"] = true;
    }
    if (judged.before && judged.outcome != Outcome::identical) {
        json["before"] = columns_of(*judged.before);
        json["change"] = columns_of(judged.change);
    }
    for (const auto& [name, tensor] : result.tensors) {
        Json& entry = json["tensors"][name] = {
            {"type", tensor.type}, {"sha256", tensor.sha256}, {"error", tensor.error}};
        if (judged.before && judged.before->tensors.contains(name) &&
            judged.before->tensors.at(name) != tensor) {
            const TensorRecord& old = judged.before->tensors.at(name);
            entry["before"] = {{"type", old.type}, {"sha256", old.sha256}, {"error", old.error}};
        }
    }
    return json;
}

Json facts_json(const std::vector<Fact>& facts) {
    Json list = Json::array();
    std::ranges::transform(facts, std::back_inserter(list), &Fact::text);
    return list;
}

Json event_json(const Event& event, const std::string& folder) {
    Json json{{"id", event.id},
              {"state", name_of(event.state)},
              {"about", name_of(event.about)},
              {"direction", name_of(event.unresolved() ? Direction::unresolved : Direction::worse)},
              {"subject", event.subjects.front()},
              {"subjects", event.subjects},
              {"text", event.title()},
              {"evidence", facts_json(event.facts)},
              {"cases", Json::array()},
              {"expected", event.state == State::accepted},
              {"run", event.began.name},
              {"drift", event.drift},
              {"markdown", event_markdown(event, folder)}};
    for (const auto& [id, loss] : event.losses) {
        json["cases"].push_back(id);
    }
    for (const auto& [name, text] : Fields{
             {"since", event.since.name},
             {"ended", event.ended.name},
             {"commits", event.has_range() ? event.since.commit + ".." + event.began.commit : ""},
             {"commit", event.remark.commit},
             {"reason", event.remark.reason}}) {
        if (!text.empty()) {
            json[name] = text;
        }
    }
    if (event.seed()) {
        json["seed"] = *event.seed();
    }
    return json;
}

Json findings_json(const std::vector<Finding>& findings) {
    Json list = Json::array();
    for (const Finding& finding : findings) {
        Json& one = list.emplace_back(Json{{"about", name_of(finding.about)},
                                           {"direction", name_of(finding.direction)},
                                           {"subject", finding.subjects.front()},
                                           {"subjects", finding.subjects},
                                           {"text", finding.title() + ": " + finding.text},
                                           {"evidence", facts_json(finding.facts)},
                                           {"cases", Json::array()},
                                           {"fails", finding.fails()},
                                           {"expected", finding.expected()}});
        for (const JudgedCase* judged : finding.cases) {
            one["cases"].push_back(judged->result.id);
        }
    }
    return list;
}

Json unchecked_json(const std::vector<Unchecked>& unchecked) {
    Json list = Json::array();
    constexpr std::array kEffects = {"blocking", "worth knowing", "not applicable"};
    for (const auto& [id, why, effect, expected] : unchecked) {
        list.push_back({{"id", id},
                        {"why", why.text()},
                        {"effect", kEffects.at(static_cast<size_t>(effect))},
                        {"expected", expected}});
    }
    return list;
}

Json explanation_json(const Explanation& e) {
    Json json{{"id", e.id},
              {"cause", e.cause},
              {"summary", e.summary},
              {"loss", e.loss},
              {"parting", nullptr},
              {"tensors", Json::array()},
              {"tokens", Json::array()}};
    if (!e.divergence.tensor.empty()) {
        json["parting"] = {{"tensor", e.divergence.tensor},
                           {"layer", e.divergence.layer},
                           {"operation", e.divergence.operation}};
    }
    for (const Suspect& s : e.tensors) {
        json["tensors"].push_back({{"tensor", s.tensor}, {"note", s.note}, {"kld", s.kld}});
    }
    for (const auto& [field, parts] : {std::pair{"kinds", &e.kinds}, {"layers", &e.layers}}) {
        for (const LossPart& part : *parts) {
            json[field].push_back(
                {{"name", part.name},
                 {"error_share", part.error_share},
                 {"kld_per_mib",
                  part.kld && part.mib_to_spend > 0 ? Json(*part.kld / part.mib_to_spend) : Json()},
                 {"kld", part.kld ? Json(*part.kld) : Json()}});
        }
    }
    for (const WorstToken& t : e.tokens) {
        json["tokens"].push_back({{"chunk", t.chunk},
                                  {"position", t.position},
                                  {"kld", t.kld},
                                  {"context", t.context},
                                  {"reference_top", t.reference_top},
                                  {"top", t.top}});
    }
    return json;
}

Json change_json(const SourceChange& change) {
    Json json{{"files", Json::array()},
              {"other_code", Json::array()},
              {"unrelated", change.unrelated},
              {"remedy", change.remedy()}};
    for (const ChangedFile& file : change.files) {
        if (!file.uncounted.empty()) {
            json["other_code"].push_back(file.path);
            continue;
        }
        std::set<int> not_compiled;
        std::map<std::string, Lines> by_reason;
        for (const auto& [why, lines] : file.not_compiled) {
            by_reason[why.text()] = lines;
            not_compiled.insert(lines.begin(), lines.end());
        }
        json["files"].push_back({{"path", file.path},
                                 {"executed", file.executed},
                                 {"not_executed", file.not_executed},
                                 {"not_compiled", not_compiled},
                                 {"why_not_compiled", by_reason},
                                 {"not_traced", file.not_traced},
                                 {"executed_on", file.executed_on}});
    }
    return json;
}

Json bisection_json(const Bisection& found) {
    Json json{{"drift", found.drift},
              {"commits", found.commits},
              {"measured", found.measured},
              {"moves", Json::array()},
              {"skipped", Json::array()}};
    for (const auto& [commit, id, detail] : found.moves) {
        json["moves"].push_back(
            {{"commit", commit.id}, {"subject", commit.subject}, {"id", id}, {"detail", detail}});
    }
    for (const Commit& commit : found.skipped) {
        json["skipped"].push_back(commit.id);
    }
    return json;
}

}  // namespace

std::string json_report(const Diff& diff) {
    const std::vector<Finding> findings = findings_of(diff);
    Json report{
        {"format", kReportFormat},
        {"verdict", name_of(diff.decision())},
        {"summary", summary_of(diff, findings)},
        {"findings", findings_json(findings)},
        {"signature", diff.signature},
        {"provenance", diff.provenance},
        {"baseline_provenance", diff.baseline_provenance},
        {"protocols", std::map<std::string, Fields>(diff.protocols.begin(), diff.protocols.end())},
        {"warnings", diff.warnings},
        {"unchecked", unchecked_json(diff.unchecked)},
        {"cases", Json::array()}};
    for (const JudgedCase& judged : diff.cases) {
        Json& one = report["cases"].emplace_back(case_json(judged));
        if (const auto rank = diff.ranks.find(judged.result.id); rank != diff.ranks.end()) {
            const auto& [place, ties, beaten_by] = rank->second;
            one["rank"] = {{"place", place},
                           {"ties", ties},
                           {"beaten_by_smaller", beaten_by ? Json(*beaten_by) : Json()}};
        }
        if (const auto cost = diff.costs.find(judged.result.id); cost != diff.costs.end()) {
            one["cost"] = columns_of(cost->second);
            one["cost"]["against"] = judged.result.id.in_plain_setting();
        }
    }
    if (!diff.inconclusive().empty()) {
        report["error"] = diff.inconclusive();
    }
    if (diff.source_change) {
        report["source_change"] = change_json(*diff.source_change);
    }
    for (const auto& [name, emulated, sets] : diff.cpus) {
        report["cpus"].push_back(
            {{"name", name}, {"emulated", emulated}, {"instruction_sets", sets}});
    }
    if (diff.bisection) {
        const std::string& commit = diff.bisection->first_bad.id;
        report["first_bad_commit"] = commit.empty() ? Json() : Json(commit);
        report["bisection"] = bisection_json(*diff.bisection);
    }
    if (diff.explanation) {
        report["explanation"] = explanation_json(*diff.explanation);
    }
    return dump(report);
}

std::string benchmark_report(const Diff& diff) {
    Json report{{"context",
                 {{"date", field_of(diff.provenance, "date")},
                  {"executable", "quantgate"},
                  {"build", build_name(diff.provenance)},
                  {"cpu", field_of(diff.provenance, "cpu")}}},
                {"benchmarks", Json::array()}};
    for (const JudgedCase& judged : diff.cases) {
        const Rates& rates = judged.result.as<Rates>();
        for (const auto& [side, rate] :
             {std::pair{"before/", rates.before_per_second},
              {rates.before_per_second ? "after/" : "", rates.per_second}}) {
            if (rate) {
                const std::string name = side + judged.result.id.str();
                const double microseconds = 1e12 / *rate;  // for a million items
                report["benchmarks"].push_back({{"name", name},
                                                {"run_name", name},
                                                {"run_type", "iteration"},
                                                {"repetitions", 1},
                                                {"repetition_index", 0},
                                                {"threads", 1},
                                                {"iterations", 1},
                                                {"real_time", microseconds},
                                                {"cpu_time", microseconds},
                                                {"time_unit", "us"},
                                                {"items_per_second", *rate}});
            }
        }
    }
    return dump(report);
}

std::string json_error(const std::string& message) {
    return dump({{"format", kReportFormat},
                 {"verdict", "error"},
                 {"error", message},
                 {"summary", "No verdict. " + message},
                 {"findings", Json::array()},
                 {"unchecked", Json::array()},
                 {"cases", Json::array()}});
}

std::string history_json(const History& history, const std::string& folder) {
    const Diff verdict = history.verdict();
    std::vector<Unchecked> gaps = verdict.unchecked;
    for (const auto& [id, gap] : history.undecided) {
        gaps.push_back(gap);
    }
    Json report{{"format", kReportFormat},
                {"verdict", name_of(verdict.decision())},
                {"summary", history_summary(history)},
                {"runs", Json::array()},
                {"events", Json::array()},
                {"moves", Json::array()},
                {"trends", Json::object()},
                {"notes", history.notes},
                {"unchecked", unchecked_json(gaps)}};
    if (!verdict.inconclusive().empty()) {
        report["error"] = verdict.inconclusive();
    }
    for (const Night& night : history.nights) {
        report["runs"].push_back(night.name);
    }
    for (const Event& event : history.events) {
        report["events"].push_back(event_json(event, folder));
    }
    for (const Move& move : history.moves) {
        Json& one = report["moves"].emplace_back(Json{{"id", move.id},
                                                      {"run", move.run.name},
                                                      {"since", move.since.name},
                                                      {"outcome", name_of(move.outcome)},
                                                      {"drift", move.drift},
                                                      {"detail", move.detail}});
        if (spans_commits(move.since, move.run)) {
            one["commits"] = move.since.commit + ".." + move.run.commit;
            if (move.fails) {
                one["bisect"] = bisect_line(move.since, move.run, {move.id});
            }
        }
    }
    for (const auto& [id, trend] : history.trends) {
        report["trends"][id.str()] = {{"figure", trend.figure}, {"values", trend.values}};
    }
    return dump(report);
}

}  // namespace quantgate
