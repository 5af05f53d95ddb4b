#include "harness/judge/verdict.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "harness/judge/judge.h"
#include "harness/judge/paired.h"
#include "harness/record/faults.h"
#include "harness/report/report.h"
#include "harness/store/accept.h"
#include "harness/store/upgrade.h"
#include "quant/random.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

using Values = std::vector<double>;

/// Chunk KLDs of `level`, alternately `wobble` times that above and below it.
Values wobbling(double level, double wobble, size_t count = 8) {
    Values values;
    while (values.size() < count) {
        values.push_back(level * (values.size() % 2 == 0 ? 1 + wobble : 1 - wobble));
    }
    return values;
}

JudgedCase judged(const Values& before, const Values& after) {
    const quantgate::Run old = run_of(before, 'a');
    return diff_runs(&old, run_of(after, 'b'), {}).cases.at(0);
}

TEST(Paired, MatchesStudentsSleepData) {
    // Student (1908): a mean gain of 1.58 hours, with a 95% interval of 0.70 to 2.46.
    const Change change =
        paired_difference(Values{0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0},
                          Values{1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4}, 0.025);
    EXPECT_NEAR(change.estimate, 1.58, 1e-12);
    EXPECT_NEAR(change.low, 0.70, 0.005);
    EXPECT_NEAR(change.high, 2.46, 0.005);
}

TEST(Paired, IntervalsOfGrowthCoverTheTruth) {
    Random random(7);
    int misses = 0;
    for (int trial = 0; trial < 2000; ++trial) {
        Values before;
        Values after;
        for (int chunk = 0; chunk < 32; ++chunk) {
            after.push_back(before.emplace_back(1 + random.uniform()) + 0.1 * random.bell());
        }
        misses += paired_growth(before, after, 0.05).low > 0 ? 1 : 0;
    }
    EXPECT_NEAR(misses, 100, 35);
}

TEST(Verdict, NeedsBothSignificanceAndTheMargin) {
    const Values before = wobbling(0.01, 0);
    EXPECT_EQ(judged(before, wobbling(0.0105, 0.001)).outcome, Outcome::regressed);
    EXPECT_EQ(judged(before, wobbling(0.0095, 0.001)).outcome, Outcome::improved);
    const JudgedCase small = judged(before, wobbling(0.0101, 0.0001));
    EXPECT_EQ(small.outcome, Outcome::changed);
    EXPECT_FALSE(small.undecided);
    const JudgedCase noisy = judged(before, wobbling(0.0105, 0.2));
    EXPECT_EQ(noisy.outcome, Outcome::changed);
    EXPECT_TRUE(noisy.undecided);
}

TEST(Verdict, NearLosslessPresetsHaveAFloor) {
    EXPECT_EQ(judged(wobbling(1e-7, 0), wobbling(5e-7, 0)).outcome, Outcome::changed);
    EXPECT_EQ(judged(wobbling(0, 0), wobbling(5e-6, 0)).outcome, Outcome::regressed);
}

TEST(Verdict, DamageInOneChunkCannotHideInItsOwnVariance) {
    Values after = wobbling(0.01, 0);
    after[3] = 0.5;
    EXPECT_EQ(judged(wobbling(0.01, 0), after).outcome, Outcome::regressed);
}

TEST(Verdict, FlippedTopTokensFailAlone) {
    const quantgate::Run before = run_of(wobbling(0.01, 0), 'a');
    quantgate::Run after = run_of(wobbling(0.01, 0), 'b');
    for (ChunkRecord& chunk : after.results[kId].chunks) {
        chunk.same_top -= 0.05;
    }
    EXPECT_FALSE(diff_runs(&before, after, {}).passed());
}

TEST(Verdict, OneChunkCannotPass) {
    const quantgate::Run before = run_of({0.01}, 'a');
    EXPECT_THAT(diff_runs(&before, run_of({0.012}, 'b'), {}).inconclusive(),
                testing::HasSubstr("one chunk"));
}

