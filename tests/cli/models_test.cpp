#include <fmt/format.h>

#include "base/folders.h"
#include "model/imatrix.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

std::string dense(const std::string& name) {
    return " --suite models --filter models/dense/" + name;
}

TEST_F(Cli, AModelAgainstItselfHasNoDivergenceAtAll) {
    const Finished result = gate("run --chunks 2 --reference-logits build" + dense("F16"));
    const Metrics& metrics = result.cases.at("models/dense/F16").metrics;
    EXPECT_EQ(metrics.at("kld_max"), 0);
    EXPECT_EQ(metrics.at("kld_min"), 0);
    EXPECT_EQ(metrics.at("same_top"), 1);
}

TEST_F(Cli, ResultsDoNotDependOnThreadsOrTheEnvironment) {
    // Two cases share ten threads. The plant, which hits from the fifth on, shows that they get
    // them.
    const std::string run = "run --suite models --filter models/moe/Q5_0 --chunks 2 --threads ";
    must("quantgate " + run + "1 --out one");
    must("LLAMA_ARG_FLASH_ATTN=1 GGML_CPU_DISABLE_FUSION=1 quantgate " + run + "10 --out ten");
    must("grep Q5_0 one/models.csv; diff -x run.csv one ten");
    EXPECT_NE(gate(run + "10", "many-threads").signature,
              gate(run + "1", "many-threads").signature);
}

TEST_F(Cli, TheNameOfATypeSelectsItsPresets) {
    EXPECT_EQ(must("quantgate list groups --suite models --types q5_k"),
              "models/q5_k_m\nmodels/q5_k_s\nmodels/reference\n");
}

TEST_F(Cli, BlasIsUsedOnlyWhenAskedFor) {
    const auto kld = [&](const std::string& device) {
        return gate("run --chunks 4 --device " + device + dense("Q8_0"))
            .cases.at("models/dense/Q8_0")
            .metrics.at("kld_mean");
    };
    EXPECT_LT(kld("blas"), 0.6 * kld("cpu"));  // BLAS does not round the activations
}

TEST_F(Cli, IgnoringTheImatrixIsARegression) {
    NEEDS("builds/current");
    const Finished result = gate("check" + dense("Q4_K_M") + kCurrent, "ignore-imatrix");
    EXPECT_EQ(result.status, 1);
    const ReportedCase& worse = result.cases.at("models/dense/Q4_K_M");
    EXPECT_EQ(worse.outcome, "regressed");
    EXPECT_GT(worse.change.at("tensor_error_change"), 0.01);
    EXPECT_THAT(worse.detail, HasSubstr("bytes changed: blk.0.attn_k.weight"));
    EXPECT_EQ(result.types(), std::set<std::string>{"Q4_K_M"});
}

TEST_F(Cli, OneWreckedTokenIsARegression) {
    const Finished result = gate("check --out run" + dense("Q2_K"), "one-token");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.cases.at("models/dense/Q2_K").detail, HasSubstr("a token in chunk 2"));
}

TEST_F(Cli, AFaultThatHitsEveryPresetAlikeDoesNotCancelOut) {
    EXPECT_EQ(gate("run --chunks 4" + dense("reference"), "sharper")
                  .cases.at("models/dense/reference")
                  .cause,
              "wrong result");
    const std::string own = " --chunks 16 --reference-logits build" + dense("reference");
    must("quantgate run --out good" + own);
    const Finished result = gate("check --baseline good" + own, "sharper");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.cases.at("models/dense/reference").detail, HasSubstr("own ln PPL moved"));
}

struct PlantedModel {
    const char* plant;
    const char* case_name;
    const char* cause;
    const char* words;
};

class ModelFault : public Cli, public testing::WithParamInterface<PlantedModel> {};

TEST_P(ModelFault, IsThatCasesFaultAndTheRunGoesOn) {
    NEEDS("builds/current");
    const auto [plant, case_name, cause, words] = GetParam();
    const Finished result = gate(
        "run --chunks 2 --timeout 5 --filter models/moe/tokenizer" + dense(case_name) + kCurrent,
        plant);
    EXPECT_EQ(result.status, 1);
    const ReportedCase& faulty = result.cases.at(std::string("models/dense/") + case_name);
    EXPECT_EQ(faulty.cause, cause);
    EXPECT_THAT(faulty.detail, HasSubstr(words));
    EXPECT_TRUE(result.cases.contains("models/moe/tokenizer"));
}

INSTANTIATE_TEST_SUITE_P(
    Planted, ModelFault,
    testing::Values(PlantedModel{"decode-crash", "Q8_0", "crash",
                                 "SIGSEGV (signal 11) while decoding chunk 0"},
                    PlantedModel{"decode-hang", "Q8_0", "hang", "decoding chunk 0"},
                    PlantedModel{"nan", "Q8_0", "non-finite value", "position 64 of chunk 0"},
                    PlantedModel{"flat", "Q8_0", "constant logits", "position 64 of chunk 0"},
                    PlantedModel{"second-decode", "Q8_0", "nondeterminism", "decoded again"},
                    PlantedModel{"batch-17", "Q8_0/paths", "paths disagree", "'pieces'"},
                    PlantedModel{"many-threads", "Q5_0/paths", "paths disagree", "'threads'"},
                    PlantedModel{"long-context", "Q8_0/paths", "paths disagree", "'full_context'"},
                    PlantedModel{"silent", "Q8_0/generation", "empty generation", "Chinese"},
                    PlantedModel{"collapse", "Q8_0/generation", "collapsed generation", "Chinese"},
                    PlantedModel{"tokenizer", "tokenizer", "round trip", "comes back as"}),
    [](const auto& info) { return std::to_string(info.index); });

