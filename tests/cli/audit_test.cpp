// What eval says of a file whose weights or metadata are damaged.

#include "tests/cli/publishing.h"

namespace quantgate {
namespace {

TEST_F(Publishing, DamageInOneRandomPlaceIsNamedOrChangesNothing) {
    const std::array<const char*, 3> models{"dense", "moe", "deepseek2"};
    const std::array<const char*, 4> presets{"Q8_0", "Q4_K_M", "Q5_0", "Q3_K_M"};
    for (int seed = 0; seed < 20; ++seed) {
        const char* model = models.at(seed % 3);
        const std::string place(
            trim(must(fmt::format("{} $REFERENCE/{}.gguf good.gguf {} >&2; cp good.gguf bad.gguf; "
                                  "{}damage.py bad.gguf {}",
                                  kQuantize, model, presets.at(seed % 4), kPython, seed))));
        const Finished both =
            gate(fmt::format("eval --reference $REFERENCE/{}.gguf -m good.gguf bad.gguf -f "
                             "$REFERENCE/evaluation.txt -c 64 --chunks 2{}",
                             model, kCurrent));
        const ReportedCase& good = both.cases.at("models/custom/good");
        const ReportedCase& bad = both.cases.at("models/custom/bad");
        EXPECT_EQ(good.outcome, "new") << good.detail;
        if (bad.outcome == "fault") {
            EXPECT_THAT(bad.detail, HasSubstr(place)) << seed;
        } else {
            EXPECT_EQ(bad.sha256.at("logits"), good.sha256.at("logits")) << seed << " " << place;
            EXPECT_THAT(both.out, HasSubstr(place + " is ")) << seed;
        }
    }
}

TEST_F(Publishing, EachOfManyDamagedFilesHasItsDamageNamed) {
    const std::string places = must("for seed in 1 6 11 16; do cp my-Q8_0.gguf bad$seed.gguf; " +
                                    kPython + "damage.py bad$seed.gguf $seed; done");
    const std::string report = shell("quantgate " + kEval + " -m bad*.gguf").out;
    for (const std::string& place : split(places, '\n')) {
        EXPECT_THAT(report, HasSubstr(place));
    }
}

TEST_F(Publishing, OnlyACopyOfTheEmbeddingsMayBeLeftOut) {
    for (const std::string kind : {"headless", "tied"}) {
        must(fmt::format("{}upload.py dense.gguf {}.gguf {}", kPython, kind, kind));
    }
    EXPECT_THAT(gate(kEval + " -m headless.gguf").cases.begin()->second.detail,
                HasSubstr("lacks output.weight"));
    EXPECT_EQ(gate("eval --reference tied.gguf -m headless.gguf" + kCorpus).status, 0);
    EXPECT_EQ(gate("eval --reference headless.gguf -m tied.gguf" + kCorpus).status, 0);
}

TEST_F(Publishing, AFusedTensorIsHeldToItsParts) {
    must(kPython + "upload.py dense.gguf fused.gguf fused; cp fused.gguf bad.gguf");
    must(
        R"($DATA/venv/bin/python -c "import gguf; next(t for t in gguf.GGUFReader('bad.gguf', 'r+').tensors if 'qkv' in t.name).data[300] = 0")");
    EXPECT_EQ(gate("eval --reference fused.gguf -m my-Q8_0.gguf" + kCorpus).status, 0);
    const Finished both = gate(kEval + " -m fused.gguf bad.gguf");
    EXPECT_EQ(both.failing(), std::set<std::string>{"models/custom/bad"});
    EXPECT_THAT(both.cases.at("models/custom/bad").detail,
                HasSubstr("attn_qkv.weight (f16) has zeros in row 300"));
}

TEST_F(Publishing, AWindowBeyondTheTextCountsOnlyWhereTheModelHasOne) {
    const auto status = [&](const std::string& model, const std::string& architecture) {
        for (const char* size : {"4096", "8192"}) {
            must(fmt::format(
                "{0}set_metadata.py $REFERENCE/{1}.gguf {3}.gguf {2}.attention.sliding_window={3}",
                kPython, model, architecture, size));
        }
        return gate("eval --reference 4096.gguf -m 8192.gguf" + kCorpus).status;
    };
    EXPECT_EQ(status("gpt-oss", "gpt-oss"), 1);
    EXPECT_EQ(status("dense", "llama"), 0);
}

TEST_F(Publishing, APresetThatCannotHoldAModelsRowsIsLeftOut) {
    must(kPython + "encoder.py bert.gguf embedder 192");
    const Finished run =
        gate("run --suite models -m bert.gguf --types Q1_0,Q4_0 -f $REFERENCE/evaluation.txt" +
             kCurrent);
    EXPECT_EQ(run.status, 0) << run.out;
    EXPECT_THAT(run.out, HasSubstr("does not offer the preset for this model"));
}

TEST_F(Publishing, NoPresetOfASoundModelIsAccused) {
    NEEDS("models/distilgpt2-f16.gguf");
    for (const char* model :
         {"$REFERENCE/moe.gguf", "$REFERENCE/qwen35.gguf", "$DATA/models/distilgpt2-f16.gguf"}) {
        const std::string text = " -f $REFERENCE/evaluation.txt -c 32 --chunks 2" + kCurrent;
        must(fmt::format("rm -rf kept; quantgate run --suite models --keep-files kept -m {}{}",
                         model, text));
        const Finished all = gate(fmt::format("eval --reference {} -m kept/*{}", model, text));
        EXPECT_GT(all.cases.size(), 30);
        EXPECT_THAT(all.failing(), testing::IsEmpty());
    }
}

}  // namespace
}  // namespace quantgate
