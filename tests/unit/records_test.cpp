// Seeded properties of records and their verdicts.

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/wire.h"
#include "harness/report/report.h"
#include "harness/store/store.h"
#include "tests/unit/random_runs.h"

namespace quantgate {
namespace {

TEST(AnyRun, SurvivesStoreAndLoad) {
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    for (uint64_t seed = 0; seed < 40; ++seed) {
        Random random(seed);
        const quantgate::Run run = random_run(random);
        save_run(run, folder.path() / "run");
        const quantgate::Run loaded = load_run(folder.path() / "run");
        for (const auto& [id, result] : run.results) {
            EXPECT_TRUE(wire::encode(loaded.results.at(id)) == wire::encode(result))
                << seed << " " << id;
        }
        EXPECT_TRUE(wire::encode(loaded) == wire::encode(run)) << seed;
    }
}

TEST(AnyTwoRuns, GiveEveryCaseAnOutcomeThatEveryReportCanShow) {
    std::map<Kind, std::set<Outcome>> seen;
    for (uint64_t seed = 0; seed < 300; ++seed) {
        Random random(seed);
        const quantgate::Run before = random_run(random);
        const quantgate::Run after = random_run(random);
        const Diff diff = diff_runs(&before, after, {});
        ASSERT_EQ(diff.cases.size(), after.results.size());
        for (const JudgedCase& judged : diff.cases) {
            const Result& result = judged.result;
            seen[result.kind].insert(judged.outcome);
            EXPECT_EQ(result.status == Status::fault,
                      judged.outcome == Outcome::fault || judged.outcome == Outcome::known);
            EXPECT_TRUE(judged.outcome != Outcome::identical ||
                        result.hashes == judged.before->hashes);
            EXPECT_FALSE(judged.fails && diff.passed());
        }
        for (const auto report :
             seed < 20 ? std::vector{json_report, csv_report, junit_report, html_report}
                       : std::vector{junit_report}) {
            EXPECT_THAT(report(diff), testing::HasSubstr("models/m"));
        }
    }
    for (const Kind kind :
         {Kind::quantizer, Kind::format, Kind::score, Kind::reference, Kind::perplexity,
          Kind::imported, Kind::tokenizer, Kind::paths, Kind::benchmark, Kind::file}) {
        EXPECT_TRUE(seen[kind].contains(Outcome::regressed)) << static_cast<int>(kind);
    }
}

/// Whether the pair passes, and its signature if it can be judged at all.
std::pair<bool, std::string> outcome_of(const quantgate::Run& before,
                                        const quantgate::Run& after) try {
    const Diff diff = diff_runs(&before, after, {});
    return {diff.passed(), diff.signature};
} catch (const Error&) {
    return {false, ""};
}

/// The ways in which a result can lose something. Each says whether it applied.
const std::map<std::string, std::function<bool(quantgate::Run&, Result&)>> kLosses = {
    {"drop",
     [](quantgate::Run& run, Result& result) { return run.results.erase(CaseId(result.id)) > 0; }},
    {"skip",
     [](quantgate::Run&, Result& result) {
         result = {result.id, result.type, result.kind, Status::skipped};
         return true;
     }},
    {"lose chunks",
     [](quantgate::Run&, Result& result) {
         const bool applies = !result.chunks.empty() && result.kind != Kind::imported;
         result.chunks.resize(applies ? 7 : result.chunks.size());
         return applies;
     }},
    {"lose answers",
     [](quantgate::Run&, Result& result) {
         return !std::exchange(result.answers, result.answers.substr(0, 39)).empty();
     }},
    {"lose calls",
     [](quantgate::Run&, Result& result) {
         result.hashes["output"] = std::string(64, 'e');  // of fewer results
         return result.as<SweepCounts>().calls && (*result.edit<SweepCounts>().calls /= 2) > 0;
     }},
};

TEST(AnyFailingRun, NeverPassesOrKeepsItsSignatureByLosingAResult) {
    std::map<std::string, int> tried;
    for (uint64_t seed = 0; seed < 400; ++seed) {
        // The two runs differ in one case, so that the verdict hangs on it.
        Random random(seed);
        quantgate::Run before = random_run(random);
        std::erase_if(before.results, [](const auto& entry) {
            return entry.second.status != Status::ok || entry.second.kind == Kind::speed;
        });
        quantgate::Run after = before;
        const CaseId changed =
            std::next(after.results.begin(),
                      random.between(1, static_cast<int>(after.results.size())) - 1)
                ->first;
        after.results[changed] = random_run(random).results.at(changed);
        if (random.one_in(4)) {
            before.results.erase(changed);  // a new case
        }
        const Diff diff = diff_runs(&before, after, {});
        if (diff.passed() || !after.results.at(changed).measured()) {
            continue;
        }
        after.verdict = verdict_of(diff);
        for (const auto& [id, unused] : after.results) {
            for (const auto& [name, lose] : kLosses) {
                if (quantgate::Run less = after; lose(less, less.results.at(id))) {
                    const auto [passed, signature] = outcome_of(before, less);
                    EXPECT_FALSE(passed) << seed << ": " << name << " " << id;
                    EXPECT_NE(signature, diff.signature) << seed << ": " << name << " " << id;
                    tried[name] += id == changed ? 1 : 0;
                }
            }
        }
        // Further chunks are no part of a signature, and losing them must not lose the verdict.
        std::vector<ChunkRecord>& chunks = after.results.at(changed).chunks;
        chunks.resize(std::min<size_t>(chunks.size(), 8));
        EXPECT_FALSE(outcome_of(before, after).first) << seed;
    }
    for (const auto& [name, lose] : kLosses) {
        EXPECT_GT(tried[name], 0) << name;
    }
}

}  // namespace
}  // namespace quantgate
