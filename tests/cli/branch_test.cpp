#include "tests/cli/repository.h"

namespace quantgate {
namespace {

using nlohmann::json;

const std::string kFewCases = " --filter 'kernels/q4_1/matmul/exact'";

TEST_F(InRepository, AKernelFaultFailsAndTheUsersCheckoutStaysAsItWas) {
    const int line = edit(kKernels, kDot, "+ summs;", "- summs;");
    must("cd repo; git update-index --assume-unchanged " + kKernels);
    const std::string state = "find repo -type f | sort | xargs -d '\\n' sha256sum | sha256sum";
    const std::string before = must(state);
    const json failed = report("compare" + kFewCases, 1);
    EXPECT_EQ(must(state), before);
    EXPECT_EQ(failed["cases"][0]["outcome"], "fault");
    EXPECT_EQ(failed["source_change"]["files"][0]["path"], kKernels);
    EXPECT_EQ(failed["source_change"]["files"][0]["executed"], json::array({line}));
    const std::string head = must("git -C repo rev-parse HEAD").substr(0, 40);
    EXPECT_EQ(failed["baseline_provenance"]["commit"], head);
    EXPECT_EQ(failed["provenance"]["commit"], head + "-dirty");

    const Finished replayed = shell("cd repo; " + failed["cases"][0]["replay"].get<std::string>());
    EXPECT_EQ(replayed.status, 1);
    EXPECT_THAT(replayed.out, HasSubstr(fmt::format("{}: line {} executed", kKernels, line)));
    EXPECT_THAT(replayed.err, Not(HasSubstr("building")));
    EXPECT_THAT(replayed.err, HasSubstr("kernels/q4_1/matmul/exact fails, and the other"));
}

TEST_F(InRepository, AReorderedSumPassesWithACommentThatHoldsTheEvidence) {
    const int line = edit(kKernels, kDot, "_mm256_fmadd_ps( d0d1, xy, acc )",
                          "_mm256_fmadd_ps(d0v, _mm256_mul_ps(d1v, xy), acc)");
    const int other = edit(kKernels, kDot, "_mm256_mul_ps( d0d1, xy ), acc", "acc, d0d1 * xy");
    const int sum = edit(kKernels, kDot, "(acc) + summs", "(acc + _mm256_set1_ps(summs / 8))");
    commit("Reorder");
    const std::string comment = must("quantgate compare --repo repo --after branch --format md "
                                     "--cpu native --filter models/dense/Q4_1" +
                                     kFewCases);
    const std::string open = comment.substr(0, comment.find("<details>"));
    EXPECT_THAT(open, testing::StartsWith("**quantgate PASS"));
    EXPECT_THAT(
        open, HasSubstr(fmt::format(
                  R"(lines {}, {} executed; line {} not compiled (needs a build without \_\_AVX2)",
                  line, sum, other)));
    EXPECT_THAT(open, testing::ContainsRegex("- matvec: .*- matmul: |- matmul: .*- matvec: "));
    EXPECT_THAT(comment, HasSubstr("| size, MiB | PPL | PPL change | mean KLD | KLD change | "
                                   "prompt tokens/s | generated tokens/s |"));
    EXPECT_THAT(comment,
                testing::ContainsRegex(R"(\| Q4_1 \| changed .*% \([-+0-9.]+ to [-+0-9.]+\) \|)"));
}

TEST_F(InRepository, TheNightlyCasesThatAChangeReachesRunAndSuitesOutOfItsReachDoNot) {
    const auto has = [](const json& whole, const std::string& start) {
        return std::ranges::any_of(whole["cases"], [&](const json& one) {
            return one["id"].get<std::string>().starts_with(start);
        });
    };
    edit(kKernels, kDot, "(acc) + summs", "(acc + _mm256_set1_ps(summs / 8))");
    const json reordered = report("compare --cpu native", 0);
    EXPECT_TRUE(has(reordered, "search/q4_1/kernels") && has(reordered, "models/fine/Q4_1"));
    EXPECT_FALSE(has(reordered, "search/q4_0") || has(reordered, "models/fine/Q4_0"));
    EXPECT_FALSE(has(reordered, "files/"));

    // No sweep has rows of these lengths.
    edit(kKernels, kDot, "summs / 8", "summs / (nb > 40 && nb < 60 ? 4 : 8)");
    const json failed = report("compare --cpu native", 1);
    for (const json& one : failed["cases"]) {
        if (one["outcome"] == "fault") {
            EXPECT_EQ(one["id"], "search/q4_1/kernels");
            EXPECT_EQ(shell("cd repo; " + one["replay"].get<std::string>()).status, 1);
        }
    }
}

TEST_F(InRepository, ANewPresetIsShownAndTimedBesideItsNeighbours) {
    must(R"(cd repo; git checkout -q master; sed -i '/LLAMA_FTYPE_MOSTLY_Q5_0 /d' include/llama.h
        git commit -qam Before; git checkout -q -B branch; git revert --no-edit HEAD)");
    const std::string comment = must("quantgate compare --repo repo --format md --expect "
                                     "include/llama.h --filter 'models/dense/Q[458]_0'");
    const std::string open = comment.substr(0, comment.find("<details>"));
    EXPECT_THAT(open, testing::ContainsRegex(R"(Q4_0 \| smaller .*Q5_0 \| new type.*)"
                                             R"(Q8_0 \| larger)"));
    EXPECT_THAT(comment, testing::ContainsRegex(R"(\| Q8_0 \| identical [^\\]*% \([-+0-9.]+ to )"));
}

TEST_F(InRepository, TheRemedyForAGpusCodeNamesItsOwnBackend) {
    must(
        R"(cd repo/ggml/src; echo 'int unused;' | tee -a ggml-sycl/mmq.cpp >> ggml-metal/ggml-metal.cpp
        printf '#ifdef GGML_USE_HIP\nint unused;\n#endif\n' >> ggml-cuda/mmq.cu)");
    EXPECT_THAT(
        report("compare" + kFewCases, 2)["unchecked"].dump(),
        testing::AllOf(HasSubstr("-DGGML_HIP=ON --device rocm0"), HasSubstr("icpx --device sycl0"),
                       HasSubstr("cannot run Metal"), testing::Not(HasSubstr("CUDA"))));
}

TEST_F(InRepository, CodeThatDoesNotRunHereIsNoPass) {
    const std::string arm = "ggml/src/ggml-cpu/arch/arm/quants.c";
    const int neon = edit(arm, "quantize_row_q8_0", "vld1q_f32(x + i*32", "vld1q_f32(x + i*31");
    must("cd repo; echo 'int unused;' >> ggml/src/ggml-cuda/mmq.cu");
    const json elsewhere = report("compare --cpu native" + kFewCases, 2);
    EXPECT_EQ(elsewhere["verdict"], "error");
    const json& files = elsewhere["source_change"]["files"];
    EXPECT_EQ(files[0]["not_compiled"], json::array({neon}));
    EXPECT_TRUE(files[0]["why_not_compiled"].contains("needs __ARM_NEON"));
    EXPECT_TRUE(files[1]["why_not_compiled"].contains("needs CUDA"));
    EXPECT_THAT(elsewhere["error"], testing::ContainsRegex("Run: quantgate compare .* --cpu neon"));

    must("mkdir bare; printf '#!/bin/sh\\nexit 127' > bare/qemu-aarch64; chmod +x bare/*");
    for (const char* cpu : {"auto", "i8mm"}) {
        const Finished lacking = shell(fmt::format(
            "PATH=$PWD/bare:$PATH quantgate compare --repo repo --cpu {}{}", cpu, kFewCases));
        EXPECT_EQ(lacking.status, 2);
        EXPECT_THAT(lacking.err, HasSubstr("apt install qemu-user"));
    }

    must("git -C repo checkout -q .");
    const int line = edit(kKernels, kDot, "+ summs;", "- summs;");
    const json unselected = report("compare --filter kernels/q5_1/matmul/exact", 2);
    EXPECT_EQ(unselected["source_change"]["files"][0]["not_executed"], json::array({line}));
    EXPECT_EQ(unselected["unchecked"][0]["id"], fmt::format("{}:{}", kKernels, line));
}

TEST_F(InRepository, ChangesOutsideTheLibrariesPassAtOnceAndNoChangeIsNoPass) {
    own_cache();
    EXPECT_THAT(report("compare", 2)["error"], HasSubstr("there is no change to judge"));
    must("cd repo; echo more >> README.md; mkdir -p tools/server; echo > tools/server/server.cpp; "
         "git add tools");
    const Finished passed = shell("cd repo/ggml; quantgate compare");
    EXPECT_EQ(passed.status, 0);
    EXPECT_THAT(passed.out, HasSubstr("nothing was built or measured"));
    EXPECT_THAT(passed.out, HasSubstr("README.md, tools/server/server.cpp"));
    EXPECT_THAT(must("quantgate cache"), HasSubstr(": 0 entries"));

    EXPECT_THAT(report("compare --before mastre", 2)["error"], HasSubstr("did you mean 'master'"));
    EXPECT_THAT(shell("quantgate compare").err, HasSubstr("is not a git checkout"));
}

TEST_F(InRepository, ACompileErrorIsShownInTheCompilersWords) {
    const int line = edit(kKernels, kDot, "+ summs;", "+ sums;");
    EXPECT_THAT(report("compare", 2)["error"],
                testing::ContainsRegex(fmt::format("{}:{}:[0-9]+: error: .*sums", kKernels, line)));
    EXPECT_THAT(report("compare --cmake -DCMAKE_C_COMPILER=/no/compiler", 2)["error"],
                testing::AllOf(HasSubstr("does not build"), HasSubstr("/no/compiler")));
}

TEST_F(InRepository, TheActionJudgesAShallowMergeAndWritesTheSummary) {
    const int line = edit(kKernels, kDot, "+ summs;", "- summs;");
    commit("Break");
    must(R"(git -C repo checkout -q master; git -C repo merge -q --no-ff -m Merge branch
        git clone -q --depth 1 "file://$PWD/repo" checkout
        mkdir -p quantgate/program/bin; ln -s $BINARY/quantgate quantgate/program/bin)");
    const Finished step =
        shell(R"(export RUNNER_TEMP=$PWD GITHUB_STEP_SUMMARY=$PWD/summary; cd checkout
        GITHUB_SHA=$(git rev-parse HEAD) GITHUB_REF=refs/pull/1/merge GITHUB_BASE_REF=master \
        ARGUMENTS=$'--suite kernels \\\n  --filter "kernels/q4_1/matmul/exact"\n--cpu native' $ROOT/integrations/github-action compare)");
    EXPECT_EQ(step.status, 1) << step.err;
    EXPECT_THAT(
        read_file(path("summary")),
        testing::AllOf(testing::StartsWith("**quantgate FAIL"),
                       HasSubstr(fmt::format("line {} executed", line)), HasSubstr("1 fault;")));
    for (const std::string before :
         {"HEAD~1", "origin/branch^", "$(git -C ../repo rev-parse --short HEAD^)"}) {
        const Finished named =
            shell(fmt::format(R"(rm -rf checkout; git clone -q --depth 1 "file://$PWD/repo" checkout
            export RUNNER_TEMP=$PWD GITHUB_STEP_SUMMARY=/dev/null; cd checkout
            BEFORE={} ARGUMENTS='--filter kernels/q4_1/matmul/exact' $ROOT/integrations/github-action compare)",
                              before));
        EXPECT_EQ(named.status, 1) << named.err;
    }
}

TEST_F(InRepository, ARunThatMeasuresDoesNotHoldTheBuildTree) {
    edit(kKernels, kDot, "+ summs;", "- summs;");
    // The first run stops at its first worker, until the second has ended.
    write_file(
        path("held"),
        "touch \"$HERE/started\"; until [ -e \"$HERE/go\" ]; do sleep 0.2; done; exec \"$@\"");
    const Finished second = shell(R"sh(export HERE=$PWD; cd repo
        quantgate compare --filter kernels/q4_1/matmul/exact --runner 'sh ../held' --env "HERE=$HERE" >../first 2>&1 &
        until [ -e ../started ] || ! kill -0 $!; do sleep 0.2; done
        echo "// $RANDOM" >> ggml/src/ggml-threading.cpp
        timeout 300 quantgate compare --filter kernels/q4_1/matmul/exact; second=$?
        touch ../go; wait $!; echo "$? $second")sh");
    EXPECT_THAT(second.out, testing::EndsWith("1 1\n")) << read_file(path("first"));
    EXPECT_TRUE(fs::exists(path("started")));
}

TEST_F(InRepository, BisectFindsTheOneBadCommitAmongSixteenAndStepsOverABrokenOne) {
    std::vector<std::string> commits;
    for (int i = 1; i <= 16; ++i) {
        must(fmt::format("cd repo; echo '// {}' >> ggml/src/ggml-threading.cpp", i));
        if (i == 8 || i == 9) {
            must("cd repo; sed -i '" + std::string(i == 8 ? "1i #error" : "1d") +
                 "' ggml/src/ggml-threading.cpp");
        } else if (i == 11) {
            edit(kKernels, kDot, "+ summs;", "- summs;");
        }
        commits.push_back(commit(fmt::format("Step {}", i)));
    }
    const json found =
        report("bisect --good master --filter kernels/q5_1/gather/exact" + kFewCases, 1);
    EXPECT_EQ(found["first_bad_commit"], commits[10]);
    EXPECT_EQ(found["bisection"]["skipped"], json::array({commits[7]}));
    EXPECT_LE(found["bisection"]["measured"], 6);
    EXPECT_EQ(found["cases"].size(), 1);
    EXPECT_EQ(report("bisect --good master --bad " + commits[9] + kFewCases, 0)["first_bad_commit"],
              nullptr);
}

TEST_F(InRepository, BisectNamesEachCommitOfASlowDrift) {
    const auto step = [&](const char* from, const char* to) {
        edit(kQuantizers, "quantize_row_q5_0_ref", fmt::format("_TO_FP16(d{});", from),
             fmt::format("_TO_FP16(d{});", to));
        return commit(to);
    };
    const std::string first = step("", "*1.0006f");
    must("cd repo; echo '// 1' >> ggml/src/ggml-threading.cpp");
    commit("Comment");
    const std::string second = step("*1.0006f", "*1.0012f");
    const json found = report("bisect --good master --filter quantizers/q5_0/bulk/none", 1);
    EXPECT_EQ(found["first_bad_commit"], second);
    EXPECT_EQ(found["bisection"]["drift"], true);
    const json& moves = found["bisection"]["moves"];
    ASSERT_EQ(moves.size(), 2);
    EXPECT_EQ(moves[0]["commit"], first);
    EXPECT_THAT(moves[1]["detail"], testing::StartsWith("weighted RMSE +0.0"));

    const std::string comment = shell("cd repo; quantgate compare --format md "
                                      "--filter 'quantizers/q5_0/bulk/*'")
                                    .out;
    EXPECT_THAT(comment, testing::ContainsRegex(R"(q5_0.*regressed.*0\.0[0-9]+ → 0\.0[0-9]+)"));
}

}  // namespace
}  // namespace quantgate
