// Where a shader's marks go, and which cases its lines ask for.

#include "harness/source/shader_marks.h"

#include <gmock/gmock.h>

#include "harness/workflow/vulkan.h"

namespace quantgate {
namespace {

const std::string kShader = R"(#if defined(DATA_A_Q4_1) || defined(DATA_A_Q5_1)
float load(uint i) {
    float sum = a[i] +
                b[i];
    if (i > 3)
        sum = 0;
    for (uint j = 0;
         j < i; ++j) {
        sum += 1;
    }
    return sum;
}
#endif
void main() {
    if (Type == GGML_TYPE_Q4_0) {
        one();
    } else if (Type == GGML_TYPE_Q8_0) {
        two();
    } else {
        three();
    }
    switch (Type) {
        case GGML_TYPE_Q5_1: four();
    }
})";

TEST(ShaderMarks, StandWhereTheyChangeNothingAndRunOnlyWithTheirLine) {
    const Outline outline(kShader);
    for (const auto& [line, place] : std::map<int, int>{{1, 0},
                                                        {2, 3},
                                                        {3, 3},
                                                        {4, 3},
                                                        {6, 0},
                                                        {8, 7},
                                                        {9, 9},
                                                        {17, 18},
                                                        {19, 20},
                                                        {23, 23}}) {
        EXPECT_EQ(place_of_mark(outline, line), place) << outline.code(line);
    }
}

TEST(ShaderMarks, ALineGetsTheSweepsOfItsFileInTheTypesThatLeadToIt) {
    const auto filters = [](const std::string& name, int line) {
        std::vector<Type> types;
        for (const char* type : {"q4_0", "q4_1", "q5_1", "q8_0", "q6_K"}) {
            types.push_back({.name = type, .block = 32});
        }
        return vulkan_filters({.files = {{name, Outline(kShader), {line}}}}, types);
    };
    using testing::ElementsAre;
    EXPECT_THAT(filters("get_rows.comp", 9),
                ElementsAre("kernels/q4_1/gather/*", "kernels/q5_1/gather/*"));
    EXPECT_THAT(filters("get_rows.comp", 18), ElementsAre("kernels/q8_0/gather/*"));
    EXPECT_THAT(filters("get_rows.comp", 20), testing::Contains("kernels/f16/gather/*"));
    EXPECT_THAT(filters("dequant_q6_k.comp", 20), ElementsAre("kernels/q6_K/matmul/*"));
    EXPECT_THAT(filters("rope_neox.comp", 20), testing::Contains("graphs/llama/odd"));
}

}  // namespace
}  // namespace quantgate
