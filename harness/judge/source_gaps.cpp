#include "harness/judge/source_gaps.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// Each takes a few seconds.
constexpr size_t kMostTypesTimed = 3;
constexpr size_t kMostPresetsTimed = 4;

bool moved(const JudgedCase& judged) {
    return judged.outcome <= Outcome::changed && judged.result.kind != Kind::speed;
}

/// The presets of the model that has the most of them, smallest first.
std::vector<const JudgedCase*> presets_by_size(const Evidence& evidence) {
    std::vector<const JudgedCase*> most;
    for (const auto& [scope, protocol] : evidence.protocols) {
        std::vector<const JudgedCase*> own;
        for (const JudgedCase& judged : evidence.cases_of(scope)) {
            if (judged.result.kind == Kind::score && judged.result.status == Status::ok &&
                !judged.result.id.is_variation()) {
                own.push_back(&judged);
            }
        }
        most = own.size() > most.size() ? own : most;
    }
    std::ranges::stable_sort(
        most, {}, [](const JudgedCase* c) { return c->result.scores().bits_per_weight; });
    return most;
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

std::vector<std::string> timings_for(const Evidence& evidence, const SourceChange& change,
                                     bool with_models) {
    std::set<std::string> works;
    for (const ChangedFile& file : change.files) {
        if (file.executed.empty() && file.not_traced.empty()) {
            continue;
        }
        if (file.has_quantizers()) {
            works.insert("quantize");
        } else if (file.path.starts_with("ggml/")) {
            works.insert({"matvec", "matmul"});
        }
    }
    std::vector<std::string> types = change.types;
    for (const JudgedCase& judged : evidence.cases) {
        const Result& result = judged.result;
        if ((result.kind == Kind::quantizer ||
             (result.kind == Kind::kernel && result.id.name().ends_with("matmul"))) &&
            moved(judged) && change.types.empty() && std::ranges::count(types, result.type) == 0) {
            types.push_back(result.type);
        }
    }
    types.resize(std::min(types.size(), kMostTypesTimed));
    std::vector<std::string> filters;
    for (const std::string& type : types) {
        for (const std::string& work : works) {
            filters.push_back(CaseId(Family::speed, type, work));
        }
    }
    const std::vector<const JudgedCase*> presets = presets_by_size(evidence);
    const auto any_new = [](std::span<const JudgedCase* const> cases) {
        return std::ranges::count(cases, Outcome::fresh, &JudgedCase::outcome) > 0;
    };
    for (size_t i = 0, named = 0; i < presets.size(); ++i) {
        const Result& result = presets[i]->result;
        const size_t first = i - std::min<size_t>(i, kNeighbours);
        const auto near = std::span(presets).subspan(
            first, std::min(i + kNeighbours + 1, presets.size()) - first);
        const bool of_a_type = std::ranges::any_of(types, [&](const std::string& type) {
            return lower(result.type).starts_with(lower(type));
        });
        if (any_new(near) || (result.type == "F16" && any_new(presets)) ||
            (with_models && (of_a_type || (types.empty() && moved(*presets[i]))) &&
             ++named <= kMostPresetsTimed)) {
            filters.push_back(result.id.timed("*"));
        }
    }
    return filters;
}

}  // namespace quantgate
