// Where the marks of a GPU's code go, and which cases and backends its lines ask for.

#include "harness/source/gpu_marks.h"

#include <gmock/gmock.h>

#include "harness/source/backends.h"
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

TEST(GpuMarks, StandWhereTheyChangeNothingAndRunOnlyWithTheirLine) {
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
    EXPECT_EQ(place_of_mark(Outline("layout (push_constant) uniform A {\nuint n;\n} p;"), 2), 0);
}

TEST(GpuMarks, ALineGetsTheSweepsOfItsFileInTheTypesThatLeadToIt) {
    const auto filters = [](const std::string& name, int line) {
        std::vector<Type> types;
        for (const char* type : {"q4_0", "q4_1", "q5_1", "q8_0", "q6_K"}) {
            types.push_back({.name = type, .block = 32});
        }
        MeasureOptions options;
        options.worker.device = "lavapipe";
        narrow_for_lavapipe({.files = {{name, Outline(kShader), {line}}}}, types, options);
        return options.selection.filters;
    };
    using testing::ElementsAre;
    EXPECT_THAT(filters("get_rows.comp", 9),
                ElementsAre("kernels/q4_1/gather/*", "kernels/q5_1/gather/*"));
    EXPECT_THAT(filters("get_rows.comp", 18), ElementsAre("kernels/q8_0/gather/*"));
    EXPECT_THAT(filters("get_rows.comp", 20), testing::Contains("kernels/f16/gather/*"));
    EXPECT_THAT(filters("dequant_q6_k.comp", 20), ElementsAre("kernels/q6_K/matmul/*"));
    EXPECT_THAT(filters("rope_neox.comp", 20),
                testing::IsSupersetOf({"graphs/llama/odd", "operations/*/*"}));
}

TEST(Backends, ALineThatCudaSharesGoesToTheOnlyBackendThatCompilesIt) {
    const auto backend = [](const std::string& path, const std::string& before) {
        const EditedFile file{"ggml/src/" + path, Outline(before + "\nint x;\n#endif")};
        return optional_backend_of(file, file.outline.size() - 1)->name;
    };
    for (const auto& [before, name] : std::map<std::string, std::string>{
             {"#ifdef GGML_USE_HIP", "HIP"},
             {"#ifdef GGML_USE_HIP\n#else", "CUDA"},
             {"#ifndef GGML_USE_HIP\n#else", "HIP"},
             {"#if defined(AMD_MFMA_AVAILABLE) || defined(RDNA3)", "HIP"},
             {"#if defined(AMD_MFMA_AVAILABLE) || defined(TURING_MMA_AVAILABLE)", "CUDA"},
             {"#if !(defined(GGML_USE_HIP) && defined(RDNA2))", "CUDA"},
             {"#if !defined(GGML_USE_HIP) && CUDART_VERSION > 1\n#else", "CUDA"},
             {"#ifdef GGML_USE_HIP\n#elif defined(GGML_USE_MUSA)", "MUSA"}}) {
        EXPECT_EQ(backend("ggml-cuda/mma.cuh", before), name) << before;
    }
    EXPECT_EQ(backend("ggml-cuda/vendors/hip.h", "#if 1"), "HIP");
    EXPECT_EQ(backend("ggml-sycl/mmq.cpp", "#ifdef GGML_USE_HIP"), "SYCL");
}

}  // namespace
}  // namespace quantgate
