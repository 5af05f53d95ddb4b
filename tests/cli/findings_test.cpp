#include <nlohmann/json.hpp>

#include "base/text.h"
#include "harness/judge/paired.h"
#include "harness/store/store.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

TEST_F(Cli, AQuantizerIsCalledBetterOrWorseByManyRoundingsOfOneModel) {
    make_planted_build("planted", "static-worse");
    const std::string id = "models/dense/static-Q4_0";
    const Finished mended =
        gate("compare --before planted --after $BUILDS/9222 --chunks 2 --out run --filter " + id);
    const nlohmann::json finding = nlohmann::json::parse(mended.out).at("findings").at(0);
    EXPECT_EQ(finding.at("direction"), "better");
    EXPECT_EQ(finding.at("subject"), "q4_0");
    EXPECT_LT(mended.cases.at(id).change.at("kld_averaged_high"), 0);

    // Units in the wrong order would make another model, and no new order would make no new
    // rounding.
    const std::vector<double> roundings =
        load_run(path("run")).results.at(CaseId(id)).control.roundings;
    ASSERT_GE(roundings.size(), 16);
    // The outliers nearly double the errors' cost in most tensors.
    EXPECT_NEAR(mean(roundings) / mended.cases.at(id).metrics.at("kld_mean"), 1.5, 0.5);
    EXPECT_EQ(std::set(roundings.begin(), roundings.end()).size(), roundings.size());
}

TEST_F(Cli, TimingsAreSelectedByFilterAndWrittenForGoogleBenchmark) {
    NEEDS("builds/native");
    // SSE3 against AVX2 is a gain of several times, which no load on the machine hides.
    const std::string compare = "quantgate compare --before $BUILDS/9222 --after $BUILDS/native "
                                "--filter speed/q5_1/matmul";
    EXPECT_THAT(must(compare),
                testing::ContainsRegex("^No regressions. Q5_1's matmul is [0-9.]+ times faster"));
    const nlohmann::json timings =
        nlohmann::json::parse(must(compare + " --format benchmark")).at("benchmarks");
    ASSERT_EQ(timings.size(), 2);
    EXPECT_EQ(timings[0].at("name"), "before/speed/q5_1/matmul");
    EXPECT_GT(timings[0].at("cpu_time"), timings[1].at("cpu_time"));
}

TEST_F(Cli, ExplainBlamesTheFormatForAStockPresetsLoss) {
    EXPECT_THAT(must("quantgate explain models/dense/Q4_0" + kCurrent),
                testing::ContainsRegex("the format causes (9[0-9]|100)% of its loss"));
}

TEST_F(Cli, HelpOpensWithExamplesAndAMistypedWordGetsTheNearest) {
    const std::string help = must("quantgate compare --help");
    EXPECT_LT(help.find("quantgate compare --format md"), help.find("Which cases:"));
    EXPECT_THAT(help, Not(HasSubstr("\nOptions:")));
    for (const auto& [words, meant] : Fields{{"comprae", "'compare'"},
                                             {"compare --sped", "'--speed'"},
                                             {"run --format jsn", "'json'"},
                                             {"list presetz", "'presets'"},
                                             {"run --suite kernals", "'kernels'"}}) {
        const Finished refused = shell("quantgate " + words);
        EXPECT_EQ(refused.status, 2);
        EXPECT_THAT(refused.err, HasSubstr("did you mean " + meant)) << words;
    }
}

}  // namespace
}  // namespace quantgate
