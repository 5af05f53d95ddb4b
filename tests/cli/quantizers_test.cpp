#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

using Names = std::set<std::string>;

struct PlantedQuantizer {
    const char* plant;
    const char* cause;
    const char* words;
};

class QuantizerFault : public Cli, public testing::WithParamInterface<PlantedQuantizer> {};

TEST_P(QuantizerFault, IsCaughtOnItsTypeOnly) {
    NEEDS("builds/current");
    const auto [plant, cause, words] = GetParam();
    const Finished result = gate(
        "check --suite quantizers --types q4_0,q5_0,q5_1 --filter '*/normal/none' --timeout 2" +
            kCurrent,
        plant);
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.types(), Names{"q5_0"});
    const ReportedCase& faulty = result.cases.at("quantizers/q5_0/normal/none");
    EXPECT_EQ(faulty.cause, cause);
    EXPECT_THAT(faulty.detail, HasSubstr(words));
}

INSTANTIATE_TEST_SUITE_P(
    Planted, QuantizerFault,
    testing::Values(PlantedQuantizer{"stack", "uninitialised read", "stack"},
                    PlantedQuantizer{"heap", "uninitialised read", "heap"},
                    PlantedQuantizer{"unwritten", "uninitialised read", "output buffer"},
                    PlantedQuantizer{"history", "uninitialised read", "previous call"},
                    PlantedQuantizer{"split", "depends on the row split", "one by one"},
                    PlantedQuantizer{"overrun", "overrun", "outside its output"},
                    PlantedQuantizer{"heap-overrun", "crash", "free(): invalid pointer"},
                    PlantedQuantizer{"infinite-scale", "non-finite value", "NaN or infinity"},
                    PlantedQuantizer{"size", "wrong size", "returns a size"},
                    PlantedQuantizer{"invalid", "invalid row", "ggml_validate_row_data"},
                    PlantedQuantizer{
                        "abort", "crash",
                        "SIGABRT (signal 6) while quantizing; last words: planted last words"},
                    PlantedQuantizer{"hang", "hang", "no progress for 2 s"},
                    PlantedQuantizer{"worse", "", "rose from"}),
    [](const auto& info) { return std::to_string(info.index); });

TEST_F(Cli, OtherBytesWithNoWorseErrorFailOnlyWhenStrict) {
    const std::string check = "check --suite quantizers --filter 'quantizers/q8_0/normal/*'";
    const Finished result = gate(check, "mirror");
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.cases.at("quantizers/q8_0/normal/none").outcome, "changed");
    EXPECT_EQ(gate(check + " --strict", "mirror").status, 1);
    EXPECT_EQ(gate(check + " --strict").status, 0);
}

TEST_F(Cli, AWeightThatIsLostAtOnePlaceOfABlockFails) {
    const std::string id = "quantizers/q8_0/spikes/none";
    EXPECT_EQ(gate("check --filter " + id, "first-weight").cases.at(id).outcome, "regressed");
}

TEST_F(Cli, AValidatorThatSkipsABlockFails) {
    const std::string check = "check --filter '*/q[45]_0/validation'";
    const Finished result = gate(check, "last-block-unchecked");
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.types(), Names{"q5_0"});
    EXPECT_EQ(gate(check + " --strict").status, 0);
}

TEST_F(Cli, ALossOfUnderOnePercentShowsInBulk) {
    NEEDS("builds/current");
    const Finished result =
        gate("check --filter '*/q8_0/bulk/none' --filter '*/q8_0/normal/none'" + kCurrent,
             "slightly-worse");
    EXPECT_EQ(result.cases.at("quantizers/q8_0/normal/none").outcome, "changed");
    const ReportedCase& bulk = result.cases.at("quantizers/q8_0/bulk/none");
    EXPECT_EQ(bulk.outcome, "regressed");
    const Finished sound = gate("check --filter '*/q8_0/bulk/none'" + kCurrent);
    EXPECT_LT(bulk.metrics.at("rmse"),
              1.01 * sound.cases.at("quantizers/q8_0/bulk/none").metrics.at("rmse"));
}

TEST_F(Cli, OneChangedTableEntryBreaksTheFormat) {
    const Finished result = gate("check --suite quantizers --filter '*/format'", "format");
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.types({"regressed"}), Names{"iq4_nl"});
}

