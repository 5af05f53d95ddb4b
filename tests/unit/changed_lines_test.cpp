#include <gmock/gmock.h>

#include "harness/build/source/line_status.h"
#include "harness/cache/cache.h"
#include "harness/cache/kept_folder.h"
#include "harness/judge/change.h"

namespace quantgate {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::string kQuantFile = "ggml/src/ggml-quants.c";

const std::string kSampleSource = R"(#define TWICE(x) \
    (steps[0] * (x))
static const int steps[2] = {
    2, /* { */ 3 };
static const int spare[1] = {7};
int scale(int n) {
    int sum;
#if defined(__ARM_NEON)
    sum = spare[0];
#elif defined(__AVX2__)
    sum = TWICE(n) +
          1;
#else
    sum = 0;
#endif
    if (n < 0) {
        sum = '}';
    }
    return sum;
}
)";

TEST(ChangedLines, EachGoesByItsBranchItsStatementOrTheUseOfItsName) {
    const EditedFile file = read_edits(kQuantFile, "", kSampleSource, {{0, 0, 1, 20}});
    const FileTrace trace{.compiled = true,
                          .traceable = true,
                          .kept = {1, 3, 4, 5, 6, 7, 11, 12, 16, 17, 18, 19, 20},
                          .counted = {{6, true}, {11, true}, {16, true}, {17, false}, {19, true}}};
    const auto in_use = names_in_use({{kQuantFile, trace}},
                                     [&](const auto&) -> const Outline& { return file.outline; });
    const ChangedFile sorted = sort_lines(file, trace, in_use, "cpu");
    EXPECT_EQ(line_ranges(sorted.executed), "1-4, 6-7, 10-12, 16, 19");
    EXPECT_THAT(sorted.not_executed, ElementsAre(5, 17));
    EXPECT_EQ(sorted.not_compiled, (std::map<std::string, Lines>{
                                       {"needs __ARM_NEON", {8, 9}},
                                       {"needs a build without __ARM_NEON or __AVX2__", {14}}}));
}

TEST(ChangedLines, WhatSurroundsANewBranchForAnotherCpuIsNoChange) {
    const std::string old = "void f() {\n#if defined(__AVX2__)\n  a(); // one\n#endif\n}\n";
    const std::string now = "void f() {\n  GGML_UNUSED(b);\n#if __ARM_NEON\n  b();\n"
                            "#elif defined __AVX2__\n  a( ); /* two */\n#endif\n}\n";
    EXPECT_THAT(read_edits(kQuantFile, old, now, {{2, 2, 2, 5}}).lines, ElementsAre(3, 4));
}

TEST(ChangedLines, ADeletionCountsAsTheLineBesideItUnlessItWasAWholeBranch) {
    const std::string now = "void f() {\n  a();\n}\n";
    const EditedFile plain =
        read_edits(kQuantFile, "void f() {\n  b();\n  a();\n}\n", now, {{2, 1, 1, 0}});
    EXPECT_THAT(plain.lines, ElementsAre(2));
    EXPECT_THAT(plain.deleted_branches, IsEmpty());
    const std::string guarded = "void f() {\n#ifdef __ARM_NEON\n  b();\n#endif\n  a();\n}\n";
    EXPECT_EQ(read_edits(kQuantFile, guarded, now, {{2, 3, 1, 0}}).deleted_branches.at(2),
              "__ARM_NEON");
}

TEST(ChangedLines, InAMixedFileOnlyQuantizedOperationsCount) {
    const std::string text =
        "namespace {\ntemplate <int N = 2>\nvoid forward_mul_mat() {\n  a();\n}\n"
        "void forward_pool() {\n  b();\n}\n}\n";
    const EditedFile file =
        read_edits("ggml/src/ggml-cpu/ops.cpp", "", text, {{0, 0, 4, 1}, {0, 0, 7, 1}});
    EXPECT_THAT(file.lines, ElementsAre(4));
    EXPECT_TRUE(file.other_code);
}

TEST(ChangedLines, MovedResultsVouchForAChangeOnlyIfNoOtherCodeCouldHaveMovedThem) {
    const SourceChange change{.files = {{.path = kQuantFile, .not_compiled = {{"needs 0", {4}}}}}};
    Diff diff{.cases = {{{Outcome::changed}}}};
    judge_change(change, diff);
    EXPECT_TRUE(diff.passed);
    judge_change({.files = change.files, .other_code = {"src/llama.cpp"}}, diff);
    EXPECT_THAT(diff.inconclusive, testing::HasSubstr("ggml-quants.c:4 (needs 0)"));
}

TEST(KeptFolder, CountsTowardTheBudgetAndIsSparedOnlyWhileInUse) {
    const TemporaryFolder home(fs::temp_directory_path() / "quantgate-");
    const Cache cache(home.path(), kMiB);
    const fs::path own = cache.path_of(cache_key("own"));
    const fs::path users = cache.path_of(cache_key("the user's"));
    fs::create_directories(users);
    write_file(KeptFolder(own).path() / "object", std::string(2 * kMiB, 'x'));
    EXPECT_GE(cache.usage().bytes, 2 * kMiB);
    {
        const KeptFolder in_use(own);
        cache.trim();
        EXPECT_TRUE(fs::exists(own / "object"));
    }
    cache.trim();
    EXPECT_FALSE(fs::exists(own));
    EXPECT_TRUE(fs::exists(users));
}

}  // namespace
}  // namespace quantgate
