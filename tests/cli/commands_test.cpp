#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kSmall = " --suite models --filter models/moe/Q8_0 --chunks 2";
const std::string kTiny = " --suite quantizers --types q4_0";

TEST_F(Cli, UnlikeProtocolsAreRefusedByNameAndValue) {
    must("quantgate run --out a" + kSmall + " && quantgate run --out b --ctx 64" + kSmall);
    const Finished result = gate("diff a b");
    EXPECT_EQ(result.status, 2);
    EXPECT_EQ(result.verdict, "error");
    EXPECT_THAT(result.err, HasSubstr("context is 128 in the baseline and 64 here"));
    EXPECT_THAT(gate("check --baseline a --device blas" + kSmall).err,
                HasSubstr("device is cpu in the baseline and blas here"));
}

TEST_F(Cli, PathsLineEndsAndAByteOrderMarkAreNoPartOfTheProtocol) {
    must("quantgate run --out a" + kSmall);
    must(
        R"(printf '\xef\xbb\xbf' > '语料 1.txt'; sed 's/$/\r/' $REFERENCE/evaluation.txt >> '语料 1.txt')");
    const Finished result = gate("check --baseline a --strict --corpus '语料 1.txt'" + kSmall);
    EXPECT_EQ(result.status, 0);
    EXPECT_THAT(result.out, HasSubstr("Windows line ends"));
    EXPECT_EQ(shell(result.cases.at("models/moe/Q8_0").replay).status, 0);
}

TEST_F(Cli, RunAcceptCheckAndDiffAgree) {
    const Finished run = gate("run --out run" + kTiny);
    EXPECT_EQ(run.types({"new"}), std::set<std::string>{"q4_0"});
    must("mkdir baselines; quantgate accept run; echo mine > baselines/README; cp -r baselines "
         "before");
    const Finished check = gate("check --out again" + kTiny);
    EXPECT_EQ(check.cases.at("quantizers/q4_0/format").outcome, "identical");
    EXPECT_EQ(check.signature, run.signature);
    EXPECT_NE(gate("run --suite quantizers --types q5_0 --out other").signature, run.signature);
    EXPECT_EQ(gate("diff run again --strict").status, 0);
    must("diff -r before baselines");
    must("quantgate run --out part --filter '*/format'" + kTiny);
    EXPECT_EQ(gate("diff run part --filter '*/q4_0/*'").status, 0)
        << "a filter selects nothing anew";

    must("quantgate accept other");  // adds to the baseline, and keeps the user's file
    EXPECT_EQ(gate("check --suite quantizers --types q4_0,q5_0").types({"new"}).size(), 0);
    EXPECT_EQ(read_file(path("baselines/README")), "mine\n");
    EXPECT_THAT(must("quantgate check --format md" + kTiny), HasSubstr("**quantgate PASS: "));
}

TEST_F(Cli, OnlyAcceptChangesABaseline) {
    must("quantgate run --out run" + kTiny +
         " && quantgate accept run --baseline base && cp -r base before");
    EXPECT_EQ(gate("run --out base" + kTiny).status, 2);
    EXPECT_EQ(gate("check --baseline run --out run" + kTiny).status, 2);
    must("diff -r before base; mkdir papers; echo mine > papers/notes");
    EXPECT_EQ(gate("run --out papers" + kTiny).status, 2);
    EXPECT_EQ(must("ls papers"), "notes\n");
}

TEST_F(Cli, AFullDiskLeavesTheBaselineWhole) {
    must("quantgate run --out run" + kTiny +
         " && quantgate accept run --baseline base && cp -r base before");
    must("quantgate run --out more --suite quantizers --types q5_0");
    const Finished result = shell("ulimit -f 8; quantgate accept more --baseline base");
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(result.err, HasSubstr("cannot write"));
    must("diff -r before base && ! ls -d .quantgate-*");
    // Nor is it a fault of the build's when the quantized file does not fit.
    EXPECT_EQ(shell("ulimit -f 1000; quantgate run --no-cache --out cut" + kSmall).status, 2);
    EXPECT_FALSE(fs::exists(path("cut")));
}

TEST_F(Cli, AnInterruptOrAKillLeavesNoRunAndNoWorkers) {
    for (const std::string signal : {"INT", "TERM", "KILL"}) {
        const Finished result =
            shell("timeout --foreground -s " + signal +
                  " 3 quantgate run --no-cache --suite models --out \"$PWD/cut\"");
        EXPECT_NE(result.status, 0);
        EXPECT_FALSE(fs::exists(path("cut"))) << signal;
        EXPECT_EQ(shell("sleep 0.5; grep -lsa \"$PWD/cu[t]\" /proc/[0-9]*/cmdline").out, "")
            << signal;
    }
}

TEST_F(Cli, AnotherBuildOnTheLibraryPathIsNotLoaded) {
    NEEDS("builds/8224");
    must("LD_LIBRARY_PATH=$BUILDS/8224/lib quantgate check --strict --suite quantizers --types "
         "iq4_nl");
    const Finished preloaded =
        shell("LD_PRELOAD=$BUILDS/8224/lib/libggml-base.so quantgate check" + kTiny);
    EXPECT_EQ(preloaded.status, 2);
}

