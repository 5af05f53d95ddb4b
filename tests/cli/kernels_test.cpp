#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

struct PlantedKernel {
    const char* plant;
    const char* type;
    const char* case_name;
    const char* cause;
};

class KernelFault : public Cli, public testing::WithParamInterface<PlantedKernel> {};

TEST_P(KernelFault, IsCaughtOnItsTypeOnly) {
    NEEDS("builds/current");
    const auto [plant, type, case_name, cause] = GetParam();
    const Finished result =
        gate(fmt::format("check --types q4_0,q5_0,iq4_nl --filter 'kernels/*/{}'{}", case_name,
                         kCurrent),
             plant);
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.types(), std::set<std::string>{type});
    EXPECT_EQ(result.cases.at(std::string("kernels/") + type + "/" + case_name).cause, cause);
}

INSTANTIATE_TEST_SUITE_P(
    Planted, KernelFault,
    testing::Values(PlantedKernel{"off-by-one", "iq4_nl", "matmul/exact", "wrong result"},
                    PlantedKernel{"off-by-one", "iq4_nl", "attention/exact", "wrong result"},
                    PlantedKernel{"odd-blocks", "q5_0", "experts/exact", "wrong result"},
                    PlantedKernel{"saturate", "q5_0", "matmul/extreme", "wrong result"},
                    PlantedKernel{"many-threads", "q5_0", "matmul/threads", "wrong result"},
                    PlantedKernel{"off-by-one", "iq4_nl", "attention/threads", "wrong result"},
                    PlantedKernel{"store", "q5_0", "store/ordinary", "wrong result"},
                    PlantedKernel{"store-overrun", "q5_0", "store/ordinary", "overrun"},
                    PlantedKernel{"unsteady", "q5_0", "matmul/exact", "nondeterminism"},
                    PlantedKernel{"kernel-crash", "q5_0", "matmul/exact", "crash"},
                    PlantedKernel{"overread", "q5_0", "experts/exact", "overread"},
                    PlantedKernel{"stride", "q5_0", "matmul/views", "wrong result"},
                    PlantedKernel{"256-tokens", "q5_0", "matmul/edges", "unwritten result"},
                    PlantedKernel{"256-tokens", "q5_0", "matmul/production", "unwritten result"},
                    PlantedKernel{"set-rows", "q5_0", "scatter/ordinary", "wrong result"},
                    PlantedKernel{"no-sinks", "q5_0", "sinks/exact", "wrong result"},
                    PlantedKernel{"alibi", "q5_0", "attention/options", "wrong result"}),
    [](const auto& info) { return std::to_string(info.index); });

TEST_F(Cli, AWrongCopyOfIntegersIsCaught) {
    NEEDS("builds/current");
    const std::string id = "kernels/f32/integers/exact";
    EXPECT_EQ(
        gate(fmt::format("check --filter {}{}", id, kCurrent), "two-percent").cases.at(id).cause,
        "wrong result");
}

TEST_F(Cli, AFaultInARepackedKernelIsCaughtThereOnly) {
    NEEDS("builds/current");
    const Finished result =
        gate("check --types q4_0,q4_K --filter 'kernels/*matmul/exact'" + kCurrent, "repack");
    EXPECT_EQ(result.types(), std::set<std::string>{"q4_0"});
    EXPECT_EQ(result.cases.at("kernels/q4_0/repacked-matmul/exact").cause, "unwritten result");
    EXPECT_EQ(result.cases.at("kernels/q4_0/matmul/exact").cause, "");
}

TEST_F(Cli, AnOverreadIsReproducedWithGgmlAlone) {
    NEEDS("builds/current");
    EXPECT_EQ(
        gate("run --out run --filter kernels/q5_0/experts/exact" + kCurrent, "overread").status, 1);
    must("B=$BUILDS/current; cc run/reproducers/*.c -I$B/source/vendor/llama.cpp/ggml/include "
         "-L$B/bin -Wl,-rpath,$B/bin -lggml -lggml-base -lm; ./a.out");
    EXPECT_THAT(
        must("QUANTGATE_PLANT=overread LD_PRELOAD=$BINARY/tests/libplants.so ./a.out || echo $?"),
        HasSubstr("139"));
}

/// Mesa's software driver is a real backend that computes in half precision.
class OnVulkan : public Cli {
  protected:
    OnVulkan() { setenv("VK_LOADER_DRIVERS_SELECT", "lvp_*", 1); }

