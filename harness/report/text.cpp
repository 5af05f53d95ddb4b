#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/report/card.h"
#include "harness/report/cells.h"
#include "harness/report/cpu_table.h"
#include "harness/report/digest.h"
#include "harness/report/evidence.h"
#include "harness/report/page.h"
#include "harness/report/report.h"

namespace quantgate {

std::string aligned(const std::vector<Cells>& rows) {
    std::vector<size_t> widths(rows.front().size());
    for (const Cells& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            const auto letters =
                std::ranges::count_if(row[i], [](char c) { return (c & 0xc0) != 0x80; });
            widths[i] = std::max<size_t>(widths[i], letters);
        }
    }
    std::string text;
    for (const Cells& row : rows) {
        std::string line;
        for (size_t i = 0; i < row.size(); ++i) {
            line += i < 2 ? fmt::format("{:<{}}  ", row[i], widths[i])
                          : fmt::format("{:>{}}  ", row[i], widths[i]);
        }
        text += fmt::format("  {}\n", trim(one_line(line)));
    }
    return text;
}

namespace {

constexpr size_t kMostFindings = 6;

void add_finding(const Diff& diff, const Finding& finding, Page& page) {
    page.line(finding.label(), finding.title() + ": " + finding.text,
              finding.fails()                          ? Ink::bad
              : finding.direction == Direction::better ? Ink::good
                                                       : Ink::plain);
    page.facts(finding.facts);
    if (const std::vector<Cells> rows = rows_for(diff, finding); !rows.empty()) {
        page.text += aligned(rows);
    }
    for (const auto& [words, command] : advice_for(finding)) {
        if (!diff.explanation) {
            page.command("help", words.empty() ? command : fmt::format("{} {}", words, command));
        }
    }
    page.gap();
}

void add_tables(const Diff& diff, const View& view, Page& page) {
    const bool all = view.verbose || !view.by_case || asks_for_tables(diff);
    for (const Table& table : view.tables) {
        if (all || (table.title == "speed" && view.timings) || table.title == kCpuTable) {
            page.paragraph(table.title + ": " + table.caption);
            page.text += aligned(table.rows);
            page.paragraph(table.legend);
            page.paragraph(table.footer);
            page.text += table.command.empty() ? "" : one_line(table.command) + "\n";
            page.gap();
        }
    }
}

void add_details(const Diff& diff, Page& page) {
    page.line("checked", checked_line(diff));
    for (const CaseGroup& group : case_groups(diff)) {
        if (const JudgedCase& judged = *group.example; judged.outcome != Outcome::skipped) {
            page.line(outcome_word(judged),
                      group.title + (judged.detail.empty() ? "" : ": " + judged.detail),
                      judged.fails ? Ink::bad : Ink::plain);
            if (judged.fails || judged.outcome == Outcome::known) {
                page.command("replay", judged.replay);
            }
        }
    }
    page.lines("n/a", unchecked_lines(gaps_of(diff, Effect::not_applicable)), SIZE_MAX);
}

std::string last_line(const Diff& diff) {
    const auto checked = std::ranges::count_if(
        diff.cases, [](const JudgedCase& judged) { return judged.result.measured(); });
    const std::string bundled = field_of(diff.provenance, "bundled");
    return fmt::format("{}: {} case{} run{}; --verbose has the details", verdict_word(diff),
                       checked, checked == 1 ? " was" : "s were",
                       bundled.empty() ? "" : " on quantgate's bundled llama.cpp " + bundled);
}

}  // namespace

std::string text_report(const Diff& diff, const View& view) {
    const auto most = [&](size_t lines) {
        return view.verbose || diff.baseline_provenance.empty() ? SIZE_MAX : lines;
    };
    const std::vector<Finding> findings = findings_of(diff);
    const Ink ink = diff.passed() ? Ink::good : Ink::bad;
    Page page(view.colour);
    // The card of eval has nothing to say before its table.
    if (!is_card(diff) || field_of(diff.provenance, "suite") != "eval") {
        page.paragraph(summary_of(diff, findings), ink);
    }
    page.paragraph(next_step(diff, findings));
    page.gap();
    page.lines("bisect", bisection_lines(diff), SIZE_MAX);
    page.lines("blocking", diff.obstacles(), most(4));
    page.gap();
    const size_t shown = std::min(findings.size(), view.verbose ? SIZE_MAX : kMostFindings);
    for (const Finding& finding : std::span(findings).first(shown)) {
        add_finding(diff, finding, page);
    }
    if (shown < findings.size()) {
        page.line("",
                  fmt::format("{} more findings; --verbose shows them", findings.size() - shown));
    }
    for (const std::string& line :
         diff.explanation ? explanation_lines(*diff.explanation) : Cells()) {
        page.paragraph(line);
    }
    page.gap();
    add_tables(diff, view, page);
    page.lines("change", change_lines(diff), most(12));
    if (view.verbose) {
        add_details(diff, page);
    }
    page.lines("unchecked",
               view.verbose ? unchecked_lines(gaps_of(diff, Effect::worth_knowing))
                            : unchecked_lines(notable_gaps(diff), true),
               most(4));
    page.lines("note", all_warnings(diff, !view.verbose), most(4));
    page.paragraph(provenance_line(diff, view.verbose || view.signature));
    page.paragraph(view.verbose ? verdict_line(diff) : last_line(diff), ink);
    return page.text;
}

}  // namespace quantgate
