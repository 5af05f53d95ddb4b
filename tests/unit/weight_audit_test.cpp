#include "harness/checks/models/weight_audit.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quant/random.h"

namespace quantgate {
namespace {

/// Of a matrix in 4 bits. In row 9, the block that holds column 45 is stretched around
/// the weight in `pivot`.
std::string finding_of(bool favours_45, int pivot, const char* name = "q4_1", float factor = 7) {
    const Type type{.name = name, .block = 32, .bytes = 20};
    TensorInfo tensor;
    tensor.shape = {256, 64, 1, 1};
    WeightAudit audit(tensor, type, {.name = "f32", .block = 1, .bytes = 4});
    Random random(1);
    for (int row = 0; row < 64; ++row) {
        std::vector<float> original(256);
        std::ranges::generate(original, [&] { return random.bell(); });
        std::vector<float> decoded = original;
        for (int i = 0; i < 256; ++i) {
            if (row == 9 && i / 32 == 1) {
                decoded[i] = original[pivot] + factor * (original[i] - original[pivot]);
            } else if (i != 45 || !favours_45) {
                decoded[i] = std::round(original[i] * 4) / 4;
            }
        }
        audit.take(original, decoded);
    }
    return audit.finding();
}

TEST(WeightAudit, ABlockMayBeStretchedOnlyForAColumnThatAllRowsFavour) {
    EXPECT_EQ(finding_of(true, 45), "");
    EXPECT_THAT(finding_of(false, 45), testing::HasSubstr("in row 9"));
    EXPECT_THAT(finding_of(true, 45, "q5_0"), testing::HasSubstr("in row 9"));
    EXPECT_THAT(finding_of(true, 50), testing::HasSubstr("in row 9"));
}

TEST(WeightAudit, ABlockThatIsStretchedJustPastTheLimitIsExcusedToo) {
    const auto is_named = [](bool favoured, int thousandths) {
        return !finding_of(favoured, 45, "q4_1", 1e-3F * static_cast<float>(thousandths)).empty();
    };
    std::vector<int> factors(6000);
    std::iota(factors.begin(), factors.end(), 1000);
    const int limit =
        *std::ranges::partition_point(factors, [&](int n) { return !is_named(false, n); });
    for (int thousandths = limit; thousandths < limit + 20; ++thousandths) {
        EXPECT_FALSE(is_named(true, thousandths)) << thousandths;
    }
}

}  // namespace
}  // namespace quantgate
