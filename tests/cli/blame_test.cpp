// A verdict is of the right build, survives being stored, and blames a change only for what it did.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kExactSweep = "kernels/q5_0/matmul/exact";
const std::string kNormal = " --filter 'quantizers/q5_0/normal/*'";

TEST_F(Cli, TheBundledBuildIsNamedAndNeverStandsInForACheckout) {
    const std::string selection = " --filter quantizers/q4_0/format";
    EXPECT_THAT(must("QUANTGATE_BUILD= quantgate check" + selection + " | tail -1"),
                HasSubstr("bundled llama.cpp f5e6915"));
    must("mkdir -p llama.cpp/{include,ggml}; touch llama.cpp/{CMakeLists.txt,include/llama.h}");
    for (const char* command : {"check", "run", "explain quantizers/q4_0/format"}) {
        const Finished result =
            shell(fmt::format("cd llama.cpp/ggml; quantgate {}{}", command, selection));
        EXPECT_EQ(result.status, 2) << command;
        EXPECT_THAT(result.err, HasSubstr("quantgate compare"));
    }
    EXPECT_THAT(must("cd llama.cpp; quantgate check --build $BUILDS/9222" + selection),
                Not(HasSubstr("bundled")));
}

TEST_F(Cli, ARunWithNoVerdictKeepsNoneAndShardsPutNoTestOffForGood) {
    must("quantgate run --out base --filter quantizers/q4_0/format");
    const std::string check = "quantgate check --baseline base" + kNormal;
    EXPECT_EQ(shell(check + " --out run").status, 2);
    must(fmt::format("{0} --shard 1/2 --out 1; {0} --shard 2/2 --out 2", check));
    for (const char* command :
         {"report run", "diff run run", "merge 1 2 --out whole", "report whole"}) {
        const Finished result = gate(command);
        EXPECT_EQ(result.status, 2) << command;
        EXPECT_THAT(result.err, HasSubstr("nothing was judged")) << command;
    }
    must("rm -r 1/before");
    EXPECT_THAT(gate("merge 1 2").err, HasSubstr("is lost or changed"));
}

TEST_F(Cli, ExpectExcusesALossAndNoFault) {
    const std::string check = "check --expect 'quantizers/q5_0/*'" + kNormal;
    const Finished worse = gate(check + " --out run", "worse");
    EXPECT_EQ(worse.status, 0);
    EXPECT_EQ(worse.types({"regressed"}).size(), 1);
    EXPECT_THAT(worse.out, HasSubstr(R"("expected": true)"));
    EXPECT_EQ(gate("report run").status, 0);
    must("quantgate run --out sound" + kNormal);
    EXPECT_THAT(
        must("quantgate diff sound run --expect 'quantizers/q5_0/*' --format md"),
        testing::AllOf(HasSubstr("3 regressed as expected"), HasSubstr("- expected "),
                       HasSubstr("| q5_0 | expected |"), testing::Not(HasSubstr("- regressed"))));
    EXPECT_EQ(gate("check --expect 'quantizers/q4_0/*'" + kNormal, "worse").status, 1);
    EXPECT_EQ(gate(check, "abort").status, 1);
}

TEST_F(Cli, AChanceFaultOnTheSideBeforeHidesNoRegression) {
    make_planted_build("flaky", "abort-once");
    make_planted_build("worse", "worse");
    must("touch fuse");
    const Finished result =
        gate("compare --before flaky --after worse --no-cache --filter quantizers/q5_0/normal/none "
             "--filter 'quantizers/q4_0/normal/*'");
    EXPECT_FALSE(fs::exists(path("fuse")));
    EXPECT_EQ(result.cases.at("quantizers/q5_0/normal/none").outcome, "regressed");
}

TEST_F(Cli, AKnownFaultOfAnotherMachineHidesNoOtherCall) {
    EXPECT_EQ(gate("run --out bad --filter " + kExactSweep, "two-blocks").status, 1);
    must("quantgate accept bad --baseline base --known reported; sed -i "
         "'s/^instruction_sets,.*/instruction_sets,NEON/' base/run.csv");
    EXPECT_EQ(gate("check --baseline base --filter " + kExactSweep, "two-blocks").status, 0);
    EXPECT_EQ(gate("check --baseline base --filter " + kExactSweep, "two-blocks,odd-blocks").status,
              1);
}

