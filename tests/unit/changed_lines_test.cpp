#include <gmock/gmock.h>
#include <unistd.h>

#include <thread>

#include "base/text.h"
#include "harness/cache/cache.h"
#include "harness/cache/kept_folder.h"
#include "harness/judge/source_gaps.h"
#include "harness/judge/verdict.h"
#include "harness/source/line_status.h"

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

ChangedFile sorted_lines(const EditedFile& file, const FileTrace& trace, Exercised exercised) {
    exercised.names = names_in_use({{file.path, trace}}, exercised,
                                   [&](const auto&) -> const Outline& { return file.outline; });
    return sort_lines(file, trace, exercised);
}

TEST(ChangedLines, EachGoesByItsBranchItsStatementOrTheUseOfItsName) {
    const EditedFile file = read_edits(kQuantFile, "", kSampleSource, {{0, 0, 1, 20}});
    const FileTrace trace{.compiled = true,
                          .traceable = true,
                          .kept = {1, 3, 4, 5, 6, 7, 11, 12, 16, 17, 18, 19, 20},
                          .counted = {{6, true}, {11, true}, {16, true}, {17, false}, {19, true}}};
    const ChangedFile sorted = sorted_lines(file, trace, {});
    EXPECT_EQ(line_ranges(sorted.executed), "1-4, 6-7, 10-12, 16, 19");
    EXPECT_THAT(sorted.not_executed, ElementsAre(5, 17));
    EXPECT_EQ(sorted.not_compiled,
              (std::map<Absence, Lines>{{{"__ARM_NEON"}, {8, 9}},
                                        {{"a build without __ARM_NEON or __AVX2__"}, {14}}}));
}

TEST(ChangedLines, AnAssertionRunsOnlyInABuildThatHasThem) {
    const std::string text = "void f() {\n  assert (a &&\n    b);\n  GGML_ASSERT(c);\n}\n";
    const EditedFile file = read_edits(kQuantFile, "void f() {\n}\n", text, {{1, 0, 2, 3}});
    FileTrace trace{
        .compiled = true, .traceable = true, .kept = {1, 2, 3, 4, 5}, .counted = {{4, true}}};
    EXPECT_THAT(sorted_lines(file, trace, {}).executed, ElementsAre(2, 3, 4));
    trace.without_assertions = true;
    EXPECT_EQ(sorted_lines(file, trace, {}).not_compiled,
              (std::map<Absence, Lines>{{{kWithAssertions}, {2, 3}}}));

    const std::string longer = "void f() {\n  d();" + text.substr(text.find('\n'));
    EXPECT_THAT(
        sorted_lines(read_edits(kQuantFile, longer, text, {{2, 1, 1, 0}}), trace, {}).executed,
        ElementsAre(2));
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

TEST(ChangedLines, AnEmptiedBranchRunsWhereNoOtherBranchIsKept) {
    const std::string start = "void f() {\n#if __AVX512F__\n  a();\n#elif __AVX2__\n";
    const std::string end = "#elif __SSE2__\n  c();\n#endif\n  d();\n}\n";
    const EditedFile file =
        read_edits(kQuantFile, start + "  b();\n" + end, start + end, {{5, 1, 4, 0}});
    FileTrace trace{.compiled = true, .traceable = true, .kept = {1, 8, 9}, .counted = {{8, true}}};
    EXPECT_THAT(sorted_lines(file, trace, {}).executed, ElementsAre(4));
    trace.kept.insert(3);
    EXPECT_EQ(sorted_lines(file, trace, {}).not_compiled,
              (std::map<Absence, Lines>{{{"__AVX2__ without __AVX512F__"}, {4}}}));
}

TEST(ChangedLines, WhatNoCaseCouldHaveMetIsNotExecuted) {
    const EditedFile file = read_edits("ggml/src/ggml-cpu/ggml-cpu.c", "", R"(enum { IDLE = 1 };
enum { STEP = 2 };
#define ONLY_Q5 5
static const struct traits table[GGML_TYPE_COUNT] = {
    [GGML_TYPE_Q4_0] = {
        .rows = 1,
    },
    [GGML_TYPE_Q5_K] = {
        .rows = ONLY_Q5,
    },
};
int rows(enum ggml_type type) {
    enum { SPARE = 3 };
    if (0) {
        return 7;
    }
    switch (type) {
        case GGML_TYPE_Q5_K:
        case GGML_TYPE_Q4_0:
            return STEP * table[type].rows;
    }
}
)",
                                       {{0, 0, 1, 22}});
    const FileTrace trace{
        .compiled = true, .traceable = true, .counted = {{12, true}, {17, true}, {20, true}}};
    EXPECT_THAT(sorted_lines(file, trace, {.subjects = {"q4_0", "q5_k"}, .computed = {"q4_0"}})
                    .not_executed,
                ElementsAre(1, 3, 8, 9, 10, 13, 15, 18));
}

