#include "base/folders.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "harness/binaries/instructions.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

/// Has a cache of its own, and a copy of today's llama.cpp in which functions can be made to crash.
class Reused : public Cli {
  protected:
    void SetUp() override {
        NEEDS("builds/current");
        if (!can_read_instructions() || open_binary("/proc/self/exe")->processor() != "x86_64") {
            GTEST_SKIP() << "only x86-64 code is mapped, with Zydis";
        }
        must(R"(mkdir -p build/{lib,include}; cp -P $BUILDS/current/bin/lib*.so* build/lib
            cp $BUILDS/current/source/vendor/llama.cpp/{,ggml/}include/*.h build/include)");
        own_cache();
    }

    /// Makes the function's first instruction a privileged one, or undoes that.
    void set_crash(const std::string& library, const std::string& function, bool on) {
        const fs::path file = fs::canonical(path("build/lib/" + library + ".so"));
        std::string bytes = sound_.try_emplace(library, read_file(file)).first->second;
        const LibraryLayout layout = open_binary(file)->layout();
        const auto symbol =
            std::ranges::find(layout.symbols, function, &LibraryLayout::Symbol::name);
        const auto text =
            std::ranges::find(layout.sections, ".text", &LibraryLayout::Section::name);
        ASSERT_NE(symbol, layout.symbols.end()) << function;
        const size_t at = symbol->address - text->address + text->offset;
        size_t length = 1;
        while (!read_instructions(std::string_view(bytes).substr(at, length), 0)) {
            ++length;
        }
        write_file(file, on ? bytes.replace(at, length, length, '\xf4') : bytes);
    }

    [[nodiscard]] Finished run(const std::string& presets, int chunks = 2, int threads = 1) const {
        return gate(fmt::format("run --build build --suite models --filter models/dense/{} -c 32 "
                                "--chunks {} -t {}",
                                presets, chunks, threads));
    }

  private:
    std::map<std::string, std::string> sound_;
};

TEST_F(Reused, OnlyTheCasesThatRanAChangedFunctionAreMeasuredAgain) {
    const std::string two = "Q4_1 --filter models/dense/Q5_0";
    const Finished first = run(two);
    ASSERT_EQ(first.status, 0);
    for (const auto& [library, function] : {std::pair{"libggml-cpu", "ggml_vec_dot_q4_1_q8_1"},
                                            {"libggml-base", "quantize_q4_1"},
                                            {"libggml-base", "dequantize_row_q4_1"}}) {
        set_crash(library, function, true);
        const Finished changed = run(two);
        EXPECT_EQ(changed.types(), std::set<std::string>{"Q4_1"}) << function;
        EXPECT_THAT(changed.err, HasSubstr("2 of 3 cases are in the cache")) << function;
        EXPECT_EQ(changed.cases.at("models/dense/Q5_0").sha256,
                  first.cases.at("models/dense/Q5_0").sha256);
        set_crash(library, function, false);
    }
}

TEST_F(Reused, EverySuiteIsReusedUnlessItRanAChangedFunctionOfAnyLibrary) {
    const std::string run =
        "run --build build --filter 'kernels/q4_[01]/matmul/ordinary' --filter "
        "'quantizers/q4_[01]/normal/none' --filter graphs/falcon/plain --filter graphs/olmo/plain";
    ASSERT_EQ(gate(run).cases.size(), 6U);
    for (const auto& [library, function, reused] :
         {std::tuple{"libggml-cpu", "ggml_vec_dot_q4_1_q8_1", 5},
          {"libggml-base", "quantize_q4_1", 4},  // which made the kernel's operands too
          {"libllama", "_ZN18llama_model_falcon17load_arch_hparamsER18llama_model_loader", 5}}) {
        set_crash(library, function, true);
        const Finished changed = gate(run);
        EXPECT_THAT(changed.err, HasSubstr(fmt::format("{} of 6 cases are in", reused)))
            << function;
        EXPECT_EQ(
            std::ranges::count_if(changed.cases,
                                  [](const auto& entry) { return entry.second.outcome == "new"; }),
            reused)
            << function;
        set_crash(library, function, false);
    }
    // A table of libllama's may be read by any of its functions, and by none of ggml's.
    const fs::path llama = fs::canonical(path("build/lib/libllama.so"));
    std::string bytes = read_file(llama);
    ++bytes.at(bytes.find(std::string(1, 0) + "18llama_model_falcon") + 3);  // a type's name
    write_file(llama, bytes);
    EXPECT_THAT(gate(run).err, HasSubstr("4 of 6 cases are in"));
}

TEST_F(Reused, WhatRanBeforeACrashCountsToo) {
    // A use that crashes is a result like any other, and the job goes on in a new session.
    const std::string run = "run --build build --filter graphs/llama/uses";
    const auto sum = [&] { return gate(run).cases.at("graphs/llama/uses").sha256; };
    set_crash("libllama", "llama_adapter_lora_init", true);
    const auto crashed = sum();
    EXPECT_THAT(gate(run).err, HasSubstr("1 of 1 cases are in the cache"));
    set_crash("libllama", "llama_adapter_lora_init", false);
    EXPECT_NE(sum(), crashed);
}

TEST_F(Reused, AKnownFaultIsKeptAndAnyOtherIsFoundAfresh) {
    const std::string run = "run --build build --filter kernels/q4_1/matmul/";
    set_crash("libggml-cpu", "ggml_vec_dot_q4_1_q8_1", true);
    ASSERT_EQ(gate(run + "exact --out faulty").status, 1);
    EXPECT_THAT(gate(run + "exact").err, Not(HasSubstr("in the cache")));
    must("quantgate accept faulty --baseline known --known planted");
    ASSERT_EQ(gate(run + "exact --baseline known").status, 0);
    EXPECT_THAT(gate(run + "exact --baseline known").err, HasSubstr("1 of 1 cases are in"));
    EXPECT_EQ(gate(run + "exact").status, 1);
}

TEST_F(Reused, AResultRestsOnWhatMadeTheEntriesThatItUsed) {
    // The second run takes its file and its tensors' errors from the first.
    ASSERT_EQ(run("Q4_1", 2).status + run("Q4_1", 3).status, 0);
    for (const char* function : {"quantize_q4_1", "dequantize_row_q4_1"}) {
        set_crash("libggml-base", function, true);
        EXPECT_EQ(run("Q4_1", 3).status, 1) << function;
        set_crash("libggml-base", function, false);
    }
    // Here it takes every IQ3_S tensor. Their grid was set up before either case began.
    ASSERT_EQ(run("IQ3_S").status, 0);
    ASSERT_EQ(run("IQ3_M").status, 0);
    for (const char* function : {"quantize_iq3_s", "iq3_compare_func"}) {
        set_crash("libggml-base", function, true);
        EXPECT_EQ(run("IQ3_M").status, 1) << function;
        set_crash("libggml-base", function, false);
    }
}

TEST_F(Reused, AScoreOutlastsAChangeOfTheCodeThatWroteItsFile) {
    const auto scores = [&] {
        return must("grep -rlZ logits cache/entries | xargs -0 grep -l blk.0 | wc -l");
    };
    const Finished first = run("Q4_1");
    const int before = std::stoi(scores());
    const fs::path library = fs::canonical(path("build/lib/libllama.so"));
    write_file(library, replace_all(read_file(library), "model size  =", "model bytes ="));
    const Finished again = run("Q4_1");
    EXPECT_THAT(again.err, HasSubstr("1 of 2 cases are in the cache"));
    EXPECT_EQ(again.signature, first.signature);
    EXPECT_EQ(std::stoi(scores()), before + 1) << "only the case itself is stored anew";
    set_crash("libggml-cpu", "ggml_vec_dot_q4_1_q8_1", true);
    EXPECT_EQ(run("Q4_1").status, 1);
}

TEST_F(Reused, TensorsThatSeveralWorkersReadHaveTheSameErrorsAndRestOnEachDecoder) {
    // With the reference, there are two cases of two threads.
    const Finished shared = run("Q4_1", 2, 4);
    ASSERT_EQ(shared.status, 0);
    must(R"(for t in 1 4; do
            quantgate run --build build --suite models --filter models/dense/Q4_1 -c 32 --chunks 2 \
                -t $t --no-cache --out $t
        done; cmp {1,4}/tensors.csv)");
    set_crash("libggml-base", "dequantize_row_q6_K", true);  // of the output matrix alone
    EXPECT_EQ(run("Q4_1", 2, 4).status, 1);
}

TEST_F(Cli, SharingThreadsAmongCopiesOfAFileChangesNoResultAndHidesNoFault) {
    must("cp $REFERENCE/dense.gguf model.gguf");
    const std::string eval =
        "eval -m \"$PWD/model.gguf\" -f $REFERENCE/evaluation.txt -c 32 --chunks 9" + kCurrent;
    const Finished alone = gate(eval + " -t 1");
    const Finished shared = gate(eval + " -t 4");
    ASSERT_EQ(shared.cases.size(), 1U);
    EXPECT_EQ(shared.signature, alone.signature);
    EXPECT_EQ(shared.cases.begin()->second.metrics, alone.cases.begin()->second.metrics);
    EXPECT_THAT(gate(eval + " -t 4", "nan").cases.begin()->second.detail,
                HasSubstr("position 16 of chunk 0"));
    EXPECT_EQ(gate(eval + " -t 4", "second-decode").cases.begin()->second.cause, "nondeterminism");
}

TEST_F(Cli, AQuantizedFileWithoutAReferenceIsDecodedInCopiesToo) {
    must("$BUILDS/9222/bin/llama-quantize $REFERENCE/dense.gguf model.gguf Q4_0");
    // The loader leaves a log for each worker.
    const auto workers = [&](int threads) {
        const fs::path logs = path(std::to_string(threads));
        fs::create_directory(logs);
        must(fmt::format(
            "quantgate eval -m model.gguf -f $REFERENCE/evaluation.txt -c 32 --chunks 4 "
            "-t {} --env LD_DEBUG=files --env LD_DEBUG_OUTPUT={}/log{}",
            threads, shell_word(logs.string()), kCurrent));
        return std::distance(fs::directory_iterator(logs), {});
    };
    EXPECT_EQ(workers(4) - workers(1), 4);  // three decode, and one reads tensors
}

TEST_F(Cli, FiguresDoNotDependOnRoomForTheReferencesLogits) {
    for (const std::string reference : {"independent", "build"}) {
        const std::string sweep =
            fmt::format("run --suite models --filter 'models/dense/Q[45]_0' -c 512 --chunks 2 -t 1 "
                        "--no-cache --reference-logits {}{}",
                        reference, kCurrent);
        EXPECT_EQ(gate(sweep).cases.at("models/dense/Q5_0").metrics,
                  gate(sweep + " --disk-budget 0.0001").cases.at("models/dense/Q5_0").metrics);
    }
}

TEST_F(Cli, TheReferencesOwnCaseTakesTheLogitsThatTheBuildGaveForIt) {
    // Each of two workers decodes two chunks for the reference.
    const std::string run = "run --suite models --filter models/dense/reference -c 512 --chunks 4 "
                            "-t 2 --no-cache --reference-logits build" +
                            kCurrent;
    const std::string without_room = run + " --disk-budget 0.0001";
    const Finished taken = gate(run, "third-decode");
    EXPECT_EQ(taken.status, 0) << taken.out;
    EXPECT_EQ(gate(without_room, "third-decode").status, 1);
    const Finished decoded = gate(without_room);
    EXPECT_EQ(taken.signature, decoded.signature);
    EXPECT_EQ(taken.cases.begin()->second.metrics, decoded.cases.begin()->second.metrics);
    EXPECT_EQ(gate(run, "second-decode").cases.begin()->second.cause, "nondeterminism");
}

TEST_F(Cli, ALargeModelsTypeIsDecodedTwiceOnlyOnceAndItsTensorsAreReadMeanwhile) {
    NEEDS("models/distilgpt2-f16.gguf");
    own_cache();
    const std::string eval = "eval -m $DATA/models/distilgpt2-f16.gguf -f "
                             "$REFERENCE/evaluation.txt -c 32" +
                             kCurrent;
    EXPECT_EQ(gate(eval + " -t 1 --chunks 2", "third-decode").status, 1);
    EXPECT_EQ(gate(eval + " -t 1 --chunks 1", "third-decode").status, 0);
    const Finished vouched = gate(eval + " -t 1 --chunks 2", "third-decode");
    EXPECT_EQ(vouched.status, 0);
    const Finished beside = gate(eval + " -t 2 --chunks 2");
    EXPECT_EQ(beside.cases.begin()->second.sha256, vouched.cases.begin()->second.sha256);
    EXPECT_EQ(beside.cases.begin()->second.metrics, vouched.cases.begin()->second.metrics);
}

}  // namespace
}  // namespace quantgate
