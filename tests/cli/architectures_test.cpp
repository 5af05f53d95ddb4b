// Today's architectures: real models' mixes, tiny models, static quants, and files as published.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

std::set<std::string> failed_ids(const Finished& result) {
    std::set<std::string> ids;
    for (const auto& [id, reported] : result.cases) {
        if (reported.outcome == "regressed" || reported.outcome == "fault") {
            ids.insert(id);
        }
    }
    return ids;
}

std::string rewritten(const std::string& model, const std::string& kind) {
    return fmt::format(
        "$DATA/venv/bin/python $ROOT/tests/python/upload.py $REFERENCE/{}.gguf {}.gguf {}", model,
        kind, kind);
}

TEST_F(Cli, AChangeToTheMixOfSomeModelsFailsThoseAlone) {
    NEEDS("builds/current");
    const std::string check = "check --suite files --filter 'files/*/Q4_K_M'" + kCurrent;
    EXPECT_THAT(failed_ids(gate(check, "mix-of-8-experts")),
                testing::ElementsAre("files/8-experts/Q4_K_M", "files/Mixtral-8x7B/Q4_K_M"));
    EXPECT_THAT(failed_ids(gate(check, "mix-of-80-layers")),
                testing::ElementsAre("files/70b/Q4_K_M", "files/Llama-3.1-70B/Q4_K_M"));
    const Finished one = gate(check, "mix-of-qwen3moe");
    EXPECT_THAT(failed_ids(one),
                testing::ElementsAre("files/Qwen3-235B-A22B/Q4_K_M", "files/Qwen3-30B-A3B/Q4_K_M"));
    // Six layers of 128 x 768 x 2048 weights, which take 144 bytes for 256 in place of 210.
    EXPECT_EQ(one.cases.at("files/Qwen3-30B-A3B/Q4_K_M").detail,
              "Q4_K_M of Qwen3-30B-A3B: ffn_down_exps in layers 0-5, q6_K to q4_K, -297 MiB");
}

TEST_F(Cli, ARealModelHasItsNumberOfWeights) {
    NEEDS("builds/current");
    const Finished result =
        gate("run --filter 'files/*-V3.1/F32' --filter 'files/*-70B/F32'" + kCurrent);
    EXPECT_NEAR(result.cases.at("files/DeepSeek-V3.1/F32").metrics.at("size_bytes") / 4e9, 671,
                0.1);
    EXPECT_NEAR(result.cases.at("files/Llama-3.1-70B/F32").metrics.at("size_bytes") / 4e9, 70.6,
                0.1);
}

TEST_F(Cli, AMistypedArchitectureIsRefused) {
    NEEDS("builds/current");
    write_file(path("suite.toml"), "[architectures]\nnames = ['mamba2', 'qwen3-moe']");
    const Finished result = shell("quantgate run --suite suite.toml" + kCurrent);
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err,
                HasSubstr("'qwen3-moe', which the build lacks; did you mean 'qwen3moe'?"));
}

TEST_F(Cli, ATinyModelShowsCrashesNansAndPathsThatDisagree) {
    NEEDS("builds/current");
    const std::string id = "architectures/mamba2/Q8_0";
    const std::string check = "check --filter " + id + kCurrent;
    EXPECT_EQ(gate(check).status, 0);
    for (const auto& [plant, cause] : {std::pair{"decode-crash", "crash"},
                                       {"nan", "non-finite value"},
                                       {"batch-17", "paths disagree"}}) {
        EXPECT_EQ(gate(check, plant).cases.at(id).cause, cause);
    }
    EXPECT_EQ(gate(check, "second-decode").cases.at(id).outcome, "changed");
}

TEST_F(Cli, EncodersAndEmbeddingModelsAreCheckedToo) {
    NEEDS("builds/current");
    const std::string check = "check --suite architectures" + kCurrent + " --filter ";
    for (const std::string id : {"architectures/bert/Q8_0", "architectures/t5/Q8_0"}) {
        EXPECT_EQ(gate(check + id).status, 0);
        EXPECT_EQ(gate(check + id, "nan").cases.at(id).cause, "non-finite value");
    }
}

TEST_F(Cli, AFaultOfOnlyTheStaticQuantizerFailsOnlyTheStaticQuants) {
    NEEDS("builds/current");
    const Finished result =
        gate("check --suite models --filter 'models/*/*Q4_0'" + kCurrent, "static-worse");
    EXPECT_THAT(
        failed_ids(result),
        testing::AllOf(testing::SizeIs(4), testing::Each(testing::EndsWith("/static-Q4_0"))));
    EXPECT_THAT(result.cases.at("models/dense/static-Q4_0").detail, HasSubstr("over 4 models"));
}