TEST(Verdict, ALargeLossMustBeRuledOutThoughNoWeightMoved) {
    const quantgate::Run before = run_of(wobbling(0.01, 0, 64), 'a');
    Values klds = wobbling(0.01, 0, 64);
    klds[3] = klds[40] = 0.2;
    const Diff diff = diff_runs(&before, run_of(klds, 'b'), {});
    EXPECT_THAT(diff.cases.at(0).detail, testing::StartsWith("mean KLD +59"));
    EXPECT_THAT(diff.inconclusive(), testing::HasSubstr("loss not ruled out"));
    EXPECT_TRUE(diff_runs(&before, run_of(klds, 'b'), {.expectations = {"*/Q4_0"}}).passed());
    EXPECT_TRUE(diff_runs(&before, run_of(wobbling(0.01, 0.2, 64), 'b'), {}).passed());
}

TEST(Verdict, ALikelyLossThatTheBaselineIsTooShortToShowIsNoPass) {
    quantgate::Run before = run_of(wobbling(0.01, 0), 'a');
    quantgate::Run after = run_of(wobbling(0.0105, 0.02), 'b');
    after.provenance["scored_in_suite"] = "100";
    EXPECT_THAT(diff_runs(&before, after, {}).inconclusive(), testing::HasSubstr("too few chunks"));
}

TEST(Verdict, AnUndecidedCaseDoublesItsChunksWithinTheBudget) {
    const quantgate::Run before = run_of(wobbling(0.01, 0, 64), 'a');
    const auto next = [&](size_t have, int available) {
        return next_rounds(diff_runs(&before, run_of(wobbling(0.01, 0.5, have), 'b'), {}),
                           [&](const auto&) { return available; });
    };
    EXPECT_EQ(next(8, 64).at(kId), 16);
    EXPECT_EQ(next(8, 12).at(kId), 12);
    EXPECT_TRUE(next(64, 500).empty());
}

TEST(Verdict, ACaseOnOneSideOnlyIsNeverDropped) {
    quantgate::Run before = run_of(wobbling(0.01, 0), 'a');
    quantgate::Run after = before;
    Result& extra = before.results["models/m/Q9"] = after.results[kId];
    extra.id = "models/m/Q9";
    extra.type = "Q9";
    EXPECT_EQ(diff_runs(&before, after, {}).cases.at(1).outcome, Outcome::missing);
    EXPECT_EQ(diff_runs(&after, before, {}).cases.at(1).outcome, Outcome::fresh);
    after.selection.types = {"q4_0"};
    EXPECT_EQ(diff_runs(&before, after, {.unselected = Unselected::list}).cases.at(1).outcome,
              Outcome::skipped);
}

TEST(Accept, KeepsFurtherChunksOnlyWhileTheHashesHold) {
    const quantgate::Run baseline = run_of(wobbling(0.01, 0, 64), 'a');
    EXPECT_EQ(accept(baseline, run_of(wobbling(0.01, 0), 'a'), "").results[kId].chunks.size(), 64);
    EXPECT_EQ(accept(baseline, run_of(wobbling(0.02, 0), 'b'), "").results[kId].chunks.size(), 8);
}

TEST(Accept, AKnownFaultNeedsNoNewReasonUnlessItComesBack) {
    quantgate::Run run = run_of({}, 'a');
    run.results[kId].fail({"crash", ""});
    run.results[kId].reason = "upstream has it";
    EXPECT_EQ(accept({}, run, "").results[kId].reason, "upstream has it");
    EXPECT_THROW(accept(run_of({}, 'a'), run, ""), Error);
}

TEST(Accept, ARecordWithoutCallsKnowsEachSymptomOfItsOneCall) {
    Result known{.id = kId, .reason = "upstream's", .control = {.trial = 1}};
    known.fail({"unwritten result", ""});
    quantgate::Run baseline{.results = {{kId, known}}};
    Upgrade({{{{"field", "format"}, {"value", "1"}}}}, "").run(baseline);
    Result now = known;
    now.faults = {{1, "unwritten result"}, {1, "wrong result"}, {6, "wrong result"}};
    EXPECT_TRUE(accepts(baseline, now));
    now.faults.erase(now.faults.begin() + 1);
    EXPECT_FALSE(accepts(baseline, now));
}

