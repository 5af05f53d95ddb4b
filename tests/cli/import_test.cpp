#include <fmt/format.h>

#include "base/folders.h"
#include "harness/store/store.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kLog = "models/imported/log";

TEST_F(Cli, TwoLogsGetAPairedVerdictFromRecoveredChunks) {
    must(R"(tool=$BUILDS/9222/bin/llama; score="perplexity -c 128 -b 128"
        text="-f $REFERENCE/evaluation.txt --chunks 12"
        $score -m $REFERENCE/dense.gguf $text --kl-divergence-base base.kld &> f16.log
        $score -m $REFERENCE/dense.gguf $text --chunks 6 &> fewer.log
        $score -m $REFERENCE/dense.gguf $text -c 64 &> shorter.log
        for preset in Q5_0 Q4_0; do
            $tool-quantize $REFERENCE/dense.gguf $preset.gguf $preset
            $score -m $preset.gguf --kl-divergence --kl-divergence-base base.kld &> $preset.log
        done
        for name in f16 fewer shorter Q5_0 Q4_0; do quantgate import $name.log --out $name || exit; done
        quantgate eval --device blas -m Q4_0.gguf --kl-divergence --kl-divergence-base base.kld --out measured)");
    const auto recovered = load_run(path("Q4_0")).results.at(CaseId(kLog)).chunks;
    const auto measured = load_run(path("measured")).results.at("models/custom/Q4_0").chunks;
    ASSERT_EQ(recovered.size(), 12);
    for (size_t i = 0; i < recovered.size(); ++i) {
        EXPECT_NEAR(recovered[i].nll, measured[i].nll, 1e-4);
        EXPECT_NEAR(recovered[i].kld, measured[i].kld, 1.2e-4);  // 12 times the rounding, twice
    }
    const Finished worse = gate("diff Q5_0 Q4_0");
    EXPECT_EQ(worse.cases.at(kLog).outcome, "regressed");
    EXPECT_THAT(worse.cases.at(kLog).detail, HasSubstr("12 chunks, paired"));
    EXPECT_THAT(worse.out, HasSubstr("unverified, as a source does not state them: bos, corpus"));
    EXPECT_EQ(shell(worse.cases.at(kLog).replay).status, 1);
    EXPECT_EQ(gate("diff Q4_0 Q5_0").cases.at(kLog).outcome, "improved");
    EXPECT_THAT(gate("diff f16 Q5_0").cases.at(kLog).detail, HasSubstr("PPL "));
    must("quantgate import Q5_0.log --name custom/Q4_0 --out published");
    EXPECT_EQ(gate("diff published measured").cases.at("models/custom/Q4_0").outcome, "regressed");
    EXPECT_THAT(gate("diff f16 fewer").err, HasSubstr("chunks is 12 in the baseline and 6 here"));
    EXPECT_THAT(gate("diff f16 shorter").err,
                HasSubstr("context is 128 in the baseline and 64 here"));

    EXPECT_THAT(shell("sed '/^ *9 /,$d' Q4_0.log > cut; quantgate import cut").err,
                HasSubstr("not a whole log"));
    must("cat Q5_0.log Q4_0.log > two");
    EXPECT_EQ(gate("import two").cases.size(), 2);
    EXPECT_EQ(
        shell(R"(sed -E 's/\[7\][0-9.]+/[7]-nan/' f16.log > nan; quantgate import nan)").status, 1);
    must("sed 's/$/\\r/' Q4_0.log | iconv -f UTF-8 -t UTF-16 > powershell");
    EXPECT_EQ(gate("import powershell --encoding UTF-16").signature,
              gate("import Q4_0.log").signature);
}

