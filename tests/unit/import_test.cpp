// Logs and tables as they reach people: cut, garbled, prefixed and pasted together.

#include "harness/store/import.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/judge/verdict.h"
#include "harness/report/tables.h"
#include "quant/random.h"

namespace quantgate {
namespace {

using testing::HasSubstr;

class Import : public testing::Test {
  protected:
    [[nodiscard]] quantgate::Run read(const std::string& text,
                                      const std::vector<std::string>& columns = {}) const {
        std::ofstream(folder_.path() / "paste", std::ios::binary) << text;
        return import_files({folder_.path() / "paste"}, {}, {}, "model/", named_columns(columns));
    }

    [[nodiscard]] Result only(const std::string& text) const {
        const quantgate::Run run = read(text);
        EXPECT_EQ(run.results.size(), 1) << text;
        return run.results.begin()->second;
    }

    void expect_refusal(const std::string& text, const char* words) const {
        EXPECT_THAT([&] { std::ignore = read(text); },
                    testing::ThrowsMessage<Error>(HasSubstr(words)))
            << text;
    }

    static std::string ppl_log(double ppl,
                               const std::string& function = "perplexity: calculating perplexity") {
        return fmt::format(
                   "{} over 3 chunks, n_ctx=256, batch_size=512\n[1]{:.4f},[2]{:.4f},[3]{:.4f},\n",
                   function, 1.1 * ppl, 0.9 * ppl, ppl) +
               (function.starts_with("perplexity:")
                    ? fmt::format("Final estimate: PPL = {:.4f} +/- 0.04811\n", ppl)
                    : "");
    }

    static std::string kld_log(double kld) {
        std::string text = "kl_divergence: computing over 4 chunks, n_ctx=512, batch_size=512\n";
        for (int chunk = 1; chunk <= 4; ++chunk) {
            text += fmt::format("   {}      10.2500 ±    0.5000       0.00400 ±    0.00300    "
                                "{:10.5f} ±    0.00400     1.500 ±  0.200 %    95.125 ±  1.000 %\n",
                                chunk, kld * (chunk == 2 ? 1.1 : 1));
        }
        return text + fmt::format("Mean PPL(Q)                   :  10.250000 ±   0.512345\n"
                                  "Mean PPL(base)                :   9.961234 ±   0.501234\n"
                                  "Mean    KLD: {:10.6f} ±   0.004123\n99.0%   KLD:   0.712345\n"
                                  "Mean    Δp: -0.125 ± 0.013 %\nSame top p: 95.125 ± 1.013 %\n",
                                  kld);
    }

    static std::string task_log(bool hellaswag, const std::string& answers) {
        const std::string name = hellaswag ? "hellaswag" : "winogrande";
        std::string text = fmt::format(
            "{0}_score : loaded 999 tasks from prompt.\n{0}_score : selecting {1} random tasks\n"
            "{0}_score : calculating {0} score over selected tasks.\n",
            name, answers.size());
        for (size_t count = 1; count <= answers.size(); ++count) {
            const double percent =
                100.0 * static_cast<double>(std::ranges::count(answers.substr(0, count), 'y')) /
                static_cast<double>(count);
            text += hellaswag
                        ? fmt::format("{}\t{:.8f}%\t[20.6549%, 99.0000%]\n", count, percent)
                        : fmt::format("{}\t{:.4f}\t -3.123456   -2.654321  2  1\n", count, percent);
        }
        return text;
    }

