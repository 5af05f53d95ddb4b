#include "harness/judge/source_gaps.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// Each takes about five seconds.
constexpr size_t kMostTimed = 8;

bool moved(const JudgedCase& judged) {
    return judged.outcome <= Outcome::changed && judged.result.kind != Kind::speed;
}

void add_new_presets(const Evidence& evidence, std::set<std::string>& types) {
    std::vector<const JudgedCase*> cases;
    for (const JudgedCase& judged : evidence.cases) {
        if (judged.result.scores().bits_per_weight && !judged.result.id.is_variation() &&
            (cases.empty() || judged.result.id.scope() == cases.front()->result.id.scope())) {
            cases.push_back(&judged);
        }
    }
    std::ranges::stable_sort(
        cases, {}, [](const JudgedCase* c) { return *c->result.scores().bits_per_weight; });
    for (int i = 0; i < std::ssize(cases); ++i) {
        for (int near = std::max(i - kNeighbours, 0);
             cases[i]->outcome == Outcome::fresh && near <= i + kNeighbours &&
             near < std::ssize(cases);
             ++near) {
            types.insert(lower(cases[near]->result.type));
        }
    }
}

}  // namespace

std::string line_ranges(const Lines& lines) {
    return first_few(ranges_of({lines.begin(), lines.end()}), 40);
}

std::vector<Unchecked> gaps_in_change(const Evidence& evidence) {
    if (!evidence.source_change) {
        return {};
    }
    const std::vector<ChangedFile>& files = evidence.source_change->files;
    // Code that is switched off shows only in the results, and only if no other file explains them.
    const bool explains_results = std::ranges::count(files, true, &ChangedFile::built) == 1 &&
                                  std::ranges::any_of(evidence.cases, [](const JudgedCase& c) {
                                      return moved(c) && c.before;
                                  });
    std::vector<Unchecked> gaps;
    for (const ChangedFile& file : files) {
        std::vector<std::string> reasons(file.uncounted.empty() ? 0 : 1, file.uncounted);
        const auto gap = [&](const Lines& lines, const char* kind, const std::string& why) {
            if (!lines.empty()) {
                gaps.push_back(
                    {file.path + ":" + line_ranges(lines), {kind, why}, Effect::worth_knowing});
                reasons.push_back(why);
            }
        };
        gap(file.not_executed, "not executed", "no case runs these changed lines");
        for (const auto& [why, lines] : file.not_compiled) {
            gap(lines, "not compiled", why.text());
        }
        gap(file.not_traced, "not traced", "the cases ran on its device, which counts no lines");
        if (file.executed.empty() && !(file.built && explains_results)) {
            gaps.push_back({file.path,
                            {"none of its change ran",
                             fmt::format("{}{}{}", first_few(reasons, 2),
                                         file.remedy.empty() ? "" : ". ", file.remedy)}});
        }
    }
    return gaps;
}

std::set<std::string> types_to_time(const Evidence& evidence, const SourceChange& change) {
    std::vector<const JudgedCase*> cases;
    for (const JudgedCase& judged : evidence.cases) {
        cases.push_back(&judged);
    }
    std::ranges::stable_sort(cases, std::greater(), [](const JudgedCase* c) {
        return std::abs(c->change.kld_in_margins());
    });
    std::set<std::string> types;
    const auto add = [&](const auto& wanted) {
        for (const JudgedCase* judged : cases) {
            if (types.size() < kMostTimed && judged->result.status == Status::ok &&
                judged->result.kind != Kind::file && wanted(*judged)) {
                types.insert(lower(judged->result.type));
            }
        }
    };
    const auto of_types = [](const std::vector<std::string>& names) {
        return [&names](const JudgedCase& c) {
            return std::ranges::any_of(names, [&](const std::string& name) {
                return lower(c.result.type).starts_with(lower(name));
            });
        };
    };
    add(of_types(change.types));
    add(moved);
    if (const std::vector<std::string> usual{"Q4_0", "Q4_K_M", "Q8_0"}; types.empty()) {
        add(of_types(usual));
    }
    add_new_presets(evidence, types);
    return types;
}

}  // namespace quantgate
