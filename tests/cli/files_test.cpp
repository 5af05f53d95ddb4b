#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

struct PlantedFile {
    const char* plant;
    const char* case_name;
    const char* outcome;
    const char* words;
};

class FileFault : public Cli, public testing::WithParamInterface<PlantedFile> {};

TEST_P(FileFault, FailsItsCase) {
    NEEDS("builds/current");
    const auto [plant, case_name, outcome, words] = GetParam();
    const std::string id = std::string("files/") + case_name;
    const Finished result = gate("check --filter " + id + kCurrent, plant);
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.cases.at(id).outcome, outcome);
    EXPECT_THAT(result.cases.at(id).detail, HasSubstr(words));
}

INSTANTIATE_TEST_SUITE_P(
    Planted, FileFault,
    testing::Values(
        PlantedFile{"first-expert", "weights/Q4_K_M", "fault",
                    "expert 1 of blk.0.ffn_up_exps.weight (q4_K) is not what quantizing it alone"},
        PlantedFile{"threaded", "weights/Q4_K_M", "fault", "on 3 threads the file is not"},
        PlantedFile{"own-threads", "weights/Q4_K_M", "fault",
                    "own number of threads the file is not"},
        PlantedFile{"no-overrides", "options/tensor-types", "fault", "override ignored"},
        PlantedFile{"no-metadata", "options/metadata", "fault", "the metadata general.name"},
        PlantedFile{"no-imatrix", "options/misfit-imatrix", "fault", "of the wrong size was taken"},
        PlantedFile{"prune-fewer", "options/prune", "fault", "llama.block_count"},
        PlantedFile{"keep-layer-0", "options/prune-first", "fault", "llama.block_count"},
        PlantedFile{"always-succeeds", "options/unwritable", "fault", "was reported as made"},
        PlantedFile{"no-imatrix", "options/nan-imatrix", "fault", "with NaN was taken"},
        PlantedFile{"always-succeeds", "options/nan-weight", "fault", "cannot hold was taken"},
        PlantedFile{"threads-succeed", "options/huge-weight", "fault", "on 3 threads, a weight"},
        PlantedFile{"lost-preset", "dense/Q4_0", "missing", "does not offer the preset"},
        PlantedFile{"type-mix", "dense/Q5_K_M", "regressed",
                    "Q5_K_M of dense: output, q6_K to q4_0"}),
    [](const auto& info) { return std::to_string(info.index); });

TEST_F(Cli, AWrongLogAloneFailsOnlyWhenStrict) {
    NEEDS("builds/current");
    for (const std::string id : {"files/dense/Q4_0", "files/Qwen3-30B-A3B/Q4_0"}) {
        const std::string check = fmt::format("check --filter {}{}", id, kCurrent);
        const Finished result = gate(check, "wrong-log");
        EXPECT_EQ(result.status, 0);
        EXPECT_EQ(result.cases.at(id).detail, "only the build's log differs");
        EXPECT_EQ(gate(check + " --strict", "wrong-log").status, 1);
        EXPECT_EQ(gate(check + " --strict").status, 0);
    }
}

TEST_F(Cli, AMixIsGivenByLayerWithAndWithoutAnImatrix) {
    NEEDS("builds/current");
    const Finished result = gate("run --filter 'files/dense/*Q[24]_*'" + kCurrent);
    // Of 32 layers, the first and last eighth get more bits, and every third between them.
    EXPECT_THAT(result.cases.at("files/dense/Q4_K_M").detail,
                HasSubstr("ffn_down q6_K in 0-3 6 9 12 15 18 21 24 27-31;"));
    EXPECT_THAT(result.cases.at("files/dense/Q4_0").detail,
                testing::AllOf(HasSubstr("ffn_down q4_1 in 0-3;"),
                               testing::EndsWith("with no imatrix ffn_down q4_0")));
    EXPECT_THAT(result.cases.at("files/dense/IQ2_XS").detail,
                testing::EndsWith("with no imatrix refused"));
}

TEST_F(Cli, AnArchitecturesOwnRulesApplyToItAlone) {
    NEEDS("builds/current");
    const Finished result = gate("run --suite files --types Q4_K_M" + kCurrent);
    for (const auto& [id, reported] : result.cases) {
        EXPECT_TRUE(id.starts_with("files/options/") ||
                    reported.detail.find("refused") == std::string::npos)
            << id;
    }
    EXPECT_THAT(result.cases.at("files/glm5-next/Q4_K_M").detail,
                testing::AllOf(HasSubstr("attn_q_a q8_0"), HasSubstr("ssm_g_b f16")));
    EXPECT_THAT(result.cases.at("files/zaya1/Q4_K_M").detail,
                testing::AllOf(HasSubstr("attn_q_a q4_K"), HasSubstr("ssm_g_b q4_K")));
}

TEST_F(Cli, AUsersMixIsSelectedByItsTypesAndHeldToItsOverrides) {
    NEEDS("builds/current");
    write_file(path("suite.toml"), R"(include = ["models"]
        [[mixes]]
        name = "mine"
        preset = "Q4_0"
        tensors = ["attn_=q5_1"])");
    const std::string run =
        "run --suite suite.toml --chunks 2 --filter 'models/dense/*'" + kCurrent;
    for (const char* type : {"Q4_0", "q5_1"}) {
        EXPECT_EQ(gate(run + " --types " + type).cases.at("models/dense/mine").outcome, "new");
    }
    EXPECT_FALSE(gate(run + " --types q8_0").cases.contains("models/dense/mine"));
    EXPECT_EQ(gate(run + " --types mine", "no-overrides").cases.at("models/dense/mine").cause,
              "override ignored");
}

TEST_F(Cli, CtestSkipsTheGroupsThatAnOlderBaselineCouldNotHave) {
    write_file(path("CMakeLists.txt"), R"(cmake_minimum_required(VERSION 3.16)
        project(fork NONE)
        enable_testing()
        find_package(quantgate REQUIRED)
        quantgate_add_tests(BUILD ${LLAMA} BASELINE ${CMAKE_SOURCE_DIR}/old))");
    ASSERT_EQ(gate("run --suite models --types nvfp4,reference --out old", "lost-preset").status,
              0);
    must(R"(quantgate run --suite kernels --filter '*/q4_0/gather/exact' --out more
        quantgate accept more --baseline old; cmake --install $BINARY --prefix prefix
        cmake -B tree -DCMAKE_PREFIX_PATH="$PWD/prefix" -DLLAMA=$BUILDS/9222)");
    EXPECT_THAT(must("ctest --test-dir tree -R 'files.q4_0|models.nvfp4'"),
                testing::AllOf(HasSubstr("quantgate.files.q4_0 (Skipped)"),
                               HasSubstr("quantgate.models.nvfp4 (Skipped)")));
    EXPECT_NE(shell("ctest --test-dir tree -R kernels.q5_0").status, 0);
}

TEST_F(Cli, TypesThatNoPresetOffersAreMeasuredInAModel) {
    NEEDS("builds/current");
    must("quantgate run --chunks 2 --out run --filter models/dense/NVFP4 "
         "--filter models/dense/F8_E4M3" +
         kCurrent);
    EXPECT_THAT(read_file(path("run/tensors.csv")),
                testing::AllOf(HasSubstr("NVFP4,blk.0.ffn_down.weight,nvfp4,"),
                               HasSubstr("F8_E4M3,blk.0.ffn_down.weight,f8_e4m3,")));
}

}  // namespace
}  // namespace quantgate