TEST_F(Cli, PublishedLogsImportWithTheFiguresThatTheyPrint) {
    const fs::path logs = resource_folder() / "../shared/data/logs";
    if (!fs::exists(logs)) {
        GTEST_SKIP() << "there are no sample logs in " << logs;
    }
    const auto import = [&](const std::string& name) {
        return gate(fmt::format("import $ROOT/../shared/data/logs/{}.log", name)).cases.at(kLog);
    };
    for (const auto& [name, figures] : std::map<std::string, Metrics>{
             {"ik_kld_kimi-k2.5_iq3_k",
              {{"ppl", 3.568231},
               {"ppl_base", 3.418981},
               {"kld_mean", 0.054643},
               {"kld_p99_9", 2.574845},
               {"delta_p_min", -0.99748},
               {"same_top", 0.91325}}},
             {"ik_ppl_crlf_qwen3.5-0.8b", {{"ppl", 9.6856}, {"ppl_error", 0.05969}}},
             {"mac_kld_dense_q4_0",
              {{"ppl", 6.878806},
               {"kld_mean", 0.002741},
               {"kld_mean_error", 0.000142},
               {"kld_min", -0.000017},
               {"delta_p_rms", 0.01437},
               {"ln_ppl_correlation", 0.999}}},
             {"mac_kld_dense_q8_0", {{"ppl_ratio", 1.002249}, {"ppl_diff", 0.015459}}},
             {"mac_ppl_f16", {{"ppl", 6.1210}, {"ppl_error", 0.32631}}}}) {
        const Metrics metrics = import(name).metrics;
        for (const auto& [figure, printed] : figures) {
            EXPECT_NEAR(metrics.at(figure), printed, 1e-9) << name << " " << figure;
        }
    }
    EXPECT_EQ(import("ik_ppl_all_nan_2025-03").outcome, "fault");
}

TEST_F(Cli, HistoryReadsAFolderAndNamesTheDrift) {
    must("for n in 0 1 2 3; do printf 'type,kld\\nQ4_0,0.10%d\\n' $n > t; quantgate import t --out "
         "runs/night$n; done; touch runs/README");
    const Finished result = shell("quantgate history runs");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.out, testing::ContainsRegex("night[23] .a slow drift since night0"));
    EXPECT_THAT(shell("quantgate history runs --format html").out,
                HasSubstr("Q4_0: 0.1 to 0.103</title>"));
    EXPECT_THAT(shell("quantgate history runs --format json").out, HasSubstr(R"("drift": true)"));
}

TEST_F(Cli, TablesImportAsPeopleTypeThem) {
    write_file(
        path("clean.csv"),
        "type,ppl,kld,same_top\nQ8_0,6.5,0.001 ± 0.00001,0.975\nQ4_0,6.75,0.05 ± 0.002,0.9\n");
    write_file(path("typed.csv"),
               "\xEF\xBB\xBFMy quants;;\r\n\r\nQuantization;Size;Perplexity;ΔPPL;Mean KLD;Same top "
               "p\r\nq8_0;8 GB;6,5;0,1;0,001 +/- 0,00001;97,5%\r\n;;\r\nq4_0;4 GB;6,75;0,3;0,05 ± "
               "0,002;90\r\n");
    write_file(path("worse.csv"),
               "type,ppl,kld\nQ8_0,6.5,0.00101 ± 0.00001\nQ4_0,6.75,0.07 ± 0.002\n");
    must("for name in clean typed worse; do quantgate import $name.csv --out $name || exit; done; "
         "diff clean/models.csv typed/models.csv");
    const Finished result = gate("diff clean worse");
    EXPECT_EQ(result.types(), std::set<std::string>{"Q4_0"});
    EXPECT_THAT(result.cases.at("models/imported/Q4_0").detail, HasSubstr("unpaired"));
    EXPECT_THAT(shell("quantgate import clean.csv -c 512 --out a; quantgate import clean.csv -c "
                      "2048 --out b; quantgate diff a b")
                    .err,
                HasSubstr("context is 512"));
    EXPECT_EQ(shell("printf 'quant,ppl\\nQ4_0,NaN\\n' > t; quantgate import t").status, 1);
    EXPECT_THAT(shell("printf 'quant,ppl\\nQ4_0,high\\n' > t; quantgate import t").err,
                HasSubstr("t:2: ppl is 'high'"));
}

TEST_F(Cli, AnImportedTableIsHeadedByWhatItsSourceStates) {
    write_file(path("texts.csv"), "quant,text,ppl\nq,prose,7.4\nq,code,2.2\n");
    const std::string report = must("quantgate import texts.csv -c 512");
    EXPECT_THAT(report, testing::ContainsRegex("context 512; text prose\n.*\n.* 7.4\n"));
    EXPECT_THAT(report, HasSubstr("text code"));
    EXPECT_THAT(report, testing::Not(testing::ContainsRegex("unknown|±|Ranks")));
    EXPECT_EQ(report.find("unverified"), report.rfind("unverified"));
}

}  // namespace
}  // namespace quantgate
