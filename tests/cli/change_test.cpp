// Which change is judged, that it is what gets built, and that all of it must run.

#include "tests/cli/repository.h"

namespace quantgate {
namespace {

using nlohmann::json;

const std::string kOneSweep = " --cpu native --filter kernels/q4_1/matmul/exact";

std::set<std::string> blocking_in(const json& report) {
    std::set<std::string> ids;
    for (const json& gap : report["unchecked"]) {
        if (gap["effect"] == "blocking") {
            ids.insert(gap["id"].get<std::string>());
        }
    }
    return ids;
}

TEST_F(InRepository, EachFileOfWhichNothingRanBlocksUntilItIsExpected) {
    edit(kKernels, kDot, "(acc) + summs", "(acc + _mm256_set1_ps(summs / 8))");
    must(R"(cd repo/ggml/src; git rm -q ggml-cpu/arch/arm/quants.c
        sed -i 's/return __dp4a(a, b, c);/return __dp4a(a, a, c);/' ggml-cuda/common.cuh
        sed -i '/ggml_vdotq_s32(int32x4_t acc/a acc = vnegq_s32(acc);' ggml-cpu/arch/arm/repack.cpp ggml-cpu/ggml-cpu-impl.h
        sed -i '/\[GGML_TYPE_Q5_K\] = {/,/}/s/= 1,/= 1 + 0,/' ggml-cpu/ggml-cpu.c
        echo 'enum { NEVER_USED = 1 };' >> ggml-cpu/quants.c
        cd ../..; mkdir gguf-py; echo 1 | tee gguf-py/quants.py > convert_hf_to_gguf.py; git add convert*)");
    EXPECT_THAT(blocking_in(report("compare --out ../run" + kOneSweep, 2)),
                testing::ElementsAre("convert_hf_to_gguf.py", "ggml/src/ggml-cpu/arch/arm/quants.c",
                                     "ggml/src/ggml-cpu/ggml-cpu-impl.h",
                                     "ggml/src/ggml-cpu/ggml-cpu.c", "ggml/src/ggml-cpu/quants.c",
                                     "ggml/src/ggml-cuda/common.cuh", "gguf-py/quants.py"));
    EXPECT_EQ(gate("report run").status, 2);
    must("cd repo; git commit -qam 'Change much\n\nQuantgate-Expect: *.py'");
    EXPECT_EQ(blocking_in(report("compare" + kOneSweep, 2)).size(), 5);
    report("compare --expect 'ggml/src/*'" + kOneSweep, 0);
}

TEST_F(InRepository, AnAssertionThatTheBuildLeavesOutEarnsNoPass) {
    edit(kKernels, kDot, "assert(nrc == 1);", "assert(nrc == 2);");
    const json unearned = report("compare" + kOneSweep, 2);
    EXPECT_THAT(blocking_in(unearned), testing::ElementsAre(kKernels));
    EXPECT_THAT(unearned.dump(), testing::HasSubstr("--cmake -DCMAKE_C_FLAGS_RELEASE=-O2"));
}

TEST_F(InRepository, AnEditInASubmoduleOrBehindALinkIsBuilt) {
    must(
        R"(cp -r repo plain; cd repo; git rm -rq --cached ggml; git -C ggml init -q; git -C ggml add .
        git -C ggml -c user.name=a -c user.email=a@example.invalid commit -qm Start; git add ggml; git commit -qm Part)");
    edit(kKernels, kDot, "+ summs;", "- summs;");
    report("compare --before HEAD" + kOneSweep, 1);

    must(fmt::format("rm -rf repo; mv plain repo; cd repo; mkdir docs; mv {0} docs; ln -sr "
                     "docs/quants.c {0}; git add .",
                     kKernels));
    commit("Link");
    edit("docs/quants.c", kDot, "+ summs;", "- summs;");
    report("compare --before HEAD" + kOneSweep, 1);
}

TEST_F(InRepository, ANewHeaderThatShadowsAnotherIsCompiled) {
    must(fmt::format("echo '// {}' >> repo/{}", random_name(), kKernels));
    commit("Have it compiled now");
    must("echo '#error shadowed' > repo/ggml/src/ggml-cpu/arch/x86/ggml-quants.h");
    EXPECT_THAT(report("compare --before HEAD" + kOneSweep, 2)["error"],
                HasSubstr("#error shadowed"));
}

TEST_F(InRepository, CMakeHasGitAndNoSourceDateEpoch) {
    must(
        R"(git init -q other; git -C other -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m Start
        cat >> repo/CMakeLists.txt <<END
if(DEFINED ENV{SOURCE_DATE_EPOCH})
  message(FATAL_ERROR "ggml would not build for this CPU")
endif()
include(FetchContent)
FetchContent_Declare(other$RANDOM$RANDOM GIT_REPOSITORY "$PWD/other" GIT_TAG HEAD)
END
        sed -i -E '$s/FetchContent_Declare\((\w+).*/&\nFetchContent_MakeAvailable(\1)/' repo/CMakeLists.txt)");
    const Finished result =
        shell("cd repo; SOURCE_DATE_EPOCH=1 quantgate compare --expect CMakeLists.txt" + kOneSweep);
    EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(Cli, ABuildEndsWithQuantgateAndWhatOutlivesItCannotReachTheNext) {
    own_cache();
    must(R"sh(git init -q -b master toy; cd toy; mkdir include; touch include/llama.h
        printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' 'project(toy NONE)' \
            "add_custom_target(llama sh \"$PWD/../compiler\")" > CMakeLists.txt
        git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm Start; echo 'int a;' > include/llama.h
        echo 'ls > "${0%/*}/found"; touch stray; echo $$ > "${0%/*}/pid"; exec sleep 100' > ../compiler)sh");
    for (const char* signal : {"TERM", "KILL", "INT"}) {
        must(fmt::format(R"(rm -f pid; set -m; quantgate compare --repo toy &
            for i in {{1..300}}; do [ -s pid ] && break; sleep 0.1; done; kill -{} $!
            for i in {{1..50}}; do kill -0 $(cat pid) || exit 0; sleep 0.1; done; kill $(cat pid); exit 1)",
                         signal));
    }
    EXPECT_THAT(read_file(path("found")), Not(HasSubstr("stray")));
}

TEST_F(InRepository, TheBaseIsTheNearestAndARunWithNoCodeReplacesTheOlderOne) {
    must(R"(quantgate run --filter quantizers/q4_0/format --out run
        cd repo; git update-ref refs/remotes/origin/master HEAD; git checkout -q master
        echo '#error' >> ggml/src/ggml.c; git commit -qam "Someone else's"; git checkout -q -B branch
        echo more >> README.md; git commit -qam Mine)");
    const std::string base = must("git -C repo rev-parse master").substr(0, 9);
    EXPECT_THAT(must("quantgate compare --repo repo --out run"),
                HasSubstr(fmt::format("against commit {} of master", base)));
    const Finished stored = gate("report run");
    EXPECT_EQ(stored.status, 0);
    EXPECT_TRUE(stored.cases.empty());
    report("compare --suite none-such", 2);
}

TEST_F(InRepository, BisectBlamesOnlyADescendantThatBroughtTheFault) {
    const auto comment = [&](const std::string& file, const std::string& text) {
        must(fmt::format("printf '{}\\n' >> repo/{}", text, file));
        return commit("Comment");
    };
    // The branch starts before the good commit, and has a fault that the merge drops.
    must("git -C repo checkout -q master");
    const std::string good = comment("ggml/src/ggml-threading.cpp", "// good");
    must("git -C repo checkout -q branch");
    edit(kKernels, kDot, "+ summs;", "- summs;");
    commit("Not after the good one");
    must(
        "cd repo; git merge -q --no-commit master; git checkout master -- .; git commit -qm Merge");
    const std::string no_worker = comment("include/llama.h", "#error");
    must("git -C repo checkout master -- .");
    comment("ggml/src/ggml-threading.cpp", "// mended");
    edit(kKernels, kDot, "+ summs;", "- summs;");
    const std::string bad = commit("Break");
    const std::string selection =
        " --filter kernels/q4_1/matmul/exact --filter 'kernels/q5_1/gather/*'";
    const json found = report("bisect --good " + good + selection, 1);
    EXPECT_EQ(found["first_bad_commit"], bad);
    EXPECT_EQ(found["bisection"]["commits"], 4);
    EXPECT_EQ(found["bisection"]["skipped"], json::array({no_worker}));

    comment("ggml/src/ggml-threading.cpp", "// innocent");
    EXPECT_THAT(report("bisect --good " + bad + selection, 2)["error"],
                HasSubstr("already has the fault"));
}

}  // namespace
}  // namespace quantgate
