// Offsets past 2^31 and 2^32, in sparse files; and the scoring pass against double precision.

#include <gtest/gtest.h>

#include <cmath>

#include "model/gguf.h"
#include "model/kld_file.h"
#include "quant/random.h"

namespace quantgate {
namespace {

void write_at(const fs::path& path, int64_t offset, std::string_view bytes) {
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    ASSERT_TRUE(file.seekp(offset) << bytes);
}

TEST(Sizes, ABaseFileWhoseContextTimesVocabularyPasses2To32) {
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    const fs::path path = folder.path() / "base.kld";
    constexpr int kContext = 32768;
    constexpr size_t kVocabulary = 151937;
    const Chunks chunks{std::vector<Token>(size_t{2} * kContext), -1, kContext, 2};
    std::vector<float> logits(kVocabulary, -100);
    logits[5] = logits.back() = 0;
    const std::string header = kld_header(chunks, kVocabulary);
    write_file(path, header);
    write_at(path, std::ssize(header) + (2 * 16383 - 1) * int64_t{303884}, kld_row(logits));

    const TokenScore score = KldFile(path).score(1, 16382, logits, kVocabulary - 1);
    EXPECT_NEAR(score.reference_nll, std::log(2), 1e-5);
    EXPECT_NEAR(score.kld, 0, 1e-5);
}

TEST(Sizes, ATensorOfMoreThan2To32Values) {
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    const fs::path path = folder.path() / "large.gguf";
    const auto u32 = [](uint32_t n) { return std::string(as_chars(std::array{n})); };
    const auto u64 = [](uint64_t n) { return std::string(as_chars(std::array{n})); };
    constexpr int64_t kOffset = int64_t{3} << 30;
    constexpr int64_t kCount = int64_t{65536} * 70000;
    write_file(path, "GGUF" + u32(3) + u64(1) + u64(0) + u64(1) + "t" + u32(2) + u64(65536) +
                         u64(70000) + u32(1) + u64(kOffset));
    write_at(path, 96 + kOffset + 2 * (kCount - 1), std::string("\x00\x45", 2));

    const Gguf file(path);
    std::array<float, 2> last{};
    file.read_floats(file.tensors().at(0), kCount - 2, last);
    EXPECT_EQ(last, (std::array{0.0F, 5.0F}));
}

TEST(ScoringPass, AgreesWithDoublePrecisionAtEverySizeAndDistance) {
    Random random(7);
    for (int trial = 0; trial < 400; ++trial) {
        std::vector<float> reference(random.pick({2, 15, 17, 511, 512, 513, 1024, 5003}));
        const auto spread = static_cast<float>(random.pick({1, 4, 30}));
        const float noise = std::pow(10.0F, static_cast<float>(random.between(-4, 2)));
        const auto shift = static_cast<float>(random.pick({0, -100}));
        std::vector<float> logits;
        for (float& value : reference) {
            value = shift + spread * random.bell();
            logits.push_back(value + noise * random.bell());
        }
        const Token next = random.between(0, static_cast<int>(logits.size()) - 1);
        const TokenScore exact = score_token_exactly(reference, logits, next);
        const TokenScore fast = score_token(reference, logits, next);
        EXPECT_NEAR(fast.kld, exact.kld, 1e-12 + 1e-3 * exact.kld) << trial;
        EXPECT_NEAR(fast.nll, exact.nll, 5e-6) << trial;
        EXPECT_NEAR(fast.reference_nll, exact.reference_nll, 5e-6) << trial;
        EXPECT_EQ(fast.same_top, exact.same_top) << trial;

        logits[next] = std::array{NAN, INFINITY, -INFINITY}[trial % 3];
        EXPECT_TRUE(std::isnan(score_token(reference, logits, 0).kld)) << trial;
        EXPECT_TRUE(std::isnan(score_token(logits, reference, 0).kld)) << trial;
    }
}

}  // namespace
}  // namespace quantgate