TEST_F(Cli, ABaselineMadeTheDefaultWayDecidesWhatCompareDoes) {
    NEEDS("builds/current");
    // Only KLD may decide, which takes further chunks.
    write_file(path("kld.toml"), "include = 'models'\nmargins = { luck = 0, tensor_error = 1 }");
    const std::string selection = " --suite kld.toml --filter models/dense/Q4_K_M" + kCurrent;
    must("quantgate run --out run" + selection + "; quantgate accept run --baseline base");
    const Finished result = gate("check --baseline base" + selection, "ignore-imatrix");
    EXPECT_EQ(result.status, 1);
    EXPECT_GT(result.cases.at("models/dense/Q4_K_M").change.at("chunks"), 16);
}

TEST_F(Cli, ACalibratedImatrixDoesNotDependOnWhatRanBefore) {
    NEEDS("builds/current");
    own_cache();
    must(
        R"(run() { quantgate run --suite models -m $REFERENCE/moe.gguf --filter '*/Q8_0' -c 32 --chunks 2 --build $BUILDS/$1 --out $2; }
        run 9222 first; run current second; QUANTGATE_CACHE=other run current alone
        cmp second/imatrices/custom.dat alone/imatrices/custom.dat)");
    EXPECT_EQ(shell("cmp {first,second}/imatrices/custom.dat").status, 1);
}

TEST_F(Cli, ACrashInATypeThatTheChangeAddsIsShownAndStored) {
    NEEDS("builds/current");
    const std::string compare = "compare --before $BUILDS/9222 --after $BUILDS/current --types "
                                "q2_0 --filter 'quantizers/*/normal/*'";
    EXPECT_EQ(gate(compare + " --out run", "abort-new-type").types({"fault"}),
              std::set<std::string>{"q2_0"});
    EXPECT_EQ(gate("report run").status, 1);
    EXPECT_EQ(gate(compare).status, 0);
}

TEST_F(Cli, AFaultThatTheChangeDidNotBringFailsNothing) {
    const std::string newer = "kernels/q8_0/flatten/views";
    const Finished upgraded = gate("check --baseline $ROOT/tests/released/f645f75/run --filter "
                                   "quantizers/q4_1/format --filter " +
                                   newer);
    EXPECT_EQ(upgraded.status, 0);
    EXPECT_EQ(upgraded.cases.at(newer).outcome, "known");

    make_planted_build("before", "two-blocks");
    make_planted_build("after", "two-blocks,odd-blocks");
    const std::string selection = " --filter " + kExactSweep + kNormal;
    const Finished same = gate("compare --before before --after before --out run" + selection);
    EXPECT_EQ(same.status, 0);
    EXPECT_THAT(same.unchecked.at(kExactSweep), HasSubstr("the side before has it too"));
    EXPECT_EQ(gate("report run").status, 0);
    EXPECT_EQ(gate("compare --before before --after after" + selection).status, 1);
}

TEST_F(Cli, TroubleInARunnerIsNoFaultOfTheBuilds) {
    // It passes the worker's messages on, and misbehaves amid the second worker's calls.
    write_file(path("runner"), R"(import os, subprocess, sys, time
sound = not os.path.exists("started")
open("started", "w").close()
worker = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE)
count = 0
while data := os.read(worker.stdout.fileno(), 1 << 16):
    if not sound and (count := count + 1) == 40:
        match sys.argv[1]:
            case "exit": os._exit(1)
            case "crash": os.abort()
            case "stall": time.sleep(60)
            case "noise": data = b"Broadcast message from root\n" * 3 + data
            case "flip": data = data[:-1] + bytes([data[-1] ^ 1])
    os.write(1, data)
)");
    for (const char* trouble : {"exit", "crash", "stall", "noise", "flip"}) {
        const Finished result = shell(fmt::format(
            "rm -f started; quantgate run --timeout 2 --filter {} --runner 'python3 runner {}'",
            kExactSweep, trouble));
        EXPECT_EQ(result.status, 2) << trouble << result.out;
        EXPECT_THAT(result.err, HasSubstr("the runner")) << trouble;
    }
}

}  // namespace
}  // namespace quantgate
