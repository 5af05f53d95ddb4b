// Users' own files: uploads, base files, benchmarks, mixes and encodings.

#include <numeric>

#include <fmt/format.h>

#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

const std::string kText = " -f $REFERENCE/evaluation.txt -c 128 --chunks 4";
const std::string kAgainstDense = "eval --reference $REFERENCE/dense.gguf";

std::string quantize(const std::string& preset, const std::string& target,
                     const std::string& options = "") {
    return fmt::format("$BUILDS/9222/bin/llama-quantize {} $REFERENCE/dense.gguf {} {} >&2",
                       options, target, preset);
}

/// Tasks cut from the evaluation text: each line's end, among other lines' ends.
const std::string kMakeTasks = R"(python3 - $REFERENCE/evaluation.txt <<'PY'
import csv, json, sys
words = [w for w in open(sys.argv[1]).read().split() if w.isascii() and w.isalpha()]
runs = [words[i:i + 14] for i in range(0, 14 * 80, 14)]
with open("six.txt", "w") as six, open("tasks.jsonl", "w") as jsonl, open("wino.csv", "w") as wino:
    for i, run in enumerate(runs):
        ends = [" ".join(runs[(i + k - i % 4) % 80][8:]) for k in range(4)]
        print(f"Topic: {' '.join(run[:4])}. {' '.join(run[4:8])}", i % 4, *ends, sep="\n", file=six)
        context = f"[header] {' '.join(run[:4])} [title] {' '.join(run[4:8])}"
        marked = ["[step] " + end for end in ends]
        print(json.dumps(dict(activity_label="Topic", ctx=context, endings=marked, label=i % 4)), file=jsonl)
        options = ([run[6], runs[i - 1][6]] if i % 3 else ["the", "and"])[::1 - i % 2 * 2]
        sentence = " ".join(run[:6]) + ", _" + "".join(" " + w for w in run[7:7 + i % 3 * 2]) + "."
        csv.writer(wino, lineterminator="\n").writerow([i, sentence, *options, i % 2 + 1])
PY
)";

TEST_F(Cli, EvalScoresSplitFilesAndSeveralCorporaAndAFileAgainstItselfIsZero) {
    must(quantize("Q4_0", "q.gguf") +
         "; $BUILDS/9222/bin/llama-gguf-split --split-max-tensors 9 q.gguf '分 片'");
    const Finished result =
        gate(kAgainstDense + " --quant '分 片'-*.gguf whole=q.gguf $REFERENCE/dense.gguf" + kText +
             " -f $REFERENCE/calibration.txt");
    ASSERT_EQ(result.cases.size(), 6);
    const ReportedCase& split = result.cases.at("models/custom-evaluation/Q4_0");
    EXPECT_EQ(split.sha256, result.cases.at("models/custom-evaluation/whole").sha256);
    EXPECT_GT(split.metrics.at("kld_mean"), 1e-3);
    EXPECT_NE(split.metrics.at("ppl"),
              result.cases.at("models/custom-calibration/Q4_0").metrics.at("ppl"));
    EXPECT_EQ(result.cases.at("models/custom-calibration/F16").metrics.at("kld_max"), 0);
    EXPECT_EQ(shell(split.replay).status, 0);
    EXPECT_THAT(shell("rm *00003-of*; quantgate eval -m *00001-of*" + kText).err,
                HasSubstr("00003-of"));
}

TEST_F(Cli, AWorseUploadUnderAnotherNameIsARegression) {
    must(quantize("Q4_K_M", "old.gguf") + ";" +
         quantize("Q4_K_M", "new.gguf", "--output-tensor-type q2_k"));
    for (const std::string& eval : {kAgainstDense, std::string("eval")}) {
        must(
            fmt::format("for v in old new; do quantgate {} -m $v.gguf -f "
                        "$REFERENCE/evaluation.txt -c 128 --chunks 20 --device blas --out $v; done",
                        eval));
        const Finished result = gate("diff old new");
        EXPECT_EQ(result.cases.at("models/custom/Q4_K_M").outcome, "regressed") << eval;
        EXPECT_EQ(shell(result.cases.at("models/custom/Q4_K_M").replay).status, 1);
    }
}

