#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/report/cpu_table.h"
#include "harness/report/digest.h"
#include "harness/report/evidence.h"
#include "harness/report/report.h"

namespace quantgate {
namespace {

std::string painted(const std::string& text, Outcome outcome, const View& view) {
    const char* code = outcome <= Outcome::missing    ? "1;31"
                       : outcome == Outcome::improved ? "1;32"
                                                      : "";
    return view.colour && *code != 0 ? fmt::format("\033[{}m{}\033[0m", code, text) : text;
}

}  // namespace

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

/// Lines under a label.
class Page {
  public:
    explicit Page(const View& view) : view_(view) {}

    void line(std::string_view label, const std::string& content,
              Outcome colour = Outcome::changed) {
        text += painted(fmt::format("{:<10}", label), colour, view_) + one_line(content) + "\n";
    }

    /// Up to `most` of them, and a count of the rest.
    void lines(std::string_view label, const Cells& all, size_t most) {
        const size_t shown = all.size() > most ? most - 1 : all.size();
        for (size_t i = 0; i < shown; ++i) {
            line(label, all[i]);
        }
        if (shown < all.size()) {
            line(label, fmt::format("{} more; --verbose shows them", all.size() - shown));
        }
    }

    void finding(const Finding& finding) {
        const JudgedCase& judged = *finding.example;
        line(name_of(judged.outcome),
             fmt::format("{}{}{}", finding.title, judged.detail.empty() ? "" : ": ", judged.detail),
             judged.outcome);
        if (judged.fails || judged.outcome == Outcome::known) {
            line("", "replay: " + judged.replay);
        }
    }

    std::string text;

  private:
    const View& view_;
};

/// How many cases have the outcome, and the one that says most: the largest move in KLD, if any.
std::string summary_of(const Diff& diff, Outcome outcome) {
    const auto size = [](const JudgedCase& c) { return std::abs(c.change.kld_in_margins()); };
    const JudgedCase* example = nullptr;
    size_t count = 0;
    for (const JudgedCase& judged : diff.cases) {
        if (judged.outcome == outcome && !judged.fails) {
            ++count;
            example = example == nullptr || size(judged) > size(*example) ? &judged : example;
        }
    }
    return example == nullptr
               ? ""
               : fmt::format("{}{}: {}",
                             count == 1
                                 ? ""
                                 : fmt::format("{} cases, {} ", count,
                                               size(*example) > 0 ? "most of all" : "such as"),
                             example->result.id, example->detail);
}

void add_failures(const Diff& diff, size_t most, Page& page) {
    size_t count = 0;
    for (const Finding& finding : findings(diff)) {
        if (finding.example->fails && ++count <= most) {
            page.finding(finding);
            if (const std::string& next = finding.example->explain;
                !next.empty() && !diff.explanation) {
                page.line("", "cause:  " + next);
            }
        }
    }
    if (count > most) {
        page.line("", fmt::format("{} more failures; --verbose shows them", count - most));
    }
    for (const std::string& line :
         diff.explanation ? explanation_lines(*diff.explanation) : Cells()) {
        page.text += one_line(line) + "\n";
    }
    page.text += page.text.empty() ? "" : "\n";
}

}  // namespace

std::string text_report(const Diff& diff, const View& view) {
    // Without a baseline, and for users' own files, the tables are what was asked for.
    const std::string suite = field_of(diff.provenance, "suite");
    const bool tables = view.verbose || !view.by_case || diff.baseline_provenance.empty() ||
                        suite == "eval" || suite == "import" || !diff.setting.empty();
    const auto most = [&](size_t lines) {
        return view.verbose || diff.baseline_provenance.empty() ? SIZE_MAX : lines;
    };
    Page page(view);
    add_failures(diff, view.verbose ? SIZE_MAX : 8, page);
    Cells headings;
    for (const Table& table : view.tables) {
        if (tables || table.title == "speed" || table.title == kCpuTable) {
            page.text += one_line(table.title + ": " + table.caption) + "\n" + aligned(table.rows);
            for (const std::string& line : {table.legend, table.footer + " " + table.command}) {
                page.text += trim(line).empty() ? "" : "  " + one_line(line) + "\n";
            }
            page.text += "\n";
        } else if (table.caption != "benchmarks" && table.legend.empty()) {
            headings.push_back(table.title + ": " + table.caption);
        }
    }
    page.lines("bisect", bisection_lines(diff), SIZE_MAX);
    page.lines("change", change_lines(diff), most(12));
    page.line("checked", checked_line(diff));
    page.lines("", headings, 2);
    for (const Finding& finding : view.verbose ? findings(diff) : std::vector<Finding>()) {
        if (!finding.example->fails && finding.example->outcome != Outcome::skipped) {
            page.finding(finding);
        }
    }
    for (const Outcome outcome :
         {Outcome::regressed, Outcome::missing, Outcome::improved, Outcome::changed}) {
        if (const std::string summary = summary_of(diff, outcome);
            !summary.empty() && !view.verbose) {
            page.line(name_of(outcome), summary, outcome);
        }
    }
    page.lines("blocking", diff.obstacles(), most(4));
    page.lines("unchecked", unchecked_lines(gaps_of(diff, Effect::worth_knowing), !view.verbose),
               most(3));
    if (const auto idle = gaps_of(diff, Effect::not_applicable); !idle.empty()) {
        page.lines("n/a",
                   view.verbose ? unchecked_lines(idle)
                                : Cells{fmt::format(
                                      "{} of the cases cannot apply here; --verbose names them",
                                      idle.size())},
                   SIZE_MAX);
    }
    page.lines("note", all_warnings(diff), most(4));
    return page.text + one_line(provenance_line(diff)) + "\n" +
           painted(verdict_line(diff), diff.passed() ? Outcome::improved : Outcome::fault, view) +
           "\n";
}

}  // namespace quantgate