    [[nodiscard]] Finished sinks(const std::string& plant) const {
        return gate(
            "run --device vulkan0 --env GGML_VK_VISIBLE_DEVICES=0 --timeout 300 --threads 1 "
            "--filter 'kernels/q[58]_0/sinks/sparse'",
            plant);
    }
};

TEST_F(OnVulkan, SoundKernelsPassAndTwoPercentFails) {
    EXPECT_EQ(sinks("").types({"new"}), (std::set<std::string>{"q5_0", "q8_0"}));
    EXPECT_EQ(sinks("two-percent").types(), (std::set<std::string>{"q5_0", "q8_0"}));
}

TEST_F(OnVulkan, AnOverflowIsUncheckedAndANewOneFails) {
    const std::string id = "kernels/q8_0/matmul/large";
    const std::string flags =
        " --device vulkan0 --env GGML_VK_VISIBLE_DEVICES=0 --timeout 300 --filter " + id;
    EXPECT_TRUE(gate("run --out sound" + flags).unchecked.empty());
    const Finished alone = gate("run --out overflowing" + flags, "half-overflow");
    EXPECT_EQ(alone.status, 0);
    EXPECT_THAT(alone.unchecked.at(id), HasSubstr("overflow"));
    EXPECT_EQ(gate("diff sound overflowing").cases.at(id).outcome, "regressed");
    EXPECT_EQ(gate("diff overflowing overflowing").status, 0);
    EXPECT_EQ(gate("run --filter " + id, "half-overflow").cases.at(id).cause, "non-finite value");
}

TEST_F(OnVulkan, ACrashSparesTheCasesThatShareItsSession) {
    const Finished result = sinks("sinks-crash");
    EXPECT_EQ(result.cases.at("kernels/q5_0/sinks/sparse").cause, "crash");
    EXPECT_EQ(result.cases.at("kernels/q8_0/sinks/sparse").outcome, "new");
}

TEST_F(Cli, AnOperationWithNoSweepIsUnchecked) {
    NEEDS("builds/current");
    const std::string id = "kernels/q8_0/operations";
    EXPECT_TRUE(gate("check --filter " + id + kCurrent).unchecked.empty());
    EXPECT_EQ(gate("check --filter " + id + kCurrent, "new-operations").unchecked.at(id),
              "no sweep: TWIN takes q8_0, ROUTE may take q8_0");
    EXPECT_THAT(gate("check --filter " + id).unchecked.at(id), HasSubstr("ADD1 takes q8_0"));
}

TEST_F(Cli, FaultsInViewsAreReproducedWithGgmlAlone) {
    NEEDS("builds/current");
    for (const char* name : {"q4_0/repacked-matmul", "q6_K/cast-matmul", "q8_0/flatten"}) {
        must(fmt::format("rm -rf run; quantgate run --out run --filter kernels/{}/views{}", name,
                         kCurrent));
        must("B=$BUILDS/current; cc run/reproducers/*.c -I$B/source/vendor/llama.cpp/ggml/include "
             "-L$B/bin -Wl,-rpath,$B/bin -lggml -lggml-base -lm");
        const Finished reproduced = shell("./a.out");
        EXPECT_EQ(reproduced.status, 1) << name << reproduced.out << reproduced.err;
    }
}

TEST_F(Cli, TheOverflowOfQ41AndQ51IsFoundAndReproduced) {
    const Finished all = gate("check --suite kernels --filter '*/q[45]_[01]/matmul/large'");
    EXPECT_EQ(all.status, 0);
    EXPECT_EQ(all.types({"known"}), (std::set<std::string>{"q4_1", "q5_1"}));

    const Finished one = gate("run --suite kernels --filter kernels/q4_1/matmul/large --out run");
    EXPECT_THAT(one.cases.at("kernels/q4_1/matmul/large").detail,
                HasSubstr("shrunk to operands 32x1x1, 32x1x1 on 1 thread"));
    const Finished reproduced =
        shell("B=$BUILDS/9222; cc run/reproducers/*.c -I$B/include -L$B/lib "
              "-Wl,-rpath,$B/lib,--allow-shlib-undefined -lggml -lggml-base -lm && ./a.out");
    EXPECT_EQ(reproduced.status, 1) << reproduced.err;
    EXPECT_THAT(reproduced.out, HasSubstr("inf"));
}

}  // namespace
}  // namespace quantgate
