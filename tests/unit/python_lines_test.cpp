#include "harness/source/python_lines.h"

#include <gmock/gmock.h>

namespace quantgate {
namespace {

using testing::ElementsAre;

TEST(PythonLines, CommentsAreNoChangeAndDeletedCodeGoesByItsOwnBlock) {
    const std::string old = "if a:\n    b()\n    c()\nd()\n";
    EXPECT_THAT(changed_python_lines(old, "# why\n" + old, {{0, 0, 1, 1}}), ElementsAre());
    EXPECT_THAT(changed_python_lines(old, "if a:\n    b()\nd()\n", {{3, 1, 2, 0}}), ElementsAre(2));
    EXPECT_THAT(changed_python_lines(old, "if a:\n    c()\nd()\n", {{2, 1, 1, 0}}), ElementsAre(2));
    EXPECT_THAT(changed_python_lines(old, "if a:\n    b()\nc()\nd()\n", {{3, 1, 3, 1}}),
                ElementsAre(3));
}

TEST(PythonLines, WhatOnlyRanOnImportCountsOnlyIfItIsInUse) {
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    write_file(folder.path() / "a.py", R"(NAMES = {
    TENSOR.ATTN_Q: (
        "model.layers.{bid}.q_proj",
        "transformer.h.{bid}.query",
    ),
}
TENSORS = {
    ARCH.LLAMA: [
        TENSOR.OUTPUT,
    ],
    ARCH.BLOOM: [
        TENSOR.OUTPUT,
    ],
}
USED = 1
UNUSED = 2
@register("LlamaForCausalLM")
class Llama:
    permutes = True
    def write(self):
        if self.permutes:
            put(NAMES,
                USED)
        else:
            put()
@register("BloomForCausalLM")
class Bloom:
    permutes = False
    def write(self):
        put()
)");
    const PythonTrace trace{
        {{"a.py",
          {1, 2, 3, 4, 7, 8, 9, 11, 12, 15, 16, 17, 18, 19, 20, 21, 22, 23, 26, 27, 28, 29}}},
        {"model.layers.0.q_proj.weight", "llama.block_count", "LlamaForCausalLM"}};
    const ChangedFile file =
        sort_python_lines({{"a.py", {3, 4, 9, 12, 15, 16, 19, 20, 23, 24, 25, 26, 28, 29, 30}}},
                          folder.path(), {trace})
            .at(0);
    EXPECT_THAT(file.executed, ElementsAre(3, 9, 15, 19, 20, 23));
    EXPECT_THAT(file.not_executed, ElementsAre(4, 12, 16, 24, 25, 26, 28, 29, 30));
}

}  // namespace
}  // namespace quantgate
