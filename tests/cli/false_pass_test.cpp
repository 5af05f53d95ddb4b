// A pass says what was checked. Each test is of a way in which one could claim more.

#include "base/text.h"
#include "harness/store/store.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

using testing::AllOf;

const std::string kQuantizer = " --suite quantizers --filter '*/q5_0/normal/*'";

TEST_F(Cli, ABrokenSideBeforeIsNoImprovement) {
    for (const auto& [plant, selection] : std::map<std::string, std::string>{
             {"abort", kQuantizer},
             {"decode-crash", " --suite models --filter 'models/dense/Q[58]_0' --chunks 2"}}) {
        make_planted_build("broken", plant);
        const Finished result = gate("compare --before broken --after $BUILDS/9222" + selection);
        EXPECT_EQ(result.status, 2) << plant;
        EXPECT_THAT(result.err, HasSubstr("the side before the change fails"));
    }
}

TEST_F(Cli, ACaseThatIsNoLongerRunIsMissing) {
    NEEDS("builds/native");
    const std::string selection =
        " --suite kernels --filter '*/q4_0/*matmul/exact' --build $BUILDS/";
    const std::string repacked = "kernels/q4_0/repacked-matmul/exact";
    must("quantgate run --out base" + selection + "native");
    EXPECT_EQ(gate("check --baseline base" + selection + "native", "no-repack")
                  .cases.at(repacked)
                  .outcome,
              "missing");
    const Finished fewer = gate("check --baseline base" + selection + "native", "one-token-only");
    EXPECT_EQ(fewer.status, 1);
    EXPECT_THAT(fewer.cases.at("kernels/q4_0/matmul/exact").detail,
                HasSubstr("5 of the sweep's calls, and supported 48"));

    // A build for another CPU has lost nothing, but then nothing may be claimed of that case.
    const Finished other = gate("check --baseline base" + selection + "9222");
    EXPECT_EQ(other.status, 0);
    EXPECT_THAT(other.unchecked.at(repacked), HasSubstr("does not repack"));
    EXPECT_EQ(
        gate("check --strict --baseline base" + selection + "9222").cases.at(repacked).outcome,
        "missing");
}

TEST_F(Cli, TheReferenceCarriesNoPassAlone) {
    const Finished result = gate("run --group models/q6_k", "lost-preset");
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr("nothing was measured"));
    EXPECT_EQ(gate("run --group files/nvfp4").status, 2);
}

TEST_F(Cli, EveryFilterAndTypeMustSelectSomething) {
    must("quantgate run --out run" + kQuantizer);
    for (const std::string& command :
         {"check --filter '*/q5_0/nromal/*'" + kQuantizer, "run --types q5_0,q4_0" + kQuantizer,
          "list groups --filter typo" + kQuantizer,
          std::string("check --suite kernels --types q5_0,Q4_K_M"),
          "compare --before $BUILDS/9222 --after $BUILDS/9222 --filter typo" + kQuantizer,
          std::string("diff run run --filter '*' --filter typo"),
          std::string("accept run --filter '*' --filter typo")}) {
        const Finished result = shell("quantgate " + command);
        EXPECT_EQ(result.status, 2) << command;
        EXPECT_THAT(result.err, HasSubstr("no case matches")) << command;
    }
}

TEST_F(Cli, CtestSkipsOnlyAGroupThatCannotApply) {
    must("cmake --install $BINARY --prefix prefix");
    const auto ctest = [&](const std::string& arguments) {
        write_file(path("CMakeLists.txt"),
                   "cmake_minimum_required(VERSION 3.16)\nproject(fork NONE)\nenable_testing()\n"
                   "find_package(quantgate REQUIRED)\nquantgate_add_tests(BUILD ${LLAMA} " +
                       arguments + ")");
        must(R"(cmake -B tree -DCMAKE_PREFIX_PATH="$PWD/prefix" -DLLAMA=$BUILDS/9222)");
        return shell("ctest --test-dir tree -R 'q5_0|nvfp4'");
    };
    EXPECT_NE(ctest("SUITE kernels ARGS --filter */matmull/*").status, 0);
    EXPECT_NE(ctest("SUITE kernels ARGS --filter */q5_0/repacked-*").status, 0);
    const Finished partly =
        ctest("SUITE kernels ARGS --filter */q5_0/gather/* --filter */nvfp4/repacked-*");
    EXPECT_EQ(partly.status, 0);
    EXPECT_THAT(partly.out, HasSubstr("quantgate.kernels.nvfp4 (Skipped)"));
}

