#include <fmt/format.h>

#include "harness/report/card.h"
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

std::string html_footer(const Table& table) {
    return (table.legend.empty() ? "" : "<p>" + xml(table.legend + " " + table.footer) + "</p>\n") +
           (table.command.empty() ? "" : "<code>" + xml(table.command) + "</code>\n");
}

std::string section(const std::string& heading, const std::string& caption,
                    const std::string& content) {
    return content.empty()
               ? ""
               : fmt::format("<h2>{}</h2>\n<p>{}</p>\n{}", xml(heading), xml(caption), content);
}

std::string html_findings(const Diff& diff) {
    std::string items;
    for (const Cells& lines : {diff.obstacles(), bisection_lines(diff), change_lines(diff)}) {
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
    for (const std::string& line : gap_lines(diff)) {
        items += "<li>" + xml(line) + "</li>\n";
    }
    for (const std::string& warning : all_warnings(diff)) {
        items += "<li><b class=faint>note</b> " + xml(warning) + "</li>\n";
    }
    return "<ul>" + items + "</ul>\n";
}

}  // namespace

std::string html_report(const Diff& diff) {
    std::string tables;
    std::set<std::string> titles;
    for (const Table& table : tables_of(diff)) {
        titles.insert(table.title);
        tables += section(table.title, table.caption, html_table(table.rows) + html_footer(table));
    }
    std::string plots = section(
        "Changes",
        "Paired changes in mean KLD, or in PPL where there is no KLD, with their intervals.",
        change_plot(diff));
    for (const auto& [scope, protocol] : diff.protocols) {
        if (const std::string title = title_of(diff, scope); titles.contains(title)) {
            plots += section(title + ": KLD against size", "Unquantized files are left out.",
                             size_plot(diff, scope));
            plots +=
                section(title + ": error by layer and kind of tensor",
                        "Importance-weighted RMSE over the weights' own size, from 0.1% (faint) "
                        "to 100% (full). Red tensors changed.",
                        error_maps(diff, scope));
        }
    }
    const std::string verdict =
        fmt::format("<h1 class={}>{}</h1>\n<p>{}</p>\n", diff.passed() ? "good" : "bad",
                    xml(verdict_line(diff)), xml(provenance_line(diff)));
    const std::string findings = html_findings(diff);
    if (is_card(diff) && !titles.empty()) {
        return html_page(*titles.begin(),
                         tables + plots +
                             section("How it was checked",
                                     verdict_line(diff) + ". " + provenance_line(diff), findings));
    }
    return html_page("quantgate " + verdict_line(diff),
                     verdict + (diff.passed() ? tables + findings : findings + tables) + plots);
}

std::string html_error(const std::string& message) {
    return html_page("quantgate could not judge",
                     "<h1 class=bad>Could not judge</h1>\n<p>" + xml(message) + "</p>\n");
}

}  // namespace quantgate