TEST(Accept, RefusesToMixProtocols) {
    quantgate::Run baseline = run_of(wobbling(0.01, 0), 'a');
    baseline.results["models/m/Q9"] = {.id = "models/m/Q9", .type = "Q9"};
    quantgate::Run run = run_of(wobbling(0.01, 0, 4), 'b');
    EXPECT_EQ(accept(baseline, run, "").results.size(), 1);
    run.selection.types = {"q4_0"};
    EXPECT_THROW(accept(baseline, run, ""), Error);
}

TEST(Reports, TextFromABuildStaysText) {
    quantgate::Run run = run_of({}, 'a');
    run.results[kId].fail({"crash", "<img src=x> | **bold** @team\n# heading \033[2J \xff"});
    const Diff diff = diff_runs(nullptr, run, {.command = "run"});
    EXPECT_THAT(markdown_report(diff, {}),
                testing::HasSubstr(R"(&lt;img src=x\> \| \*\*bold\*\* @&#8203;team \# heading)"));
    EXPECT_EQ(text_report(diff, {}).find('\033'), std::string::npos);
    EXPECT_THAT(json_report(diff), testing::HasSubstr(R"(\u001b[2J �)"));
}

TEST(Reports, NoFormatPassesOnControlsOrBytesThatAreNotUtf8) {
    quantgate::Run run = run_of({}, 'a');
    run.results[kId].fail(
        {"crash", "é \xc2\x9b 2J \xff \xe2\x80\xae"});  // NOLINT(misc-misleading-bidirectional)
    const Diff diff = diff_runs(nullptr, run, {});
    for (const std::string& report :
         {text_report(diff, {}), markdown_report(diff, {}), csv_report(diff), junit_report(diff),
          html_report(diff), json_report(diff)}) {
        EXPECT_THAT(report, testing::HasSubstr("é"));
        EXPECT_EQ(report.find("\xc2\x9b"), std::string::npos);
        EXPECT_EQ(report.find('\xff'), std::string::npos);
    }
}

TEST(Reports, TooManyFilesToRankAreSaidToBe) {
    quantgate::Run run = run_of(wobbling(0.01, 0), 'a');
    for (int i = 0; i < 200; ++i) {
        const CaseId id(kId.str() + std::to_string(i));
        (run.results[id] = run.results.at(kId)).id = id;
    }
    EXPECT_THAT(text_report(diff_runs(nullptr, run, {}), {}),
                testing::HasSubstr("201 files are not ranked"));
}

TEST(Reports, ARowShowsTheChunksThatItsChangeWasJudgedOn) {
    // The KLD falls over the protocol's 8 chunks, and rises over all 16.
    quantgate::Run before = run_of(wobbling(0.01, 0, 16), 'a');
    Values klds = wobbling(0.009, 0);
    klds.resize(16, 0.013);
    quantgate::Run after = run_of(klds, 'b');
    before.results[kId].edit<Scores>().kld_mean = 0.01;
    after.results[kId].edit<Scores>().kld_mean = 0.009;
    EXPECT_THAT(tables_of(diff_runs(&before, after, {})).at(0).rows.at(1),
                testing::IsSupersetOf({"0.01000 → 0.01100", "16"}));
}

TEST(Paths, TokensSentToAnotherExpertRaiseNoAlarm) {
    const Result before{.figures = PathLosses{{{"pieces", 0}, {"full_context", 4e-5}}}};
    const auto outcome = [&](double rerouted) {
        return judge_paths(before,
                           {.figures = PathLosses{{{"pieces", 0.05}, {"full_context", 4e-5}},
                                                  {{"pieces", rerouted}}}})
            .outcome;
    };
    EXPECT_EQ(outcome(0.0499), Outcome::changed);
    EXPECT_EQ(outcome(0.04), Outcome::regressed);
}

}  // namespace
}  // namespace quantgate
