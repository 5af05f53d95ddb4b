#include <gmock/gmock.h>

#include <regex>

#include "harness/report/report.h"
#include "quant/random.h"
#include "tests/unit/runs.h"

namespace quantgate {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Files in tight clusters, as the sizes of one family of presets are.
quantgate::Run run_of_files(int count, uint64_t seed) {
    Random random(seed);
    quantgate::Run run = run_of({0.01, 0.02}, 'a');
    Result result = run.results.extract(kId).mapped();
    for (int i = 0; i < count; ++i) {
        const double bits = 2 + i % 6 + 0.1 * random.uniform();
        const double kld = std::exp(-bits) * (1 + random.uniform());
        result.id = CaseId("models/m/IQ2_XS" + std::to_string(i));
        result.figures = Scores{.kld_mean = kld,
                                .kld_mean_error = kld / 10,
                                .size_bytes = bits * 0x1p30,
                                .bits_per_weight = bits};
        run.results[result.id] = result;
    }
    return run;
}

/// Left, right, top and bottom of each label and each point.
std::vector<std::array<double, 4>> boxes_in(const std::string& svg) {
    static const std::regex mark(
        R"re(x="([\d.]+)" c?y="([\d.]+)" (?:class="label">([^<]+)|r="3.5"))re");
    std::vector<std::array<double, 4>> boxes;
    for (std::sregex_iterator at(svg.begin(), svg.end(), mark); at != std::sregex_iterator();
         ++at) {
        const double x = std::stod(at->str(1));
        const double y = std::stod(at->str(2));
        const auto letters = static_cast<double>(at->length(3));
        boxes.push_back(letters > 0 ? std::array{x, x + 6.6 * letters, y - 9, y + 2}
                                    : std::array{x - 3.5, x + 3.5, y - 3.5, y + 3.5});
    }
    return boxes;
}

TEST(SizePlot, NamesEveryFileWhereNoOtherNameOrPointIs) {
    for (const size_t count : {1, 4, 30}) {
        for (uint64_t seed = 0; seed < 3; ++seed) {
            const auto boxes = boxes_in(
                svg_report(diff_runs(nullptr, run_of_files(static_cast<int>(count), seed), {})));
            ASSERT_EQ(boxes.size(), 2 * count);
            for (size_t label = count; label < boxes.size(); ++label) {
                const auto& [left, right, top, bottom] = boxes[label];
                EXPECT_TRUE(left > 0 && right < 960);
                for (const auto& other : std::span(boxes).first(label)) {
                    EXPECT_FALSE(left < other[1] && other[0] < right && top < other[3] &&
                                 other[2] < bottom);
                }
            }
        }
    }
}

TEST(SizePlot, HasRoundTicksAndNoVerdictWithoutABaseline) {
    const std::string svg = svg_report(diff_runs(nullptr, run_of_files(6, 0), {}));
    for (const std::string words : {">0.002<", ">0.01<", ">0.05<", ">3<", ">7<", "GiB"}) {
        EXPECT_THAT(svg, HasSubstr(words));
    }
    EXPECT_THAT(svg, Not(HasSubstr("PASS")));
}

TEST(SizePlot, ShowsTheBaselinesCurveAndAFailure) {
    const quantgate::Run before = run_of_files(4, 0);
    quantgate::Run after = before;
    EXPECT_THAT(svg_report(diff_runs(&before, after, {})), Not(HasSubstr("faint ring")));
    Result& result = after.results.begin()->second;
    result.hashes["logits"] = std::string(64, 'b');
    *result.edit<Scores>().kld_mean *= 3;
    result.chunks[0].kld *= 3;
    result.chunks[1].kld *= 3;
    EXPECT_THAT(svg_report(diff_runs(&before, after, {})),
                testing::AllOf(HasSubstr("faint ring"), HasSubstr("FAIL: 1 regressed")));
}

TEST(SizePlot, SaysWhatItLeavesOut) {
    EXPECT_THAT(svg_report(diff_runs(nullptr, run_of({0.01}, 'a'), {})),
                HasSubstr("No quantized file has a size"));
    EXPECT_THAT(svg_report(diff_runs(nullptr, run_of_files(200, 0), {})),
                HasSubstr("names do not fit"));
}

}  // namespace
}  // namespace quantgate