TEST_F(Cli, StoredStatesGiveTheFiguresOfStoredLogits) {
    must(quantize("Q8_0", "q.gguf"));
    const auto kld = [&](const std::string& flag) {
        return gate(kAgainstDense + " -m q.gguf" + kText + flag)
            .cases.at("models/custom/Q8_0")
            .metrics.at("kld_mean");
    };
    EXPECT_NEAR(kld("") / kld(" --keep-logits"), 1, 1e-3);
}

TEST_F(Cli, EitherToolReadsTheOthersBaseFile) {
    must(quantize("Q4_0", "q.gguf"));
    const std::string log = must(fmt::format(R"(
        perplexity -b 128 -m $REFERENCE/dense.gguf {0} --kl-divergence-base theirs.kld >&2
        quantgate eval --device blas -t 1 -m $REFERENCE/dense.gguf {0} --kl-divergence-base ours.kld >&2
        for base in theirs ours; do
            perplexity -c 128 -b 128 -m q.gguf --kl-divergence --kl-divergence-base $base.kld | awk '/Mean +KLD/ {{print $3}}'
        done)",
                                             kText));
    const double theirs = std::stod(log);
    EXPECT_NEAR(std::stod(log.substr(log.find('\n'))), theirs, 2e-6);
    const std::string read =
        "eval --device blas -t 1 -m q.gguf --kl-divergence --kl-divergence-base ";
    const Finished result = gate(read + "theirs.kld");
    EXPECT_NEAR(result.cases.at("models/custom/Q4_0").metrics.at("kld_mean"), theirs, 2e-6);
    EXPECT_THAT(result.out, HasSubstr("the figures are lossy"));

    must("head -c -1 ours.kld > cut.kld; cp ours.kld zeros.kld; dd if=/dev/zero of=zeros.kld "
         "seek=200 count=20 conv=notrunc");
    for (const auto& [arguments, words] : std::map<std::string, std::string>{
             {read + "cut.kld", "truncated"},
             {read + "zeros.kld", "sum to"},
             {read + "q.gguf", "not a base file"},
             {read + "ours.kld -c 64", "context of 128, not 64"},
             {read + "ours.kld -f $REFERENCE/calibration.txt", "another text"},
             {"eval -m q.gguf --kl-divergence-base ours.kld" + kText, "exists already"}}) {
        EXPECT_THAT(gate(arguments).err, HasSubstr(words));
    }
}

TEST_F(Cli, BenchmarksScoreAsLlamaPerplexitysDo) {
    must(kMakeTasks);
    for (const auto& [benchmark, file] :
         std::map<std::string, std::string>{{"hellaswag", "six.txt"}, {"winogrande", "wino.csv"}}) {
        const std::string flags =
            fmt::format(" -m $REFERENCE/dense.gguf -f {0} --{1} --{1}-tasks 50", file, benchmark);
        // Its running score, task by task, gives each answer.
        const std::string theirs = must("perplexity" + flags + R"( | awk -F'\t' '$1 ~ /^[0-9]+$/ {
            right = int($1 * $2 / 100 + 0.5); printf (right > last ? "y" : "n"); last = right }')");
        ASSERT_EQ(theirs.size(), 50);
        const std::string own = must("quantgate eval --out run" + flags +
                                     " > report; grep -oE '[yn]{50}' run/models.csv");
        // It slips only where at most three tokens follow the sentences' shared start.
        const int slips = std::atoi(
            must("cat report | tr -s ' \\n' ' ' | sed -n 's/.*scores a token of //p'").c_str());
        EXPECT_EQ(slips > 0, benchmark == "winogrande");
        EXPECT_LE(std::inner_product(theirs.begin(), theirs.end(), own.begin(), 0, std::plus(),
                                     std::not_equal_to()),
                  slips);
    }
}

