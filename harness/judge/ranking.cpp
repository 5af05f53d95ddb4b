#include "harness/judge/ranking.h"

#include <algorithm>
#include <cmath>

#include "base/table.h"
#include "harness/judge/judge.h"
#include "harness/record/served.h"

namespace quantgate {
namespace {

/// On each side, for one pair: intervals hold 99%.
constexpr double kPairAlpha = 0.005;

/// Every pair is tested.
constexpr size_t kMostRanked = 200;

bool has_chunks(const Result& result) {
    return result.status == Status::ok && result.kind != Kind::likeness && result.chunks.size() > 1;
}

/// How many chunks the figures of both cover.
size_t shared_chunks(const Evidence& evidence, const Result& one, const Result& other) {
    const auto had = static_cast<double>(std::min(one.chunks.size(), other.chunks.size()));
    const auto stated = parse_number(field_of(evidence.protocols.at(one.id.scope()), "chunks"));
    return static_cast<size_t>(std::clamp(stated.value_or(had), 2.0, had));
}

bool both_have_kld(const Result& one, const Result& other) {
    return one.scores().kld_mean && other.scores().kld_mean;
}

Figure loss_of(const Result& file, bool kld) {
    return kld ? file.scores().kld_mean : file.scores().ppl;
}

LossChange cost_of(const Evidence& evidence, const Result& plain, const Result& cell) {
    const size_t count = shared_chunks(evidence, plain, cell);
    const bool kld = both_have_kld(plain, cell);
    const auto field = kld ? &ChunkRecord::kld : &ChunkRecord::nll;
    const std::vector<double> before = plain.per_chunk(field, count);
    return {within(paired_difference(before, cell.per_chunk(field, count), kPairAlpha),
                   kld ? -mean(before) : -HUGE_VAL, INFINITY),
            kld ? Figure(mean(before)) : Figure(),
            cell.margin(kld ? Margin::kld_floor : Margin::ppl)};
}

/// Chunks differ in KLD by factors, so the test is on its logarithm.
bool beats(const Evidence& evidence, const Result& one, const Result& other) {
    const bool kld = both_have_kld(one, other);
    const auto losses = [&, count = shared_chunks(evidence, one, other)](const Result& file) {
        std::vector<double> values =
            file.per_chunk(kld ? &ChunkRecord::kld : &ChunkRecord::nll, count);
        for (double& loss : values) {
            loss = kld ? std::log(std::max(loss, file.margin(Margin::kld_floor))) : loss;
        }
        return values;
    };
    return loss_of(one, kld).value_or(NAN) < loss_of(other, kld).value_or(NAN) &&
           paired_difference(losses(one), losses(other), kPairAlpha).low > 0;
}

/// The best file that has no place yet shares the next one with those after it that it does not
/// beat.
void rank(std::vector<const Result*> files, Evidence& evidence) {
    const bool kld =
        std::ranges::all_of(files, [](const Result* file) { return both_have_kld(*file, *file); });
    std::ranges::stable_sort(
        files, {}, [&](const Result* file) { return loss_of(*file, kld).value_or(INFINITY); });
    for (auto first = files.begin(); first != files.end();) {
        const auto end = std::find_if(first, files.end(), [&](const Result* file) {
            return beats(evidence, **first, *file);
        });
        for (const Result* file : std::span(first, end)) {
            Rank& own = evidence.ranks[file->id];
            own.place = 1 + static_cast<int>(first - files.begin());
            for (const Result* other : std::span(first, end)) {
                own.ties.insert(own.ties.end(), other != file ? 1 : 0, other->id);
            }
        }
        first = end;
    }
}

void flag_the_beaten(const std::vector<const Result*>& files, Evidence& evidence) {
    const auto size = [](const Result* file) {
        return file->scores().size_bytes.value_or(file->scores().bits_per_weight.value_or(NAN));
    };
    for (const Result* file : files) {
        double smallest = size(file);
        for (const Result* other : files) {
            if (size(other) < smallest && beats(evidence, *other, *file)) {
                evidence.ranks[file->id].beaten_by = other->id;
                smallest = size(other);
            }
        }
    }
}

}  // namespace

void compare_within(Evidence& evidence) {
    std::map<std::string, std::vector<const Result*>> models;
    for (const JudgedCase& judged : evidence.cases) {
        const Result& result = judged.result;
        if (!has_chunks(result) || !evidence.protocols.contains(result.id.scope())) {
            continue;
        }
        if (const CaseId plain = result.id.in_plain_setting(); plain != result.id) {
            if (const JudgedCase* twin = evidence.find(plain);
                twin != nullptr && has_chunks(twin->result)) {
                evidence.costs[result.id] = cost_of(evidence, twin->result, result);
            }
        } else if (field_of(evidence.protocols.at(result.id.scope()), "scoring") != kByChoices &&
                   result.type != kReference && !result.id.is_cache_case()) {
            models[result.id.scope()].push_back(&result);
        }
    }
    for (const auto& [scope, files] : models) {
        if (files.size() > kMostRanked) {
            evidence.warnings.push_back(
                fmt::format("{}: its {} files are not ranked, as the limit is {}", scope,
                            files.size(), kMostRanked));
        } else if (files.size() > 1) {
            rank(files, evidence);
            flag_the_beaten(files, evidence);
        }
    }
}

}  // namespace quantgate
