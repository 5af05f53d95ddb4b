// Cross builds under qemu, and --cpu.

#include "harness/binaries/cpus.h"
#include "harness/record/result.h"
#include "tests/cli/repository.h"

namespace quantgate {
namespace {

const std::string kArmKernels = "ggml/src/ggml-cpu/arch/arm/quants.c";

TEST_F(InRepository, ANeonFaultIsCaughtOnAnEmulatedCpuAndItsRunKeepsTheVerdict) {
    const int line = edit(kArmKernels, kDot, "(sumv1) + summs;", "(sumv1) - summs;");
    const nlohmann::json failed =
        report("compare --filter 'kernels/q[45]_1/matmul/exact' --out ../run", 1);
    ASSERT_EQ(failed["cases"].size(), 3);
    EXPECT_EQ(failed["cases"][1]["id"], "kernels/q4_1/matmul/exact@neon");
    EXPECT_EQ(failed["cases"][1]["cause"], "wrong result");
    EXPECT_EQ(failed["cpus"][0]["emulated"], true);
    EXPECT_EQ(failed["source_change"]["files"][0]["executed_on"]["neon"][0], line);
    EXPECT_THAT(failed["unchecked"].dump(), HasSubstr("neon ran only kernels of q4_1"));
    EXPECT_EQ(gate("diff run run").status, 1);

    const Finished replayed = shell("cd repo; " + failed["cases"][1]["replay"].get<std::string>());
    EXPECT_EQ(replayed.status, 1);
    EXPECT_THAT(replayed.out, testing::ContainsRegex("neon, emulated\n +q4_1 +identical +fault"));
}

TEST_F(InRepository, FaultsThatOnlyWindowsHasAreCaughtUnderWine) {
    const auto plant = [&](const std::string& function, const std::string& statement) {
        edit(kKernels, function, "{\n", "{\n#ifdef _WIN32\n" + statement + "\n#endif\n");
    };
    plant("ggml_vec_dot_q4_0_q8_0", "if (n > 64) *(volatile int *) 0 = 0;");
    plant("ggml_vec_dot_q4_1_q8_1", "for (volatile int i = n; i > 64;) {}");
    plant("ggml_vec_dot_q5_0_q8_0", "if (n > 64) { *s = 0; return; }");
    plant("ggml_vec_dot_q8_0_q8_0", "*s = 0;");  // harmless
    plant("ggml_vec_dot_q5_1_q8_1",
          "int * volatile fresh = malloc(9999); int held = fresh[999]; free(fresh); "
          "if (held == -1) { *s = 0; return; }");
    const nlohmann::json failed =
        report("compare --filter 'kernels/q[458]_?/matmul/exact' --timeout 4", 1);
    Fields causes;
    for (const nlohmann::json& judged : failed["cases"]) {
        if (judged.value("cpu", "") == "windows") {
            causes[judged["type"]] = judged.value("cause", "");
        }
    }
    EXPECT_EQ(causes, (Fields{{"q4_0", "crash"},
                              {"q4_1", "hang"},
                              {"q5_0", "wrong result"},
                              {"q5_1", "wrong result"},
                              {"q8_0", ""}}));
    EXPECT_FALSE(failed["source_change"]["files"][0]["executed_on"]["windows"].empty());
}

class OnOtherCpus : public InRepository {
  protected:
    /// The command must fail, and on that CPU alone.
    void expect_caught_on(const std::string& cpu, const std::string& selection = "") const {
        std::set<std::string> failing;
        const nlohmann::json failed = report("compare" + selection, 1);
        for (const nlohmann::json& judged : failed["cases"]) {
            if (judged["outcome"] == "fault") {
                failing.insert(judged.value("cpu", "native"));
            }
        }
        EXPECT_THAT(failing, testing::ElementsAre(cpu));
    }
};

TEST_F(OnOtherCpus, AShaderIsJudgedAndItsLinesAreCountedWithNoGpu) {
    must("$ROOT/scripts/install-vulkan");
    setenv("VK_LOADER_DRIVERS_SELECT", "lvp_*", 1);
    const auto with_mask = [&](const std::string& mask, const std::string& more, int status) {
        must("cd repo; git checkout -q .; sed -i '/^#if defined(DATA_A_Q4_1)$/,/^#endif/s/vec2(vui "
             "& 0xF,/vec2(vui " +
             mask + ",/' ggml/src/ggml-vulkan/vulkan-shaders/dequant_funcs.glsl");
        const nlohmann::json judged = report("compare" + more, status);
        return std::pair(judged["summary"].dump(),
                         judged["source_change"]["files"][0]["executed"].size());
    };
    EXPECT_THAT(with_mask("% 8", "", 1), testing::Pair(HasSubstr("Q4_1"), 1));
    EXPECT_EQ(with_mask("% 16", "", 0).second, 1);
    EXPECT_EQ(with_mask("% 8", " --filter kernels/q4_0/gather/exact", 2).second, 0);
}

TEST_F(OnOtherCpus, AHarmlessEditOfAShaderThatAllGraphsUsePasses) {
    must("$ROOT/scripts/install-vulkan");
    setenv("VK_LOADER_DRIVERS_SELECT", "lvp_*", 1);
    edit("ggml/src/ggml-vulkan/vulkan-shaders/scale.comp", "main", "FLOAT_TYPE(p.param2)",
         "FLOAT_TYPE(p.param2) + (idx == 0xffffffffu ? 1.0 : 0.0)");
    report("compare", 0);
}

TEST_F(OnOtherCpus, AnI8mmFaultIsCaught) {
    edit(kArmKernels, kDot, "vaddq_f32(sumv2, summs0)", "vsubq_f32(sumv2, summs0)");
    expect_caught_on("i8mm");
}

TEST_F(OnOtherCpus, AnSveFaultAtOneLengthIsCaught) {
    edit(kArmKernels, "ggml_vec_dot_q8_0_q8_0", "(pl32, y0->qs + 2)", "(pl32, y0->qs + 1)");
    expect_caught_on("sve512");
}

TEST_F(OnOtherCpus, TwoPercentShowInASumInHalfPrecision) {
    edit("ggml/src/ggml-cpu/vec.cpp", "ggml_vec_dot_f16_f32", "*s = sumf;",
         "*s = sumf;\n#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC\n*s *= 1.02f;\n#endif");
    expect_caught_on("dotprod", " --filter kernels/f16/matmul/exact");
}

TEST_F(OnOtherCpus, AnRvvFaultIsCaught) {
    edit("ggml/src/ggml-cpu/arch/riscv/quants.c", kDot, "(tx, 0x0F, vl)", "(tx, 0x0E, vl)");
    expect_caught_on("rvv");
}

TEST_F(OnOtherCpus, AnArmTreeRunsThroughItsOwnEmulatorAndIsNeverTimed) {
    const std::string run =
        "run --build \"$($ROOT/scripts/install-llama arm)\" --filter models/dense/Q4_0 --chunks 2";
    const Finished scored = gate(run + " --speed");
    EXPECT_EQ(scored.status, 0) << scored.err;
    EXPECT_THAT(scored.out,
                testing::AllOf(HasSubstr("an emulated aarch64"), HasSubstr("nothing was timed")));
    const double native = gate("run --filter models/dense/Q4_0 --chunks 2" + kCurrent)
                              .cases.at("models/dense/Q4_0")
                              .metrics.at("kld_mean");
    EXPECT_NEAR(scored.cases.at("models/dense/Q4_0").metrics.at("kld_mean"), native, 0.1 * native);
}

class EachOnOtherCpus : public InRepository, public testing::WithParamInterface<size_t> {};

TEST_P(EachOnOtherCpus, UnchangedQuantizersAndKernelsPass) {
    const Cpu& cpu = known_cpus().at(GetParam());
    if (const std::string obstacle = cpu.obstacle(); !obstacle.empty()) {
        GTEST_SKIP() << obstacle;
    }
    must("cd repo; echo '// 1' >> ggml/src/ggml-threading.cpp");
    const nlohmann::json passed =
        report("compare --filter 'quantizers/*' --filter 'kernels/*' --cpu " + cpu.name +
                   " --expect kernels/f32/integers/exact@rvv",  // qemu 7.2 crashes on it
               0);
    EXPECT_EQ(passed["cpus"][0]["name"], cpu.name);
}

INSTANTIATE_TEST_SUITE_P(All, EachOnOtherCpus, testing::Range(size_t{0}, known_cpus().size()),
                         [](const auto& info) { return known_cpus().at(info.param).name; });

}  // namespace
}  // namespace quantgate
