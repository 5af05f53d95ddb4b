#include <fmt/format.h>

#include "harness/report/digest.h"
#include "harness/report/evidence.h"
#include "harness/report/report.h"
#include "harness/report/svg.h"

namespace quantgate {
namespace {

constexpr std::string_view kXmlHeader = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

}  // namespace

std::string junit_report(const Diff& diff) {
    if (!diff.inconclusive().empty()) {
        return junit_error(diff.inconclusive());
    }
    std::string cases;
    size_t failures = 0;
    size_t skipped = 0;
    for (const JudgedCase& judged : diff.cases) {
        const std::string message = xml(fmt::format(
            "{}{}{}", name_of(judged.outcome), judged.detail.empty() ? "" : ": ", judged.detail));
        cases += fmt::format(R"(<testcase classname="{}" name="{}">)",
                             xml(judged.result.id.scope().str()), xml(judged.result.id.str()));
        if (judged.fails) {
            ++failures;
            cases += fmt::format(R"(<failure type="{}" message="{}">{}</failure>)",
                                 name_of(judged.outcome), message, xml(judged.replay));
        } else if (judged.outcome == Outcome::skipped || judged.outcome == Outcome::known ||
                   judged.undecided) {
            ++skipped;
            cases += fmt::format(R"(<skipped message="{}{}"/>)",
                                 judged.undecided ? "undecided, " : "", message);
        } else {
            cases += fmt::format("<system-out>{}</system-out>", message);
        }
        if (!judged.unchecked.empty()) {
            cases +=
                fmt::format("<system-err>unchecked: {}</system-err>", xml(judged.unchecked.text()));
        }
        cases += "</testcase>\n";
    }
    std::string notes = xml(verdict_line(diff)) + "\n";
    for (const Cells& lines : {diff.obstacles(), bisection_lines(diff), change_lines(diff)}) {
        for (const std::string& line : lines) {
            notes += xml(line) + "\n";
        }
    }
    for (const std::string& line : gap_lines(diff)) {
        notes += xml(line) + "\n";
    }
    for (const std::string& warning : all_warnings(diff)) {
        notes += "note: " + xml(warning) + "\n";
    }
    cases += "<system-err>" + notes + "</system-err>\n";
    const std::string counts = fmt::format(
        R"(name="quantgate" tests="{}" failures="{}" errors="0")", diff.cases.size(), failures);
    return fmt::format(
        "{0}<testsuites {1}>\n<testsuite {1} skipped=\"{2}\">\n{3}</testsuite>\n</testsuites>\n",
        kXmlHeader, counts, skipped, cases);
}

std::string junit_error(const std::string& message) {
    return fmt::format(
        R"({0}<testsuites {1}><testsuite {1}><testcase classname="quantgate" name="could not judge"><error message="{2}"/></testcase></testsuite></testsuites>
)",
        kXmlHeader, R"(name="quantgate" tests="1" failures="0" errors="1")", xml(message));
}

}  // namespace quantgate
