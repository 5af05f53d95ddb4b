// Shards, speed and reports.

#include <fmt/format.h>

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kSweep =
    kCurrent + " --types q4_0,q5_1,q8_0 --filter '*/normal/*' --filter '*/matmul/views' "
               "--filter 'models/dense/Q?_?' --chunks 2";

TEST_F(Cli, ThreeMergedShardsEqualTheWholeRun) {
    NEEDS("builds/current");
    must(fmt::format(R"(quantgate run {0} --out whole || exit
        for i in 1 2 3; do QUANTGATE_CACHE=apart quantgate run {0} --shard $i/3 --out $i || exit; done
        quantgate merge 3 1 2 --out merged && diff -I '^date' whole merged)",
                     kSweep));
    EXPECT_EQ(
        must("for i in 1 2 3; do cat $i/[kmq]*.csv | grep -v -e ^id -e /reference; done | wc -l"),
        must("cat whole/[kmq]*.csv | grep -vc -e ^id -e /reference"));
    EXPECT_EQ(gate("check --baseline whole --shard 2/3" + kSweep).status, 0)
        << "other shards' cases are not missing";

    must("quantgate run --shard 3/3 --out unlike -c 64" + kSweep);
    for (const auto& [shards, words] :
         std::map<std::string, std::string>{{"1 3", "missing: 2"},
                                            {"1 2 3 2", "duplicates"},
                                            {"1 2 unlike", "unlike shards"},
                                            {"whole", "not a shard"}}) {
        const Finished result = gate("merge --out refused " + shards);
        EXPECT_EQ(result.status, 2);
        EXPECT_THAT(result.err, HasSubstr(words));
    }
    EXPECT_FALSE(fs::exists(path("refused")));
}

TEST_F(Cli, AnEmptyShardIsStoredButAnEmptyMergeIsRefused) {
    must("for i in 1 2; do quantgate run --suite kernels --filter '*/q5_0/repacked-*' --shard $i/2 "
         "--out $i || "
         "exit; done");
    EXPECT_THAT(gate("merge 1 2").err, HasSubstr("nothing was measured"));
}

TEST_F(Cli, SlurmShardsShareASeedThatVariesUnlessItIsGiven) {
    write_file(path("sbatch"), R"(#!/bin/bash
        while [ "$1" != /dev/stdin ]; do shift; done
        job=$(cat)
        export SLURM_CPUS_PER_TASK=1 SLURM_ARRAY_TASK_COUNT=2
        for i in 1 2; do SLURM_ARRAY_TASK_ID=$i bash -c "$job" "$@"; done)");
    const auto seed_of = [&](const std::string& folder, const std::string& options) {
        return must(fmt::format(R"(chmod +x sbatch
            PATH=$PWD:$PATH $ROOT/integrations/slurm-array 2 {0} $ROOT/baselines --suite search \
                --types q5_0 --search-seconds 0.1 {1} >&2
            grep -h ^seed, {0}/shard-*/run.csv | uniq | cut -d, -f2)",
                                folder, options));
    };
    EXPECT_EQ(seed_of("given", "--seed=77"), "77\n");
    EXPECT_NE(seed_of("first", ""), seed_of("second", ""));
}

TEST_F(Cli, SpeedIsReportedAndGatesOnlyWhenAsked) {
    NEEDS("builds/native");
    // SSE3 against AVX2 is a slowdown of several times, which no load on the machine hides.
    const std::string compare =
        "compare --before $BUILDS/native --after $BUILDS/9222 --types q4_0 -c 32 --chunks 4 -t 1 "
        "--filter '*/matmul/exact' --filter '*/normal/none' --filter models/dense/Q4_0";
    const Finished gated = gate(compare + " --speed-gate 10 --out gated");
    EXPECT_EQ(gated.cases.at("speed/q4_0/matmul").outcome, "regressed");
    EXPECT_LT(gated.cases.at("speed/dense/Q4_0/prompt").metrics.at("ratio"), 1);
    EXPECT_GT(gated.cases.at("speed/q4_0/quantize").metrics.at("per_second"), 0);
    EXPECT_THAT(shell("quantgate diff gated gated --scoreboard --format md").out,
                testing::ContainsRegex(R"(\| CPU prompt, tokens/s \| old \| [0-9])"));
    const Finished reported = gate("compare --before $BUILDS/native --after $BUILDS/9222 --suite "
                                   "kernels --filter '*/q4_0/matmul/exact' -t 1 --speed");
    EXPECT_EQ(reported.status, 0);
    EXPECT_LT(reported.cases.at("speed/q4_0/matmul").metrics.at("ratio"), 1);
}

