// The reports of real changes, whose runs benchmarks/catch_rate/example_runs.py stores.
// With QUANTGATE_UPDATE_EXAMPLES set, this writes them to docs/examples.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "harness/judge/verdict.h"
#include "harness/report/report.h"
#include "harness/store/store.h"

namespace quantgate {
namespace {

struct Example {
    const char* name;
    const char* about;  ///< Of the first finding.
    const char* direction;
    bool passes;
};

const fs::path kRoot = QUANTGATE_RESOURCES;

Diff diff_of_example(const std::string& name) {
    const quantgate::Run before = load_run(kRoot / "tests/examples" / name / "before");
    return diff_runs(
        &before, load_run(kRoot / "tests/examples" / name / "after"),
        {.one_machine = true, .command = "compare", .flags = " --before master", .explains = true});
}

class Examples : public testing::TestWithParam<Example> {};

TEST_P(Examples, AreTheReportsThatTheManualShows) {
    const std::string name = GetParam().name;
    const Diff diff = diff_of_example(name);
    const View view{tables_of(diff)};
    const std::string text = text_report(diff, view);
    for (const auto& [ending, report] :
         {std::pair{".txt", text}, {".md", markdown_report(diff, view)}}) {
        const fs::path file = kRoot / "docs/examples" / (name + ending);
        if (std::getenv("QUANTGATE_UPDATE_EXAMPLES") != nullptr) {
            write_file(file, report);
        }
        EXPECT_EQ(report, read_file(file));
    }
    const std::string manual = read_file(kRoot / "docs/examples.md");
    EXPECT_TRUE(contains(manual, "```\n" + text + "```")) << "docs/examples.md lacks:\n" << text;
    EXPECT_TRUE(contains(manual, "(examples/" + name + ".md)"));
    for (const std::string& line : lines_of(text)) {
        EXPECT_LE(replace_all(line, "±", "+").size(), 100) << line;
    }
}

TEST_P(Examples, HaveTheFindingThatTheChangeWasMadeToShow) {
    const Diff diff = diff_of_example(GetParam().name);
    const nlohmann::json report = nlohmann::json::parse(json_report(diff));
    const nlohmann::json first =
        report.at("findings").empty() ? nlohmann::json::object() : report.at("findings").at(0);
    EXPECT_EQ(diff.passed(), GetParam().passes);
    EXPECT_EQ(first.value("about", ""), GetParam().about);
    EXPECT_EQ(first.value("direction", ""), GetParam().direction);
    const std::string page = html_report(diff);
    EXPECT_LT(page.find(report.at("summary").get<std::string>().substr(0, 14)),
              page.find("<details"));
}

TEST(ChangedMix, IsBetterOrWorseByItsGainBesideItsNeighbours) {
    const fs::path folder = kRoot / "tests/examples/changed-mix";
    const quantgate::Run before = load_run(folder / "before");
    for (const auto& [factor, direction] : {std::pair{0.95, "better"}, {1.05, "worse"}}) {
        quantgate::Run after = load_run(folder / "after");
        for (double& kld : after.results.at("models/dense/Q4_K_M").control.roundings) {
            kld *= factor;
        }
        const Diff diff = diff_runs(&before, after, {});
        EXPECT_EQ(name_of(findings_of(diff).at(0).direction), direction);
    }
}

INSTANTIATE_TEST_SUITE_P(Of, Examples,
                         testing::Values(Example{"better-quantizer", "quality", "better", true},
                                         Example{"worse-quantizer", "quality", "worse", false},
                                         Example{"faster-kernel", "speed", "better", true},
                                         Example{"broken-kernel", "correctness", "worse", false},
                                         Example{"changed-mix", "size", "unresolved", false},
                                         Example{"new-type", "quality", "unresolved", true},
                                         Example{"clean-pass", "", "", true}),
                         [](const auto& info) { return replace_all(info.param.name, "-", "_"); });

TEST(ExampleReports, AreThoseOfTheOtherPages) {
    for (const auto& [page, name] : Fields{{"README.md", "worse-quantizer"},
                                           {"docs/tutorial.md", "worse-quantizer"},
                                           {"docs/reference/reports.md", "broken-kernel"}}) {
        EXPECT_TRUE(
            contains(read_file(kRoot / page), read_file(kRoot / "docs/examples" / (name + ".txt"))))
            << page;
    }
}

}  // namespace
}  // namespace quantgate
