#include "harness/judge/pairing.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace quantgate {
namespace {

std::string file_of(const Run& run, const CaseId& id) {
    return id.part().empty() ? field_of(run.provenance, fact_name("file", id)) : "";
}

/// The case before of a file with the same name, or else with the same tensors.
const Result* twin_of(const Result& result, const Run& before, const Run& after) {
    const Result* found = nullptr;
    for (const auto& [id, old] : before.results) {
        if (id.scope() != result.id.scope() || file_of(before, id).empty()) {
            continue;
        }
        if (file_of(before, id) == file_of(after, result.id)) {
            return &old;
        }
        const std::string tensors = field_of(old.hashes, "tensors");
        if (!after.results.contains(id) && !tensors.empty() &&
            tensors == field_of(result.hashes, "tensors")) {
            found = &old;
        }
    }
    return found;
}

double bits_of(const Result& result) {
    return result.scores().bits_per_weight.value_or(0);
}

bool is_on_the_curve(const Result& result) {
    return result.kind == Kind::score && result.status == Status::ok && !result.id.is_variation() &&
           !result.chunks.empty() && bits_of(result) > 0 && bits_of(result) < 16;
}

/// KLD falls by a factor for each bit.
Result between(const Result& smaller, const Result& larger, const Result& after) {
    const double share = (bits_of(after) - bits_of(smaller)) / (bits_of(larger) - bits_of(smaller));
    const auto by_factors = [&](double one, double other) {
        return std::pow(one, 1 - share) * std::pow(other, share);
    };
    Result result{.id = after.id, .type = after.type, .margins = after.margins};
    for (size_t i = 0; i < std::min(smaller.chunks.size(), larger.chunks.size()); ++i) {
        const ChunkRecord& one = smaller.chunks[i];
        const ChunkRecord& other = larger.chunks[i];
        result.chunks.push_back({std::lerp(one.nll, other.nll, share),
                                 by_factors(one.kld, other.kld),
                                 1 - by_factors(1 - one.same_top, 1 - other.same_top),
                                 by_factors(one.kld_max, other.kld_max)});
    }
    const auto figure = [&](Figure Scores::*field) {
        return by_factors((smaller.scores().*field).value_or(NAN),
                          (larger.scores().*field).value_or(NAN));
    };
    result.figures = Scores{.ppl = figure(&Scores::ppl),
                            .kld_mean = figure(&Scores::kld_mean),
                            .same_top = figure(&Scores::same_top),
                            .size_bytes = after.scores().size_bytes,
                            .bits_per_weight = bits_of(after)};
    return result;
}

}  // namespace

std::optional<Run> with_new_names(const Run& before, const Run& after) {
    std::map<CaseId, std::string> names;
    for (const auto& [id, result] : after.results) {
        if (const Result* twin = before.results.contains(id) || file_of(after, id).empty()
                                     ? nullptr
                                     : twin_of(result, before, after);
            twin != nullptr && file_of(after, twin->id) != file_of(before, twin->id)) {
            names.emplace(twin->id, id.name());
        }
    }
    if (names.empty()) {
        return std::nullopt;
    }
    Run renamed = before;
    renamed.results.clear();
    for (auto [id, result] : before.results) {
        if (const auto name = names.find(id.scope().in_plain_setting() / id.name());
            name != names.end()) {
            result.id = id.scope() / name->second / id.part();
        }
        renamed.results[result.id] = result;
    }
    return renamed;
}

std::vector<std::string> move_to_equal_size(Run& before, const Run& after) {
    std::map<CaseId, std::map<double, Result>> curves;
    for (const auto& [id, old] : before.results) {
        if (is_on_the_curve(old)) {
            Result& best = curves[id.scope()].try_emplace(bits_of(old), old).first->second;
            best = old.scores().kld_mean < best.scores().kld_mean ? old : best;
        }
    }
    // Only the files that no smaller one beats stand for their size.
    for (auto& [scope, curve] : curves) {
        Figure least = INFINITY;
        std::erase_if(curve, [&](const auto& point) {
            const Figure kld = point.second.scores().kld_mean;
            return std::exchange(least, std::min(least, kld)) <= kld;
        });
    }
    std::vector<std::string> outside;
    for (const auto& [id, result] : after.results) {
        const auto old = before.results.find(id);
        if (!is_on_the_curve(result) ||
            (old != before.results.end() && bits_of(old->second) == bits_of(result))) {
            continue;
        }
        const std::map<double, Result>& curve = curves[id.scope()];
        if (const auto larger = curve.lower_bound(bits_of(result));
            larger == curve.end() || larger == curve.begin()) {
            outside.push_back(id);
        } else {
            before.results[id] = between(std::prev(larger)->second, larger->second, result);
        }
    }
    return outside;
}

}  // namespace quantgate
