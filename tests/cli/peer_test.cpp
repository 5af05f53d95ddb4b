// Figures against those of other programs.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

/// The number after the colon that follows a label in llama-perplexity's output.
double printed(const std::string& log, const std::string& label, size_t skip = 0) {
    const size_t colon = log.find(':', log.find(label));
    return std::stod(log.substr(skip == 0 ? colon + 1 : log.find("±", colon) + skip));
}

TEST_F(Cli, EveryFigureEqualsLlamaPerplexitys) {
    // That program takes the BLAS path in this build.
    const std::string log = must(R"(
        tool=$BUILDS/9222/bin/llama; options="-c 128 -b 128 --chunks 12 --kl-divergence-base base.kld"
        $tool-quantize --imatrix $REFERENCE/dense.imatrix.gguf $REFERENCE/dense.gguf q.gguf Q4_K_M >&2 &&
        perplexity -m $REFERENCE/dense.gguf -f $REFERENCE/evaluation.txt $options >&2 &&
        perplexity -m q.gguf --kl-divergence $options)");
    const Metrics ours =
        gate("run --suite models --filter models/dense/Q4_K_M --device blas --reference-logits "
             "build --corpus $REFERENCE/evaluation.txt --chunks 12")
            .cases.at("models/dense/Q4_K_M")
            .metrics;

    EXPECT_NEAR(ours.at("ppl") / printed(log, "Mean PPL(Q) "), 1, 2e-4);
    EXPECT_NEAR(ours.at("ppl_error") / printed(log, "Mean PPL(Q) ", 2), 1, 2e-4);
    EXPECT_NEAR(ours.at("ppl_base") / printed(log, "Mean PPL(base)"), 1, 2e-4);
    EXPECT_NEAR(ours.at("ppl_diff_error") / printed(log, "Mean PPL(Q)-PPL(base)", 2), 1, 1e-2);
    EXPECT_NEAR(ours.at("ln_ppl_ratio"), printed(log, "Mean ln(PPL(Q)/PPL(base))"), 2e-4);
    EXPECT_NEAR(100 * ours.at("ln_ppl_correlation"), printed(log, "Cor(ln"), 0.01);
    // Its 16-bit storage moves one token's KLD by up to 5e-5; in the mean that mostly cancels.
    EXPECT_NEAR(ours.at("kld_mean"), printed(log, "Mean    KLD"), 5e-6);
    for (const auto& [name, label] :
         std::map<std::string, std::string>{{"kld_max", "Maximum KLD"},
                                            {"kld_p99_9", "99.9%   KLD"},
                                            {"kld_p90", "90.0%   KLD"},
                                            {"kld_median", "Median  KLD"},
                                            {"kld_p01", " 1.0%   KLD"}}) {
        EXPECT_NEAR(ours.at(name), printed(log, label), 5e-5) << name;
    }
    for (const auto& [name, label] :
         std::map<std::string, std::string>{{"delta_p_mean", "Mean    Δp"},
                                            {"delta_p_p75", "75.0%   Δp"},
                                            {"delta_p_min", "Minimum Δp"},
                                            {"delta_p_rms", "RMS Δp"},
                                            {"same_top", "Same top p:"}}) {
        EXPECT_NEAR(100 * ours.at(name), printed(log, label), 0.01) << name;
    }
}

class ForwardPassAgrees : public Cli, public testing::WithParamInterface<const char*> {};

TEST_P(ForwardPassAgrees, WithLlamaCppAtF32) {
    NEEDS("venv");
    must(std::string("$DATA/venv/bin/python $ROOT/tests/python/variant.py $REFERENCE model.gguf ") +
         GetParam());
    const Finished result =
        gate("run --suite models --model model.gguf --types reference --ctx 64 --chunks 6");
    EXPECT_THAT(result.out, HasSubstr(R"("reference": "independent")"));
    const double kld = result.cases.at("models/custom/reference").metrics.at("kld_mean");
    EXPECT_LT(kld, 1e-6);
    EXPECT_GT(kld, 0);
}

INSTANTIATE_TEST_SUITE_P(Architectures, ForwardPassAgrees,
                         testing::Values("dense", "moe", "qwen2", "rope_freqs"),
                         [](const auto& info) { return info.param; });

TEST_F(Cli, TheForwardPassAgreesWithLlamaCppOnDistilgpt2) {
    NEEDS("models/distilgpt2-f16.gguf");
    const Finished result = gate("run --suite models --model $DATA/models/distilgpt2-f16.gguf "
                                 "--types reference --ctx 128 --chunks 2 --device blas");
    EXPECT_THAT(result.out, HasSubstr(R"("reference": "independent")"));
    // ggml looks GELU up in an fp16 table: see docs/reasons/forward-pass.md.
    EXPECT_LT(result.cases.at("models/custom/reference").metrics.at("kld_mean"), 5e-6);
}

TEST_F(Cli, ARealModelsOutliersRaiseNoFalseAlarm) {
    NEEDS("models/distilgpt2-f16.gguf");
    NEEDS("builds/native");
    const Finished result = gate("run --suite models --model $DATA/models/distilgpt2-f16.gguf "
                                 "--types Q4_0 --ctx 128 --chunks 2 --build $BUILDS/native");
    EXPECT_EQ(result.status, 0) << result.out;
    EXPECT_GT(result.cases.at("models/custom/Q4_0/paths").metrics.at("kld_full_context"), 0);
}

TEST_F(Cli, AnUnsupportedOptionFallsBackToTheBuildAndSaysSo) {
    NEEDS("venv");
    must("$DATA/venv/bin/python $ROOT/tests/python/variant.py $REFERENCE model.gguf scaled");
    const Finished result =
        gate("run --suite models --model model.gguf --types Q4_0 --ctx 64 --chunks 2");
    EXPECT_EQ(result.status, 0);
    EXPECT_THAT(result.out, HasSubstr("does not support the option llama.rope.scaling"));
    EXPECT_EQ(result.cases.at("models/custom/reference").metrics.at("kld_mean"), 0);
    EXPECT_EQ(result.cases.at("models/custom/Q4_0/paths").outcome, "new");
}

TEST_F(Cli, TheBuildsWarningsAreShown) {
    NEEDS("venv");
    must("$DATA/venv/bin/python $ROOT/tests/python/variant.py $REFERENCE model.gguf "
         "no_pre_tokenizer");
    EXPECT_THAT(must("quantgate run --suite models --model model.gguf --types reference --ctx 64 "
                     "--chunks 2"),
                HasSubstr("missing pre-tokenizer"));
}

TEST_F(Cli, TheShippedFormatHashesAreThoseOfTheGgufPackagesDecoders) {
    NEEDS("venv");
    EXPECT_THAT(must("$DATA/venv/bin/python $ROOT/tests/python/check_formats.py "
                     "$ROOT/baselines/quantizers.csv"),
                HasSubstr("iq1_m agrees"));
}

}  // namespace
}  // namespace quantgate
