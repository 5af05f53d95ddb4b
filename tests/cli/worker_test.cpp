// The worker as a program of its own, and runners.

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kOfEachKind = " --types q5_0 --filter '*/normal/*' --filter '*/matmul/exact' "
                                "--filter 'models/dense/Q5_0*' -c 64 --chunks 2";

/// A runner that hides this machine's processes from the worker, as another machine would, greets,
/// and passes the pipes through programs of its own.
const std::string kMakeRemote = R"(cat > remote <<'SCRIPT'
#!/bin/bash
echo "Welcome. Last login: never"
python3 -c '
import os
while data := os.read(0, 1 << 16):
    os.write(1, data.replace(b"/proc/", b"/none/"))' | "$@" | cat
SCRIPT
chmod +x remote)";

/// Makes "later" of today's libraries, with headers from which Perl's edit has taken something.
std::string with_headers(const std::string& edit) {
    return R"(mkdir -p later/include; ln -s $BUILDS/current/bin later/lib
        cp $BUILDS/current/source/vendor/llama.cpp/{,ggml/}include/*.h later/include
        perl -0pi -e ')" +
           edit + "' later/include/*.h";
}

TEST_F(Cli, TheWorkerNeedsNothingThatIsDeprecated) {
    NEEDS("builds/current");
    must(
        with_headers(
            R"(s/^ *(GGML_)?DEPRECATED\(.*?"\s*\);//gms; s/typedef struct llama_batch \{.*?\} llama_batch;//s)") +
        "; ! grep -w 'llama_batch\\|int32_t llama_decode' later/include/llama.h | grep -v //");
    const std::string run =
        "run --filter graphs/qwen35/uses --filter 'graphs/t5/plain' --filter "
        "'sessions/llama/F32*/steps' --filter models/dense/Q5_0 -c 64 --chunks 2";
    const Finished later = gate(run + " --build later");
    EXPECT_EQ(later.status, 0) << later.err;
    EXPECT_EQ(later.signature, gate(run + kCurrent).signature);
    EXPECT_EQ(gate("run --build later --filter graphs/llama/calls").status, 0);
}

TEST_F(Cli, OneSuitesTroubleWithAnApiStopsNoOther) {
    must(with_headers("s/llama_memory_seq_keep/llama_memory_keep_only/g"));
    const Finished later =
        gate("run --build later --filter 'sessions/llama/F32*/steps' --filter "
             "kernels/q5_0/matmul/exact --filter models/dense/Q5_0 -c 64 --chunks 2");
    EXPECT_EQ(later.status, 2);
    EXPECT_THAT(later.err,
                testing::AllOf(HasSubstr("sessions/llama"), HasSubstr("llama_memory_seq_keep")));
    EXPECT_EQ(later.cases.at("models/dense/Q5_0").outcome, "new");
    EXPECT_EQ(later.cases.at("kernels/q5_0/matmul/exact").outcome, "new");
}

TEST_F(Cli, AHeapCheckThatDoesNotLoadIsNamed) {
    const std::string hide = "unshare --map-root-user --mount sh -c 'mount --bind /dev/null "
                             "$(c++ -print-file-name=libc_malloc_debug.so.0) && ";
    if (shell(hide + "true'").status != 0) {
        GTEST_SKIP() << "files cannot be hidden here";
    }
    const std::string run = "quantgate run --filter quantizers/q4_0/format";
    EXPECT_THAT(must(hide + run + "'"), HasSubstr("heap check"));
    EXPECT_THAT(must(run), Not(HasSubstr("heap check")));
}

