#include <algorithm>
#include <cmath>
#include <regex>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/findings/causes.h"

namespace quantgate {
namespace {

/// More subjects than this with the same text are likely to have one cause.
constexpr size_t kMostApart = 2;

Findings merged(const Findings& apart) {
    Findings all;
    std::map<std::string, size_t> places;
    for (const Finding& finding : apart) {
        const auto alike = [&](const Finding& other) {
            return other.text == finding.text && other.label() == finding.label();
        };
        const auto count = static_cast<size_t>(std::ranges::count_if(apart, alike));
        const auto [place, first] = places.emplace(finding.label() + finding.text, all.size());
        if (first || count <= kMostApart || finding.of_a_new_preset) {
            all.push_back(finding);
            continue;
        }
        Finding& whole = all[place->second];
        whole.clause.clear();
        std::ranges::copy(finding.subjects, std::back_inserter(whole.subjects));
        std::ranges::copy(finding.cases, std::back_inserter(whole.cases));
        if (!finding.facts.empty() && finding.facts.front().change) {
            whole.facts.emplace_back(finding.facts.front()).name.insert(0, finding.title() + " ");
        } else if (is_of_a_file(finding)) {
            whole.facts.push_back(finding.facts.at(0));
        }
    }
    return all;
}

void add_extent(Finding& finding) {
    std::map<Family, int> counts;
    for (const JudgedCase* judged : finding.cases) {
        if (is_lost(*judged)) {
            ++counts[judged->result.id.family()];
        }
    }
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [family, count] : counts) {
        parts.push_back(fmt::format("{} in {}", count, name_of(family)));
    }
    if (parts.size() > 1 || (parts.size() == 1 && counts.begin()->second > 1)) {
        finding.facts.push_back({"cases", first_few(parts, 8)});
    }
}

std::string opening_of(const Diff& diff, const Findings& findings) {
    const auto failures = std::ranges::count_if(findings, &Finding::fails);
    const bool compared = !diff.baseline_provenance.empty();
    const char* noun = compared ? "regression" : "failure";
    if (diff.decision() == Decision::no_verdict) {
        return "No verdict.";
    }
    if (failures > 0) {
        return failures == 1 ? fmt::format("One {}.", noun)
                             : fmt::format("{} {}s.", failures, noun);
    }
    return std::ranges::any_of(findings, &Finding::expected) ? "No regressions but those expected."
           : compared                                        ? "No regressions."
                                                             : "No new faults.";
}

std::string what_else(const Diff& diff) {
    if (diff.decision() == Decision::no_verdict) {
        const auto gap = std::ranges::find(diff.unchecked, Effect::blocking, &Unchecked::effect);
        return gap == diff.unchecked.end() ? "Nothing could be judged."
               : gap->id == kWholeRun      ? "The run cannot be judged as a whole."
                                           : fmt::format("For {}, {}.", gap->id, gap->why.topic);
    }
    const auto any = [&](Outcome outcome) {
        return std::ranges::count(diff.cases, outcome, &JudgedCase::outcome) > 0;
    };
    return diff.grounds == Grounds::no_code
               ? "The change touches nothing that makes or runs a file."
           : diff.baseline_provenance.empty() ? "There is no baseline to compare with."
           : any(Outcome::changed)   ? "Some results moved, by no more than noise or the margins."
           : any(Outcome::identical) ? "Every result that was compared is identical."
                                     : "Nothing was compared.";
}

}  // namespace

std::string Fact::text() const {
    return std::string(trim(one_line(fmt::format("{} {} {}", name, value, remark))));
}

bool Finding::fails() const {
    return std::ranges::any_of(cases, &JudgedCase::fails);
}

bool Finding::expected() const {
    return !fails() && std::ranges::any_of(cases, &JudgedCase::expected);
}

std::string Finding::label() const {
    Outcome worst = Outcome::identical;
    for (const JudgedCase* judged : cases) {
        worst = judged->fails ? std::min(worst, judged->outcome) : worst;
    }
    return fails()           ? std::string(name_of(worst))
           : expected()      ? "expected"
           : of_a_new_preset ? "new"
                             : name_of(direction);
}

