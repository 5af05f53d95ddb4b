#include <cstdlib>

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

/// The fork takes 20 minutes to compile and no package has it, so these run only on your own build.
class IkLlama : public Cli {
  protected:
    void SetUp() override {
        if (std::getenv("QUANTGATE_IK_LLAMA") == nullptr) {
            GTEST_SKIP() << "set QUANTGATE_IK_LLAMA to a build of ik_llama.cpp";
        }
    }

    [[nodiscard]] Finished run(const std::string& selection) const {
        return gate("run --build \"$QUANTGATE_IK_LLAMA\" " + selection);
    }
};

TEST_F(IkLlama, AnInterleavedTypeDecodesToWhatItsPlainTypeDoes) {
    // The fork cuts bf16_r16's values off in place of rounding them, which doubles the error.
    for (const auto& [plain, interleaved, ratio] :
         {std::tuple{"iq4_ks", "iq4_ks_r4", 1}, {"bf16", "bf16_r16", 2}}) {
        const Finished done =
            run(fmt::format("--types {},{} --filter 'quantizers/*/bulk/none'", plain, interleaved));
        ASSERT_EQ(done.status, 0) << done.out;
        const auto rmse = [&](const char* type) {
            return done.cases.at(fmt::format("quantizers/{}/bulk/none", type)).metrics.at("rmse");
        };
        EXPECT_NEAR(rmse(interleaved) / rmse(plain), ratio, 0.02);
    }
}

TEST_F(IkLlama, ItsOwnPresetsAreScoredInTheOrderOfTheirBits) {
    const Finished done = run("--types iq2_k,iq4_k_r4,iq5_ks --filter 'models/dense/*'");
    ASSERT_EQ(done.status, 0) << done.out;
    const auto kld = [&](const std::string& preset) {
        return done.cases.at("models/dense/" + preset).metrics.at("kld_mean");
    };
    EXPECT_GT(kld("IQ2_K"), 2 * kld("IQ4_K_R4"));
    EXPECT_GT(kld("IQ4_K_R4"), 2 * kld("IQ5_KS"));
}

TEST_F(IkLlama, CallsThatItsModelsNeverMakeAreListedAsUnchecked) {
    const Finished done =
        run("--types q6_0,q6_0_r4 --filter 'kernels/*/matmul/*' --filter '*/copy/*'");
    EXPECT_EQ(done.status, 0) << done.out;
    EXPECT_GT(done.cases.at("kernels/q6_0_r4/matmul/exact").metrics.at("calls"), 0);
    EXPECT_THAT(done.unchecked.at("kernels/q6_0/copy/exact"), HasSubstr("no such call"));
}

TEST_F(IkLlama, TypesWithOneScaleForARowOfActivationsPass) {
    const Finished done = run("--types q8_KV,iq2_bn_r4 --filter 'kernels/*/matmul/*'");
    EXPECT_EQ(done.status, 0) << done.out;
    EXPECT_GT(done.cases.at("kernels/q8_KV/matmul/exact").metrics.at("calls"), 0);
}

TEST_F(IkLlama, APresetWithoutADecoderIsUncheckedAndNotCorrupt) {
    const Finished done =
        run("--types q4_0_4_4,q6_0 --filter 'models/dense/*' --filter 'files/4-experts/*'");
    EXPECT_EQ(done.status, 0) << done.out;
    for (const char* id : {"models/dense/Q4_0_4_4", "files/4-experts/Q4_0_4_4"}) {
        EXPECT_THAT(done.unchecked.at(id), HasSubstr("no decoder"));
    }
}

}  // namespace
}  // namespace quantgate
