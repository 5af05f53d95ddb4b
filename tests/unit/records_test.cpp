// Seeded properties of records and their verdicts.

#include <gmock/gmock.h>

#include "base/wire.h"
#include "harness/report/report.h"
#include "harness/store/store.h"
#include "tests/unit/random_runs.h"

namespace quantgate {
namespace {

TEST(AnyRun, SurvivesStoreAndLoad) {
    const TemporaryFolder folder(fs::temp_directory_path() / "quantgate-");
    for (uint64_t seed = 0; seed < 40; ++seed) {
        Random random(seed);
        const quantgate::Run run = random_run(random);
        save_run(run, folder.path() / "run");
        const quantgate::Run loaded = load_run(folder.path() / "run");
        for (const auto& [id, result] : run.results) {
            EXPECT_TRUE(wire::encode(loaded.results.at(id)) == wire::encode(result))
                << seed << " " << id;
        }
        EXPECT_TRUE(wire::encode(loaded) == wire::encode(run)) << seed;
    }
}

TEST(AnyTwoRuns, GiveEveryCaseAnOutcomeThatEveryReportCanShow) {
    std::map<Kind, std::set<Outcome>> seen;
    for (uint64_t seed = 0; seed < 300; ++seed) {
        Random random(seed);
        const quantgate::Run before = random_run(random);
        const quantgate::Run after = random_run(random);
        const Diff diff = diff_runs(&before, after, {});
        ASSERT_EQ(diff.cases.size(), after.results.size());
        for (const JudgedCase& judged : diff.cases) {
            const Result& result = judged.result;
            seen[result.kind].insert(judged.outcome);
            EXPECT_EQ(result.status == Status::fault,
                      judged.outcome == Outcome::fault || judged.outcome == Outcome::known);
            EXPECT_TRUE(judged.outcome != Outcome::identical ||
                        result.hashes == judged.before->hashes);
            EXPECT_FALSE(judged.fails && diff.passed);
        }
        for (const auto report :
             seed < 20 ? std::vector{json_report, csv_report, junit_report, html_report}
                       : std::vector{junit_report}) {
            EXPECT_THAT(report(diff), testing::HasSubstr("models/m"));
        }
    }
    for (const Kind kind : {Kind::quantizer, Kind::format, Kind::score, Kind::reference,
                            Kind::perplexity, Kind::imported, Kind::tokenizer, Kind::benchmark}) {
        EXPECT_TRUE(seen[kind].contains(Outcome::regressed)) << static_cast<int>(kind);
    }
}

}  // namespace
}  // namespace quantgate
