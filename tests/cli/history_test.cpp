// Events, their site and their issues, from a folder of runs.

#include "base/text.h"
#include "harness/store/format.h"
#include "harness/store/store.h"
#include "tests/cli/repository.h"

namespace quantgate {
namespace {

using Texts = std::vector<std::string>;
using testing::ElementsAre;

const std::string kWithGh = "export PATH=$ROOT/tests/cli:$PATH GH_STATE=$PWD/gh.json; ";

/// One field of each entry.
Texts fields_of(const nlohmann::json& list, const char* field) {
    Texts values;
    for (const auto& entry : list) {
        values.push_back(entry.value(field, ""));
    }
    return values;
}

class Nights : public Cli {
  protected:
    void import(int day, const std::string& kld, const std::string& type = "Q4_0") const {
        write_file(path("table"), fmt::format("type,kld\n{},{}\nQ8_0,0.001\n", type, kld));
        must(fmt::format("quantgate import table --date 2026-12-{0} --out runs/night{0}", day));
    }

    [[nodiscard]] nlohmann::json events(const std::string& options, int status) const {
        const Finished finished = shell("quantgate history runs --format json " + options);
        EXPECT_EQ(finished.status, status) << finished.err;
        return nlohmann::json::parse(finished.out).at("events");
    }
};

TEST_F(Nights, AChangeOfMixIsOneEventAndItsRevertFixesIt) {
    const std::string selection =
        kCurrent + " --chunks 2 --filter models/moe/Q4_K_M --filter models/moe/Q5_K_M";
    must("quantgate run --out runs/1" + selection);
    EXPECT_EQ(gate("check --baseline runs/1 --out runs/2" + selection, "all-q8").status, 1);
    EXPECT_THAT(fields_of(events("", 1), "about"), ElementsAre("size"));
    must("cp -r runs/2 grown; quantgate run --out runs/3" + selection);
    EXPECT_THAT(fields_of(events("", 0), "state"), ElementsAre("fixed"));

    must(R"(rm -r runs/3; quantgate accept runs/1; git init -q; git add baselines
        quantgate accept runs --event 2-q4_k_m --reason 'More bits' --baseline baselines)");
    EXPECT_THAT(fields_of(events("", 0), "reason"), ElementsAre("More bits"));
    EXPECT_EQ(gate("check --strict" + selection, "all-q8").status, 0);
    const std::string diff = must("git add -N baselines; git diff");
    EXPECT_THAT(diff, testing::AllOf(HasSubstr("More bits\n+  Q4_K_M: tensors get other types"),
                                     Not(testing::ContainsRegex("[0-9a-f]{64}"))));
}

TEST_F(Nights, AcceptingABuildGivesTheBaselineOfItsWholeRun) {
    const std::string selection =
        kCurrent + " --filter models/moe/Q8_0 --filter 'quantizers/q8_0/*'";
    must("quantgate accept --baseline direct" + selection + "; quantgate run --out run" +
         selection);
    must("quantgate accept run --baseline stored; cmp direct/chunks.csv stored/chunks.csv");
    must("cp -r direct again; quantgate accept --baseline again" + selection +
         "; diff -r direct again");
}

TEST_F(Nights, AnEventIsAcceptedOnlyByItsIdAndWithAReason) {
    import(1, "0.1");
    import(2, "0.2");
    EXPECT_THAT(shell("quantgate accept runs --event night2 --reason x").err,
                HasSubstr("these are open: night2-q4_0"));
    EXPECT_THAT(shell("quantgate accept runs --event night2-q4_0").err,
                HasSubstr("takes a --reason"));
    must("quantgate accept runs --event night2-Q4_0 --reason '=1+1, <b>'");
    EXPECT_THAT(read_file(path("runs/events.csv")), HasSubstr("\"'=1+1, <b>\""));
    EXPECT_THAT(fields_of(events("", 0), "reason"), ElementsAre("=1+1, <b>"));
    import(3, "0.3");
    EXPECT_THAT(fields_of(events("", 1), "state"), ElementsAre("accepted", "open"));
    import(4, "0.3");
    EXPECT_THAT(fields_of(events("--since 2026-12-04", 1), "run"), ElementsAre("night3"));
    EXPECT_EQ(events("--since night2", 1).size(), 2);
}

TEST_F(Nights, AnAcceptanceDoesNotCoverAnotherRunOfThatName) {
    import(1, "0.1");
    import(2, "0.2");
    must("quantgate accept runs --event night2-q4_0 --reason faster");
    EXPECT_THAT(fields_of(events("", 0), "state"), ElementsAre("accepted"));
    import(2, "0.9");
    EXPECT_THAT(fields_of(events("", 1), "state"), ElementsAre("open"));
    EXPECT_THAT(shell("quantgate history runs").out, HasSubstr("has been replaced"));
    must("quantgate accept runs --event night2-q4_0 --reason 'faster still'");
    import(3, "0.9");
    EXPECT_THAT(fields_of(events("--pack", 0), "state"), ElementsAre("accepted"));
    EXPECT_THAT(fields_of(events("", 0), "state"), ElementsAre("accepted"));
}

TEST_F(Nights, ARunThatIsMadeAgainIsJudgedAgain) {
    for (const int day : {1, 2, 3, 4}) {
        import(day, "0.1");
    }
    EXPECT_TRUE(events("", 0).empty());
    import(2, "0.2");
    EXPECT_THAT(fields_of(events("", 0), "ended"), ElementsAre("night3"));
}

TEST_F(Nights, PackedRunsOpenWholeAndShareTheirLines) {
    must(R"(for n in 1 2 3 4; do
            cp -r $ROOT/tests/released/1adc1db/run $n; done; mkdir runs; mv 1 2 3 4 runs
        sed -i '2s/$/ /' runs/2/tensors.csv; echo mine > runs/1/notes.txt)");
    const Fields whole = to_tables(load_run(path("runs/2")));
    const std::string before = shell("quantgate history runs --pack --format json").out;
    EXPECT_EQ(must("cd runs; ls 1"), "notes.txt\npacked.csv\nrun.csv\n");
    EXPECT_LT(std::stoi(must("cat runs/shared-lines/* | wc -c")),
              std::stoi(must("cat runs/4/* | wc -c")));
    own_cache();
    must("rm -r runs/1/notes.txt");
    EXPECT_EQ(shell("quantgate history runs --format json").out, before);
    must("rm -r runs/1; cp -r runs/2 alone");
    EXPECT_EQ(to_tables(load_run(path("runs/2"))), whole);
    EXPECT_THAT(shell("quantgate report alone").err, HasSubstr("needs that folder beside it"));
    must("sed -i s/0/1/ runs/shared-lines/*");
    EXPECT_THAT(shell("quantgate report runs/2").err, HasSubstr("is not whole"));
}

TEST_F(Nights, TheSiteHasAPageForEachEventAndKeepsNamesAsText) {
    import(1, "0.1", "<i>&../x");
    import(2, "0.2", "<i>&../x");
    import(3, "0.1", "<i>&../x");
    must("quantgate history runs --site site; quantgate history runs --site site");
    EXPECT_EQ(must(R"(cd site; ! grep -ri '<i>' . && python3 -c '
import os, re, xml.etree.ElementTree as tree
links = [link.get("href") for link in tree.parse("feed.xml").iterfind(".//{*}entry/{*}link")]
print(len(links), all(map(os.path.exists, links + re.findall("href=\"(.*?)\"", open("index.html").read()))))')"),
              "2 True\n");
    must("echo mine > site/index.html");
    EXPECT_EQ(shell("quantgate history runs --site site").status, 2);
    EXPECT_EQ(read_file(path("site/index.html")), "mine\n");
}

TEST_F(Nights, AnEventHasOneIssueAndAPullRequestOneComment) {
    for (int day = 0; const char* kld : {"0.1", "0.2", "0.2", "0.1", "0.1"}) {
        import(++day, kld);
        must(kWithGh + R"(quantgate history runs --format json > history.json || [ $? = 1 ]
            python3 $ROOT/integrations/github.py issues history.json)");
    }
    must(kWithGh + R"(mkdir quantgate; for text in first second; do echo $text > quantgate/report.md
        RUNNER_TEMP=$PWD PULL=7 $ROOT/integrations/github-action comment; done)");
    const auto seen = nlohmann::json::parse(read_file(path("gh.json")));
    Texts writes = seen.at("calls");
    std::erase_if(writes, [](const std::string& call) {
        return !call.starts_with("issue") || call == "issue list";
    });
    EXPECT_THAT(writes, ElementsAre("issue create", "issue edit", "issue close"));
    EXPECT_THAT(fields_of(seen.at("comments"), "body"), ElementsAre(testing::EndsWith("second\n")));
}

TEST_F(InRepository, ThirtyNightsGiveThreeEventsWithTheirCommitsAndIssues) {
    write_file(path("sbatch"), R"(#!/bin/bash
        while [ "$1" != /dev/stdin ]; do shift; done
        job=$(cat)
        export SLURM_CPUS_PER_TASK=1 SLURM_ARRAY_TASK_COUNT=2
        for i in 1 2; do SLURM_ARRAY_TASK_ID=$i bash -c "$job" "$@" & done; wait)");
    must("chmod +x sbatch; git init -q --bare origin; git -C repo remote add origin ../origin");
    // Without git, ggml does not compile its commit into every file.
    const std::string setting =
        kWithGh + "PATH=$PWD:$PATH; export SUITE=quick CMAKE_ARGS=-DGIT_EXE=; cd repo; ";
    const std::string night =
        setting +
        R"(mv ../night/build ../build; rm -rf ../night; mkdir ../night; mv ../build ../night
        $ROOT/integrations/nightly build ../night >&2 || exit 3
        for shard in 1 2; do $ROOT/integrations/nightly measure ../night $shard/2 -t 1 --filter 'kernels/q4_1/matmul/*' \
            --filter 'models/dense/*Q[45]_[01]' --filter 'quantizers/q[45]_0/bulk/*' >&2 & done; wait
        $ROOT/integrations/nightly publish ../night)";
    Texts causes;
    std::string statuses;
    for (int day = 1; day <= 30; ++day) {
        must(fmt::format("cd repo; echo '// {}' >> ggml/src/ggml-threading.cpp", day));
        commit("Change nothing");
        if (day == 4 || day == 7) {
            edit(kKernels, kDot, day == 4 ? "+ summs;" : "- summs;",
                 day == 4 ? "- summs;" : "+ summs;");
        } else if (day == 11) {
            edit(kQuantizers, "quantize_row_q5_0_ref", "max / -16;", "max / -15;");
        } else if (day >= 16 && day % 3 == 1) {
            // Each step adds 0.032% to the error, so the fourth passes the margin of 0.1%.
            edit(kQuantizers, "quantize_row_q4_0_ref", "= max ", "= max * 1.0004f ");
        }
        must(fmt::format("cd repo; echo {} >> README.md", day));
        const std::string id = commit(fmt::format("Day {}", day));
        causes.insert(causes.end(), day == 4 || day == 11 || day == 25 ? 1 : 0, id);
        must("cd repo; echo '// more' >> ggml/src/ggml-threading.cpp");
        commit("Change nothing again");
        const Finished finished = shell(night);
        ASSERT_LE(finished.status, 1) << finished.err;
        statuses += std::to_string(finished.status);
        if (day == 12) {
            const auto history = nlohmann::json::parse(read_file(path("night/history.json")));
            must(setting +
                 fmt::format("EVENT={} REASON=Meant $ROOT/integrations/nightly publish ../night",
                             history.at("events").back().value("id", "")));
        }
    }
    EXPECT_EQ(statuses, "000111000011000000000000111111");
    const auto events = nlohmann::json::parse(read_file(path("night/history.json"))).at("events");
    EXPECT_THAT(fields_of(events, "state"), ElementsAre("fixed", "accepted", "open"));
    EXPECT_EQ(fields_of(events, "commit"), causes);
    const auto seen = nlohmann::json::parse(read_file(path("gh.json")));
    EXPECT_THAT(fields_of(seen.at("issues"), "state"), ElementsAre("CLOSED", "CLOSED", "OPEN"));
    EXPECT_EQ(seen.at("comments").size(), 3);
    EXPECT_EQ(must("git -C origin ls-tree -r --name-only quantgate | grep -c '/run.csv$\\|html$'"),
              "34\n");
    EXPECT_EQ(must("git -C repo status --porcelain"), "");

    const Finished last = shell(
        setting +
        "$ROOT/integrations/slurm-array 2 ../slurm --nightly --filter 'kernels/q4_1/matmul/*'");
    EXPECT_EQ(last.status, 1) << last.err;
    EXPECT_THAT(last.out, HasSubstr("in 31 runs"));
}

}  // namespace
}  // namespace quantgate