TEST_F(Cli, WinograndesAnswersDoNotDependOnTheOrderOfTheOptions) {
    must(R"(for word in file list name code value line class type; do for other in the of is; do
        echo "1,This is a _.,$word,$other,1" >> one.csv; echo "1,This is a _.,$other,$word,2" >> two.csv; done; done)");
    const auto answers = [&](const std::string& file) {
        return must("quantgate eval -m $REFERENCE/dense.gguf --out run --winogrande " + file +
                    " >&2; grep -oE '[yn]{24}' run/models.csv");
    };
    EXPECT_EQ(answers("one.csv"), answers("two.csv"));
}

TEST_F(Cli, TasksScoreAlikeHoweverTheyWereSaved) {
    must(kMakeTasks + R"(
        (printf '\xef\xbb\xbf'; sed 's/$/\r/' six.txt; echo) > dos.txt
        (echo 'My tasks'; echo 'Index;Sentence;Option1;Option2;Answer'; sed -E 's/,"|",/;/g; s/,([^, ]*),([12])$/;\1;\2\r/' wino.csv) | iconv -f UTF-8 -t UTF-16 > sheet.csv)");
    const std::string eval =
        "eval -m $REFERENCE/moe.gguf --hellaswag-tasks 20 --winogrande-tasks 20 ";
    const std::string clean = gate(eval + "--hellaswag six.txt").signature;
    ASSERT_NE(clean, "");
    EXPECT_EQ(gate(eval + "--hellaswag tasks.jsonl").signature, clean);
    EXPECT_EQ(gate(eval + "--hellaswag dos.txt").signature, clean);
    EXPECT_NE(gate(eval + "--hellaswag dos.txt --raw-bytes").signature, clean);
    EXPECT_EQ(gate(eval + "--winogrande sheet.csv --encoding utf-16").signature,
              gate(eval + "--winogrande wino.csv").signature);
    EXPECT_THAT(
        shell("sed 9d six.txt > short.txt; quantgate " + eval + "--hellaswag short.txt").err,
        HasSubstr("short.txt:18: expected a HellaSwag task"));
}

