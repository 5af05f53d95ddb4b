// Command lines, texts, caches and folders as people really have them.

#include "base/folders.h"
#include "base/text.h"
#include "harness/record/result.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kDense = "eval -m $REFERENCE/dense.gguf";
const std::string kFewChunks = kDense + " -f $REFERENCE/evaluation.txt -c 64 --chunks 2";
const std::string kFormats = " --suite quantizers --filter '*/format' --types ";

double ppl_of(const Finished& finished) {
    return finished.cases.begin()->second.metrics.at("ppl");
}

#define NEEDS_MOUNTS()                                                              \
    if (shell("unshare --map-root-user --mount mount -t tmpfs none .").status != 0) \
    GTEST_SKIP() << "nothing can be mounted here"

TEST_F(Cli, APastedLlamaPerplexityCommandRunsOrItsFlagIsNamed) {
    const std::string plain = gate(kFewChunks).signature;
    EXPECT_EQ(gate(replace_all(kFewChunks, "eval -m", "eval build/bin/llama-perplexity -m") +
                   " --seed -1 --no-mmap -fit off --log-file x.log --numa=distribute -ngl all -ub "
                   "512 --batch_size 2048")
                  .signature,
              plain);
    EXPECT_THAT(
        gate(kFewChunks + " -ub 16 -fa auto").out,
        testing::AllOf(HasSubstr("batches of 16"), HasSubstr(R"("flash_attention": "on")")));
    for (const std::string flag : {"-mla", "-fmoe", "-ncmoe", "--ppl-stride", "-hf"}) {
        const Finished refused = shell(fmt::format("quantgate {} {} 3", kFewChunks, flag));
        EXPECT_EQ(refused.status, 2);
        EXPECT_THAT(refused.err, HasSubstr(flag));
    }
}

TEST_F(Cli, ATextsTroubleIsNamedByItsCause) {
    must(
        R"(cp $REFERENCE/evaluation.txt lf; sed 's/$/\r/' lf > crlf; gzip -k lf; { cat lf; printf '\xe4\xb8'; } > cut)");
    must("quantgate " + kDense +
         " -f crlf --raw-bytes -c 256 --chunks 4 --kl-divergence-base c.kld");
    const std::string with_base = " --kl-divergence --kl-divergence-base c.kld";
    EXPECT_THAT(gate(kDense + " -f crlf" + with_base).err,
                HasSubstr("Windows line ends; add --raw-bytes"));
    EXPECT_THAT(gate(kDense + " -f lf" + with_base).err, HasSubstr("but with Windows line ends"));
    EXPECT_THAT(gate(kDense + " -f lf.gz").err, HasSubstr("compressed with gzip"));
    const Finished cut = gate(kDense + " -f cut -c 64 --chunks 2");
    EXPECT_THAT(cut.out, HasSubstr("cut inside its last character"));
    EXPECT_EQ(ppl_of(cut), ppl_of(gate(kFewChunks)));
}

TEST_F(Cli, ACacheThatCannotServeAndALackOfMemoryAreNamed) {
    EXPECT_THAT(shell("ulimit -v 150000; QUANTGATE_CACHE=small quantgate " + kFewChunks).err,
                HasSubstr("memory"));
    NEEDS_MOUNTS();
    for (const auto& [option, words] :
         Fields{{"ro", "Read-only file system; point QUANTGATE_CACHE"},
                {"noexec", "is mounted noexec"}}) {
        EXPECT_THAT(
            shell(fmt::format("mkdir {0}; unshare -rm sh -c 'mount -t tmpfs -o {0} none {0}; "
                              "QUANTGATE_CACHE={0} quantgate run --suite kernels'",
                              option))
                .err,
            HasSubstr(words));
    }
}

TEST_F(Cli, OutAndAcceptKeepTheFolderEvenOnAMountPoint) {
    NEEDS_MOUNTS();
    write_file(
        path("script"),
        fmt::format(
            R"sh(for name in run base; do mount -t tmpfs -o mode=2750 none $name; mkdir $name/lost+found; done
        before=$(stat -c '%d %i %a' run base)
        for type in q4_0 q5_0; do quantgate run --out run{}$type; quantgate accept run --baseline base; done
        [ "$before" = "$(stat -c '%d %i %a' run base)" ]; grep -c format base/quantizers.csv; ls -A base)sh",
            kFormats));
    EXPECT_THAT(must("mkdir run base; LC_ALL=C unshare -rm bash -e script"),
                testing::EndsWith("\n2\n.gitattributes\naccepted.txt\nlost+found\nprotocols."
                                  "csv\nquantizers.csv\nrun.csv\n"));
}

