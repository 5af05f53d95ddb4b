#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/report/card.h"
#include "harness/report/cpu_table.h"
#include "harness/report/digest.h"
#include "harness/report/evidence.h"
#include "harness/report/report.h"

namespace quantgate {
namespace {

/// GitHub refuses a comment of over 65,536 characters.
constexpr size_t kMostBytes = 64'000;

std::string code(const std::string& text) {
    const std::string fence(std::ranges::count(text, '`') + 1, '`');
    return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", one_line(text));
}

std::string markdown_row(const Cells& row, bool header) {
    const bool loud = row[1] == "regressed" || row[1] == "improved" || row[1] == "new type";
    std::string text;
    for (const std::string& cell : row) {
        const bool moved = row[1] == "changed" && (cell.find("→") != std::string::npos ||
                                                   cell.find("±") != std::string::npos);
        text += fmt::format("| {0}{1}{0} ", (loud || moved) && !cell.empty() ? "**" : "",
                            markdown_escape(cell));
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

void add_change(const Diff& diff, Parts& parts) {
    for (const Cells& lines : {diff.obstacles(), bisection_lines(diff), change_lines(diff)}) {
        for (const std::string& line : lines) {
            parts.open.push_back("- " + markdown_escape(line) + "\n");
        }
    }
}

/// `brief` folds away all but failures and the count of what was checked.
void add_findings(const Diff& diff, bool brief, Parts& parts) {
    for (const Finding& finding : findings(diff)) {
        const JudgedCase& judged = *finding.example;
        ((brief ? judged.fails || judged.expected
                : judged.outcome <= Outcome::changed && !told_by_table(judged))
             ? parts.open
             : parts.folded)
            .push_back(
                fmt::format("- {0}{1}{0} {2}{3}{4}\n{5}", judged.fails ? "**" : "",
                            name_of(judged.outcome), markdown_escape(finding.title),
                            judged.detail.empty() ? "" : ": ", markdown_escape(judged.detail),
                            judged.fails ? "  - replay: " + code(judged.replay) + "\n" : ""));
    }
    for (const std::string& line :
         diff.explanation ? explanation_lines(*diff.explanation) : Cells()) {
        parts.open.push_back(fmt::format("{}- {}\n", line.starts_with(' ') ? "  " : "",
                                         markdown_escape(std::string(trim(line)))));
    }
    parts.open.push_back("- checked: " + markdown_escape(checked_line(diff)) + "\n");
    for (const std::string& line : gap_lines(diff)) {
        (brief ? parts.folded : parts.open).push_back("- " + markdown_escape(line) + "\n");
    }
    for (size_t i = 0; const std::string& warning : all_warnings(diff)) {
        (i++ < diff.warnings.size() ? parts.open : parts.folded)
            .push_back("- note: " + markdown_escape(warning) + "\n");
    }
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
        if (heading.empty() && !table.legend.empty()) {
            part->push_back(fmt::format("\n{}\n", markdown_escape(table.legend)));
        }
        if (heading.empty() && !table.command.empty()) {
            part->push_back(
                fmt::format("{} {}\n", markdown_escape(table.footer), code(table.command)));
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

std::string markdown_report(const Diff& diff, const View& view) {
    Parts parts;
    const bool of_branch = diff.source_change && view.by_case;
    const bool card = is_card(diff) && view.by_case && !diff.explanation;
    const std::string heading = fmt::format("**quantgate {}**\n\n{}\n\n", verdict_line(diff),
                                            markdown_escape(provenance_line(diff)).substr(0, 1000));
    add_change(diff, parts);
    add_findings(diff, of_branch, parts);
    if (card) {
        parts.open.insert(parts.open.begin(), heading);
        parts.folded.insert(parts.folded.begin(), parts.open.begin(), parts.open.end());
        parts.open.clear();
    }
    for (const Table& table : of_branch ? evidence_tables(diff) : std::vector<Table>()) {
        add_rows(table, Folding::none, parts);
    }
    for (const Table& table : view.tables) {
        add_rows(table,
                 table.title == kCpuTable ? Folding::none
                 : of_branch              ? Folding::all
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
    append(parts.open);
    if (!parts.folded.empty()) {
        const size_t unchecked = gaps_of(diff, Effect::worth_knowing).size();
        text += fmt::format(
            "\n<details><summary>{}</summary>\n\n",
            of_branch ? "What is unchecked, and all the figures"
            : card    ? fmt::format("How it was checked{}",
                                 unchecked == 0 ? "" : fmt::format("; {} unchecked", unchecked))
                      : "Unchanged, known and skipped");
        append(parts.folded);
        text += "\n</details>\n";
    }
    return text +
           (left_out > 0
                ? fmt::format(
                      "\n{} more lines do not fit in a comment; the HTML report has them all.\n",
                      left_out)
                : "");
}

}  // namespace quantgate