TEST_F(Cli, APlainCheckScoresEveryTokenThatItsHashesCover) {
    const std::string check = "check --suite models --filter models/dense/Q2_K";
    const Finished wrecked = gate(check, "one-token");  // which is in the third chunk
    EXPECT_EQ(wrecked.status, 1);
    EXPECT_THAT(wrecked.cases.at("models/dense/Q2_K").detail, HasSubstr("a token in chunk 2"));
    EXPECT_NE(wrecked.signature, gate(check).signature);
}

TEST_F(Cli, PathsAreHeldToTheBaselines) {
    for (const std::string id : {"models/moe/Q4_0/paths", "models/dense/Q8_0/paths"}) {
        const Finished result = gate("check --suite models --filter " + id, "batch-17-slightly");
        EXPECT_EQ(result.cases.at(id).outcome, "regressed");
        EXPECT_THAT(result.cases.at(id).detail, HasSubstr("the path 'pieces'"));
    }
}

TEST_F(Cli, WhatIsUndecidedIsSaidInEveryFormat) {
    NEEDS("builds/current");
    const std::string selection = " --suite models --filter models/dense/Q8_0 --chunks 5";
    must("quantgate run --out old" + selection);
    const Finished result = gate("check --baseline old --out new" + selection + kCurrent);
    EXPECT_THAT(result.unchecked.at("models/dense/Q8_0"), HasSubstr("undecided"));
    EXPECT_THAT(result.out, HasSubstr(R"("undecided": true)"));
    EXPECT_THAT(must("quantgate diff old new --verbose | tail -1"),
                HasSubstr("1 of them undecided"));
    for (const std::string format : {"text", "md", "csv", "junit", "html"}) {
        EXPECT_THAT(
            must("quantgate diff old new --format " + format),
            AllOf(HasSubstr("neither shown nor ruled out"), HasSubstr("the chunks ran out")))
            << format;
    }
}

TEST_F(Cli, TheUsersModelGetsFurtherChunksWhileUndecided) {
    NEEDS("builds/current");
    const Finished result = gate(
        "compare --before $BUILDS/9222 --after $BUILDS/current --suite models --filter '*/Q8_0' "
        "-m $REFERENCE/dense.gguf --imatrix $REFERENCE/dense.imatrix.gguf -c 16");
    EXPECT_GT(result.cases.at("models/custom/Q8_0").change.at("chunks"), 32);
}

TEST_F(Cli, AKnownFaultHidesNoOther) {
    // The first plant hits the sweep's second call. The others come later, with its cause or
    // another.
    const std::string selection = " --suite kernels --filter kernels/q5_0/matmul/exact";
    const std::string id = "kernels/q5_0/matmul/exact";
    EXPECT_EQ(gate("run --out bad" + selection, "two-blocks").status, 1);
    must("quantgate accept bad --baseline base --known reported");
    const Finished known = gate("check --baseline base" + selection, "two-blocks");
    EXPECT_EQ(known.status, 0);
    EXPECT_EQ(known.unchecked.at(id), "known fault: reported");
    for (const auto& [plant, cause] :
         Fields{{"two-blocks,odd-blocks", "wrong result"}, {"two-blocks,long-crash", "crash"}}) {
        const Finished result = gate("check --baseline base --out worse" + selection, plant);
        EXPECT_EQ(result.cases.at(id).outcome, "fault") << plant;
        EXPECT_EQ(result.cases.at(id).cause, cause);
        EXPECT_EQ(gate("diff base worse").status, 1);
        EXPECT_EQ(shell("quantgate accept worse --baseline base").status, 2);
    }
}

TEST_F(Cli, ASearchGoesOnPastAKnownFault) {
    const Finished result =
        gate("run --suite search --filter search/mxfp4/quantizer --seed 316 --search-seconds 1");
    EXPECT_EQ(result.cases.at("search/mxfp4/quantizer").outcome, "known");
    EXPECT_GT(result.cases.at("search/mxfp4/quantizer").metrics.at("trials"), 1);
}

TEST_F(Cli, ACorruptFileIsTheBuildsFault) {
    for (const char* plant : {"cut-file", "bad-magic", "no-file"}) {
        const Finished result =
            gate("check --bisect --suite models --filter models/moe/Q8_0", plant);
        EXPECT_EQ(result.status, 1) << plant;
        EXPECT_EQ(result.cases.at("models/moe/Q8_0").cause, "corrupt file");
    }
}

