#include <fmt/format.h>

#include "base/folders.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kCase = "models/dense/IQ4_NL";
const std::string kSelection = " --suite models --filter " + kCase + " -c 32 --chunks 4";

/// Has a cache of its own, and a build that tests may edit.
class Cached : public Cli {
  protected:
    void SetUp() override {
        must(
            R"(mkdir -p build/lib; ln -s $BUILDS/9222/include build; ln -s $BUILDS/9222/lib/*.so* build/lib)");
        own_cache();
    }

    /// Replaces bytes in a private copy of one of the build's libraries.
    void patch(const std::string& library, const std::string& from, const std::string& to) const {
        std::string bytes = read_file(path("build/lib/" + library + ".so.0"));
        ASSERT_NE(bytes.find(from), std::string::npos) << library;
        for (size_t at = 0; (at = bytes.find(from, at)) != std::string::npos; at += to.size()) {
            bytes.replace(at, from.size(), to);
        }
        write_file(path("build/lib/" + library + ".so.0"), bytes);
        must(fmt::format("ln -sf {0}.so.0 build/lib/{0}.so", library));
    }

    /// The quantized files in the cache.
    [[nodiscard]] int files() const {
        return std::stoi(
            must("for f in cache/entries/*; do head -c 4 $f; echo; done | grep -ac GGUF || true"));
    }

    [[nodiscard]] Finished run(const std::string& more = "") const {
        return gate("run --build build" + kSelection + more);
    }
    static bool reused(const Finished& finished) {
        return finished.err.find("2 of 2 cases are in the cache") != std::string::npos;
    }
};

const std::string kTableEnd = "\x01\x0d\x19\x26\x35\x45\x59\x71";
const std::string kTableOffByOne = "\x01\x0d\x19\x26\x35\x45\x59\x70";

TEST_F(Cached, EachLibraryInvalidatesWhatDependsOnIt) {
    const Finished first = run();
    EXPECT_FALSE(reused(first));
    EXPECT_TRUE(reused(run()));

    patch("libggml-cpu", kTableEnd, kTableOffByOne);
    const Finished kernel = run();
    EXPECT_NE(kernel.cases.at(kCase).sha256.at("logits"),
              first.cases.at(kCase).sha256.at("logits"));
    EXPECT_EQ(files(), 1) << "a kernel's change requantizes nothing";
    EXPECT_EQ(kernel.signature, run(" --no-cache").signature);

    patch("libggml-base", kTableEnd, kTableOffByOne);
    const Finished quantizer = run();
    EXPECT_NE(quantizer.cases.at(kCase).sha256.at("tensors"),
              first.cases.at(kCase).sha256.at("tensors"));
    EXPECT_EQ(quantizer.signature, run(" --no-cache").signature);

    patch("libllama", "invalid output file type", "INVALID output file type");
    EXPECT_FALSE(reused(run()));
    EXPECT_EQ(files(), 3);
}

TEST_F(Cached, CompareFailsOnALossOfQualityAndPassesItsUndoing) {
    // The kernel's largest table entry falls from 113 to 96. The weights stay as they were.
    patch("libggml-cpu", kTableEnd, kTableEnd.substr(0, 7) + "\x60");
    const std::string selection = " --suite models --filter " + kCase + " -c 64 --chunks 16";
    const Finished worse = gate("compare --before $BUILDS/9222 --after build" + selection);
    EXPECT_EQ(worse.status, 1);
    const ReportedCase& preset = worse.cases.at(kCase);
    EXPECT_EQ(preset.outcome, "regressed");
    EXPECT_GT(preset.change.at("kld_change_low"), 0);
    EXPECT_THAT(preset.detail, testing::EndsWith("identical tensors"));
    EXPECT_EQ(shell(preset.replay).status, 1);
    EXPECT_EQ(
        gate("compare --before build --after $BUILDS/9222" + selection).cases.at(kCase).outcome,
        "improved");
}

