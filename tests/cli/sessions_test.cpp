// Operations, graphs, sessions, vocabularies and activations, each with a fault planted in a real
// build.

#include "base/text.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

using testing::ElementsAre;

TEST_F(Cli, AModelThatComputesSomethingElseFailsAndOtherRoundingDoesNot) {
    NEEDS("builds/current");
    const std::string check =
        "check --suite graphs --filter 'graphs/gemma/*' --filter 'graphs/llama/*'" + kCurrent;
    const Finished wrong = gate(check, "rope-kind");
    EXPECT_THAT(wrong.failing(),
                ElementsAre("graphs/gemma/odd", "graphs/gemma/plain", "graphs/gemma/uses"));
    EXPECT_THAT(wrong.cases.at("graphs/gemma/plain").detail,
                HasSubstr("gemma computes something else"));
    EXPECT_EQ(gate(check + " --expect 'graphs/gemma/*'", "rope-kind").status, 0);
    EXPECT_THAT(gate(check, "no-yarn").failing(),
                ElementsAre("graphs/gemma/odd", "graphs/gemma/uses", "graphs/llama/odd",
                            "graphs/llama/uses"));

    const Finished harmless = gate(check, "other-rounding");
    EXPECT_EQ(harmless.status, 0);
    EXPECT_EQ(harmless.cases.at("graphs/llama/odd").outcome, "changed");
}

TEST_F(Cli, EachUseOfAnArchitectureIsHeldToWhatCameOfItBefore) {
    NEEDS("builds/current");
    const std::string id = "graphs/phi2/uses";
    for (const auto& [plant, words] :
         {std::pair{"no-control", "in phi2, 'control-vector' moves the logits by"},
          {"adapter-scale", "'adapter' moves"},
          {"shift-start", "'shift-in-generation' moves"},
          {"cannot-shift", "'shift-in-generation' gives 3 steps, and gave 4 steps"},
          {"save-aborts", "'checkpoint' fails: crash"}}) {
        const Finished result = gate(fmt::format("check --filter {}{}", id, kCurrent), plant);
        EXPECT_EQ(result.status, 1) << plant;
        EXPECT_THAT(result.cases.at(id).detail, HasSubstr(words));
    }
}

TEST_F(Cli, TheRarerCallsOfAModelAreHeldToWhatCameOfThemBefore) {
    NEEDS("builds/current");
    const std::string id = "graphs/llama/calls";
    const std::string check = "check --filter " + id + kCurrent;
    EXPECT_EQ(gate(check).status, 0);
    const Finished wrong = gate(check, "all-is-first");
    EXPECT_EQ(wrong.status, 1);
    EXPECT_THAT(wrong.cases.at(id).detail, HasSubstr("'remove-from-all' gives the statuses"));
}

TEST_F(Cli, AnOperationThatNoModelUsesIsHeldToItsValuesAndToTheOperandsThatItTook) {
    NEEDS("builds/current");
    const std::string check = "check --suite operations" + kCurrent;
    const Finished sound = gate(check, "other-rounding");
    EXPECT_EQ(sound.status, 0);
    for (const auto& [id, reported] : sound.cases) {
        EXPECT_THAT(reported.outcome, testing::AnyOf("identical", "changed")) << id;
    }
    EXPECT_EQ(sound.cases.at("operations/rms_norm/plain").outcome, "changed");

    const Finished wrong = gate(check, "padding-sides,no-views");
    EXPECT_THAT(wrong.failing(),
                ElementsAre("operations/cumsum/plain", "operations/pad/reflected"));
    EXPECT_THAT(wrong.cases.at("operations/pad/reflected").detail,
                HasSubstr("moves the values by"));
    EXPECT_THAT(wrong.cases.at("operations/cumsum/plain").detail, HasSubstr("'odd-padded' fails"));
}

TEST_F(Cli, EachKindOfTokenizerIsHeldToTheBaselineWithoutASource) {
    const std::string check = "check --suite vocabularies";
    EXPECT_EQ(gate(check).status, 0);
    EXPECT_THAT(gate(check, "special-as-text").failing(),
                testing::IsSupersetOf({"vocabularies/made/gpt2", "vocabularies/made/t5"}));
}

