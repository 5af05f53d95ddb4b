#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/folders.h"
#include "model/corpus.h"
#include "model/forward/forward.h"
#include "model/imatrix.h"
#include "model/scoring.h"
#include "quant/random.h"

namespace quantgate {
namespace {

using Floats = std::vector<float>;

fs::path embedded(const char* name) {
    return resource_folder() / "model/reference" / name;
}

TEST(Scoring, MatchesTheDefinitions) {
    // Probabilities (1/4, 3/4) against (1/2, 1/2), with logits far from 0.
    const TokenScore score = score_token(Floats{0, std::log(3.0F)}, Floats{900, 900}, 1);
    EXPECT_NEAR(score.kld, 0.25 * std::log(0.5) + 0.75 * std::log(1.5), 1e-7);
    EXPECT_NEAR(score.nll, std::log(2), 1e-12);
    EXPECT_NEAR(score.reference_nll, -std::log(0.75), 1e-7);
    EXPECT_FALSE(score.same_top);
}

TEST(Scoring, KldIsZeroForEqualLogitsAndNeverNegative) {
    Random random(3);
    for (int trial = 0; trial < 500; ++trial) {
        Floats reference(200);
        std::ranges::generate(reference, [&] { return 8 * random.bell(); });
        Floats logits = reference;
        EXPECT_EQ(score_token(reference, logits, 0).kld, 0);
        logits[trial % 200] = std::nextafter(logits[trial % 200], 100.0F);
        EXPECT_GE(score_token(reference, logits, 0).kld, 0);
    }
}

TEST(Scoring, ARowAloneGivesTheBitsThatItGivesAgainstACopy) {
    for (const size_t size : {7, 512, 5003}) {
        std::vector<float> row(size);
        for (size_t i = 0; i < size; ++i) {
            row[i] = 40 * std::sin(static_cast<float>(i * i));
        }
        EXPECT_EQ(nll_of(row, 5), score_token(std::vector(row), row, 5).nll);
    }
}

TEST(Chunks, FollowLlamaPerplexity) {
    const Chunks chunks{.tokens = {1, 2, 3, 4, 5, 6, 7, 8}, .bos = 9, .context = 4};
    EXPECT_EQ(chunks.chunk(1), (std::vector<Token>{9, 6, 7, 8}));
    EXPECT_EQ(Chunks{.context = 512}.scored(), 255);
}

TEST(Imatrix, TheEmbeddedOneHasAnExpertThatCalibrationNeverReached) {
    const Floats values = read_imatrix(embedded("moe.imatrix.gguf")).at("blk.1.ffn_up_exps.weight");
    ASSERT_EQ(values.size(), 4 * 256);
    EXPECT_EQ(std::count(values.end() - 256, values.end(), 1.0F), 256);
    EXPECT_EQ(std::count(values.begin(), values.end() - 256, 1.0F), 0);
}

TEST(Parsers, DamagedFilesGiveAnErrorOrAValue) {
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-parsers-");
    const fs::path file = folder.path() / "damaged";
    Random random(5);
    int refused = 0;
    for (const std::string& whole : {read_file(embedded("moe.imatrix.gguf")),
                                     serialize(read_imatrix(embedded("moe.imatrix.gguf")))}) {
        for (int trial = 0; trial < 400; ++trial) {
            std::string bytes =
                whole.substr(0, random.one_in(4) ? random.next() % whole.size() : whole.size());
            bytes[random.next() % std::min<size_t>(bytes.size(), 1500)] =
                static_cast<char>(random.next());
            std::ofstream(file, std::ios::binary) << bytes;
            try {
                read_imatrix(file);
            } catch (const Error&) {
                ++refused;
            }
        }
    }
    EXPECT_GT(refused, 200);
}

TEST(ForwardPass, GivesTheSameBitsOnAnyNumberOfThreads) {
    const Gguf model(embedded("moe.gguf"));
    std::vector<Token> tokens(150);
    std::ranges::generate(tokens,
                          [random = Random(1)]() mutable { return random.between(0, 1023); });
    const Floats logits = ForwardPass(model, float_reader(model), 1).logits(tokens, 140);
    EXPECT_EQ(logits.size(), 10 * 1024);
    EXPECT_EQ(logits, ForwardPass(model, float_reader(model), 3).logits(tokens, 140));
}

}  // namespace
}  // namespace quantgate
