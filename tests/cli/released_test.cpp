// What the released commits stored and offered still works. tests/released/README.md has the
// fixtures' origin.

#include <nlohmann/json.hpp>

#include "base/folders.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/store/store.h"
#include "tests/cli/fixture.h"

namespace quantgate {
namespace {

fs::path released(const std::string& name) {
    return resource_folder() / "tests/released" / name;
}

class EachRelease : public Cli, public testing::WithParamInterface<std::string> {};

TEST_P(EachRelease, EveryCellOfItsRunAndItsBaselineIsInTheNewestFormat) {
    for (const std::string name : {"run", "baseline"}) {
        const fs::path old = released(GetParam()) / name;
        save_run(load_run(old), path(name));
        EXPECT_THAT(read_file(path(name) / "run.csv"), HasSubstr("format,3\n"));
        for (const auto& table : fs::directory_iterator(old)) {
            if (table.path().extension() != ".csv") {
                continue;
            }
            const fs::path stem = table.path().stem();
            const std::string key = stem == "run" || stem == "protocols" ? "field" : "id";
            const std::vector<Row> now = read_table(path(name) / table.path().filename(), {key});
            for (Row row : read_table(table, {key})) {
                if (stem == "files") {
                    row.cells["mix"] = row.cells.extract("detail").mapped();
                }
                const bool of_the_layout =
                    row.text("field") == "format" || row.text("field").starts_with("rows of ");
                EXPECT_TRUE(of_the_layout || std::ranges::any_of(now,
                                                                 [&](const Row& own) {
                                                                     return std::ranges::includes(
                                                                         own.cells, row.cells);
                                                                 }))
                    << row.place;
            }
        }
    }
}

TEST_P(EachRelease, EveryFieldOfItsReportKeepsItsValue) {
    const std::string run = released(GetParam()) / "run";
    const auto now =
        nlohmann::json::parse(
            replace_all(must(fmt::format("HOME=/nowhere quantgate diff {0} {0} --format json",
                                         shell_word(run))),
                        shell_word(run), "RUN"))
            .flatten();
    const auto then =
        nlohmann::json::parse(read_file(released(GetParam()) / "report.json")).flatten();
    ASSERT_GT(then.size(), 500);
    for (const auto& [field, value] : then.items()) {
        if (!value.is_null()) {  // an empty list may fill
            EXPECT_EQ(now.value(field, nlohmann::json()), value) << field;
        }
    }
}

TEST_P(EachRelease, ItsSuitePassesOnItsBuildAndGivesItsRun) {
    const fs::path folder = released(GetParam());
    const quantgate::Run run = load_run(folder / "run");
    std::string check =
        "check --full --out again --suite " + shell_word((folder / "suite.toml").string());
    for (const std::string& filter : run.selection.filters) {
        check += " --filter " + shell_word(filter);
    }
    for (const char* baseline : {"run", "baseline"}) {
        const Finished result =
            gate(check + " --baseline " + shell_word((folder / baseline).string()));
        EXPECT_EQ(result.status, 0) << result.out;
        EXPECT_EQ(result.cases.size(), run.results.size());
        EXPECT_EQ(result.cases.at("quantizers/q4_1/normal/none").outcome, "identical");
        EXPECT_EQ(result.cases.at("kernels/q4_1/matmul/large").outcome, "known");
    }
    // Another CPU's math library may round the last bits of logits otherwise.
    const quantgate::Run again = load_run(path("again"));
    EXPECT_EQ(again.protocols, run.protocols);
    for (const auto& [id, old] : run.results) {
        const Result& now = again.results.at(id);
        EXPECT_EQ(now.kind, old.kind) << id;
        EXPECT_EQ(now.tensors, old.tensors) << id;
        EXPECT_EQ(now.mix.clauses, old.mix.clauses) << id;
        EXPECT_THAT(now.margins, testing::IsSupersetOf(old.margins)) << id;
    }
}

INSTANTIATE_TEST_SUITE_P(Released, EachRelease, testing::Values("f645f75", "1adc1db"),
                         [](const auto& release) { return release.param; });

TEST_F(Cli, EveryReleasedCommandStillTakesItsOptions) {
    for (const char* release : {"f645f75", "1adc1db"}) {
        for (const std::string& line : split(read_file(released(release) / "options.txt"), '\n')) {
            const std::vector<std::string> words = split(line, ' ');
            const std::string offered = must(fmt::format(
                R"sh(eval "$(quantgate completion bash)"; COMP_WORDS=(quantgate {} ''); COMP_CWORD=2
                _quantgate; echo {} ${{COMPREPLY[*]}})sh",
                words[0], words[0]));
            EXPECT_THAT(split(offered, ' '), testing::IsSupersetOf(words));
        }
    }
}

TEST_F(Cli, EveryReleasedCommandAndOptionWorks) {
    NEEDS("builds/current");
    own_cache();
    make_planted_build("hanging", "hang");
    make_planted_build("faulty", "invalid");
    const std::string prelude = R"sh(TASKS=$ROOT/tests/released/f645f75; SMALL='--suite small.toml'
        ONE="quantgate run $SMALL --format json"; FORMAT='--suite quantizers --filter quantizers/q8_0/format'
        EVAL="quantgate eval -f $REFERENCE/evaluation.txt -c 32 --chunks 2 --format json"
        exits() { "$@"; echo status $?; }
        )sh";
    must(prelude + R"sh($BUILDS/9222/bin/llama-quantize $REFERENCE/dense.gguf q.gguf Q8_0
        printf '%s\n' '[[models]]' 'name = "small"' "file = '$REFERENCE/dense.gguf'" 'ctx = 32' \
            "imatrix = '$REFERENCE/dense.imatrix.gguf'" 'chunks = 2' 'max_chunks = 4' \
            'presets = ["Q8_0"]' 'static_presets = []' > small.toml
        printf '#!/bin/sh\necho worker with $SWITCH >> %q/started; exec "$@"' "$PWD" > logged; chmod +x logged
        for ppl in 6.5 6.4; do printf 'type,ppl\nQ8_0,%s\n' $ppl > $ppl.csv; quantgate import $ppl.csv --out $ppl; done
        echo few words > short.txt; iconv -f UTF-8 -t UTF-16 $REFERENCE/evaluation.txt > wide.txt
        sed 's/$/\r/' $REFERENCE/evaluation.txt > crlf.txt; $ONE --out stored)sh");