TEST_F(Cli, APresetThatTheBuildLostIsMissing) {
    const Finished result = gate("check" + dense("Q8_0"), "lost-preset");
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.cases.at("models/dense/Q8_0").outcome, "missing");
}

TEST_F(Cli, AFallbackIsWarnedOf) {
    EXPECT_THAT(must("quantgate run --chunks 2" + dense("MXFP4_MOE")), HasSubstr("hardly tested"));
}

TEST_F(Cli, ZeroImportanceKills8224ButNot8606) {
    NEEDS("builds/8224");
    NEEDS("builds/8606");
    const std::string compare = "compare --before $BUILDS/8224 --after $BUILDS/8606 --chunks 2 "
                                "--suite models --types IQ2_XS";
    const Finished ordinary = gate(compare + ",Q4_K_M --filter 'models/dense/*_*[SM]' --out new");
    EXPECT_EQ(ordinary.status, 0);
    for (const char* id : {"models/dense/IQ2_XS", "models/dense/Q4_K_M"}) {
        const ReportedCase& reported = ordinary.cases.at(id);
        EXPECT_TRUE(reported.outcome == "identical" ||
                    reported.detail.ends_with("identical tensors"))
            << reported.detail;
    }

    Imatrix imatrix = read_imatrix(resource_folder() / "model/reference/dense.imatrix.gguf");
    for (auto& [name, values] : imatrix) {
        std::fill_n(values.begin(), 64, 0.0F);
    }
    write_file(path("zeros.dat"), serialize(imatrix));
    const std::string run =
        "run --imatrix zeros.dat --chunks 2" + dense("IQ2_XS") + " --build $BUILDS/";
    const Finished old = gate(run + "8224");
    EXPECT_EQ(old.status, 1);
    EXPECT_EQ(old.cases.at("models/dense/IQ2_XS").outcome, "fault");
    EXPECT_EQ(gate(run + "8606").status, 0);
}

TEST_F(Cli, ACalibratedImatrixMatchesPyTorchsAndTravelsWithItsRun) {
    NEEDS("builds/native");
    const std::string selection =
        " --suite models --model $REFERENCE/dense.gguf --filter '*/Q4_0' --chunks 8";
    must("QUANTGATE_CACHE=first quantgate run --out run" + selection +
         " && quantgate accept run --baseline base");
    const Imatrix made = read_imatrix(path("base/imatrices/custom.dat"));
    const Imatrix frozen = read_imatrix(resource_folder() / "model/reference/dense.imatrix.gguf");
    ASSERT_EQ(made.size(), frozen.size());
    for (const auto& [name, values] : frozen) {
        const auto near = [](float a, float b) { return std::abs(a - b) <= 0.05F * a; };
        EXPECT_TRUE(std::ranges::equal(values, made.at(name), near)) << name;
    }
    // Another build rounds otherwise, so a second calibration would not give the baseline's values.
    const auto imatrix_after = [&](const std::string& command) {
        must("rm -r first; QUANTGATE_CACHE=first quantgate " + command +
             " --build $BUILDS/native --out again" + selection);
        return read_file(path("again/imatrices/custom.dat"));
    };
    EXPECT_TRUE(imatrix_after("check --baseline base") ==
                read_file(path("base/imatrices/custom.dat")));
    EXPECT_FALSE(imatrix_after("run") == read_file(path("base/imatrices/custom.dat")));
}

struct PlantedChange {
    const char* plant;
    const char* preset;
    const char* cause;
    const char* tensor;
};

class Explain : public Cli, public testing::WithParamInterface<PlantedChange> {};

TEST_P(Explain, NamesTheCauseAndTheTensor) {
    const auto [plant, preset, cause, tensor] = GetParam();
    Finished result = gate(fmt::format("explain models/dense/{} --threads 1", preset), plant);
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.explanation["/cause"], cause);
    EXPECT_EQ(result.explanation["/parting/tensor"], tensor);
    // A kernel fault hits that matrix in every layer.
    EXPECT_THAT(result.explanation["/tensors/0/tensor"],
                testing::EndsWith(cause == std::string("kernel") ? "ffn_down.weight" : tensor));
}

INSTANTIATE_TEST_SUITE_P(
    Planted, Explain,
    testing::Values(PlantedChange{"one-tensor", "Q4_0", "quantizer", "blk.1.ffn_down.weight"},
                    PlantedChange{"long-rows", "Q5_0", "kernel", "blk.0.ffn_down.weight"},
                    PlantedChange{"type-mix", "Q5_1", "type mix", "output.weight"},
                    PlantedChange{"tokenizer", "Q8_0", "tokenizer", ""}),
    [](const auto& info) { return std::to_string(info.index); });

TEST_F(Cli, ExplainSplitsTheLossIntoFormatAndKernels) {
    Finished result = gate("explain models/dense/Q8_0");
    EXPECT_EQ(result.explanation["/cause"], "none");
    EXPECT_EQ(result.explanation["/parting/tensor"], "");
    // BLAS multiplies the decoded weights in float, so it has the format's loss alone.
    const double blas = gate("run --device blas" + dense("Q8_0"))
                            .cases.at("models/dense/Q8_0")
                            .metrics.at("kld_mean");
    EXPECT_NEAR(std::stod(result.explanation["/loss/format"]), blas, 0.03 * blas);
    EXPECT_NEAR(std::stod(result.explanation["/tokens/0/kld"]),
                result.cases.at("models/dense/Q8_0").metrics.at("kld_max"), 1e-12);
}

}  // namespace
}  // namespace quantgate
