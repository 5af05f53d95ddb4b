// What commit f645f75 stored and offered still works. tests/released/README.md has the fixtures'
// origin.

#include <nlohmann/json.hpp>

#include "base/folders.h"
#include "base/text.h"
#include "harness/store/format.h"
#include "harness/store/store.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

fs::path released(const std::string& name) {
    return resource_folder() / "tests/released/f645f75" / name;
}

TEST(Released, ARunOpensWholeAndIsWrittenBackAlike) {
    const quantgate::Run run = load_run(released("run"));
    for (const auto& [name, text] : to_tables(run)) {
        EXPECT_EQ(text, read_file(released("run") / name)) << name;
    }
    for (const auto& [id, kind] :
         std::map<CaseId, Kind>{{"quantizers/q4_1/normal/none", Kind::quantizer},
                                {"quantizers/q4_1/format", Kind::format},
                                {"kernels/q4_1/matmul/large", Kind::kernel},
                                {"search/q4_1/kernels", Kind::search},
                                {"models/mine/XL", Kind::score},
                                {"models/mine/kv-q8_0", Kind::score},
                                {"models/mine/reference", Kind::reference},
                                {"models/mine/tokenizer", Kind::tokenizer},
                                {"models/mine/XL/paths", Kind::paths},
                                {"models/mine/XL/generation", Kind::generation},
                                {"models/mine/reference/hellaswag", Kind::benchmark}}) {
        EXPECT_EQ(run.results.at(id).kind, kind) << id;
    }
    const Result& preset = run.results.at("models/mine/Q8_0");
    EXPECT_EQ(preset.margin(Margin::kld), 0.05);
    EXPECT_EQ(preset.control.chunk_budget, 4);
    EXPECT_EQ(preset.chunks.size(), 4);
}

TEST_F(Cli, EveryFieldOfAReleasedReportKeepsItsValue) {
    const std::string run = released("run");
    const auto now =
        nlohmann::json::parse(
            replace_all(must(fmt::format("quantgate diff {0} {0} --format json", shell_word(run))),
                        shell_word(run), "RUN"))
            .flatten();
    const auto then = nlohmann::json::parse(read_file(released("report.json"))).flatten();
    ASSERT_GT(then.size(), 500);
    for (const auto& [field, value] : then.items()) {
        if (!value.is_null()) {  // an empty list may fill
            EXPECT_EQ(now.value(field, nlohmann::json()), value) << field;
        }
    }
}

TEST_F(Cli, AReleasedSuiteGivesItsReleasedRun) {
    const Finished result =
        gate("check --suite $ROOT/tests/released/f645f75/suite.toml --baseline "
             "$ROOT/tests/released/f645f75/run --full "
             "--filter 'models/*' --filter '*/q4_1/normal/none' --filter '*/q4_1/format' "
             "--filter '*/q4_1/*matmul/large' --filter 'search/q4_1/*' --out again");
    EXPECT_EQ(result.status, 0) << result.out;
    EXPECT_EQ(result.cases.size(), 19);
    EXPECT_EQ(result.cases.at("quantizers/q4_1/normal/none").outcome, "identical");
    must("diff again/protocols.csv $ROOT/tests/released/f645f75/run/protocols.csv");
    // Another CPU's math library may round the last bits otherwise.
    const quantgate::Run again = load_run(path("again"));
    for (const auto& [id, old] : load_run(released("run")).results) {
        EXPECT_EQ(again.results.at(id).tensors, old.tensors) << id;
        EXPECT_THAT(again.results.at(id).margins, testing::IsSupersetOf(old.margins)) << id;
    }
}