    // The tests in a repository show what these do.
    std::set<std::string> tried = {"--help", "--repo", "--cmake", "--cpu", "--good", "--bad"};
    for (const std::string& line : split(read_file(released("effects.txt")), '\n')) {
        const std::vector<std::string> parts = split(replace_all(line, " :: ", "\n"), '\n');
        if (line.starts_with('#')) {
            continue;
        }
        const std::vector<std::string> ways = split(replace_all(parts.at(0), " / ", "\n"), '\n');
        const auto with = [&](const std::string& option) {
            const Finished ran =
                shell(prelude + "set +e; " + replace_all(parts.at(1) + " ", "$F ", option + " "));
            return ran.out + ran.err;
        };
        EXPECT_FALSE(contains(with(ways.size() > 1 ? ways[1] : ""), parts.at(2))) << line;
        const std::string output = with(ways[0]);
        EXPECT_TRUE(contains(output, parts.at(2))) << line << "\n" << output.substr(0, 500);
        tried.insert(line.substr(0, line.find(' ')));
    }
    for (const std::string& line : split(read_file(released("1adc1db/options.txt")), '\n')) {
        for (const std::string& word : split(line, ' ')) {
            EXPECT_TRUE(!word.starts_with("--") || tried.contains(word)) << word;
        }
    }
}

}  // namespace
}  // namespace quantgate
