#include <fmt/format.h>

#include "harness/report/card.h"
#include "harness/report/cells.h"
#include "harness/report/evidence.h"
#include "harness/report/likeness.h"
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
    return (table.legend.empty() && table.footer.empty()
                ? ""
                : "<p>" + xml(table.legend + " " + table.footer) + "</p>\n") +
           (table.command.empty() ? "" : "<code>" + xml(table.command) + "</code>\n");
}

std::string section(const std::string& heading, const std::string& caption,
                    const std::string& content) {
    return content.empty()
               ? ""
               : fmt::format("<h2>{}</h2>\n<p>{}</p>\n{}", xml(heading), xml(caption), content);
}

std::string html_finding(const Diff& diff, const Finding& finding) {
    std::string text = fmt::format("<h3><span class={}>{}</span> {}</h3>\n<ul>", style_of(finding),
                                   finding.label(), xml(finding.title() + ": " + finding.text));
    for (const Fact& fact : finding.facts) {
        text += html_fact(fact);
    }
    for (const auto& [words, command] : advice_for(finding)) {
        text += fmt::format("<li>{}<code>{}</code></li>\n", words.empty() ? "Next, run" : words,
                            xml(command));
    }
    const std::vector<Cells> rows = rows_for(diff, finding);
    return text + "</ul>\n" + (rows.empty() ? "" : html_table(rows));
}

/// A mix or a new preset shows best among the other presets.
std::string leading_plot(const Diff& diff, const std::vector<Finding>& findings) {
    for (const Finding& finding : findings) {
        const JudgedCase* fullest = nullptr;
        for (const JudgedCase* judged : finding.cases) {
            const auto extent = [&](const JudgedCase* c) {
                return c == nullptr || !scored(*c)
                           ? 0
                           : scored_cases(diff, c->result.id.scope()).size();
            };
            fullest = extent(judged) > extent(fullest) ? judged : fullest;
        }
        if ((finding.about == About::size || finding.of_a_new_preset) && fullest != nullptr) {
            return size_plot(diff, fullest->result.id.scope());
        }
    }
    return findings_plot(findings, About::quality) + findings_plot(findings, About::speed);
}

std::string html_findings(const Diff& diff, const std::vector<Finding>& findings) {
    std::string text = html_items("", bisection_lines(diff)) + html_items("", diff.obstacles());
    for (const Finding& finding : findings) {
        text += html_finding(diff, finding);
    }
    return text + leading_plot(diff, findings) +
           html_items("", diff.explanation ? explanation_lines(*diff.explanation) : Cells()) +
           "<p>" + xml(provenance_line(diff, false)) + "</p>\n" +
           html_items("", change_lines(diff)) +
           html_items("unchecked: ", unchecked_lines(notable_gaps(diff), true)) +
           html_items("note: ", all_warnings(diff, true));
}

std::string html_details(const Diff& diff) {
    std::string text;
    for (const CaseGroup& group : case_groups(diff)) {
        if (const JudgedCase& judged = *group.example; !told_by_table(judged)) {
            text += fmt::format("<li><b class={}>{}</b> {}{}{}{}</li>\n", style_of(judged.outcome),
                                outcome_word(judged), xml(group.title),
                                judged.detail.empty() ? "" : ": ", xml(judged.detail),
                                judged.fails || judged.outcome == Outcome::known
                                    ? "<code>" + xml(judged.replay) + "</code>"
                                    : "");
        }
    }
    return html_items("", {verdict_line(diff) + "; signature " + diff.signature,
                           "checked: " + checked_line(diff)}) +
           "<ul>" + text + "</ul>\n" + html_items("", gap_lines(diff)) +
           html_items("note: ", all_warnings(diff));
}

}  // namespace

std::string html_items(const std::string& label, const Cells& lines) {
    std::string text;
    for (const std::string& line : lines) {
        text += "<li>" + xml(label + line) + "</li>\n";
    }
    return text.empty() ? "" : "<ul>" + text + "</ul>\n";
}

std::string html_fold(const std::string& title, const std::string& content) {
    return content.empty()
               ? ""
               : fmt::format("<details><summary>{}</summary>\n{}</details>\n", title, content);
}

std::string html_fact(const Fact& fact) {
    return fmt::format("<li>{1}<{0}>{2}</{0}> {3}</li>\n", fact.significant ? "b" : "span",
                       xml(fact.name.empty() ? "" : fact.name + ": "), xml(fact.value),
                       xml(fact.remark));
}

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
            plots += section(title + ": KLD by position", "", position_plot(diff, scope));
            plots +=
                section(title + ": error by layer and kind of tensor",
                        "Importance-weighted RMSE over the weights' own size, from faint to full "
                        "over the range that each map names. Red tensors changed.",
                        error_maps(diff, scope));
        }
    }
    const std::vector<Finding> findings = findings_of(diff);
    const std::string verdict = verdict_word(diff) + ": " + summary_of(diff, findings);
    const std::string details = html_fold("How it was checked", html_details(diff));
    if (is_card(diff) && !titles.empty()) {
        return html_page(*titles.begin(), tables + plots + html_findings(diff, findings) + details);
    }
    return html_page(
        "quantgate " + verdict,
        fmt::format("<h1 class={}>{}</h1>\n", diff.passed() ? "good" : "bad", xml(verdict)) +
            html_findings(diff, findings) + html_fold("Tables", tables) +
            html_fold("Plots", plots) + details);
}

std::string html_error(const std::string& message) {
    return html_page("quantgate could not judge",
                     "<h1 class=bad>Could not judge</h1>\n<p>" + xml(message) + "</p>\n");
}

}  // namespace quantgate