TEST_F(Cli, PresetsAreScoredWithTheBuildsAttentionUnlessTheBaselineHadTheOther) {
    const std::string options = " --suite models --filter 'models/dense/Q8_0*' -c 32 --chunks 4";
    const std::string paths = "models/dense/Q8_0/paths";
    const Finished usual = gate("run --out on" + options);
    EXPECT_THAT(usual.out, HasSubstr(R"("flash_attention": "on")"));
    EXPECT_TRUE(usual.cases.at(paths).metrics.contains("kld_no_flash_attention"));
    const Finished plain = gate("run -fa off --out off" + options);
    EXPECT_NE(plain.signature, usual.signature);
    EXPECT_TRUE(plain.cases.at(paths).metrics.contains("kld_flash_attention"));
    EXPECT_EQ(gate("check --strict --baseline off" + options).signature, plain.signature);
    EXPECT_EQ(gate("check --strict --baseline on" + options).signature, usual.signature);
    if (installed("builds/5649")) {
        EXPECT_THAT(gate("run --build $BUILDS/5649" + options).out,
                    HasSubstr(R"("flash_attention": "off")"));
    }
}

TEST_F(Cli, AFaultInASessionIsFoundAndShrunk) {
    NEEDS("builds/current");
    const std::string id = "sessions/llama/F32-kv-f16/";
    const std::string check = "check --suite sessions --filter '" + id + "*'" + kCurrent;
    EXPECT_EQ(gate(check).status, 0);
    for (const auto& [plant, part, words] :
         {std::tuple{"copy-loses-one", "steps", "copy 0 1; add 1 1' with"},
          {"save-aborts", "steps", "in the session 'save 1' with"},
          {"shift-start", "shifts", "shift "},
          {"cannot-shift", "shifts", "the build takes 14 of the steps, and took 20"},
          {"adapter-scale", "adapter", "with the adapter, logits are off"}}) {
        const Finished result = gate(check, plant);
        EXPECT_THAT(result.failing(), testing::Contains(id + part)) << plant;
        EXPECT_THAT(result.cases.at(id + part).detail, HasSubstr(words));
        EXPECT_FALSE(result.failing().contains(id + "loading")) << plant;
    }
}

TEST_F(Cli, TheSearchFindsAFaultInARandomSessionAndReplaysIt) {
    NEEDS("builds/current");
    const std::string id = "search/f16/sessions";
    const Finished found =
        gate("run --suite search --search-seconds 100 --filter " + id + kCurrent, "save-aborts");
    const ReportedCase& fault = found.cases.at(id);
    EXPECT_THAT(fault.detail, testing::ContainsRegex("in the session 'save [0-2]' with"));
    EXPECT_THAT(
        gate(fault.replay.substr(fault.replay.find(' ')), "save-aborts").cases.at(id).detail,
        testing::EndsWith(fault.detail.substr(fault.detail.find(", in the session"))));
}

TEST_F(Cli, AVocabularyIsHeldToItsOwnTokenizerAndToTheBaseline) {
    NEEDS("builds/current");
    must(R"sh(source=$BUILDS/current/source/vendor/llama.cpp; mkdir -p own/models own/include
        cp $source/{,ggml/}include/*.h own/include; cp -r $BUILDS/current/bin own/lib
        cp $source/models/ggml-vocab-phi-3.* own/models)sh");
    const std::string id = "vocabularies/phi-3/tokenizer";
    const std::string check = "check --suite vocabularies --filter '*/tokenizer' --build own";
    const Finished sound = gate(check);
    EXPECT_EQ(sound.cases.size(), 1) << "the baseline's others are not missing";
    EXPECT_EQ(sound.cases.at(id).outcome, "identical");
    EXPECT_THAT(gate(check, "special-as-text").cases.at(id).detail,
                HasSubstr("changed: special_tokens"));
    must("sed -i '1s/$/ 7/' own/models/*.out");
    EXPECT_THAT(gate(check).cases.at(id).detail,
                HasSubstr("where the model's own tokenizer gives"));
}

TEST_F(Cli, ActivationsRoundedATenthOfAStepTowardZeroAreAFault) {
    const Finished result =
        gate("run --suite kernels --filter '*/activations/*'", "biased-activations");
    EXPECT_EQ(result.types(), (std::set<std::string>{"q4_0", "q8_0"}));
}

}  // namespace
}  // namespace quantgate