/// Command lines that must all pass, in this order.
std::vector<std::string> every_option() {
    const std::string small = " --corpus $TEXT --ctx 32 --chunks 2 --types Q8_0 --filter '*/Q8_0'";
    const std::string scoring =
        " --file $TEXT --ctx-size 32 --chunks 2 --encoding utf-8 --raw-bytes --hellaswag "
        "$TASKS/hellaswag.txt"
        " --hellaswag-tasks 2 --winogrande $TASKS/winogrande.csv --winogrande-tasks 2 --threads 2"
        " --device cpu --batch-size 16 --n-gpu-layers 0 --cache-type-k q8_0 --cache-type-v q8_0"
        " --flash-attn on --reference-logits build --timeout 100 --shard 1/1 --group models/q8_0"
        " --speed --no-cache --resume --keep-logits --disk-budget 10 --timings"
        " --headers $BUILDS/9222";
    const std::string selection =
        scoring + " --suite models --model $MODEL --imatrix $REFERENCE/dense.imatrix.gguf"
                  " --full --seed 1 --search-seconds 0 --valgrind";
    const std::string output = " --format md --strict --bisect --scoreboard";
    const std::string one = " --build $BUILDS/9222";
    const std::string two = " --before $BUILDS/9222 --after $BUILDS/9222";
    const std::string other = " --new-type Q8_0";
    const std::string custom =
        " --suite models -m $MODEL --imatrix $REFERENCE/dense.imatrix.gguf" + small + other;
    return {
        "run --out a --baseline $ROOT/baselines" + one + selection + output,
        "run --out b" + custom,
        "check --baseline a --out c" + one + selection + output,
        "check --baseline b" + custom,
        "compare --before-headers $BUILDS/9222 --speed-gate 99 --out d" + two + selection + output,
        "compare" + two + custom,
        "explain models/custom/Q8_0 --baseline a --out e" + one + selection + output,
        "explain models/custom/Q8_0" + two + custom,
        "eval --reference $MODEL --quant q.gguf --out f" + one + scoring + output,
        "eval -m $MODEL --save-all-logits base.kld -f $TEXT -c 32 --chunks 2 -t 1 -b 32 -ngl 0 " +
            std::string("-ctk f16 -ctv f16 -fa off"),
        "eval --model q.gguf --kl-divergence --kl-divergence-base base.kld --out g" + small,
        "eval --model q.gguf --kl-divergence --kl-divergence-base base.kld --baseline g" + small +
            other,
        "diff a c --filter '*'" + output,
        "diff b b" + other,
        "import table.csv --name m/Q8_0 --ctx 8 --chunks 2 --encoding utf-8 --filter '*' --out "
        "runs/1" +
            output,
        "import table.csv --name m/Q8_0 -c 8 --chunks 2 --out runs/2" + other,
        "merge a --baseline c --out h" + output,
        "merge a" + other,
        "accept a --baseline i --known why --filter '*'",
        "history runs --format json",
        "list cases --baseline a --out j" + one + selection,
        "list groups --suite models" + small,
        "list suites",
        "list presets",
        "list types",
        "list devices",
        "doctor --headers $BUILDS/9222 --baseline a" + one,
        "cache show --disk-budget 1",
        "cache trim",
        "cache clear",
        "completion bash",
        "completion zsh"};
}

TEST_F(Cli, EveryReleasedCommandAndOptionWorks) {
    own_cache();
    must(
        R"($BUILDS/9222/bin/llama-quantize $REFERENCE/dense.gguf q.gguf Q8_0; printf 'type,ppl\nQ8_0,6.5\n' > table.csv)");
    std::set<std::pair<std::string, std::string>> used;
    for (const std::string& line : every_option()) {
        EXPECT_NE(must("TEXT=$REFERENCE/evaluation.txt MODEL=$REFERENCE/dense.gguf "
                       "TASKS=$ROOT/tests/released/f645f75; quantgate " +
                       line),
                  "");
        for (const std::string& word : split(line, ' ')) {
            used.emplace(line.substr(0, line.find(' ')), word);
        }
    }
    for (const std::string& line : split(read_file(released("options.txt")), '\n')) {
        for (const std::string& word : split(line, ' ')) {
            EXPECT_TRUE(used.contains({line.substr(0, line.find(' ')), word}))
                << word << " of " << line;
        }
    }
}

}  // namespace
}  // namespace quantgate