std::string Finding::title() const {
    std::vector<std::string> names;
    std::ranges::transform(subjects, std::back_inserter(names), type_name);
    return first_few(names, 3);
}

std::string name_of(About about) {
    return std::array{"correctness", "quality", "size", "speed"}.at(static_cast<size_t>(about));
}

std::string name_of(Direction direction) {
    return std::array{"worse", "better", "unresolved"}.at(static_cast<size_t>(direction));
}

std::map<std::string, Cases> take_by(Cases& cases,
                                     const std::function<std::string(const JudgedCase&)>& key_of) {
    std::map<std::string, Cases> taken;
    std::erase_if(cases, [&](const JudgedCase* judged) {
        const std::string key = key_of(*judged);
        if (!key.empty()) {
            taken[key].push_back(judged);
        }
        return !key.empty();
    });
    return taken;
}

std::string type_name(const std::string& name) {
    static const std::regex type(R"((i?q|tq|b?f|[mn][xv]fp)\d\w{0,16})");
    std::string shown = name;
    if (name.size() < 32 && std::regex_match(name, type)) {
        std::ranges::transform(name, shown.begin(), [](char c) { return std::toupper(c); });
    }
    return shown;
}

std::string percent_text(double fraction) {
    return fmt::format("{:+.{}f}%", 100 * fraction, std::abs(fraction) < 0.1 ? 1 : 0);
}

Fact interval_fact(const std::string& name, const Change& change, const std::string& remark) {
    const std::string interval = percent_text(change.low) + " to " + percent_text(change.high);
    const bool significant = change.low > 0 || change.high < 0;
    const bool wide = !(change.high - change.low < 0.1);
    return {name, significant || !wide ? percent_text(change.estimate) : "too noisy to tell",
            fmt::format("({}) {}", interval, remark), significant, change};
}

Findings findings_of(const Diff& diff) {
    Cases cases;
    for (const JudgedCase& judged : diff.cases) {
        if (judged.outcome != Outcome::identical || judged.result.kind == Kind::speed ||
            judged.fails) {
            cases.push_back(&judged);
        }
    }
    Findings all = broken_blocks(cases);
    const auto add = [&](const Findings& more) {
        std::ranges::copy(more, std::back_inserter(all));
    };
    add(changed_mixes(diff, cases));
    add(changed_quantizers(cases));
    add(new_presets(diff, cases));
    add(changed_speeds(cases));
    add(other_failures(cases, all));
    add(improvements(cases));
    all = merged(all);
    std::ranges::for_each(all, add_extent);
    std::ranges::stable_sort(all, {}, [](const Finding& finding) {
        return std::tuple(!finding.fails(), !finding.expected(), finding.about, finding.direction);
    });
    return all;
}

std::string summary_of(const Diff& diff, const Findings& findings) {
    std::vector<std::string> clauses;
    for (const Finding& finding : findings) {
        const bool idle =
            finding.about == About::speed && finding.direction == Direction::unresolved;
        if (!idle && finding.fails() == findings.front().fails()) {
            clauses.push_back(finding.clause.empty() ? finding.text + " for " + finding.title()
                                                     : finding.clause);
        }
    }
    if (clauses.empty() || diff.decision() == Decision::no_verdict) {
        return opening_of(diff, findings) + " " + what_else(diff);
    }
    if (clauses.size() > 1 && findings[0].subjects == findings[1].subjects) {
        clauses[1] = replace_all(clauses[1], "quantizing " + findings[0].title(), "quantizing it");
    }
    std::string sentence = clauses[0] + (clauses.size() > 1 ? ", and " + clauses[1] : "");
    sentence[0] = static_cast<char>(std::toupper(sentence[0]));
    return fmt::format("{} {}.", opening_of(diff, findings), sentence);
}

}  // namespace quantgate