TEST_F(Cli, WithNoImatrixAPresetIsItsStaticQuantOrIsUnchecked) {
    NEEDS("builds/current");
    const std::string run = "run --suite models --chunks 2 --filter 'models/dense/*' --types Q4_0";
    const Finished none = gate(run + ",Q2_K_S --imatrix None" + kCurrent);
    EXPECT_EQ(none.status, 0);
    EXPECT_EQ(none.cases.at("models/dense/Q4_0").sha256,
              gate(run + kCurrent).cases.at("models/dense/static-Q4_0").sha256);
    EXPECT_THAT(none.unchecked.at("models/dense/Q2_K_S"), HasSubstr("without an imatrix"));
    EXPECT_THAT(none.cases.at("models/dense/Q4_0").replay, HasSubstr("--imatrix none"));
}

TEST_F(Cli, AReplacedModelRunsForABaselineThatLacksItsSuccessor) {
    NEEDS("builds/current");
    const std::string selection = " --suite models --chunks 2 --types Q8_0" + kCurrent;
    EXPECT_FALSE(gate("run" + selection).cases.contains("models/moe/Q8_0"));
    must("quantgate run --filter 'models/moe/*' --out old" + selection);
    EXPECT_EQ(gate("check --baseline old" + selection).cases.at("models/moe/Q8_0").outcome,
              "identical");
}

TEST_F(Cli, ABaselineKeepsTheBuildsOwnReference) {
    NEEDS("builds/current");
    const std::string selection =
        " --suite models -m $REFERENCE/qwen35.gguf --imatrix none -c 64 --chunks 2 --types Q8_0" +
        kCurrent;
    must("quantgate run --reference-logits build --out old" + selection);
    EXPECT_EQ(gate("check --strict --baseline old" + selection).status, 0);
}

TEST_F(Cli, TheForwardPassAgreesWithLlamaCppOnEveryEmbeddedModel) {
    NEEDS("builds/current");
    const Finished result = gate("run --suite models --types reference" + kCurrent);
    EXPECT_THAT(result.out, Not(HasSubstr(R"("reference": "build")")));
    for (const std::string model : {"gpt-oss", "deepseek2", "qwen35"}) {
        EXPECT_LT(result.cases.at("models/" + model + "/reference").metrics.at("kld_median"), 1e-6);
    }
}

TEST_F(Cli, AnUploadOfAnotherLayoutIsScoredWithANote) {
    NEEDS("builds/current");
    NEEDS("venv");
    const std::string eval = "eval -f $REFERENCE/evaluation.txt -c 64 --chunks 2" + kCurrent;
    for (const auto& [kind, note] :
         {std::pair{"fused", "it has attn_qkv in place of attn_k, attn_q"},
          {"scales", "it adds scales"}}) {
        must(rewritten("dense", kind));
        const Finished result = gate(fmt::format(
            "{} --reference $REFERENCE/dense.gguf -m up={}.gguf --out run", eval, kind));
        EXPECT_THAT(result.out, HasSubstr(note));
        EXPECT_LT(result.cases.at("models/custom/up").metrics.at("kld_mean"), 1e-5);
        EXPECT_THAT(read_file(path("run/tensors.csv")), HasSubstr("blk.0.ffn_down.weight,f16,0,"));
    }
    must(rewritten("qwen35", "mtp"));
    const Finished result = gate(eval + " --reference mtp.gguf -m up=$REFERENCE/qwen35.gguf");
    EXPECT_THAT(result.out, HasSubstr("it lacks the MTP layers"));
    EXPECT_EQ(result.cases.at("models/custom/up").metrics.at("kld_mean"), 0);
}

TEST_F(Cli, ModelsWithMtpLayersOrMxfp4ExpertsCanBeQuantized) {
    NEEDS("builds/current");
    NEEDS("venv");
    for (const auto& [model, kind, note] : {std::tuple{"qwen35", "mtp", "MTP layers"},
                                            {"gpt-oss", "mxfp4", "has quantized weights"}}) {
        must(rewritten(model, kind));
        const Finished result = gate(fmt::format(
            "run --suite models -m {}.gguf -c 64 --chunks 2 --types Q2_K_S{}", kind, kCurrent));
        EXPECT_EQ(result.status, 0) << result.out;
        EXPECT_THAT(result.out,
                    testing::AllOf(HasSubstr(note), HasSubstr(R"("reference": "independent")")));
        EXPECT_GT(result.cases.at("models/custom/Q2_K_S").metrics.at("kld_mean"), 0.01);
    }
}

}  // namespace
}  // namespace quantgate
