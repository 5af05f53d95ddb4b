#include <fmt/format.h>

#include "harness/report/evidence.h"
#include "harness/report/plots.h"
#include "harness/report/report.h"
#include "harness/report/size_plot.h"
#include "harness/report/svg.h"

namespace quantgate {
namespace {

std::string html_table(const std::vector<Cells>& rows) {
    std::string text = "<div class=wide><table>";
    for (const Cells& row : rows) {
        text += row[1] == "regressed"  ? "<tr class=bad>"
                : row[1] == "improved" ? "<tr class=good>"
                                       : "<tr>";
        for (const std::string& cell : row) {
            text += fmt::format("<{0}>{1}</{0}>", &row == &rows.front() ? "th" : "td", xml(cell));
        }
        text += "</tr>\n";
    }
    return text + "</table></div>\n";
}

std::string section(const std::string& heading, const std::string& caption,
                    const std::string& content) {
    return content.empty()
               ? ""
               : fmt::format("<h2>{}</h2>\n<p>{}</p>\n{}", xml(heading), xml(caption), content);
}

std::string html_findings(const Diff& diff) {
    std::string items =
        diff.inconclusive.empty() ? "" : "<li>" + xml(diff.inconclusive) + "</li>\n";
    for (const Cells& lines : {bisection_lines(diff), change_lines(diff)}) {
        for (const std::string& line : lines) {
            items += "<li>" + xml(line) + "</li>\n";
        }
    }
    for (const Finding& finding : findings(diff)) {
        const JudgedCase& judged = *finding.example;
        if (told_by_table(judged)) {
            continue;
        }
        items += fmt::format("<li><b class={}>{}</b> {}{}{}{}</li>\n", style_of(judged.outcome),
                             name_of(judged.outcome), xml(finding.title),
                             judged.detail.empty() ? "" : ": ", xml(judged.detail),
                             judged.fails || judged.outcome == Outcome::known
                                 ? "<code>" + xml(judged.replay) + "</code>"
                                 : "");
    }
    for (const std::string& line :
         diff.explanation ? explanation_lines(*diff.explanation) : Cells()) {
        items += "<li>" + xml(line) + "</li>\n";
    }
    items += "<li><b class=faint>checked</b> " + xml(checked_line(diff)) + "</li>\n";
    for (const std::string& line : unchecked_lines(diff.unchecked)) {
        items += "<li><b class=faint>unchecked</b> " + xml(line) + "</li>\n";
    }
    for (const std::string& warning : all_warnings(diff)) {
        items += "<li><b class=faint>note</b> " + xml(warning) + "</li>\n";
    }
    return "<ul>" + items + "</ul>\n";
}

}  // namespace

std::string html_report(const Diff& diff) {
    std::string body =
        fmt::format("<h1 class={}>{}</h1>\n<p>{}</p>\n{}", diff.passed ? "good" : "bad",
                    xml(verdict_line(diff)), xml(provenance_line(diff)), html_findings(diff));
    body += section(
        "Changes",
        "Paired changes in mean KLD, or in PPL where there is no KLD, with their intervals.",
        change_plot(diff));
    for (const auto& [scope, protocol] : diff.protocols) {
        body += section(scope + ": KLD against size", "Unquantized files are left out.",
                        size_plot(diff, scope));
        body += section(scope + ": error by tensor",
                        "Importance-weighted RMSE over the weights' own size, from 0.1% (faint) to "
                        "100% (full). Red tensors changed.",
                        error_map(scored_cases(diff, scope)));
    }
    for (const Table& table : tables_of(diff)) {
        body += section(table.title, table.caption, html_table(table.rows));
    }
    return html_page("quantgate " + verdict_line(diff), body);
}

std::string html_error(const std::string& message) {
    return html_page("quantgate could not judge",
                     "<h1 class=bad>Could not judge</h1>\n<p>" + xml(message) + "</p>\n");
}

}  // namespace quantgate