  private:
    TemporaryFolder folder_{fs::temp_directory_path() / "quantgate-"};
};

TEST_F(Import, ALogCutAtAnyByteGivesNoWrongFigureAndNoPass) {
    Random random(17);
    const double ppl = 5 + 20 * random.uniform();
    const double kld = 0.01 + random.uniform() / 10;
    const char* strided = "perplexity_v2: computing";
    for (const auto& [good, bad] :
         Fields{{ppl_log(ppl), ppl_log(1.3 * ppl)},
                {ppl_log(ppl, strided), ppl_log(1.3 * ppl, strided)},
                {kld_log(kld), kld_log(1.1 * kld)},
                {task_log(true, std::string(12, 'y')), task_log(true, "ynnnnnnnnnnn")},
                {task_log(false, std::string(12, 'y')), task_log(false, "ynnnnnnnnnnn")}}) {
        const quantgate::Run before = read(good);
        const quantgate::Run whole = read(bad);
        ASSERT_TRUE(diff_runs(&before, whole, {}).cases.at(0).fails) << bad;
        for (size_t size = 0; size < bad.size(); ++size) {
            try {
                const quantgate::Run cut = read(bad.substr(0, size));
                for (const auto& [name, figure] : columns_of(cut.results.begin()->second.figures)) {
                    ASSERT_EQ(figure, columns_of(whole.results.begin()->second.figures).at(name))
                        << bad.substr(0, size);
                }
                ASSERT_FALSE(diff_runs(&before, cut, {}).passed()) << bad.substr(0, size);
            } catch (const Error&) {
                continue;  // a refusal is no pass
            }
        }
    }
}

TEST_F(Import, PrefixesAndGarbledSignsChangeNoFigure) {
    for (const std::string& log :
         {kld_log(0.05), ppl_log(7.412), task_log(true, "yny"), task_log(false, "nyy")}) {
        const Result clean = only(log);
        for (const std::string prefix :
             {"2026-01-05T10:00:00.1234567Z ", "> > ", "#12 0.345 ", "\033[0m[10:00:01] job | "}) {
            EXPECT_EQ(only(replace_all("\n" + log, "\n", fmt::format("\r\n{}", prefix))).hashes,
                      clean.hashes)
                << prefix << log;
        }
        for (const char* sign : {"_", "?", "\xB1", "┬▒", "Â±", "+/-", "", "<C2><B1>"}) {
            EXPECT_EQ(
                only("name = \xE4\xB8...\n" + replace_all(replace_all(log, "±", sign), "Δ", "_"))
                    .hashes,
                clean.hashes)
                << sign;
        }
    }
    EXPECT_EQ(columns_of(only(kld_log(0.05)).figures).at("delta_p_mean_error"), 0.01 * 0.013);
    EXPECT_EQ(only(task_log(true, "ynny")).answers, "ynny");
    EXPECT_EQ(columns_of(only("Final estimate: PPL = 6,9345 +/- 0,04811").figures).at("ppl"),
              6.9345);
    expect_refusal("Final estimate: PPL = 6.9345\n", "has lost its error");
    expect_refusal(replace_all(kld_log(0.05), "Mean    KLD", "Mean"), "no final mean KLD");
}

TEST_F(Import, EachRunOfAPasteIsACaseOrIsNamed) {
    const quantgate::Run named = read("a-Q8_0.gguf\nFinal estimate: PPL = 7.4120 +/- 0.04811\n\n"
                                      "a-Q2_K.gguf\nFinal estimate: PPL = 9.8705 +/- 0.06702\n");
    EXPECT_EQ(columns_of(named.results.at("models/model/a-Q8_0").figures).at("ppl"), 7.412);
    EXPECT_EQ(columns_of(named.results.at("models/model/a-Q2_K").figures).at("ppl"), 9.8705);
    EXPECT_EQ(
        read(kld_log(0.05) + ppl_log(7) + task_log(true, "yn") + kld_log(0.06)).results.size(), 4);
    expect_refusal(ppl_log(7) + ppl_log(8).substr(0, 90), "the run from line 4");

    const quantgate::Run plain = read(ppl_log(7));
    EXPECT_THAT([&] { diff_runs(&plain, read(ppl_log(7, "perplexity_v2: computing")), {}); },
                testing::ThrowsMessage<Error>(HasSubstr("with --ppl-stride")));
}

TEST_F(Import, EachColumnOfATableIsReadOrNamed) {
    const Metrics expected{{"ppl", 7.412}, {"ppl_error", 0.0481}, {"kld_mean", 0.0052}};
    for (const char* table :
         {"model\tgb\tperplexity\tppl_error\tkl_mean\nq8_0\t4.1\t7.4120\t0.0481\t0.0052\n",
          "# Title\n\n| Quant | gb | PPL | KLD |\n|:--|---|---|--:|\n| **q8_0** | 4.1 | 7.4120 _ "
          "0.0481 | 0.0052 |\n",
          "Metric | q8_0\n---|---\nMean PPL | 7,4120 ± 0,0481\nMean KLD | 0,0052\ngb | 4\n",
          "type,gb,ppl,±,kld\nq8_0,4,\"7,412\",\"0,0481\",\"0,0052\"\n"}) {
        EXPECT_EQ(columns_of(only(table).figures), expected) << table;
        EXPECT_THAT(read(table).warnings, testing::ElementsAre(testing::EndsWith("not read: gb")));
    }
    EXPECT_THAT(read("q4_0 was 7.9\ntype,ppl\nq8_0,7.4\n").warnings,
                testing::ElementsAre(testing::EndsWith("no table of results: 1")));
    expect_refusal("type,ppl,kld\nQ4_0,6,9345\n", "a decimal comma may have split it");
    expect_refusal("type;ppl\nQ4_0;6,934\nQ8_0;6.5\n", "write them all alike");
    expect_refusal("type,ppl\nQ4_0,6.93 ±\n", "has lost its error");
}

TEST_F(Import, CommonHeadingsAreReadAndADifferenceIsNoFigure) {
    for (const char* table :
         {"| Quant | +PPL | PPL | KLD ↓ |\n|-|-|-|-|\n| q | 3.5 | 9.75 | 0.02 |\n",
          "| Model | μPPL | μKLD | PPL % |\n|--+--+--+--|\n| [q][1] | 9.75 (+0.9%) | 0.02 (best) | "
          "101 |\n",
          "Format,ΔPPL,PPL (Q),KLD ratio,Mean KLD\nq,3.5,9.75,2,0.02\n"}) {
        EXPECT_EQ(columns_of(only(table).figures), (Metrics{{"ppl", 9.75}, {"kld_mean", 0.02}}))
            << table;
        EXPECT_EQ(only(table).type, "Q");
    }
    const quantgate::Run texts = read("quant,text,ppl\nq,prose,7.4\nq,code,2.2\nr,prose,\n");
    EXPECT_EQ(texts.protocols.size(), 2);
    EXPECT_THAT(texts.warnings, testing::ElementsAre(testing::EndsWith("left out: paste:4")));
}

TEST_F(Import, WhatIsUnclearIsAskedFor) {
    const char* odd = "Variant,Wiki score,drift\nq,9.75,0.02\n";
    expect_refusal(odd, "Its headings are: Variant, Wiki score, drift. Name them with --column");
    EXPECT_EQ(columns_of(read(odd, {"type=variant", "ppl=Wiki score", "kld=drift"})
                             .results.at("models/model/Q")
                             .figures),
              (Metrics{{"ppl", 9.75}, {"kld_mean", 0.02}}));
    const char* tail = "type,ppl,KLD 99th\nq,9.75,0.4\n";
    expect_refusal(tail, "add --column 'kld=KLD 99th'; if not, --column kld=");
    EXPECT_EQ(read(tail, {"kld="}).results.size(), 1);
    EXPECT_THROW(std::ignore = read(tail, {"kld=KLD 95th"}), Error);
    expect_refusal("type,ppl,perplexity\nq,9.75,8.5\n", "choose with --column ppl=HEADING");
    expect_refusal("type,ppl\nq,3.5%\n", "which is a percentage");
    expect_refusal(R"({"q": {"ppl": 9.75}})", "is JSON");
}

TEST_F(Import, NothingIsPairedByItsPlace) {
    const auto verdict = [&](const std::string& before, const std::string& after) {
        const quantgate::Run old = read(before);
        return diff_runs(&old, read(after), {});
    };
    const auto final = [](const char* above, double ppl) {
        return fmt::format("{}\nFinal estimate: PPL = {:.4f} +/- 0.03900\n", above, ppl);
    };
    const Diff card = verdict(
        final("# A\n## Q4_K_M (4 GiB)", 6.4) + final("## Q3_K_M", 6.7),
        final("## Q8_0", 6.2) + final("## Q4_K_M (4.1 GiB)", 6.69) + final("## Q3_K_M", 6.7));
    EXPECT_EQ(card.find("models/model/Q4_K_M")->outcome, Outcome::regressed);
    const auto expect_unlike = [&](const std::string& before, const std::string& after,
                                   const char* words) {
        EXPECT_THAT([&] { verdict(before, after); },
                    testing::ThrowsMessage<Error>(HasSubstr(words)));
    };
    expect_unlike(final("", 6.4) + final("", 6.7), final("", 6.2) + final("", 6.69),
                  "only numbers");
    const std::string tasks = task_log(true, "yny");
    expect_unlike(tasks, replace_all(tasks, "999", "300"), "one of 300 tasks");
    const std::string prose = "## Prose\n|type|ppl|\n|-|-|\n|q|7.4|\n\n";
    const std::string code = "## Code\n|type|ppl|\n|-|-|\n|q|2.2|\n\n";
    expect_unlike(prose + code, code + prose, "table is ## Prose");
}

TEST_F(Import, PercentagesAreRatiosWithPossibleBounds) {
    const auto change = [&](const std::string& before, const std::string& after) {
        const quantgate::Run old = read(before);
        return change_cells(diff_runs(&old, read(after), {}).cases.at(0).change.loss).at(0);
    };
    EXPECT_THAT(change(ppl_log(38.975), ppl_log(182.097)), testing::StartsWith("+367.2"));
    EXPECT_THAT(change("type,kld\nq,0.1 ± 0.09\n", "type,kld\nq,0.05 ± 0.09\n"),
                testing::StartsWith("-50.00%, -100.00% to "));
    EXPECT_THAT(change("type,kld\nq,0.1 ± 0.001\n", "type,kld\nq,0.11\n"),
                testing::StartsWith("+10.00% ± 3.2"));
}

}  // namespace
}  // namespace quantgate
