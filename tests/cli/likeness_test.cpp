// Embeddings, ranks, KLD by position, greedy text, and llama.cpp's own flags.

#include "harness/record/result.h"
#include "tests/cli/publishing.h"

namespace quantgate {
namespace {

TEST_F(Publishing, AnEncodersFilesAreHeldToItsEmbeddingsOrRanks) {
    const std::string eval = "eval --reference bert.gguf -f $REFERENCE/evaluation.txt" + kCurrent;
    for (const auto& [kind, figure] :
         Fields{{"embedder", "agreement_cosine"}, {"reranker", "agreement_same_order"}}) {
        must(fmt::format("{0}encoder.py bert.gguf {1}; for preset in Q8_0 Q2_K; do {2}bert.gguf "
                         "$preset.gguf $preset; done",
                         kPython, kind, kQuantize));
        const Finished all = gate(eval + " -m bert.gguf Q8_0.gguf Q2_K.gguf");
        ASSERT_EQ(all.status, 0) << all.err;
        const auto of = [&, &figure = figure](const std::string& preset) {
            return all.cases.at("models/custom/" + preset).metrics.at(figure);
        };
        EXPECT_EQ(of("F32"), 1);
        EXPECT_GT(of("Q8_0"), 0.95);
        EXPECT_LT(of("Q2_K"), of("Q8_0"));
        must(fmt::format(
            "quantgate {0} -m mine=Q8_0.gguf --out old; quantgate {0} -m mine=Q2_K.gguf --out new",
            eval));
        EXPECT_EQ(gate("diff old new").cases.at("models/custom/mine").outcome, "regressed");
        EXPECT_EQ(gate("diff old old").status, 0);
    }
    must("quantgate run --suite models -m bert.gguf --types Q4_0 --keep-files kept -f "
         "$REFERENCE/evaluation.txt" +
         kCurrent);
    EXPECT_EQ(gate(eval + " -m kept/bert-Q4_0.gguf").status, 0);
    EXPECT_THAT(gate("eval -m bert.gguf" + kCorpus).err, HasSubstr("gives no logits"));
}

TEST_F(Publishing, AProjectorIsHeldToItsReferencesEmbeddingsOfImages) {
    must("for type in F32 Q8_0 Q4_0; do " + kPython + "projector.py $type.gguf $type; done; " +
         kPython +
         "set_metadata.py F32.gguf odd.gguf clip.vision.attention.layer_norm_epsilon=0.1");
    const std::string eval =
        "eval --reference F32.gguf --text-model dense.gguf -m Q?_0.gguf same=F32.gguf odd.gguf";
    const Finished all = gate(eval);
    ASSERT_EQ(all.failing(), std::set<std::string>{"models/custom/F32"}) << all.err;
    const auto distance = [&](const std::string& file) {
        return 1 - all.cases.at("models/custom/" + file).metrics.at("agreement_cosine");
    };
    EXPECT_LT(distance("same"), 1e-9);
    EXPECT_GT(distance("Q4_0"), 20 * distance("Q8_0"));
    EXPECT_GT(distance("Q8_0"), 1e-8);
    EXPECT_THAT(all.cases.at("models/custom/F32").detail, HasSubstr("layer_norm_epsilon is 0.1"));
    EXPECT_THAT(gate(eval + kCurrent).err, HasSubstr("libmtmd"));
}

TEST_F(Publishing, KldByPositionShowsWhatOnlyALongTextHas) {
    const std::string eval =
        "eval --reference dense.gguf -f $REFERENCE/evaluation.txt -c 256 --chunks 2 --by-position" +
        kCurrent;
    copy_with("slow.gguf", "llama.rope.scaling.factor=1.02");
    const Finished all = gate(eval + " -m same=dense.gguf slow.gguf my-Q4_0.gguf --out run");
    const auto at = [&](const std::string& file, int end) {
        return all.cases.at("models/custom/" + file + "/positions")
            .metrics.at(fmt::format("loss_kld_to_{}", end));
    };
    EXPECT_EQ(at("same", 256), 0);
    EXPECT_GT(at("F16", 256), 2 * at("F16", 32));
    const double whole = gate(replace_all(eval, "2 --by-position", "-1") + " -m my-Q4_0.gguf")
                             .cases.at("models/custom/Q4_0")
                             .metrics.at("kld_mean");
    EXPECT_NEAR(at("Q4_0", 256), whole, 0.05 * whole);
    EXPECT_THAT(shell("quantgate report run").out,
                testing::ContainsRegex("to 32 +to 64 +to 128 +to 256"));
    EXPECT_THAT(shell("quantgate report run --format svg").out, HasSubstr("Mean KLD by position"));
}

TEST_F(Publishing, GreedyTextPartsSoonerWithFewerBits) {
    const Finished all = gate(kEval + " --generate 16 -m dense.gguf my-*.gguf");
    const auto alike = [&](const std::string& preset) {
        return all.cases.at("models/custom/" + preset + "/greedy")
            .metrics.at("agreement_tokens_alike");
    };
    EXPECT_EQ(alike("F16"), 64);
    EXPECT_LT(alike("Q4_0"), alike("Q8_0"));
    EXPECT_GT(all.cases.at("models/custom/Q4_0/greedy").metrics.at("error_tokens_alike"), 0);
}

TEST_F(Publishing, FlagsForTheModelScoreAsInLlamaPerplexity) {
    must(kPython + "upload.py dense.gguf lora.gguf adapter");
    std::set<double> seen;
    for (const std::string flags :
         {"-sm layer -ts 1 -ot ffn_up=CPU -nkvo", "--lora lora.gguf", "--lora-scaled lora.gguf:0.5",
          "--override-kv llama.rope.freq_base=float:500,tokenizer.ggml.add_bos_token=bool:false",
          "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 64"}) {
        const std::string words =
            " -m dense.gguf -f $REFERENCE/evaluation.txt -c 128 --chunks 4 " + flags;
        const double theirs = std::stod(
            must("perplexity" + words + " 2>&1 | sed -n 's/.*Final estimate: PPL = //p'"));
        const Metrics own = gate("eval -lm none --reference dense.gguf" + words)
                                .cases.at("models/custom/F16")
                                .metrics;
        EXPECT_NEAR(own.at("ppl"), theirs, 1e-3 * theirs) << flags;
        EXPECT_EQ(own.at("kld_mean"), 0);
        EXPECT_TRUE(seen.insert(std::round(100 * theirs)).second) << flags;
    }
}

TEST_F(Publishing, EachFlagOfLlamaPerplexityIsTakenIgnoredOrAnswered) {
    const std::vector<std::string> flags =
        split(must(kPython + "perplexity_flags.py $BUILDS/current/source/vendor/llama.cpp"), '\n');
    EXPECT_GT(flags.size(), 150);
    const std::string help = must("quantgate --help; quantgate eval --help");
    for (const std::string& flag : flags) {
        const std::string said = shell("quantgate eval -m absent.gguf " + flag).err;
        EXPECT_FALSE(!contains(help, flag + " ") &&
                     (contains(said, "unknown") || contains(said, "no option")))
            << said;
    }
    EXPECT_THAT(shell("quantgate eval -m absent.gguf --new-flag").err, HasSubstr("no option"));
}

}  // namespace
}  // namespace quantgate
