// What is not the build's fault is not reported as one.

#include <algorithm>

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

TEST_F(Cli, LackOfMemoryIsNoFaultOfTheBuilds) {
    for (const char* plant : {"killed", "no-memory"}) {
        const Finished result =
            gate("check --bisect --suite models --filter models/moe/Q8_0", plant);
        EXPECT_EQ(result.status, 125) << plant;
        EXPECT_THAT(result.err, HasSubstr("run out of memory"));
    }
}

TEST_F(Cli, AModelOverwrittenDuringTheRunIsNoFaultOfTheBuilds) {
    // The plant empties the file that is being decoded, which ends in SIGBUS.
    must("cp $REFERENCE/moe.gguf mine.gguf");
    const Finished result =
        gate("eval -m mine.gguf -f $REFERENCE/evaluation.txt -c 32 --chunks 2", "overwrite");
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr("mine.gguf changed during the run"));
}

TEST_F(Cli, BisectDoesNotBlameACommitForPredatingAType) {
    NEEDS("builds/8224");
    const std::string check =
        "check --build $BUILDS/8224 --suite quantizers --filter '*/format' --types q1_0";
    EXPECT_EQ(gate(check).status, 1);
    EXPECT_EQ(gate(check + " --bisect").status, 125);
    const Finished with_others = gate(check + ",q8_0 --bisect");
    EXPECT_EQ(with_others.status, 0);
    EXPECT_THAT(with_others.unchecked.at("quantizers/q1_0/format"), HasSubstr("no such type"));
}

TEST_F(Cli, ACaseIsJudgedAloneAsItIsAmongOthers) {
    const std::string id = "models/dense/Q4_K_M";
    const Finished among = gate(
        "check --suite models --filter 'models/dense/Q[48]_[0K]' --filter " + id, "ignore-imatrix");
    const ReportedCase& failed = among.cases.at(id);
    ASSERT_EQ(failed.outcome, "regressed");
    EXPECT_EQ(
        gate(failed.replay.substr(failed.replay.find(' ')), "ignore-imatrix").cases.at(id).change,
        failed.change);
}

TEST_F(Cli, TheShippedBaselineIsChosenByTheBuild) {
    NEEDS("builds/current");
    const std::string check =
        "check --suite quantizers --filter quantizers/iq1_m/positive/partly-zero --build ";
    EXPECT_EQ(gate(check + "$BUILDS/current").status, 0);
    EXPECT_EQ(gate(check + "$BUILDS/current --baseline $ROOT/baselines").status, 1)
        << "upstream changed this quantizer";
}

TEST_F(Cli, WhereNoShippedBaselineFitsALossGivesNoVerdictAndAFaultStillFails) {
    must(R"(mkdir later; cp -r $BUILDS/9222/include later; ln -s $BUILDS/9222/lib later
        echo '// a later version' >> later/include/llama.h)");
    const std::string check = "check --build later --suite quantizers --filter '*/q5_0/normal/*'";
    const Finished sound = gate(check);
    EXPECT_EQ(sound.status, 0);
    EXPECT_THAT(sound.out, HasSubstr("no shipped baseline is of this version"));
    const Finished worse = gate(check, "worse");
    EXPECT_EQ(worse.status, 2);
    EXPECT_THAT(worse.err, HasSubstr("quantgate compare --before"));
    EXPECT_EQ(gate(check, "invalid").status, 1);
}

TEST_F(Cli, APassIsShortAndAFailureLeadsWithItsCause) {
    const auto lines = [](const std::string& text) { return std::ranges::count(text, '\n'); };
    EXPECT_LE(lines(must("quantgate diff $ROOT/baselines $ROOT/baselines")), 15);
    EXPECT_GT(lines(must("quantgate diff $ROOT/baselines $ROOT/baselines --verbose")), 80);

    make_planted_build("flat", "ignore-imatrix");
    const Finished failed =
        shell("quantgate check --build flat --suite models --filter models/dense/Q4_K_M");
    EXPECT_THAT(failed.out, testing::StartsWith("One regression. Q4_K's error rose"));
    EXPECT_THAT(shell(help_in(failed.out)).out, HasSubstr("cause: quantizer"));
}

TEST_F(Cli, TheCauseOfAPooledLossIsExplainedWithTheSameVerdict) {
    make_planted_build("flat", "ignore-imatrix");
    const std::string check = "quantgate check --build flat --filter ";
    ASSERT_EQ(shell(check + "models/qwen35/Q4_K_M").status, 0);
    const Finished explained = shell(help_in(shell(check + "'models/*/Q4_K_M'").out));
    EXPECT_EQ(explained.status, 1);
    EXPECT_THAT(explained.out, HasSubstr("/Q4_K_M: cause: quantizer"));
    const Finished pooled =
        gate("explain models/qwen35/Q4_K_M --build flat --filter 'models/*/Q4_K_M'");
    EXPECT_EQ(pooled.cases.at("models/qwen35/Q4_K_M").outcome, "regressed");
}

}  // namespace
}  // namespace quantgate