TEST_F(Cached, ANewCommitIdAloneInvalidatesNothing) {
    const std::string commit =
        must(R"(python3 -c 'import ctypes; f = ctypes.CDLL("build/lib/libggml-base.so").ggml_commit
f.restype = ctypes.c_char_p; print(f().decode(), end="")')");
    const Finished first = run();
    patch("libggml-base", commit + '\0', std::string(commit.size(), 'f') + '\0');
    EXPECT_TRUE(reused(run()));
}

TEST_F(Cached, EachInputInvalidates) {
    must(
        R"(cp $REFERENCE/dense.gguf model; cp $REFERENCE/dense.imatrix.gguf imatrix; cp $REFERENCE/evaluation.txt text)");
    const std::string own =
        "run --suite models --filter models/custom/Q4_0 -m model --imatrix imatrix -f text ";
    const std::string usual = own + "-c 32 --chunks 2";
    std::set<std::string> signatures{gate(usual).signature};
    for (const std::string edit :
         {"sed -i '1s/^/x /' text",
          "head -c 512 /dev/zero | dd of=model bs=512 seek=9000 conv=notrunc",
          "head -c 512 /dev/zero | dd of=imatrix bs=512 seek=40 conv=notrunc"}) {
        must(edit);
        EXPECT_TRUE(signatures.insert(gate(usual).signature).second) << edit;
    }
    for (const std::string& other :
         {own + "-c 64 --chunks 2", own + "-c 32 --chunks 3", usual + " --device blas",
          usual + " -ctk q8_0", usual + " -fa off"}) {
        EXPECT_TRUE(signatures.insert(gate(other).signature).second) << other;
    }
    for (const char* flag : {" --reference-logits build", " -t 5", " -b 7"}) {
        EXPECT_FALSE(reused(gate(usual + flag))) << flag;
    }
    EXPECT_TRUE(reused(gate(usual)));
}

TEST_F(Cached, APassDoesNotHideAFaultThatAVariableTurnsOn) {
    const std::string check =
        "check --types q5_0 --filter '*/matmul/exact' --filter 'quantizers/*/normal/none'";
    EXPECT_EQ(gate(check).status, 0);
    EXPECT_EQ(gate(check, "none").status, 0);
    for (const char* plant : {"odd-blocks", "invalid", "odd-blocks"}) {
        EXPECT_EQ(gate(check, plant).status, 1) << plant;
    }
}

TEST_F(Cached, KernelOperandsAreDrawnAnewOnlyAfterAChangeToTheQuantizers) {
    const std::string sweep = "run --build build --filter kernels/iq4_nl/matmul/ordinary";
    const auto entries = [&] { return std::stoi(must("ls cache/entries | wc -l")); };
    const auto entries_added_by = [&](const std::string& library) {
        const int before = entries();
        patch(library, kTableEnd, kTableOffByOne);
        const Finished done = gate(sweep);
        EXPECT_EQ(done.signature, gate(sweep + " --no-cache").signature) << library;
        return entries() - before;
    };
    ASSERT_EQ(gate(sweep).status, 0);
    const int for_a_kernel = entries_added_by("libggml-cpu");
    EXPECT_GT(entries_added_by("libggml-base"), for_a_kernel);
}

TEST_F(Cached, AnotherPathForCommandsChangesNothing) {
    const std::string command = "quantgate run --filter kernels/q8_0/load/exact" + kCurrent;
    must(command);
    EXPECT_THAT(shell("PATH=$PATH:/elsewhere " + command).err, HasSubstr("1 of 1 cases"));
}

TEST_F(Cached, EveryDamagedEntryIsDropped) {
    const std::string signature = run().signature;
    const int entries = std::stoi(must("ls cache/entries | wc -l"));
    must("for f in cache/entries/*; do printf '#?' | dd of=$f bs=1 seek=$(($(stat -c %s $f) / 2)) "
         "conv=notrunc; done; cp -r cache/entries damaged");
    const Finished again = run();
    EXPECT_EQ(again.signature, signature);
    EXPECT_THAT(again.err, HasSubstr("dropping the damaged cache entry"));
    EXPECT_EQ(std::stoi(shell("diff -rq damaged cache/entries | grep -c differ").out), entries);
}

TEST_F(Cached, ConcurrentRunsShareItWhileItIsCleared) {
    const std::string signatures = must(fmt::format(R"(
        for i in 1 2 3; do quantgate run {0} --verbose > report$i & done
        while [[ $(jobs -r) == *quantgate* ]]; do quantgate cache clear >&2; sleep 0.3; done
        quantgate run {0} --no-cache --verbose > report4; grep -ho 'signature.*' report? | sort | uniq -c)",
                                                    kSelection));
    EXPECT_THAT(signatures, testing::MatchesRegex(" *4 signature [0-9a-f]*\n"));
}

TEST_F(Cached, ABudgetBoundsItAndChangesNoResult) {
    const std::string sweep =
        "run --suite models --filter 'models/dense/Q[458]_[01]' -c 32 --chunks 2";
    const std::string signature = gate(sweep + " --disk-budget 0.008").signature;
    EXPECT_LE(std::stoi(must("du -sk cache | cut -f1")), 0.008 * 1024 * 1024 + 64);
    EXPECT_EQ(signature, gate(sweep + " --no-cache").signature);
    EXPECT_THAT(must("quantgate cache"), Not(HasSubstr(" 0 entries")));
    EXPECT_THAT(must("quantgate cache clear"), HasSubstr(" 0 entries"));
}

TEST_F(Cached, AKilledRunResumes) {
    const std::string sweep =
        "run --suite models --filter 'models/dense/Q[458]_[01]' -c 32 --chunks 4 -t 1";
    must(fmt::format(R"(quantgate {} --out cut & pid=$!
        until grep -lsqa delta_p_rms cache/entries/*; do kill -0 $pid; sleep 0.1; done; kill -9 $pid)",
                     sweep));
    const Finished resumed = gate(sweep);
    EXPECT_THAT(resumed.err, testing::ContainsRegex("[1-5] of 6 cases are in the cache"));
    EXPECT_EQ(resumed.signature, gate(sweep + " --no-cache").signature);
}

}  // namespace
}  // namespace quantgate
