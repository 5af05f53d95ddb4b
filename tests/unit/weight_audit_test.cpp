#include "harness/checks/models/weight_audit.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "quant/random.h"

namespace quantgate {
namespace {

/// Of a matrix in 4 bits. In row 9, the block that holds column 45 is stretched sevenfold around
/// the weight in `pivot`.
std::string finding_of(bool favours_45, int pivot, const char* name = "q4_1") {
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
                decoded[i] = original[pivot] + 7 * (original[i] - original[pivot]);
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

}  // namespace
}  // namespace quantgate
