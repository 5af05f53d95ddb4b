#include "harness/judge/history.h"

#include <gmock/gmock.h>

#include "harness/record/flips.h"
#include "harness/report/report.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

History history_of(const std::vector<double>& levels) {
    History history;
    for (size_t i = 0; i < levels.size(); ++i) {
        std::vector<double> klds{1, 2, 3, 4, 5, 6, 7, 8};
        std::ranges::for_each(klds, [&](double& kld) { kld *= 0.001 * levels[i]; });
        Run run = run_of(klds, static_cast<char>('a' + i));
        run.results.at(kId).edit<Scores>().kld_mean = levels[i];
        run.provenance["commit"] = std::string(40, static_cast<char>('0' + i % 10));
        run.provenance["suite"] = "quick";
        history.add("night" + std::to_string(i), run);
    }
    return history;
}

TEST(History, GivesTheCommandThatBisectsAFailure) {
    EXPECT_THAT(history_text(history_of({1, 1, 1.1}), false),
                testing::HasSubstr("111111111111..222222222222; find it with: quantgate bisect "
                                   "--good 111111111111 --bad 222222222222 --filter " +
                                   kId.str()));
}

TEST(History, NamesTheFirstRunOfAStepOnce) {
    const History history = history_of({1, 1.001, 1.1, 1.1, 1.101});
    ASSERT_EQ(history.moves.size(), 1);
    EXPECT_EQ(history.moves[0].run, "night2");
    EXPECT_EQ(history.moves[0].since, "night1");
    EXPECT_FALSE(history.moves[0].drift);
    EXPECT_FALSE(history.passed());
    EXPECT_THAT(history_text(history, false), testing::HasSubstr("▁▁███ " + kId.str()));
}

TEST(History, FindsDriftWhoseStepsAreInsideTheMargin) {
    const History history = history_of({1, 1.008, 1.016, 1.024, 1.032});
    ASSERT_EQ(history.moves.size(), 1);
    EXPECT_EQ(history.moves[0].run, "night3");
    EXPECT_EQ(history.moves[0].since, "night0");
    EXPECT_TRUE(history.moves[0].drift);
}

TEST(History, NoiseAndGainsPass) {
    EXPECT_TRUE(history_of({1, 1.009, 0.995, 1.01}).moves.empty());
    EXPECT_TRUE(history_of({1, 0.9}).passed());
}

TEST(History, AnotherProtocolStartsAnewAndALostCaseIsNamedOnce) {
    History history = history_of({1});
    quantgate::Run other = run_of(std::vector<double>(8, 0.5), 'z');
    other.protocols.at("models/m").at("corpus") = "another";
    history.add("other", other);
    EXPECT_TRUE(history.moves.empty());
    EXPECT_EQ(history.notes.size(), 1);
    other.results["models/m/Q8_0"] = other.results.extract(kId).mapped();
    other.results["models/m/Q8_0"].id = "models/m/Q8_0";
    history.add("lost", other);
    history.add("still lost", other);
    ASSERT_EQ(history.moves.size(), 1);
    EXPECT_EQ(history.moves[0].outcome, Outcome::missing);
}

TEST(Flips, MatchTextbookFigures) {
    // llama-perplexity prints [24.2971%, 33.1120%] for 114 of 400.
    const TaskScores scores = scores_of(std::string(114, kRight) + std::string(286, kWrong));
    EXPECT_NEAR(*scores.accuracy_low, 0.242971, 1e-6);
    EXPECT_NEAR(*scores.accuracy_high, 0.331120, 1e-6);
    EXPECT_DOUBLE_EQ(flips_between("yyyyyyyyynyn", "nnnnnnnnnyyn").p_value, 11.0 / 1024);
    EXPECT_EQ(flips_between("yn", "yn").p_value, 1);
}

TEST(Markdown, ShowsWhatChangedFoldsTheRestAndFitsAComment) {
    const quantgate::Run before = run_of(std::vector<double>(8, 0.01), 'a');
    const auto report = [&](const quantgate::Run& after) {
        const Diff diff = diff_runs(&before, after, {});
        return markdown_report(diff, {tables_of(diff)});
    };
    EXPECT_THAT(report(before), testing::ContainsRegex("<details>.*Q4_0 . identical"));
    quantgate::Run after = run_of(std::vector<double>(8, 0.02), 'b');
    EXPECT_THAT(report(after), testing::HasSubstr("| **Q4_0** | **regressed** |"));
    for (int i = 0; i < 3000; ++i) {
        const std::string type = std::to_string(i);
        after.results[CaseId(Family::kernels, type)] = {.id = CaseId(Family::kernels, type),
                                                        .type = type,
                                                        .status = Status::fault,
                                                        .detail = std::string(100, 'x')};
    }
    EXPECT_LT(report(after).size(), 65536);
    EXPECT_THAT(report(after), testing::HasSubstr("more lines do not fit"));
}

}  // namespace
}  // namespace quantgate