TEST_F(Cli, NamesStayTextInEveryFormat) {
    write_file(path("old.csv"), "type,ppl,kld,bpw\n\"=<img>|*&\"\"\x01\",6.5,0.01,4\n");
    must("sed s/0.01/0.03/ old.csv > new.csv; quantgate import old.csv --out old; quantgate import "
         "new.csv --out new");
    const auto report = [&](const std::string& format) {
        return shell("quantgate diff old new --format " + format + " | tee report").out;
    };
    EXPECT_THAT(report("md"), HasSubstr(R"(| **=&lt;IMG\>\|\_&amp;"\_** |)"));
    EXPECT_THAT(report("html"), testing::AllOf(HasSubstr("=&lt;IMG&gt;"), Not(HasSubstr("<IMG")),
                                               HasSubstr("<svg")));
    EXPECT_THAT(report("svg"), testing::AllOf(HasSubstr(">=&lt;IMG&gt;"), Not(HasSubstr("<IMG"))));
    EXPECT_THAT(report("csv"), HasSubstr(R"(,"'=<IMG>|_&""_",regressed,)"));
    EXPECT_THAT(report("junit"), HasSubstr(R"(tests="1" failures="1")"));
    EXPECT_EQ(
        must(
            R"(python3 -c 'import xml.etree.ElementTree as t; print(t.parse("report").find(".//testcase").get("name"))')"),
        "models/imported/=<IMG>|_&\"_\n");
    EXPECT_THAT(shell("quantgate diff old nowhere --format junit").out,
                HasSubstr("<error message="));
}

TEST_F(Cli, ANewTypeIsShownWithF16AndItsNeighbours) {
    const std::string table =
        must("quantgate diff $ROOT/baselines $ROOT/baselines --filter 'models/dense/*' --new-type "
             "iq4_xs --format md | grep '^| ' | cut -d'|' -f2,3");
    EXPECT_THAT(table, testing::MatchesRegex(R"( preset . role 
( [A-Z0-9_]* . smaller 
){2} IQ4_XS . new type 
( [A-Z0-9_]* . larger 
){2} F16 . unquantized 
)"));
}

TEST_F(Cli, ColourIsForTerminalsThatDoNotRefuseIt) {
    const std::string check = "quantgate check --suite quantizers --filter '*/q4_0/format'";
    const std::string on_terminal =
        "TERM=xterm python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' " + check +
        " < /dev/null";
    EXPECT_THAT(must("NO_COLOR= " + on_terminal), HasSubstr("\033[1;32mPASS"));
    EXPECT_THAT(must("NO_COLOR=1 " + on_terminal), Not(HasSubstr("\033[1")));
    EXPECT_THAT(must(check), Not(HasSubstr("\033")));
}

TEST_F(Cli, BisectSkipsABuildThatCannotBeJudged) {
    const std::string check = "check --bisect --suite quantizers --filter '*/q5_0/normal/none'";
    EXPECT_EQ(gate(check).status, 0);
    EXPECT_EQ(gate(check, "invalid").status, 1);
    EXPECT_EQ(gate(check + " --build .").status, 125);
}

TEST_F(Cli, CompletionOffersCommandsOptionsAndValues) {
    const auto offered = [&](const std::string& words) {
        return must("eval \"$(quantgate completion bash)\"; COMP_WORDS=(quantgate " + words +
                    "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _quantgate; echo ${COMPREPLY[*]}");
    };
    EXPECT_EQ(offered("ev"), "eval\n");
    EXPECT_EQ(offered("check --strict --no-"), "--no-cache\n");
    EXPECT_EQ(offered("check --format j"), "json junit\n");
    EXPECT_EQ(offered("run --suite n"), "nightly\n");
    EXPECT_EQ(offered("cache cl"), "clear\n");
}

TEST_F(Cli, DoctorNamesWhatIsWrong) {
    EXPECT_THAT(must("quantgate doctor"), HasSubstr("device    cpu: "));
    const Finished broken = shell("CXX=nothing quantgate doctor");
    EXPECT_EQ(broken.status, 2);
    EXPECT_THAT(broken.out, HasSubstr("'nothing' does not run"));
}

}  // namespace
}  // namespace quantgate