TEST_F(Cli, AnEditThatWasNotRebuiltIsPointedOut) {
    must(
        R"(mkdir -p tree source/src; ln -s $BUILDS/9222/lib tree/lib; ln -s $BUILDS/9222/include source/include
        echo "llama.cpp_SOURCE_DIR:STATIC=$PWD/source" > tree/CMakeCache.txt; touch -d 2001-01-01 source/src/a.c)");
    const std::string check = "quantgate check --build tree" + kTiny;
    EXPECT_THAT(must(check), Not(HasSubstr("rebuild")));
    EXPECT_THAT(must("touch source/src/a.c; " + check),
                HasSubstr("src/a.c is newer than the build's libraries"));
}

struct BadInput {
    const char* script;
    const char* words;
};

class Refusal : public Cli, public testing::WithParamInterface<BadInput> {};

TEST_P(Refusal, NamesTheCause) {
    const Finished result = shell(GetParam().script);
    EXPECT_EQ(result.status, 2) << GetParam().script;
    EXPECT_THAT(result.err, HasSubstr(GetParam().words));
}

INSTANTIATE_TEST_SUITE_P(
    BadInputs, Refusal,
    testing::Values(
        BadInput{"quantgate check --types q4_kk", "did you mean"},
        BadInput{"quantgate check --filter 'nothing*'", "no case matches"},
        BadInput{"quantgate check --suite kernels --filter '*/q5_0/repacked-*'",
                 "nothing was measured"},
        BadInput{"quantgate check --suite kernel", "did you mean 'kernels'"},
        BadInput{"quantgate check --device tpu", "no device 'tpu'"},
        BadInput{"quantgate check --chunks 0", "--chunks"},
        BadInput{"quantgate check --build ''", "the path is empty"},
        BadInput{"quantgate check --build .", "has no libggml.so, libggml.a or ggml.dll"},
        BadInput{"quantgate check --baseline nowhere", "not a run"},
        BadInput{"QUANTGATE_DATA=. QUANTGATE_BUILD= quantgate check", "install-llama current"},
        BadInput{"quantgate check --suite models --model $REFERENCE/moe.gguf --types Q8_0",
                 "models/dense (27139847"},
        BadInput{"quantgate explain 'quantizers/q4_0/norm*'", "not the id of one case"},
        BadInput{"head -c 3000000 $REFERENCE/dense.gguf > m; quantgate run --model m", "truncated"},
        BadInput{"echo version https://git-lfs.github.com/spec/v1 > m; quantgate run --model m",
                 "Git LFS pointer"},
        BadInput{"echo '<!DOCTYPE html>' > m; quantgate run --model m", "HTML page"},
        BadInput{
            "$BUILDS/9222/bin/llama-quantize $REFERENCE/moe.gguf m Q8_0; quantgate run --model m",
            "already quantized"},
        BadInput{
            "quantgate run --model $REFERENCE/dense.gguf --imatrix $REFERENCE/moe.imatrix.gguf",
            "imatrix of another model"},
        BadInput{"quantgate eval --reference $REFERENCE/dense.gguf -m $REFERENCE/moe.gguf -f x",
                 "is not a quant of"},
        BadInput{"sed 's/<0x41>/<0x4G>/' $REFERENCE/dense.gguf > m; quantgate eval --reference "
                 "$REFERENCE/dense.gguf -m m -f x",
                 "vocabulary has other tokens"},
        BadInput{"sed 's/blk.1.ffn_up/blk.9.ffn_up/' $REFERENCE/dense.gguf > m; quantgate eval "
                 "--reference $REFERENCE/dense.gguf -m m -f x",
                 "shape differs"},
        BadInput{"$BUILDS/9222/bin/llama-quantize $REFERENCE/moe.gguf m Q8_0; truncate -s -9 m; "
                 "quantgate eval -m m -f x",
                 "truncated"},
        BadInput{"quantgate eval -m $REFERENCE/moe.gguf", "needs something to score"},
        BadInput{"quantgate run -ctk q8_o", "did you mean 'q8_0'"},
        BadInput{"touch t; quantgate run -f t --encoding klingon", "not an encoding"},
        BadInput{"echo 'é = 1' > s.toml; quantgate run --suite s.toml", "s.toml:1: "},
        BadInput{"quantgate cache --disk-budget nan", "a number from 0"},
        BadInput{"printf '0,No blank.,a,b,1\\n1,A _.,a,b,2' > t; quantgate eval -m "
                 "$REFERENCE/moe.gguf --winogrande t",
                 "t:1: expected a Winogrande task"},
        BadInput{"quantgate run --shard 0/3", "I from 1 to N"},
        BadInput{"quantgate history .", "holds no runs"},
        BadInput{"QUANTGATE_DATA=. quantgate run --suite nightly --build $BUILDS/9222",
                 "fetch-model distilgpt2"},
        BadInput{"echo Too short. > t; quantgate run --corpus t", "too short"},
        BadInput{"iconv -t UTF-16 -f UTF-8 $REFERENCE/evaluation.txt > t; quantgate run --corpus t",
                 "not UTF-8"},
        BadInput{"echo '[kernals]' > s.toml; quantgate run --suite s.toml",
                 "s.toml:1: unknown key 'kernals'; did you mean 'kernels'"},
        BadInput{"printf 'include=\"models\"\\nmargins.Q4_KM.kld=0.1' > s.toml; quantgate run "
                 "--suite s.toml",
                 "did you mean 'Q4_K_M'"}),
    [](const auto& info) { return std::to_string(info.index); });

}  // namespace
}  // namespace quantgate