TEST_F(Cli, AnAcceptThatIsKilledAtAnyRenameLosesNothingAndLeavesNothing) {
    must(fmt::format("for type in q4_0 q5_0 q8_0; do quantgate run --out $type{}$type; done; "
                     "quantgate accept q4_0 --baseline first",
                     kFormats));
    must(R"(echo '#include <dlfcn.h>
        #include <signal.h>
        #include <stdlib.h>
        int rename(const char* from, const char* to) {
            static int count;
            if (++count == atoi(getenv("LAST"))) raise(SIGKILL);
            return ((int (*)(const char*, const char*))dlsym(RTLD_NEXT, "rename"))(from, to);
        }' | cc -D_GNU_SOURCE -shared -fPIC -xc - -o killer.so)");
    std::set<std::string> endings;
    for (int last = 1; last < 12; ++last) {
        endings.insert(must(fmt::format(R"(rm -rf home; mkdir home; cp -r first home/base
            LAST={} LD_PRELOAD=./killer.so quantgate accept q5_0 --baseline home/base >&2 || :
            quantgate diff home/base q4_0 >&2; quantgate accept q8_0 --baseline home/base | grep has; find home -name '.quantgate*')",
                                        last)));
    }
    EXPECT_THAT(endings, testing::ElementsAre(testing::EndsWith("now has 2\n"),
                                              testing::EndsWith("now has 3\n")));
}

TEST_F(Cli, BaselinesSuitGit) {
    const std::string run = "quantgate run --filter '*/format' --filter '*/matmul/ordinary' "
                            "--filter 'models/dense/Q*_?' --chunks 2 --out ../run --types ";
    must(fmt::format(
        R"sh(git init -q -b main repo; cd repo; git config user.name a; git config user.email a@example.invalid
        accept() {{ {0}"$@"; quantgate accept ../run; git add -A; }}
        accept q4_0,q4_1,q8_0; git commit -qm start
        sleep 1; accept q4_0,q4_1,q8_0; git diff --cached --exit-code
        for types in q4_0,q5_0 q4_1,q5_1; do git checkout -qb $types main; accept $types --build $BUILDS/native; git commit -qm $types; done
        git merge -q --no-edit q4_0,q5_0
        {0}q4_0,q4_1,q5_0,q5_1 --build $BUILDS/native; quantgate diff baselines ../run --strict --filter '*/q[45]_*')sh",
        run));

    must("sed 's/$/\\r/' $REFERENCE/evaluation.txt > 'my text'; quantgate run --out run --build "
         "$BUILDS/native --runner /usr/bin/env "
         "-f \"$PWD/my text\" --chunks 2 --filter models/dense/Q8_0 --filter "
         "kernels/q4_1/matmul/large");
    EXPECT_EQ(shell(R"(grep -rIE "(^|[ ',=\"])/[a-z]+/|quantgate test" run repo/baselines)").out,
              "");
    EXPECT_EQ(shell("cd /; " + gate("report run").cases.at("models/dense/Q8_0").replay).status, 0);
    if (fs::exists(resource_folder() / ".git")) {
        EXPECT_EQ(
            shell("git init -q clone; cd clone; cp -r $ROOT/{.gitattributes,.ci,scripts,suites} .; "
                  "git add .; rm -r scripts suites .ci; "
                  "git -c core.autocrlf=true checkout .; grep -rl $'\\r' .ci scripts suites; ls "
                  "scripts/setup")
                .out,
            "scripts/setup\n");
    }
}

TEST_F(Cli, ALongCorpusIsTokenizedOnlyAsFarAsItIsScored) {
    must("for n in {1..900}; do cat $REFERENCE/evaluation.txt; done > long");
    const std::string eval = kDense + " -f long -c 64 --chunks 2";
    EXPECT_EQ(gate(eval).cases.begin()->second.sha256.at("logits"),
              gate(kFewChunks).cases.begin()->second.sha256.at("logits"));
    const std::string kibibytes =
        must(fmt::format("echo more >> long; python3 -c 'import resource as r, subprocess, sys; "
                         "subprocess.run(sys.argv[1:], stdout=2, check=True); "
                         "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)' quantgate {} --out run",
                         eval));
    EXPECT_LT(std::stod(kibibytes), 12.0 * static_cast<double>(fs::file_size(path("long"))) / 1024);
    EXPECT_THAT(read_file(path("run/protocols.csv")), HasSubstr("tokens to 128"));
}

}  // namespace
}  // namespace quantgate