TEST_F(Cli, ARunnerChangesNoResult) {
    must(kMakeRemote);
    const std::string signature = gate("run" + kOfEachKind).signature;
    for (const std::string runner : {"env", "\"env 'A=b c' nice -n 1\"", "./remote"}) {
        const Finished result = gate(fmt::format("run --runner {}{}", runner, kOfEachKind));
        EXPECT_EQ(result.signature, signature) << runner << result.err;
        EXPECT_THAT(result.cases.at("models/dense/Q5_0").replay, HasSubstr("--runner"));
    }
    EXPECT_THAT(must("quantgate doctor --runner env"), HasSubstr("in shared memory"));
    EXPECT_THAT(must("quantgate doctor --runner ./remote"), HasSubstr("through pipes"));
}

TEST_F(Cli, AMachineBehindSshGetsItsFilesThroughTheProtocolAndKeepsNone) {
    NEEDS("builds/current");
    if (shell("unshare --map-root-user --mount mount -t tmpfs none .").status != 0) {
        GTEST_SKIP() << "folders cannot be hidden here";
    }
    must("$ROOT/tests/cli/make-sshd sshd $DATA $ROOT $BINARY");
    const std::string run = "run --filter files/options/keep-split --filter 'files/*/unwritable' "
                            "--filter '*/q5_0/matmul/exact' --filter models/dense/Q5_0 -c 64 "
                            "--filter files/DeepSeek-V2-Lite/Q4_0 "
                            "--filter 'sessions/llama/F32*/[al]*' "
                            "--chunks 2" +
                            kCurrent;
    const std::string board = " --runner 'ssh -F sshd/config board'";
    const Finished remote = gate(run + board);
    EXPECT_EQ(remote.status, 0) << remote.err;
    EXPECT_EQ(remote.cases.size(), 8);
    EXPECT_EQ(remote.signature, gate(run).signature);
    EXPECT_EQ(must("ls sshd/tmp"), "");

    const Finished refused =
        gate(run + " --runner 'ssh -F sshd/config -o ProxyCommand=false board'");
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr("made no folder on the other machine"));
}

TEST_F(Cli, WhatARunnerDoesToTheWorkerIsSeenPastTheCache) {
    const std::string check = "check --types q5_0 --filter '*/matmul/exact' --runner ./runner";
    const auto with_plant = [&](const std::string& plant) {
        must(fmt::format(
            R"(printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" LD_PRELOAD=libplants.so QUANTGATE_PLANT={} exec "$@"' $BINARY/tests > runner
            chmod +x runner)",
            plant));
        return gate(check);
    };
    EXPECT_EQ(with_plant("none").status, 0);
    EXPECT_EQ(with_plant("odd-blocks").cases.at("kernels/q5_0/matmul/exact").cause, "wrong result");
    EXPECT_EQ(with_plant("kernel-crash").cases.at("kernels/q5_0/matmul/exact").cause, "crash");
}

TEST_F(Cli, ARunnerThatStartsNoWorkerIsNoVerdict) {
    for (const auto& [runner, words] : std::map<std::string, std::string>{
             {"no-such-runner", "no-such-runner: No such file"},
             {"false", "through 'false', did not start: exit status 1"},
             {"'env | cat'", "not a plain command"},
             {"\"sh -c 'echo quantgate worker, protocol 99'\"", "speaks protocol 99"}}) {
        const Finished result = gate("check --suite kernels --runner " + runner);
        EXPECT_EQ(result.status, 2) << runner;
        EXPECT_THAT(result.err, HasSubstr(words));
    }
}

TEST_F(Cli, TheWorkerNeedsNoLibraryOfQuantgates) {
    must(
        R"(printf '#!/bin/sh\nreadelf -d "$1" > "%s/needed"; exec "$@"' "$PWD" > runner; chmod +x runner
        quantgate doctor --runner ./runner)");
    EXPECT_THAT(must("grep NEEDED needed"), HasSubstr("libllama"));
    EXPECT_EQ(
        shell(
            "grep NEEDED needed | grep -vE 'lib(llama|ggml|stdc|gcc|[cm]\\.|dl|pthread)|ld-linux'")
            .out,
        "");
}

}  // namespace
}  // namespace quantgate