TEST_F(Cli, ADroppedVariableIsNamedAndEnvPassesItOn) {
    // The plant needs this variable, as a path behind a switch does.
    const std::string run = "run --suite kernels --filter kernels/q5_0/matmul/exact";
    make_planted_build("switched", "behind-a-variable");
    const Finished dropped = shell("GGML_PLANT_ON=1 quantgate " + run + " --build switched");
    EXPECT_EQ(dropped.status, 0);
    EXPECT_THAT(dropped.out, HasSubstr("ran without GGML_PLANT_ON"));

    const Finished passed = gate(run + " --build switched --env GGML_PLANT_ON=1");
    EXPECT_EQ(passed.status, 1);
    EXPECT_THAT(passed.out, HasSubstr(R"("env": "GGML_PLANT_ON=1")"));
    EXPECT_EQ(shell(passed.cases.begin()->second.replay).status, 1);
    EXPECT_THAT(gate("check --env A=1" + kQuantizer).err,
                HasSubstr("env is unset in the baseline and A=1 here"));
    EXPECT_THAT(shell("quantgate run --env A").err, HasSubstr("expected NAME=VALUE"));
}

TEST_F(Cli, LogsThatNameNoModelAreNotTakenForOne) {
    must(
        R"($BUILDS/9222/bin/llama-quantize $REFERENCE/dense.gguf q.gguf Q8_0; cp $REFERENCE/{dense,moe}.gguf .
        for name in dense moe q; do
            perplexity -m $name.gguf -f $REFERENCE/evaluation.txt -c 128 --chunks 8 > $name.log
            quantgate import $name.log --out $name; quantgate import $name.log --name mine/ --out named-$name
        done)");
    const Finished unlike = gate("diff moe dense");
    EXPECT_EQ(unlike.status, 2);
    EXPECT_THAT(unlike.err, HasSubstr("may be of two models"));
    const Finished alike = gate("diff dense q");
    EXPECT_EQ(alike.status, 0);
    EXPECT_THAT(alike.unchecked.at("models/imported"), HasSubstr("model"));
    EXPECT_EQ(gate("diff named-moe named-dense").status, 0);
}

TEST_F(Cli, APartialBaselineHidesNothing) {
    must("quantgate run --suite quantizers --types q4_0 --out run; quantgate accept run");
    for (const std::string types : {"q5_0", "q4_0,q5_0"}) {
        const Finished result = gate("check --suite quantizers --types " + types, "worse");
        EXPECT_EQ(result.types({"regressed"}), std::set<std::string>{"q5_0"});
    }
    const Finished named = gate("check --baseline baselines" + kQuantizer, "worse");
    EXPECT_EQ(named.status, 2);
    EXPECT_THAT(named.err, HasSubstr("nothing was judged"));
    EXPECT_THAT(gate("check --baseline baselines --suite quantizers --types q4_0,q5_0")
                    .unchecked.at("quantizers/q5_0/format"),
                HasSubstr("new"));
}

TEST_F(Cli, ABaselineThatHasLostAnyFileIsRefused) {
    const std::string selection =
        " --suite models -m $REFERENCE/moe.gguf --filter '*/Q8_0' -c 32 --chunks 2";
    must("quantgate run --out run" + selection + "; quantgate accept run --baseline whole");
    const std::vector<std::string> files = split(must("cd whole; find * -type f"), '\n');
    ASSERT_EQ(files.size(), 6);
    for (const std::string& file : files) {
        must("rm -rf baselines; cp -r whole baselines; rm baselines/" + file);
        const Finished result = gate("check" + selection);
        EXPECT_EQ(result.status, 2) << file;
        EXPECT_THAT(result.err, HasSubstr(fs::path(file).filename()));
    }
}

TEST_F(Cli, DiffAndHistoryKeepTheVerdictThatARunGot) {
    // Only KLD may decide, which takes further chunks.
    write_file(path("kld.toml"), "include = 'models'\nmargins = { luck = 0, tensor_error = 1 }");
    const std::string check =
        "check --suite kld.toml --filter models/dense/Q4_K_M --out runs/night";
    for (const int night : {1, 2, 3, 4, 5}) {
        const bool bad = night == 3 || night == 4;
        EXPECT_EQ(gate(check + std::to_string(night), bad ? "ignore-imatrix" : "").status,
                  bad ? 1 : 0);
    }
    const std::string id = "models/dense/Q4_K_M";
    ASSERT_GT(load_run(path("runs/night3")).results.at(CaseId(id)).chunks.size(),
              load_run(path("runs/night2")).results.at(CaseId(id)).chunks.size());
    const Finished history = shell("quantgate history runs");
    EXPECT_THAT(history.out, AllOf(HasSubstr("began  night3"), HasSubstr("PASS: 1 fixed in")));
    must("rm -r runs/night5");
    EXPECT_EQ(shell("quantgate history runs").status, 1);
    EXPECT_EQ(gate("diff runs/night2 runs/night3").cases.at(id).outcome, "regressed");
    EXPECT_THAT(gate("diff runs/night3 runs/night4").out,
                HasSubstr("the run failed 1 cases against another baseline"));

    // The first release stored no verdict, and then none can be given.
    must("sed -i '/^verdict,/d; /^failed /d; s/^format,3/format,1/' runs/*/run.csv");
    EXPECT_EQ(shell("quantgate history runs").status, 2);
    EXPECT_EQ(gate("diff runs/night2 runs/night3").status, 2);
}

