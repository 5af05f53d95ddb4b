// Type mixes as text, and files that lay one model out in different ways.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness/checks/models/recipe.h"
#include "harness/judge/judge.h"
#include "model/gguf_writer.h"
#include "model/imatrix.h"
#include "model/kinship.h"

namespace quantgate {
namespace {

std::string told_of(const std::string& before, const std::string& after, double mib = 0) {
    const auto result = [](const std::string& mix, double size) {
        return Result{.id = "files/Big-30B/Q4_K_M",
                      .type = "Q4_K_M",

                      .figures = FileSizes{size * kMiB},
                      .hashes = {{"types", mix}},
                      .mix = read_mix(mix)};
    };
    return judge_file(result(before, 1000), result(after, 1000 + mib)).detail;
}

TEST(FileMix, AChangeNamesTheTensorItsLayersBothTypesAndTheSize) {
    EXPECT_EQ(told_of("down q4_K in 6-40; down q6_K in 0-5 41-47; up q4_K",
                      "down q4_K in 0-40; down q6_K in 41-47; up q4_K", -310),
              "Q4_K_M of Big-30B: down in layers 0-5, q6_K to q4_K, -310 MiB");
    EXPECT_EQ(told_of("down q4_K in 1-3; down q6_K in 0", "down q4_K", -12),
              "Q4_K_M of Big-30B: down in layer 0, q6_K to q4_K, -12 MiB");
}

TEST(FileMix, AChangeToOnlyTheStaticMixSaysSo) {
    EXPECT_EQ(told_of("down q4_1; with no imatrix down q4_0", "down q4_1"),
              "Q4_K_M of Big-30B: with no imatrix down, q4_0 to q4_1");
    EXPECT_EQ(told_of("down q4_1; with no imatrix refused", "down q4_1"),
              "Q4_K_M of Big-30B: with no imatrix a file in place of refused");
}

class Layouts : public testing::Test {
  protected:
    /// Tensors have rows of 32, and are given by their names and rows.
    Gguf file(const std::map<std::string, int64_t>& rows, uint32_t layers = 1) {
        std::vector<GgufTensor> tensors;
        for (const auto& [name, count] : rows) {
            const uint32_t type = name.find("tid2eid") != std::string::npos ? kI32 : kF32;
            tensors.push_back({name, type, {32, count}, std::vector<char>(count * 128)});
        }
        const fs::path path = folder_.path() / std::to_string(++files_);
        write_gguf(path,
                   {{"general.architecture", "a"},
                    {"a.block_count", layers},
                    {"a.nextn_predict_layers", layers - 1}},
                   tensors);
        return Gguf(path);
    }

  private:
    TemporaryFolder folder_{fs::temp_directory_path() / "layouts-"};
    int files_ = 0;
};

TEST_F(Layouts, FusedTensorsMustHoldAsManyWeightsAsTheirParts) {
    const Gguf apart = file({{"blk.0.gate.weight", 4}, {"blk.0.up.weight", 4}});
    EXPECT_THAT(kinship(apart, file({{"blk.0.gate_up.weight", 8}})).differences,
                testing::ElementsAre("it has gate_up in place of gate, up"));
    EXPECT_NE(kinship(apart, file({{"blk.0.gate_up.weight", 6}})).unlike, "");
    EXPECT_NE(kinship(apart, file({{"blk.1.gate_up.weight", 8}})).unlike, "");
    EXPECT_NE(unlike(apart, file({{"blk.0.gate_up.weight", 8}})), "");
}

TEST_F(Layouts, ATableOfIntegersNeedsNoDecoder) {
    const Gguf with = file({{"blk.0.ffn_gate_tid2eid.weight", 2}});
    EXPECT_NO_THROW(check_tensors(with, {}));
    EXPECT_EQ(Capabilities().type(with.tensors().front()).size_of(64), 256);
}

TEST_F(Layouts, AnImatrixMayHaveAStrayEntryButNotManyOfThem) {
    const Gguf model = file({{"blk.0.up.weight", 4}});
    Imatrix imatrix = {{"blk.0.up.weight", std::vector<float>(32)}, {"output.weight", {1}}};
    Imatrix foreign = imatrix;
    foreign["blk.1.up.weight"];
    EXPECT_THAT(drop_strays(imatrix, model), testing::ElementsAre("output.weight"));
    EXPECT_EQ(misfit(imatrix, model), "");
    EXPECT_THAT(drop_strays(foreign, model), testing::IsEmpty());
    EXPECT_NE(misfit(foreign, model), "");
}

}  // namespace
}  // namespace quantgate