TEST_F(Cli, ABenchmarkRegressesByItsPairedFlips) {
    // Wrong endings are spelt backwards. Half of the bad file is wiped, so it has no preference.
    must(
        R"(tr -cd 'a-z ' < $REFERENCE/calibration.txt | tr -s ' ' | fold -w 60 | sed -n 1,40p | python3 -c '
import sys
for i, line in enumerate(sys.stdin):
    start, end = line[:20].rsplit(" ", 1)[0], line[20:50].strip()
    print(start, i % 4, *[end if k == i % 4 else end[::-1][k:] for k in range(4)], sep="\n")' > tasks
    python3 -c '
import sys
model = open(sys.argv[1], "rb").read()
open("bad.gguf", "wb").write(model[:len(model) // 2].ljust(len(model), bytes(1)))' $REFERENCE/dense.gguf)");
    const std::string eval = kAgainstDense + " --hellaswag tasks -m x=";
    must("quantgate " + eval + "$REFERENCE/dense.gguf --out good");
    const ReportedCase worse =
        gate(eval + "bad.gguf --baseline good").cases.at("models/custom/x/hellaswag");
    EXPECT_NEAR(worse.metrics.at("accuracy") - worse.metrics.at("accuracy_base"),
                (worse.metrics.at("flips_won") - worse.metrics.at("flips_lost")) /
                    worse.metrics.at("tasks"),
                1e-9);
    EXPECT_EQ(worse.change.at("flips_lost"), worse.metrics.at("flips_lost"));
    EXPECT_EQ(worse.outcome, "regressed") << worse.detail;
}

TEST_F(Cli, AnotherEncodingScoresAsUtf8AndRawBytesDoNot) {
    must(R"(head -c 4000 $REFERENCE/calibration.txt | iconv -c -t UTF-8 > plain; echo 中文 >> plain
            iconv -f UTF-8 -t GB18030 plain > chinese; sed 's/$/\r/' plain > dos)");
    const std::string eval = "eval -m $REFERENCE/moe.gguf -c 128 -f ";
    const std::string clean = gate(eval + "plain").signature;
    EXPECT_EQ(gate(eval + "chinese --encoding gb18030").signature, clean);
    EXPECT_THAT(gate(eval + "chinese").err, HasSubstr("--encoding"));
    EXPECT_EQ(gate(eval + "dos").signature, clean);
    EXPECT_NE(gate(eval + "dos --raw-bytes").signature, clean);
}

TEST_F(Cli, LlamaPerplexitysFlagsMeanTheSame) {
    const std::string flags =
        " -m $REFERENCE/dense.gguf -b 64 -t 1 -ngl 0 -ctk q4_0 -ctv q4_0 -fa on" + kText;
    const double theirs =
        std::stod(must("perplexity" + flags + " 2>&1 | sed -n 's/.*Final estimate: PPL = //p'"));
    EXPECT_NEAR(gate("eval --device blas" + flags).cases.at("models/custom/F16").metrics.at("ppl"),
                theirs, 1e-3);
}

TEST_F(Cli, CustomMixesHaveLlamaQuantizesBytes) {
    NEEDS("builds/8224");
    must(R"(cat > s.toml <<TOML
[[mixes]]
name = "mine"
preset = "q4_0"
output = "Q5_1"
embedding = "q8_0"
tensors = ['ffn_down=q6_k', 'nothing=q8_0']
[[mixes]]
name = "flat"
preset = "Q4_K_M"
pure = true
[[models]]
name = "m"
file = "$REFERENCE/dense.gguf"
imatrix = "$REFERENCE/dense.imatrix.gguf"
presets = ["Q4_K_S"]
paths = []
TOML)");
    const std::string imatrix = "--imatrix $REFERENCE/dense.imatrix.gguf ";
    must(quantize("Q4_0", "a.gguf",
                  imatrix + "--output-tensor-type q5_1 --token-embedding-type q8_0 --tensor-type "
                            "ffn_down=q6_k") +
         ";" + quantize("Q4_K_M", "b.gguf", imatrix + "--pure") + ";" +
         quantize("Q4_K_S", "c.gguf", imatrix));
    const Finished theirs = gate("eval -m mine=a.gguf flat=b.gguf c.gguf" + kText);
    // The two builds take overrides in different forms. Q4_K_S shares most of its tensors with
    // "flat".
    for (const std::string build : {"9222", "8224"}) {
        const Finished ours =
            gate("run --suite s.toml -t 1 -c 32 --chunks 2 --build $BUILDS/" + build);
        for (const std::string name : {"mine", "flat", "Q4_K_S"}) {
            EXPECT_EQ(ours.cases.at("models/m/" + name).sha256.at("tensors"),
                      theirs.cases.at("models/custom/" + name).sha256.at("tensors"))
                << build << name;
        }
        EXPECT_THAT(ours.out, HasSubstr("'nothing' of mine matches no tensor"));
    }
}

TEST_F(Cli, UncalibratedExpertsAreNamed) {
    const std::string run = "cp $REFERENCE/$m.imatrix.gguf i; quantgate run --suite models -m "
                            "$REFERENCE/$m.gguf --imatrix i --types tokenizer -c 32 --chunks 2";
    EXPECT_THAT(
        must("m=moe; " + run),
        testing::ContainsRegex(
            R"(no calibration data for blk\.[0-9]\.ffn_[a-z]*_exps.weight \(experts [0-9])"));
    EXPECT_THAT(must("m=dense; " + run), Not(HasSubstr("no calibration data")));
}

}  // namespace
}  // namespace quantgate
