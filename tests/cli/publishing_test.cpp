// Model cards, paired comparisons within a run, audits of uploads, and models as they are served.

#include "tests/cli/publishing.h"
#include "harness/record/result.h"

namespace quantgate {
namespace {

TEST_F(Publishing, AStoredRunGivesEvalsCardWithNoFileAtHandAndItsLineRepeatsIt) {
    const std::string printed = must("quantgate " + kEval + " -m my-*.gguf --out run");
    EXPECT_THAT(
        printed,
        testing::AllOf(
            testing::StartsWith("quantgate dense: 8 chunks"),
            testing::ContainsRegex("my-Q4_0.gguf +2 +1.30 +4.76 +[0-9.]+ ± [0-9.]+ +0.00[0-9]+ ± "),
            testing::ContainsRegex("dense.gguf \\(reference\\) +4.38 +16.01 +[0-9.]+ ± "),
            Not(HasSubstr("/tmp"))));
    const size_t start = printed.find("quantgate eval");
    EXPECT_EQ(must("ln -s $BUILDS/current $REFERENCE/evaluation.txt .; " +
                   printed.substr(start, printed.find('\n', start) - start)),
              printed);
    EXPECT_EQ(must("rm *.gguf; quantgate report run"), printed);
    EXPECT_THAT(must("quantgate report run --format md"),
                testing::StartsWith("\n**quantgate dense**"));
    const std::string page = must("quantgate report run --format html");
    EXPECT_LT(page.find("<table>"), std::min(page.find("<svg"), page.find("PASS")));
    EXPECT_EQ(gate("report run --max-kld 0.001").types(), std::set<std::string>{"Q4_0"});
}

TEST_F(Publishing, CopiesTieAndAFileThatASmallerOneBeatsIsFlagged) {
    must("cp my-Q4_0.gguf copy.gguf; $BUILDS/9222/bin/llama-quantize --token-embedding-type q2_k "
         "dense.gguf large.gguf Q6_K");
    const nlohmann::json all = cases(kEval + " -m my-*.gguf copy.gguf large.gguf");
    EXPECT_EQ(all["models/custom/Q8_0"]["rank"].dump(),
              R"({"beaten_by_smaller":null,"place":1,"ties":[]})");
    EXPECT_EQ(all["models/custom/copy"]["rank"].dump(),
              R"({"beaten_by_smaller":null,"place":2,"ties":["models/custom/my-Q4_0"]})");
    EXPECT_EQ(all["models/custom/Q6_K"]["rank"]["beaten_by_smaller"], "models/custom/copy");
}

TEST_F(Publishing, AGridsCellsEqualSeparateRunsAndDiffGivesOneSettingsCost) {
    const std::string run =
        "run --suite models -m dense.gguf --filter '*/Q[468]_[0K]'" + kCorpus + " --imatrix none";
    const nlohmann::json grid = cases(run + " -ctk q8_0,q4_0");
    for (const std::string cache : {"f16", "q8_0", "q4_0"}) {
        const nlohmann::json alone =
            cases(fmt::format("{0} --no-cache -ctk {1} --out {1}", run, cache));
        for (const std::string preset : {"/Q4_0", "/Q6_K", "/Q8_0"}) {
            const auto& cell =
                grid.at("models/custom" + (cache == "f16" ? "" : fmt::format("+kv-{}-f16", cache)) +
                        preset);
            EXPECT_EQ(cell["metrics"], alone.at("models/custom" + preset)["metrics"])
                << cache << preset;
        }
    }
    const double cost = grid["models/custom+kv-q4_0-f16/Q8_0"]["cost"]["kld_change"];
    EXPECT_GT(grid["models/custom+kv-q4_0-f16/Q8_0"]["cost"]["kld_change_low"], 0);
    EXPECT_NEAR(gate("diff f16 q4_0").cases.at("models/custom/Q8_0").change.at("kld_change"), cost,
                1e-5 * cost);

    const std::string imatrix = ",$REFERENCE/dense.imatrix.gguf";
    const nlohmann::json both = cases(run + imatrix);
    const nlohmann::json with = cases(replace_all(run, "none", imatrix.substr(1)) + " --out with");
    EXPECT_EQ(both["models/custom+imatrix-dense.imatrix/Q4_0"]["sha256"],
              with["models/custom/Q4_0"]["sha256"]);
    EXPECT_NE(both["models/custom/Q4_0"]["sha256"], with["models/custom/Q4_0"]["sha256"]);
    EXPECT_THAT(gate("diff f16 with").out, HasSubstr("the cost of imatrix"));
    EXPECT_THAT(gate("diff q4_0 with").err, HasSubstr("unlike protocols"));
    must("sed -i 's/^build,./build,x/' q4_0/run.csv");
    EXPECT_THAT(gate("diff f16 q4_0").err, HasSubstr("kv_types is f16 in the baseline"));
}

TEST_F(Publishing, MetadataThatChangesResultsFailsAndTheRestIsListed) {
    copy_with("chat.gguf", chat_template());
    must("mv chat.gguf dense.gguf");
    const Fields failing = {
        {"llama.rope.freq_base=20000.0", "llama.rope.freq_base is 20000, not "},
        {"llama.rope.scaling.factor=4.0", "factor is 4, not absent"},
        {"llama.attention.causal=false", "causal is 0, not absent, which changes"},
        {"llama.rope.scaling.attn_factor=0.0", "attn_factor is 0"},
        {"tokenizer.ggml.token_type:1=4", "does not tokenize as"},
        {"tokenizer.chat_template=null", "it has no chat template"},
        {chat_template(" says "), "writes a conversation without a system"}};
    for (const auto& [setting, words] : failing) {
        copy_with("other.gguf", setting);
        const Finished result = gate(kEval + " -m other.gguf");
        EXPECT_EQ(result.status, 1) << setting;
        EXPECT_THAT(result.cases.at("models/custom/F16").detail, HasSubstr(words));
    }
    copy_with("other.gguf",
              "general.name='\"mine\"' llama.rope.scaling.factor=1.0 llama.context_length=999 " +
                  replace_all(chat_template(), "{% endfor", "{# a remark #}{% endfor"));
    const Finished harmless = gate(kEval + " -m other.gguf");
    EXPECT_EQ(harmless.status, 0);
    EXPECT_THAT(harmless.out,
                testing::ContainsRegex("general.name is .*rope.scaling.factor.*chat_template"));
    EXPECT_EQ(gate("eval -m other.gguf --max-kld 1" + kCorpus).status, 2);
}

TEST_F(Publishing, ExplainFindsTheKindAndTheLayerThatAnExistingFileLosesIn) {
    must(
        "$BUILDS/9222/bin/llama-quantize --tensor-type blk.1.ffn_up=q2_k dense.gguf odd.gguf Q8_0");
    const auto found = gate("explain odd.gguf --reference dense.gguf" + kCorpus).explanation;
    EXPECT_EQ(found.at("/kinds/0/name"), "ffn_up");
    // One matrix goes from 2.625 bits to 8.5, and two from 8.5 to 16.
    EXPECT_NEAR(std::stod(found.at("/kinds/0/kld")) / std::stod(found.at("/kinds/0/kld_per_mib")),
                (5.875 + 2 * 7.5) * 512 * 256 / 8 / kMiB, 1e-4);
    EXPECT_GT(std::stod(found.at("/layers/1/kld")), 10 * std::stod(found.at("/layers/2/kld")));
    EXPECT_GT(std::stod(found.at("/layers/1/error_share")), 0.9);
}

TEST_F(Publishing, OnlyTheAssistantsTurnsOfAChatAreScored) {
    copy_with("chat.gguf", chat_template());
    const auto score = [&](const std::string& question, const std::string& flags) {
        write_file(
            path("c.jsonl"),
            fmt::format(
                R"({{"messages": [{{"role": "user", "content": "{0}"}}, {{"role": "assistant", "content": "a"}}]}}{1}{1})"
                R"({{"conversations": [{{"from": "human", "value": "{0}"}}, {{"from": "gpt", "value": "the"}}, )"
                R"({{"from": "human", "value": "{0}"}}, {{"from": "gpt", "value": "of the"}}]}})",
                question, "\r\n"));
        return gate("eval --reference chat.gguf -m chat.gguf -f c.jsonl" + kCurrent + flags)
            .cases.at("models/custom/F16")
            .metrics;
    };
    const Metrics plain = score("Why?", "");
    EXPECT_EQ(plain.at("tokens"), 4 + 3);  // a token for each word, and each turn's end
    EXPECT_EQ(plain.at("kld_max"), 0);
    const Metrics longer = score("What is the first thing to do in the morning?",
                                 " --reference-logits independent -b 7");
    EXPECT_EQ(longer.at("tokens"), plain.at("tokens"));
    EXPECT_NE(longer.at("ppl"), plain.at("ppl"));
    EXPECT_LT(longer.at("kld_max"), 1e-4);
    EXPECT_NEAR(score("Why?", " -np 2").at("ppl"), plain.at("ppl"), 0.01 * plain.at("ppl"));
    EXPECT_THAT(shell("quantgate eval -m dense.gguf -f c.jsonl").err,
                HasSubstr("has no chat template"));
    EXPECT_THAT(
        shell("echo '\n{\"messages\": [{}]}' >> c.jsonl; quantgate eval -m chat.gguf -f c.jsonl")
            .err,
        HasSubstr("c.jsonl: line 4: it lacks"));
}

TEST_F(Publishing, SpecialTokensAndSeveralSequencesAreSettingsOfTheirOwn) {
    must("sed 's|$|</s>|' $REFERENCE/evaluation.txt > marked.txt");
    const std::string eval = "eval -m my-Q8_0.gguf -f marked.txt -c 128 --chunks 7" + kCurrent;
    const ReportedCase plain = gate(eval + " --out plain").cases.at("models/custom/Q8_0");
    EXPECT_NE(gate(eval + " --parse-special --out special")
                  .cases.at("models/custom/Q8_0")
                  .sha256.at("tokens"),
              plain.sha256.at("tokens"));
    EXPECT_THAT(gate("diff plain special").err, HasSubstr("parse_special is off in the baseline"));
    const double together =
        gate(eval + " -np 3 --out three").cases.at("models/custom/Q8_0").metrics.at("ppl");
    EXPECT_NEAR(together, plain.metrics.at("ppl"), 0.002 * together);
    EXPECT_THAT(gate("diff plain three").err, HasSubstr("cpu, 3 sequences here"));
}

TEST_F(Publishing, OverridesMakeTheFileThatLlamaQuantizeMakes) {
    const std::string flags =
        " --tensor-type FFN_up=q6_k --output-tensor-type q5_0 --token-embedding-type q4_1";
    must("$BUILDS/9222/bin/llama-quantize" + flags + " dense.gguf made.gguf Q4_K_M");
    const auto tensors = [&](const std::string& command) {
        return gate(command + " -f $REFERENCE/evaluation.txt -c 64 --chunks 2")
            .cases.at("models/custom/Q4_K_M")
            .sha256.at("tensors");
    };
    const std::string run = "run --suite models -m dense.gguf --imatrix none --filter '*/Q4_K_M'";
    const std::string made = tensors("eval -m made.gguf");
    EXPECT_EQ(tensors(run + flags), made);
    must(R"(printf '\xef\xbb\xbf\r\nFFN_up=q6_k\r\n ffn_up=q2_k' > recipe.txt)");
    EXPECT_EQ(tensors(run + replace_all(flags, "-type FFN_up=q6_k", "-type-file recipe.txt") +
                      " --keep-files kept"),
              made);
    EXPECT_EQ(tensors("eval -m kept/dense-Q4_K_M.gguf"), made);
    EXPECT_THAT(gate(run + " --keep-files kept").err, HasSubstr("exists already"));
    must("$BUILDS/9222/bin/llama-quantize --pure dense.gguf pure.gguf Q4_K_M");
    EXPECT_EQ(tensors(run + " --pure"), tensors("eval -m pure.gguf"));
}

TEST_F(Publishing, TwoRecipesAreComparedAtEqualSize) {
    const std::string run = "quantgate run --suite models -m dense.gguf --imatrix none" + kCorpus;
    must(run + " --filter '*/Q[458]_0' --out plain");
    const auto against_plain = [&](const std::string& recipe) {
        must(run + " --filter '*/Q4_0' --out recipe " + recipe);
        return gate("diff plain recipe").cases.at("models/custom/Q4_0");
    };
    // It is better than Q4_0, but not by as much as its size should make it.
    EXPECT_EQ(against_plain("--tensor-type attn_q=f16 --tensor-type attn_k=f16").outcome,
              "regressed");
    const ReportedCase even = against_plain("--tensor-type ffn_down=q5_0");
    EXPECT_NE(even.outcome, "regressed") << even.detail;
    EXPECT_THAT(must("quantgate diff plain recipe"), HasSubstr("at its size"));
}

TEST_F(Publishing, AFileKeepsItsBaselineWhenAnotherOfItsPresetComesOrGoes) {
    must(kQuantize + "--output-tensor-type q8_0 dense.gguf XL-Q4_0.gguf Q4_0");
    must("quantgate " + kEval + " -m my-Q4_0.gguf --out one; quantgate " + kEval +
         " -m *-Q4_0.gguf --out two");
    const Finished added = gate("diff one two");
    EXPECT_EQ(added.status, 0);
    EXPECT_EQ(added.cases.at("models/custom/my-Q4_0").outcome, "identical");
    EXPECT_EQ(added.cases.at("models/custom/XL-Q4_0").outcome, "new");
    EXPECT_EQ(gate("diff two one").cases.at("models/custom/Q4_0").outcome, "identical");
}

TEST_F(Publishing, ACardsErrorsAreThoseOfItsChunks) {
    const Metrics own =
        gate(kEval + " -m my-Q4_0.gguf --out run").cases.at("models/custom/Q4_0").metrics;
    const double expected = std::stod(must(
        R"sh(python3 -c "import csv, statistics as s; k = [float(r['kld']) for r in csv.DictReader(open('run/chunks.csv'))]; print(s.stdev(k) / len(k) ** 0.5)")sh"));
    EXPECT_NEAR(own.at("kld_mean_chunk_error"), expected, 1e-4 * expected);
    EXPECT_GT(own.at("ppl_chunk_error"), 1.2 * own.at("ppl_error"));
    EXPECT_THAT(must("quantgate report run"),
                HasSubstr(fmt::format("± {:.4f}", own.at("ppl_chunk_error"))));
}

TEST_F(Publishing, TheBuildsOwnErrorIsReportedOnceAndChargedToNoFile) {
    const std::string run =
        "run --suite models -m $REFERENCE/gpt-oss.gguf --imatrix none --filter '*/Q8_0'" + kCorpus;
    const double sound = gate(run).cases.at("models/custom/Q8_0").metrics.at("kld_mean");
    const Finished wrong = gate(run, "rope-kind");
    EXPECT_EQ(wrong.failing(), std::set<std::string>{"models/custom/reference"});
    EXPECT_LT(wrong.cases.at("models/custom/Q8_0").metrics.at("kld_mean"), 3 * sound);
}

TEST_F(Publishing, JsonIsReadAsWhatItHoldsAndOnlyScoredChatsAreRendered) {
    copy_with("chat.gguf", chat_template());
    const std::string chat =
        R"({"messages": [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "a"}]})";
    const auto score = [&](const std::string& text) {
        write_file(path("c.json"), text);
        return gate("eval -m chat.gguf -f c.json --chunks 2 -c 32" + kCurrent);
    };
    const Metrics lines =
        score(chat + "\n" + chat + "\n{\"messages\": [{}]}").cases.at("models/custom/F16").metrics;
    EXPECT_EQ(score(fmt::format("[\n{0},\n{0}\n]", chat)).cases.at("models/custom/F16").metrics,
              lines);
    EXPECT_THAT(score(chat.substr(9) + "\n" + chat + "\n" + chat).err, HasSubstr("its line 1"));
    const std::string call =
        R"({"messages": [{"role": "user", "content": "Time?"}, {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "now", "arguments": "{}"}}]}]})";
    EXPECT_THAT(score(call + "\n" + chat + "\n" + chat).out,
                HasSubstr("tool calls of 1 turns are not scored"));
    copy_with(
        "chat.gguf",
        replace_all(
            chat_template(), "m.content +",
            "m.content + (m.tool_calls[0].function.name if m.tool_calls else m.content[:0]) +"));
    const Finished calls = score(call + "\n" + call);
    EXPECT_THAT(calls.out, Not(HasSubstr("are not scored")));
    EXPECT_GE(calls.cases.at("models/custom/F16").metrics.at("tokens"), 4);
}

TEST_F(Publishing, ARenamedFileIsInTheCacheAndASlowBuildIsNamed) {
    const Finished native = gate("eval -m *-Q*.gguf" + kCorpus);
    EXPECT_THAT(shell("mv my-Q8_0.gguf a-Q8_0.gguf; quantgate eval -m *-Q*.gguf" + kCorpus).err,
                HasSubstr("2 of 2 cases are in the cache"));
    EXPECT_THAT(native.out, Not(HasSubstr("slower")));
    EXPECT_EQ(
        contains(gate("eval -m a-Q8_0.gguf -f $REFERENCE/evaluation.txt -c 64 --chunks 2").out,
                 "does not use this CPU's AVX2"),
        shell("grep -qw avx2 /proc/cpuinfo").status == 0);
}

}  // namespace
}  // namespace quantgate
