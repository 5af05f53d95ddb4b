#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/report/card.h"
#include "harness/report/cells.h"
#include "harness/report/cpu_table.h"
#include "harness/report/digest.h"
#include "harness/report/evidence.h"
#include "harness/report/report.h"

namespace quantgate {
namespace {

/// GitHub refuses a comment of over 65,536 characters.
constexpr size_t kMostBytes = 64'000;

std::string markdown_row(const Cells& row, bool header) {
    const bool significant = row[1] == "regressed" || row[1] == "improved";
    std::string text;
    for (size_t i = 0; i < row.size(); ++i) {
        text +=
            fmt::format("| {0}{1}{0} ", significant && i < 2 ? "**" : "", markdown_escape(row[i]));
    }
    text += "|\n";
    for (size_t i = 0; header && i <= row.size(); ++i) {
        text += i == row.size() ? "|\n" : i < 2 ? "|---" : "|--:";
    }
    return text;
}

/// Lines that the report shows, and lines that it folds away.
struct Parts {
    Cells open;
    Cells folded;
};

void add_items(const std::string& label, const Cells& lines, Cells& to) {
    for (const std::string& line : lines) {
        to.push_back("- " + label + markdown_escape(line) + "\n");
    }
}

std::string markdown_finding(const Diff& diff, const Finding& finding) {
    const bool loud = finding.fails() || finding.direction != Direction::unresolved;
    std::string text = fmt::format("{0}{1}{0} · {2}\n", loud ? "**" : "", finding.label(),
                                   markdown_escape(finding.title() + ": " + finding.text));
    for (const Fact& fact : finding.facts) {
        text += markdown_fact(fact);
    }
    for (const auto& [words, command] : advice_for(finding)) {
        text +=
            fmt::format("- {} {}\n", words.empty() ? "Next, run" : words, markdown_code(command));
    }
    const std::vector<Cells> rows = rows_for(diff, finding);
    for (const Cells& row : rows) {
        text += (&row == rows.data() ? "\n" : "") + markdown_row(row, &row == rows.data());
    }
    return text + "\n";
}

/// The findings and what qualifies them are open. Counts, hashes and single cases are folded.
void add_findings(const Diff& diff, const std::vector<Finding>& findings, Parts& parts) {
    if (const std::string step = next_step(diff, findings); !step.empty()) {
        parts.open.push_back(step + "\n");
    }
    add_items("", bisection_lines(diff), parts.open);
    add_items("", diff.obstacles(), parts.open);
    parts.open.emplace_back(parts.open.empty() ? "" : "\n");
    for (const Finding& finding : findings) {
        parts.open.push_back(markdown_finding(diff, finding));
    }
    for (const std::string& line :
         diff.explanation ? explanation_lines(*diff.explanation) : Cells()) {
        parts.open.push_back(fmt::format("{}- {}\n", line.starts_with(' ') ? "  " : "",
                                         markdown_escape(std::string(trim(line)))));
    }
    parts.open.push_back(markdown_escape(provenance_line(diff, false)).substr(0, 1000) + "\n");
    add_items("", change_lines(diff), parts.open);
    add_items("unchecked: ", unchecked_lines(notable_gaps(diff), true), parts.open);
    add_items("note: ", diff.warnings, parts.open);

    add_items("", {verdict_line(diff) + "; signature " + diff.signature}, parts.folded);
    add_items("checked: ", {checked_line(diff)}, parts.folded);
    for (const CaseGroup& group : case_groups(diff)) {
        const JudgedCase& judged = *group.example;
        parts.folded.push_back(
            fmt::format("- {} {}{}{}\n{}", outcome_word(judged), markdown_escape(group.title),
                        judged.detail.empty() ? "" : ": ", markdown_escape(judged.detail),
                        judged.fails ? "  - replay: " + markdown_code(judged.replay) + "\n" : ""));
    }
    add_items("", gap_lines(diff), parts.folded);
    const Cells warnings = all_warnings(diff);
    add_items("note: ", {warnings.begin() + std::ssize(diff.warnings), warnings.end()},
              parts.folded);
}

enum class Folding { none, identical, all };

void add_rows(const Table& table, Folding folding, Parts& parts) {
    for (Cells* part : {&parts.open, &parts.folded}) {
        std::string heading =
            fmt::format("\n**{}**: {}\n\n{}", markdown_escape(table.title),
                        markdown_escape(table.caption), markdown_row(table.rows.front(), true));
        for (const Cells& row : std::span(table.rows).subspan(1)) {
            if ((folding == Folding::all || (folding == Folding::identical &&
                                             row[1] == "identical")) == (part == &parts.folded)) {
                part->push_back(std::exchange(heading, "") + markdown_row(row, false));
            }
        }
        if (heading.empty() && !(table.legend.empty() && table.command.empty())) {
            part->push_back(fmt::format("\n{}\n", markdown_escape(table.legend)));
        }
        if (heading.empty() && !table.command.empty()) {
            part->push_back(fmt::format("{} {}\n", markdown_escape(table.footer),
                                        markdown_code(table.command)));
        }
    }
}

}  // namespace

std::string markdown_escape(const std::string& text) {
    std::string escaped;
    const std::string line = one_line(text);
    for (size_t i = 0; i < line.size(); ++i) {
        const auto letter = [&](size_t at) {
            return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
        };
        const char c = line[i];
        const bool inside_word = c == '_' && letter(i - 1) && letter(i + 1);
        if (c == '<' || c == '&') {
            escaped += c == '<' ? "&lt;" : "&amp;";
        } else if (c == '@' && letter(i + 1)) {
            escaped += "@&#8203;";
        } else {
            const bool special =
                !inside_word && std::string_view("\\`*_[]|~#$>").find(c) != std::string::npos;
            escaped += special ? std::string{'\\', c} : std::string{c};
        }
    }
    return escaped;
}

std::string markdown_code(const std::string& text) {
    const std::string fence(std::ranges::count(text, '`') + 1, '`');
    return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", one_line(text));
}

std::string markdown_fact(const Fact& fact) {
    return fmt::format(
        "- {1}{0}{2}{0}{3}\n", fact.significant ? "**" : "",
        markdown_escape(fact.name.empty() ? "" : fact.name + ": "), markdown_escape(fact.value),
        markdown_escape(fact.remark.empty() ? "" : " " + std::string(trim(fact.remark))));
}

std::string markdown_report(const Diff& diff, const View& view) {
    Parts parts;
    const bool of_change = view.by_case && !asks_for_tables(diff);
    const bool card = is_card(diff) && view.by_case && !diff.explanation;
    const std::vector<Finding> findings = findings_of(diff);
    const std::string heading =
        fmt::format("**quantgate {}: {}**\n\n", verdict_word(diff),
                    markdown_escape(summary_of(diff, findings)).substr(0, 1000));
    add_findings(diff, findings, parts);
    if (card) {
        parts.open.insert(parts.open.begin(), heading);
        parts.folded.insert(parts.folded.begin(), parts.open.begin(), parts.open.end());
        parts.open.clear();
    }
    Parts moved;
    for (const Table& table : of_change ? evidence_tables(diff) : std::vector<Table>()) {
        add_rows(table, Folding::none, moved);
    }
    for (const Table& table : view.tables) {
        add_rows(table,
                 table.title == kCpuTable ? Folding::none
                 : of_change              ? Folding::all
                 : view.by_case           ? Folding::identical
                                          : Folding::none,
                 parts);
    }
    std::string text = card ? "" : heading;
    size_t left_out = 0;
    const auto append = [&](const Cells& lines) {
        for (const std::string& line : lines) {
            left_out += left_out > 0 || text.size() + line.size() > kMostBytes ? 1 : 0;
            text += left_out == 0 ? line : "";
        }
    };
    const auto fold = [&](const char* title, const Cells& lines) {
        if (!lines.empty()) {
            text += fmt::format("\n<details><summary>{}</summary>\n\n", title);
            append(lines);
            text += "\n</details>\n";
        }
    };
    append(parts.open);
    fold("Size, perplexity, KLD and speed, before and after", moved.open);
    fold("How it was checked", parts.folded);
    return text +
           (left_out > 0
                ? fmt::format(
                      "\n{} more lines do not fit in a comment; the HTML report has them all.\n",
                      left_out)
                : "");
}

}  // namespace quantgate
