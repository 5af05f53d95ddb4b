#include "harness/judge/history.h"

#include <gmock/gmock.h>

#include "base/sha256.h"
#include "harness/record/flips.h"
#include "harness/report/history_report.h"
#include "harness/report/report.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

const CaseId kOther("models/m/Q8_0");

/// Adds a night on which the cases have these levels of KLD. One that is NaN is not selected.
void add_night(History& history, double level, double other = NAN, const Verdict& verdict = {}) {
    const auto run_at = [](double own) {
        std::vector<double> klds{1, 2, 3, 4, 5, 6, 7, 8};
        std::ranges::for_each(klds, [&](double& kld) { kld *= 0.001 * own; });
        Run run = run_of(klds, 'a');
        run.results.at(kId).edit<Scores>().kld_mean = own;
        run.results.at(kId).hashes["logits"] = sha256(std::to_string(own));
        return run;
    };
    Run run = run_at(level);
    if (!std::isnan(other)) {
        Result& result = run.results[kOther] = run_at(other).results.at(kId);
        result.id = kOther;
        result.type = "Q8_0";
    }
    if (std::isnan(level)) {
        run.results.erase(kId);
    }
    run.selection.filters = {std::isnan(level) ? "none" : kId.str(),
                             std::isnan(other) ? "none" : kOther.str()};
    run.provenance["commit"] = std::string(40, static_cast<char>('0' + history.nights.size() % 10));
    run.provenance["suite"] = "quick";
    run.verdict = verdict;
    history.add(fmt::format("night{}", history.nights.size()), "2026-12-01T00:00:00Z", run);
}

History history_of(const std::vector<double>& levels) {
    History history;
    for (const double level : levels) {
        add_night(history, level, std::isnan(level) ? 1 : NAN);
    }
    return history;
}

std::vector<std::string> states_of(const History& history) {
    std::vector<std::string> states;
    for (const Event& event : history.events) {
        states.push_back(event.began.name + " " + name_of(event.state));
    }
    return states;
}

using testing::ElementsAre;

TEST(History, AStepIsOneEventWithItsCommits) {
    const History history = history_of({1, 1.001, 1.1, 1.1, 1.101});
    EXPECT_THAT(states_of(history), ElementsAre("night2 open"));
    EXPECT_FALSE(history.events.at(0).drift);
    EXPECT_EQ(history.verdict().decision(), Decision::fail);
    EXPECT_THAT(
        history_text(history, "runs", false),
        testing::AllOf(testing::HasSubstr("▁▁███ " + kId.str()),
                       testing::HasSubstr(
                           "bisect --good 111111111111 --bad 222222222222 --filter " + kId.str()),
                       testing::HasSubstr("accept runs --event night2-q4_0 --reason")));
}

TEST(History, AFixClosesTheEventAndAPartOfOneDoesNot) {
    EXPECT_THAT(states_of(history_of({1, 1.2, 1.1})), ElementsAre("night1 open"));
    EXPECT_TRUE(history_of({1, 1.2, 1.1, 1.001}).verdict().passed());
    EXPECT_THAT(states_of(history_of({1, 1.2, 1, 1.2})),
                ElementsAre("night1 fixed", "night3 open"));
}

TEST(History, ADriftIsOneEventHoweverLongItGoesOn) {
    const History history = history_of({1, 1, 1.008, 1.016, 1.024, 1.032, 1.04, 1.048, 1.056});
    EXPECT_THAT(states_of(history), ElementsAre("night4 open"));
    EXPECT_EQ(history.events.at(0).since.name, "night1");
    EXPECT_TRUE(history.events.at(0).drift);
}

TEST(History, NoiseAndGainsPassAndAGainThatIsLostDoesNot) {
    EXPECT_TRUE(history_of({1, 1.009, 0.995, 1.01}).moves.empty());
    EXPECT_TRUE(history_of({1, 0.9}).events.empty());
    EXPECT_THAT(states_of(history_of({1, 0.9, 1})), ElementsAre("night2 open"));
}