TEST_F(Cli, HistoryGoesByWhenTheFiguresWereMeasured) {
    // The later figure is the worse one, and is imported first.
    const auto status = [&](const std::string& later, const std::string& earlier) {
        must(fmt::format(
            R"(rm -rf runs; printf 'type,kld\nQ4_0,0.2\n' > t; quantgate import t --out runs/{}
            sleep 1; printf 'type,kld\nQ4_0,0.1\n' > t; quantgate import t --out runs/{})",
            later, earlier));
        return shell("quantgate history runs").status;
    };
    EXPECT_EQ(status("v10", "v9"), 1);
    EXPECT_EQ(status("a --date 2026-10-1", "b --date 2026-9-30"), 1);
    EXPECT_EQ(status("a --date 2026-10-01T01:00:00Z", "b --date 2026-10-01T02:00:00+02:00"), 1);
    EXPECT_EQ(status("new", "old"), 2);
    EXPECT_THAT(shell("quantgate import t --date 01/02/2026").err, HasSubstr("is not a date"));
}

TEST_F(Cli, AFileThatGrowsFailsUntilAccepted) {
    const std::string selection = " --suite models --filter models/moe/Q4_K_M --chunks 4";
    must("quantgate run --out old" + selection);
    const Finished grown = gate("check --baseline old --out new" + selection, "all-q8");
    EXPECT_EQ(grown.status, 1);
    EXPECT_THAT(grown.cases.at("models/moe/Q4_K_M").detail, HasSubstr("the size grew by"));
    must("quantgate accept new --baseline base");
    EXPECT_EQ(gate("check --baseline base" + selection, "all-q8").status, 0);
}

TEST_F(Cli, AnUploadIsHeldToItsOwnTokenizer) {
    NEEDS("venv");
    const std::string text = " -f $REFERENCE/evaluation.txt -c 256 --chunks 8";
    const auto spoil = [&](const std::string& how) {
        must("$DATA/venv/bin/python $ROOT/tests/python/spoil_tokenizer.py $REFERENCE/dense.gguf "
             "bad.gguf " +
             how);
    };
    must("quantgate eval -m x=$REFERENCE/dense.gguf --out alone" + text);
    for (const auto& [how, words] : Fields{{"scores", "tokens, not"},
                                           {"bos", "BOS 2"},
                                           {"eos", "EOS 1"},
                                           {"no-bos", "without BOS"}}) {
        spoil(how);
        const Finished result = gate("eval --reference $REFERENCE/dense.gguf -m bad.gguf" + text);
        EXPECT_EQ(result.cases.at("models/custom/F16").cause, "tokenizer") << how;
        EXPECT_THAT(result.cases.at("models/custom/F16").detail, HasSubstr(words));
        EXPECT_EQ(gate("eval -m x=bad.gguf --baseline alone" + text).status, 1) << how;
    }
    spoil("scores");
    const Finished both = gate("eval -m good=$REFERENCE/dense.gguf bad=bad.gguf" + text);
    EXPECT_EQ(both.cases.at("models/custom/good").outcome, "new");
    EXPECT_EQ(both.cases.at("models/custom/bad").cause, "tokenizer");
    EXPECT_EQ(both.cases.at("models/custom/bad").metrics.at("ppl"),
              gate("eval -m bad.gguf" + text).cases.at("models/custom/F16").metrics.at("ppl"));
}

TEST_F(Cli, AReportNamesWhatWasMeasured) {
    const std::string run = "quantgate run --suite models --filter models/moe/Q8_0 --chunks 2 ";
    EXPECT_THAT(must(run + "-ctk q4_0 -ctv q4_0"), HasSubstr("q4_0 KV cache, flash attention on"));
    const std::string device = must("quantgate doctor | sed -n 's/^device *blas: //p'");
    EXPECT_THAT(must(run + "--device blas"), HasSubstr(fmt::format("with {}\n", trim(device))));
}

}  // namespace
}  // namespace quantgate
