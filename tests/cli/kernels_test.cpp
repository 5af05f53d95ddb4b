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
    const auto [plant, type, case_name, cause] = GetParam();
    const Finished result = gate("check --suite kernels --types q4_0,q5_0,iq4_nl,iq4_xs", plant);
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
                    PlantedKernel{"many-threads", "q5_0", "matmul/exact", "wrong result"},
                    PlantedKernel{"store", "q5_0", "store/ordinary", "wrong result"},
                    PlantedKernel{"store-overrun", "q5_0", "store/ordinary", "overrun"},
                    PlantedKernel{"unsteady", "q5_0", "matmul/exact", "nondeterminism"},
                    PlantedKernel{"kernel-crash", "q5_0", "matmul/exact", "crash"}),
    [](const auto& info) { return std::to_string(info.index); });

TEST_F(Cli, AFaultInARepackedKernelIsCaughtThereOnly) {
    NEEDS("builds/native");
    const Finished result =
        gate("check --suite kernels --types q4_0,q4_K --build $BUILDS/native", "repack");
    EXPECT_EQ(result.types(), std::set<std::string>{"q4_0"});
    EXPECT_EQ(result.cases.at("kernels/q4_0/repacked-matmul/exact").cause, "unwritten result");
    EXPECT_EQ(result.cases.at("kernels/q4_0/matmul/exact").cause, "");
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