TEST(History, AcceptingCoversOnlyWhatWasSeen) {
    History history = history_of({1, 1.1});
    history.accept({{"night1-q4_0", {.accepted_in = "night1", .reason = "faster"}}});
    add_night(history, 1.101);
    EXPECT_TRUE(history.verdict().passed());
    add_night(history, 1.2);
    EXPECT_THAT(states_of(history), ElementsAre("night1 accepted", "night3 open"));
}

TEST(History, ANightWithoutTheCaseIsAGapAndFixesNothing) {
    History history = history_of({NAN, 1, NAN, 1.1, NAN});
    EXPECT_THAT(states_of(history), ElementsAre("night3 open"));
    EXPECT_EQ(history.events.at(0).since.name, "night1");
    const std::string all = history_text(history, "", false) + history_html(history, "");
    EXPECT_THAT(
        all, testing::AllOf(testing::HasSubstr("·▁·█·"), testing::Not(testing::HasSubstr("nan"))));
    history.start_at(4);
    EXPECT_EQ(history.verdict().decision(), Decision::fail);
}

TEST(History, EventsOfTwoNightsEndApart) {
    History history;
    for (const auto& [one, other] : {std::pair{1.0, 1.0}, {1.1, 1}, {1.1, 1.1}, {1, 1.1}}) {
        add_night(history, one, other);
    }
    EXPECT_THAT(states_of(history), ElementsAre("night1 fixed", "night2 open"));
}

TEST(History, AFailureAgainstABaselineStaysOpenThoughLaterRunsHaveNone) {
    History history;
    add_night(history, 1.1, NAN,
              {Decision::fail, {{kId, {Outcome::regressed, "unknown", "KLD rose"}}}});
    add_night(history, 1.101);
    EXPECT_THAT(states_of(history), ElementsAre("night0 open"));
}

TEST(History, OnlyTheNewestRunWithoutAVerdictBlocks) {
    History history;
    add_night(history, 1, NAN, {Decision::no_verdict});
    EXPECT_EQ(history.verdict().decision(), Decision::no_verdict);
    add_night(history, 1);
    EXPECT_TRUE(history.verdict().passed());
}

TEST(History, AFaultThatGainsAReasonIsNotFixed) {
    History history = history_of({1});
    quantgate::Run broken = run_of(std::vector<double>(8, 0.001), 'b');
    Result& result = broken.results.at(kId);
    result.fail({kCrash});
    history.add("broken", "", broken);
    result.reason = "the side before has it too";
    result.hashes["logits"] = std::string(64, 'c');
    history.add("still broken", "", broken);
    EXPECT_THAT(states_of(history), ElementsAre("broken open"));
}

TEST(History, ASearchIsFixedOnlyByARunThatRepeatsItsTrial) {
    History history;
    const auto search = [&](int seed, bool fails) {
        Result result{.id = "search/q4_0/kernels", .type = "q4_0", .kind = Kind::search};
        result.edit<Counts>().trials = 10;
        if (fails) {
            result.fail({kCrash});
            result.control.trial = seed + 3;
        }
        history.add(std::to_string(seed), "",
                    {.provenance = {{"seed", std::to_string(seed)}},
                     .protocols = {{"search", {}}},
                     .results = {{result.id, result}}});
        return history.verdict().passed();
    };
    EXPECT_FALSE(search(100, true));
    EXPECT_EQ(history.events.at(0).seed(), 103);
    EXPECT_FALSE(search(200, false));
    EXPECT_TRUE(search(103, false));
}

TEST(History, AnotherProtocolStartsAnewAndALostCaseIsOneEvent) {
    History history = history_of({1});
    quantgate::Run other = run_of(std::vector<double>(8, 0.5), 'z');
    other.protocols.at("models/m").at("corpus") = "another";
    history.add("other", "", other);
    EXPECT_TRUE(history.moves.empty());
    EXPECT_EQ(history.notes.size(), 1);
    const quantgate::Run whole = other;
    other.results[kOther] = other.results.extract(kId).mapped();
    other.results[kOther].id = kOther;
    history.add("lost", "", other);
    history.add("still lost", "", other);
    EXPECT_THAT(states_of(history), ElementsAre("lost open"));
    other.results.insert(*whole.results.begin());
    history.add("back", "", other);
    EXPECT_THAT(states_of(history), ElementsAre("lost fixed"));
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
