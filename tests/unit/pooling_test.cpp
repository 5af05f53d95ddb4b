#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness/judge/findings/finding.h"
#include "quant/random.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

/// A side of a change to a quantizer, as factors on the side before it.
struct Side {
    double kld = 1;
    double error = 1;
    double signed_error =
        0;  ///< Each tensor's; 1.4 from the other side's is a wholly new rounding.
    double wobble = 0.001;
    char letter = 'a';
};

quantgate::Run run_with(int models, const Side& side) {
    std::vector<double> klds;
    while (klds.size() < 8) {
        klds.push_back(0.01 * side.kld * (1 + (klds.size() % 2 == 0 ? side.wobble : -side.wobble)));
    }
    const quantgate::Run one = run_of(klds, side.letter);
    quantgate::Run all{.provenance = one.provenance};
    for (int i = 0; i < models; ++i) {
        const CaseId scope(fmt::format("models/m{}", i));
        Result& result = all.results[scope / "Q4_0"] = one.results.at(kId);
        result.id = scope / "Q4_0";
        result.control.chunk_budget = 8;
        for (int layer = 0; layer < 12; ++layer) {
            result.tensors[fmt::format("blk.{}.w", layer)] = {"q4_0", std::string(64, side.letter),
                                                              0.5 * side.error, side.signed_error};
        }
        all.protocols[scope] = one.protocols.at("models/m");
        all.selection.scopes.push_back(scope);
    }
    return all;
}

Diff requantized(int models, Side after) {
    after.letter = 'b';
    const quantgate::Run before = run_with(models, {});
    return diff_runs(&before, run_with(models, after), {.command = "check"});
}

TEST(Requantized, ARiseThatOneModelsNoiseExplainsFailsWhenAllModelsShowIt) {
    const Side after{.kld = 1.15, .signed_error = 1.4};
    EXPECT_EQ(requantized(1, after).cases.at(0).outcome, Outcome::changed);
    const Diff pooled = requantized(6, after);
    EXPECT_EQ(pooled.cases.at(0).outcome, Outcome::regressed);
    EXPECT_THAT(pooled.cases.at(0).detail, testing::HasSubstr("over 6 models, mean KLD +15.00%"));
    EXPECT_EQ(requantized(2, after).cases.at(0).replay,
              "quantgate check --filter models/m0/Q4_0 --filter models/m1/Q4_0");
}

/// Two sides whose tensors have the same error, and 80 unrelated roundings that each vary by 5%.
std::string called_after_roundings(double kld, Random& random) {
    std::array sides{run_with(1, {}), run_with(1, {.signed_error = 1.4, .letter = 'b'})};
    for (int i = 0; i < 2 * 80; ++i) {
        double noise = 0;
        for (int term = 0; term < 12; ++term) {
            noise += random.uniform() - 0.5;
        }
        sides.at(i % 2).results.begin()->second.control.roundings.push_back(
            0.01 * (i % 2 == 0 ? 1 : kld) * (1 + 0.05 * noise));
    }
    const Diff diff = diff_runs(sides.data(), sides[1], {});
    return name_of(findings_of(diff).at(0).direction);
}

TEST(Requantized, ManyRoundingsTellThreePercentFromLuck) {
    Random random(31);
    std::map<std::string, int> gains;
    std::map<std::string, int> draws;
    for (int trial = 0; trial < 500; ++trial) {
        ++gains[called_after_roundings(0.97, random)];
        ++draws[called_after_roundings(1, random)];
    }
    EXPECT_GE(gains["better"], 450);
    EXPECT_LT(draws["better"] + draws["worse"], 25);
}

TEST(Requantized, AFallInErrorPassesOnlyIfKldAgrees) {
    const auto decision = [](double own_kld, double over_roundings) {
        std::array sides{
            run_with(1, {}),
            run_with(1, {.kld = own_kld, .error = 0.92, .signed_error = 1.4, .letter = 'b'})};
        for (int i = 0; i < 16; ++i) {
            sides[0].results.begin()->second.control.roundings.push_back(0.01);
            sides[1].results.begin()->second.control.roundings.push_back(0.01 * over_roundings +
                                                                         1e-5 * i);
        }
        return diff_runs(sides.data(), sides[1], {}).decision();
    };
    EXPECT_EQ(decision(1, 0.85), Decision::pass);
    EXPECT_EQ(decision(1, 1.1), Decision::fail);
    EXPECT_EQ(decision(2, 0.85), Decision::no_verdict);
}

TEST(Requantized, TwoCasesOfTheSameWeightsHaveOneLuck) {
    const quantgate::Run before = run_with(6, {});
    quantgate::Run after = run_with(6, {.kld = 1.15, .signed_error = 1.4, .letter = 'b'});
    for (auto& [id, result] : after.results) {
        result.hashes["tensors"] = std::string(64, 'b');
    }
    EXPECT_EQ(diff_runs(&before, after, {}).cases.at(0).outcome, Outcome::changed);
}

TEST(Requantized, AFewTippedTiesExcuseNothing) {
    EXPECT_EQ(requantized(1, {.kld = 1.05, .signed_error = 0.05}).cases.at(0).outcome,
              Outcome::regressed);
}

TEST(Requantized, ALargerErrorFailsThoughKldFallsAndTheReportSaysThatTheyDisagree) {
    const JudgedCase judged =
        requantized(2, {.kld = 0.9, .error = 1.2, .signed_error = 1.4}).cases.at(0);
    EXPECT_EQ(judged.outcome, Outcome::regressed);
    EXPECT_THAT(judged.detail, testing::HasSubstr("disagree"));
    EXPECT_NEAR(judged.change.pooled->tensor_error.value(), 0.2, 0.002);
}

TEST(Requantized, AnErrorJustPastItsMarginFailsWhateverKldDoes) {
    EXPECT_FALSE(requantized(1, {.error = 1.012, .signed_error = 1.4}).passed());
    EXPECT_TRUE(requantized(1, {.error = 1.008, .signed_error = 1.4}).passed());
}

TEST(Requantized, ASmallerErrorPasses) {
    EXPECT_TRUE(requantized(4, {.kld = 1.01, .error = 0.99, .signed_error = 1.4}).passed());
}

TEST(Requantized, ALargeLossThatCannotBeRuledOutIsNoPass) {
    const Diff diff = requantized(1, {.kld = 1.05, .signed_error = 0.3, .wobble = 0.4});
    EXPECT_FALSE(diff.passed());
    EXPECT_THAT(diff.inconclusive(), testing::ContainsRegex("About [0-9]+ chunks"));
}

}  // namespace
}  // namespace quantgate