TEST(ChangedLines, OnlyCommentsAndIndentationAreNoChange) {
    const std::string old =
        "#include <a>\nconst char* s = \"a b;\";\nconst char* r = R\"(\n// a\n)\";\n";
    const auto edited = [&](const char* from, const char* to, int line) {
        return read_edits(kQuantFile, old, replace_all(old, from, to), {{line, 1, line, 1}});
    };
    EXPECT_TRUE(edited("#include <a>", "  #include <a> // why", 1).same_code);
    EXPECT_THAT(edited("<a>", "<b>", 1).lines, ElementsAre(1));
    EXPECT_THAT(edited("a b", "ab", 2).lines, ElementsAre(2));
    EXPECT_THAT(edited("b;", "b}", 2).lines, ElementsAre(2));
    EXPECT_THAT(edited("// a", "// b", 4).lines, ElementsAre(4));
}

TEST(ChangedLines, MovedResultsVouchForAChangeOnlyIfNoOtherFileCouldHaveMovedThem) {
    const ChangedFile off{.path = kQuantFile, .not_compiled = {{{"0"}, {4}}}};
    const auto verdict = [](const std::vector<ChangedFile>& files) {
        return decide({.grounds = Grounds::cases,
                       .cases = {{{Outcome::changed}, {}, Result()}},
                       .source_change = SourceChange{files}});
    };
    EXPECT_TRUE(verdict({off}).passed());
    EXPECT_THAT(verdict({off, {.path = "src/llama.cpp", .executed = {1}}}).inconclusive(),
                testing::HasSubstr("ggml-quants.c: none of its change ran: needs 0"));
}

TEST(KeptFolder, OneWhoWaitsIsToldWhoHasItAndASeriesHasNoWait) {
    const TemporaryFolder home(fs::temp_directory_path() / "quantgate-");
    const KeptFolder first(KeptFolder::FirstFree{home.path() / "series"});
    EXPECT_NE(KeptFolder(KeptFolder::FirstFree{home.path() / "series"}).path(), first.path());

    auto held = std::make_unique<KeptFolder>(home.path() / "tree", "builds master");
    testing::internal::CaptureStderr();
    std::thread waiting([&] { const KeptFolder next(home.path() / "tree", "builds a branch"); });
    while (lseek(STDERR_FILENO, 0, SEEK_CUR) == 0) {
        std::this_thread::yield();
    }
    held.reset();
    waiting.join();
    EXPECT_THAT(
        testing::internal::GetCapturedStderr(),
        testing::ContainsRegex(fmt::format("process {}, since .*, builds master", getpid())));
}

TEST(KeptFolder, CountsTowardTheBudgetAndIsSparedOnlyWhileInUse) {
    const TemporaryFolder home(fs::temp_directory_path() / "quantgate-");
    const Cache cache(home.path(), kMiB);
    const fs::path own = cache.path_of(cache_key("own"));
    const fs::path users = cache.path_of(cache_key("the user's"));
    fs::create_directories(users);
    write_file(KeptFolder(own, "tests").path() / "object", std::string(2 * kMiB, 'x'));
    EXPECT_GE(cache.usage().bytes, 2 * kMiB);
    {
        const KeptFolder in_use(own, "tests");
        cache.trim();
        EXPECT_TRUE(fs::exists(own / "object"));
    }
    cache.trim();
    EXPECT_FALSE(fs::exists(own));
    EXPECT_TRUE(fs::exists(users));
}

}  // namespace
}  // namespace quantgate