TEST_F(Cli, Build8224FailsInTheSevenTypesThatUpstreamFixed) {
    NEEDS("builds/8224");
    const Finished result = gate("check --suite quantizers --build $BUILDS/8224");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.types({"fault"}),
                testing::IsSupersetOf(
                    {"iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq4_nl"}));
    EXPECT_THAT(result.out, HasSubstr("uninitialised read"));
    EXPECT_EQ(result.cases.at("quantizers/q1_0/format").outcome, "missing");
    EXPECT_EQ(result.cases.at("quantizers/q4_0/normal/none").outcome, "identical");
}

TEST_F(Cli, TheOldestBuildRunsEverySuite) {
    NEEDS("builds/5649");
    // Without kv-q8_0, whose KLD really is a third higher in this build, and without the weightless
    // model of special tensors, which it does not know to spare.
    const Finished result = gate("check --build $BUILDS/5649 --types q8_0 --filter '[kmq]*/q8_0*' "
                                 "--filter 'files/[!s]*/q8_0'");
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(result.cases.at("quantizers/q8_0/format").outcome, "identical");
    EXPECT_GT(result.cases.at("kernels/q8_0/matmul/exact").metrics.at("calls"), 0);
    EXPECT_THAT(result.unchecked.at("kernels/q8_0/scatter/ordinary"), HasSubstr("headers lack it"));
    EXPECT_GT(result.cases.at("models/dense/Q8_0").metrics.at("same_top"), 0.95);
}

TEST_F(Cli, AFaultIsOneFindingWithAMinimalReproducerAndAReplay) {
    NEEDS("builds/8224");
    const Finished text =
        shell("quantgate run --suite quantizers --types iq4_nl --build $BUILDS/8224 --out run");
    EXPECT_EQ(text.status, 1);
    EXPECT_THAT(text.out, testing::ContainsRegex("^One failure. The quantizer gives NaN or "
                                                 "infinity for IQ4_NL.*shrunk to 1 x 32 values"));
    EXPECT_EQ(shell(help_in(text.out)).status, 1);

    const std::string reproduce =
        "cc run/reproducers/*.c -I$B/include -L$B/lib -Wl,-rpath,$B/lib -lggml-base -lm && ./a.out";
    EXPECT_EQ(shell("B=$BUILDS/8224; " + reproduce).out,
              "iq4_nl: finite weights decode to NaN or infinity\n");
    EXPECT_EQ(shell("B=$BUILDS/9222; " + reproduce).out, "no fault\n");
}

TEST_F(Cli, ValgrindNamesTheFunctionThatReadsUninitialisedMemory) {
    const Finished result =
        gate("check --suite quantizers --filter quantizers/q5_0/normal/none --valgrind", "stack");
    EXPECT_THAT(result.cases.at("quantizers/q5_0/normal/none").detail,
                testing::ContainsRegex("valgrind: .*uninitialised.*quantizers.cpp:[0-9]+"));
}

TEST_F(Cli, AcceptingAFaultTakesAReasonAndItsFixIsAnnounced) {
    const std::string selection = " --suite quantizers --filter quantizers/q5_0/normal/none";
    const std::string id = "quantizers/q5_0/normal/none";
    EXPECT_EQ(gate("run --out bad" + selection, "overrun").status, 1);
    const Finished refused = shell("quantgate accept bad --baseline base");
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr("--known"));
    EXPECT_FALSE(fs::exists(path("base")));

    must("quantgate accept bad --baseline base --known 'reported upstream'");
    const Finished known = gate("check --baseline base" + selection, "overrun");
    EXPECT_EQ(known.status, 0);
    EXPECT_EQ(known.cases.at(id).outcome, "known");
    EXPECT_THAT(known.cases.at(id).detail, HasSubstr("reported upstream"));
    EXPECT_EQ(gate("check --baseline base" + selection, "abort").cases.at(id).outcome, "fault");
    EXPECT_THAT(gate("check --baseline base" + selection).cases.at(id).detail, HasSubstr("fixed"));
}

TEST_F(Cli, ASearchFaultReplaysAtItsFirstTrial) {
    const Finished found =
        gate("run --suite search --filter search/mxfp4/quantizer --search-seconds 60");
    const ReportedCase& fault = found.cases.at("search/mxfp4/quantizer");
    ASSERT_EQ(fault.cause, "invalid row");
    EXPECT_GT(fault.metrics.at("trial"), 1);
    const Finished replayed =
        gate(fault.replay.substr(fault.replay.find(' ')) + " --search-seconds 0");
    EXPECT_EQ(replayed.cases.at("search/mxfp4/quantizer").detail, fault.detail);
}

}  // namespace
}  // namespace quantgate
