// Measures the gate's error rates by replaying stored --full runs through it, with their chunks
// resampled. docs/reasons/statistics.md has the results.
//
//   calibrate harmless|swapped FIRST_RUN SECOND_RUN GATES
//   calibrate rise FIRST_RUN SECOND_RUN GATES PERCENT
//
//   calibrate harmless BEFORE AFTER GATES       how many whole gates fail
//   calibrate swapped BEFORE AFTER GATES        the same where neither side is the better, as each
//                                               chunk's two sides change places at random
//   calibrate rise BEFORE AFTER GATES PERCENT   how often such a rise of one preset is found, given
//                                               the chunk-to-chunk noise between these two runs

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "harness/judge/verdict.h"
#include "harness/store/store.h"
#include "quant/random.h"

namespace quantgate {
namespace {

/// The scored cases, without what the statistics do not use.
Run scored_cases(const fs::path& folder) {
    Run run = load_run(folder);
    std::erase_if(run.results, [](const auto& entry) { return entry.second.chunks.empty(); });
    std::erase_if(run.protocols,
                  [](const auto& entry) { return entry.first.family() != Family::models; });
    for (auto& [id, result] : run.results) {
        result.tensors.clear();
        result.figures = {};
    }
    return run;
}

/// Equal seeds draw the same chunks only from as many. A preset that one build lacks is no alarm.
void keep_common_chunks(Run& before, Run& after) {
    std::erase_if(before.results,
                  [&](const auto& entry) { return !after.results.contains(entry.first); });
    for (auto& [id, result] : after.results) {
        if (const auto old = before.results.find(id); old != before.results.end()) {
            const size_t count = std::min(result.chunks.size(), old->second.chunks.size());
            result.chunks.resize(count);
            old->second.chunks.resize(count);
        }
    }
}

/// Draws chunks with replacement: the same ones for all cases of a model, and for equal seeds.
Run resampled(Run run, uint64_t seed) {
    for (auto& [id, result] : run.results) {
        Random random(seed, id.scope().str());
        const std::vector<ChunkRecord> chunks = result.chunks;
        std::ranges::generate(result.chunks, [&] { return chunks[random.next() % chunks.size()]; });
    }
    return run;
}

/// Judges as `check` does, revealing further chunks only to undecided cases.
Diff gate(const Run& before, const Run& whole) {
    Run shown = whole;
    for (auto& [id, result] : shown.results) {
        result.chunks.resize(std::stoul(whole.protocols.at(id.scope()).at("chunks")));
    }
    while (true) {
        Diff diff = diff_runs(&before, shown, {});
        const auto counts = next_rounds(
            diff, [](const JudgedCase& c) { return static_cast<int>(c.before->chunks.size()); });
        if (counts.empty()) {
            return diff;
        }
        for (const auto& [id, count] : counts) {
            shown.results[id].chunks = whole.results.at(id).chunks;
            shown.results[id].chunks.resize(count);
        }
    }
}

void count_false_alarms(const Run& before, const Run& after, int gates) {
    int failed = gate(before, after).passed() ? 0 : 1;
    for (int seed = 1; seed < gates; ++seed) {
        failed += gate(resampled(before, seed), resampled(after, seed)).passed() ? 0 : 1;
    }
    fmt::print("{} of {} gates of {} cases failed\n", failed, gates, after.results.size());
}

/// Resampling takes the two runs' chance difference for a true one, and adds chance again.
void count_swapped_alarms(const Run& before, const Run& after, int gates) {
    int failed = 0;
    for (int seed = 0; seed < gates; ++seed) {
        Run one = before;
        Run other = after;
        for (auto& [id, result] : one.results) {
            Random random(seed, id.scope().str());
            for (size_t i = 0; i < result.chunks.size(); ++i) {
                if (random.next() % 2 == 0) {
                    std::swap(result.chunks[i], other.results.at(id).chunks[i]);
                }
            }
        }
        failed += gate(one, other).passed() ? 0 : 1;
    }
    fmt::print("{} of {} gates of {} cases failed\n", failed, gates, after.results.size());
}

double total_kld(const Result& result) {
    double total = 0;
    for (const ChunkRecord& chunk : result.chunks) {
        total += chunk.kld;
    }
    return total;
}

/// Its cases are judged at the level that they have in the whole suite.
Run only_preset(Run run, const std::string& preset) {
    std::erase_if(run.results, [&](const auto& entry) { return entry.first.name() != preset; });
    return run;
}

/// The preset's mean KLD rises in each model, and nothing else moves, so no other test can help.
void count_detections(const Run& before, const Run& after, int gates, double rise) {
    std::set<std::string> presets;
    for (const auto& [id, result] : after.results) {
        presets.insert(id.name());
    }
    for (const std::string& preset : presets) {
        const Run old = only_preset(before, preset);
        Run risen = old;
        int noisy = 0;
        for (auto& [id, changed] : risen.results) {
            // Equal logits would lend no noise, and make the rise too easy to find.
            const auto other = after.results.find(id);
            if (other == after.results.end() || other->second.hashes == changed.hashes) {
                continue;
            }
            ++noisy;
            const double scale = (1 + rise) * total_kld(changed) / total_kld(other->second);
            changed.hashes = other->second.hashes;
            for (size_t i = 0; i < changed.chunks.size(); ++i) {
                changed.chunks[i].kld = other->second.chunks.at(i).kld * scale;
            }
        }
        int found = 0;
        for (int seed = 0; seed < gates && noisy > 0; ++seed) {
            const Diff diff = gate(resampled(old, seed), resampled(risen, seed));
            found += std::ranges::any_of(diff.cases, &JudgedCase::fails) ? 1 : 0;
        }
        fmt::print("{} {} of {}, in {} models\n", preset, found, gates, noisy);
    }
}

}  // namespace
}  // namespace quantgate

int main(int argc, char** argv) try {
    using namespace quantgate;
    const std::vector<std::string> words(argv, argv + argc);
    Run before = scored_cases(words.at(2));
    Run after = scored_cases(words.at(3));
    keep_common_chunks(before, after);
    if (words.at(1) == "rise") {
        count_detections(before, after, std::stoi(words.at(4)), std::stod(words.at(5)) / 100);
    } else if (words.at(1) == "swapped") {
        count_swapped_alarms(before, after, std::stoi(words.at(4)));
    } else {
        count_false_alarms(before, after, std::stoi(words.at(4)));
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "calibrate: %s\n", error.what());
    return 2;
}
