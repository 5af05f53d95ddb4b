// What can be done for CUDA's code with nvcc, and no GPU.

#include <numeric>

#include "harness/source/gpu_marks.h"
#include "tests/cli/repository.h"

namespace quantgate {
namespace {

TEST_F(InRepository, ACudaFileIsCompiledWithNoGpu) {
    if (shell("nvcc --version").status != 0) {
        GTEST_SKIP() << "needs nvcc";
    }
    const std::string file = "ggml/src/ggml-cuda/scale.cu";
    const std::string compare = "compare --expect '*.cu' --filter kernels/q4_1/matmul/exact";
    edit(file, "scale_f32", "+ bias)", "+ bias + 0)");
    EXPECT_THAT(report(compare, 0)["warnings"].dump(), HasSubstr("nvcc compiles scale.cu"));
    edit(file, "scale_f32", "+ bias + 0)", "+ scael)");
    EXPECT_THAT(report(compare, 2)["error"], HasSubstr("scael"));
}

TEST_F(InRepository, CudaFilesCompileWithAMarkOnEachLineAndHostCodeLeavesItsOwn) {
    if (shell("nvcc --version").status != 0) {
        GTEST_SKIP() << "needs nvcc";
    }
    write_file(path("repo/ggml/src/ggml-cuda/try.cu"), R"(#include "vecdotq.cuh"
        #include "mma.cuh"
        int main(int count, char**) {
            if (count > 1) {
                puts("{ never }");
            }
        })");
    const Repository repository(path("repo"), path("git"));
    const Revision revision = repository.working_tree();
    std::vector<EditedFile> files;
    for (const std::string name : {"try.cu", "common.cuh", "vecdotq.cuh", "mma.cuh"}) {
        const std::string file = "ggml/src/ggml-cuda/" + name;
        EditedFile& all =
            files.emplace_back(EditedFile{file, Outline(repository.text(revision, file))});
        all.lines.resize(all.outline.size());
        std::iota(all.lines.begin(), all.lines.end(), 1);
    }
    const GpuMarks marks(files, path("marks"));
    repository.check_out(marks.written_into(repository, revision), path("marked"), path("index"),
                         false);
    must("cd marked/ggml; tail -n 6 src/ggml-backend-reg.cpp > prints.cpp; nvcc -std=c++17 "
         "-arch=sm_89 -Iinclude -Isrc src/ggml-cuda/try.cu prints.cpp -Xlinker "
         "--unresolved-symbols=ignore-all,-no-pie -Xcompiler -no-pie; ./a.out");
    const std::map<int, bool> ran = marks.added_to({}).at(files.front().path).counted;
    EXPECT_TRUE(ran.at(4));
    EXPECT_FALSE(ran.at(5));
}

}  // namespace
}  // namespace quantgate
