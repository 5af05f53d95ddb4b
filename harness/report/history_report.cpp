#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "harness/report/plots.h"
#include "harness/report/report.h"
#include "harness/report/svg.h"

namespace quantgate {
namespace {

std::string history_verdict(const History& history) {
    return fmt::format("{}: {} moves in {} runs, {} to {}", history.passed() ? "PASS" : "FAIL",
                       history.moves.size(), history.runs.size(), history.runs.front(),
                       history.runs.back());
}

/// A line for each run, outcome and type, then the notes.
Cells move_lines(const History& history) {
    constexpr int kMostInARun = 40;
    Cells lines;
    std::map<std::string, int> counts;
    std::set<std::string> ranges;
    for (const Move& move : history.moves) {
        if (const int count = ++counts[move.run]; count <= kMostInARun) {
            lines.push_back(
                fmt::format("{}: {} {}{}: {}", move.run, move.id, name_of(move.outcome),
                            move.since.empty()
                                ? ""
                                : (move.drift ? " by slow drift since " : " since ") + move.since,
                            move.detail));
            if (const std::string range = fmt::format("{:.12}..{:.12}", move.good, move.bad);
                !move.bisect.empty() && ranges.insert(range).second) {
                lines.push_back(fmt::format("{}: the cause is in {}; find it with: {}", move.run,
                                            range, move.bisect));
            }
        } else if (count == kMostInARun + 1) {
            lines.push_back(move.run + ": more moved; --format json lists them all");
        }
    }
    for (const std::string& line : unchecked_lines(history.unchecked, true)) {
        lines.push_back("unchecked: " + line);
    }
    lines.insert(lines.end(), history.notes.begin(), history.notes.end());
    return lines;
}

std::string sparkline(const std::vector<double>& values) {
    constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const Scale scale = scale_of(values, 0, kBars.size() - 0.01);
    std::string text;
    for (const double number : std::span(values).last(std::min<size_t>(values.size(), 60))) {
        text += std::isnan(number) ? "·" : kBars.at(static_cast<size_t>(scale(number)));
    }
    return text;
}

std::string trend_plot(const History& history, const CaseId& id, const Trend& trend) {
    const Scale y = scale_of(trend.values, 120, 22);
    const Scale x{0, static_cast<double>(history.runs.size() - 1), 80, 940};
    Svg svg(kPlotWidth, 145, id);
    svg.text(0, 12, id.str() + ": " + trend.figure);
    for (const double tick : y.ticks()) {
        svg.line(x.from, y(tick), x.to, y(tick), "rule");
        svg.text(x.from - 8, y(tick) + 4, fmt::format("{:.5g}", tick), "end");
    }
    svg.text(x.from, 136, history.runs.front());
    svg.text(x.to, 136, history.runs.back(), "end");
    for (size_t i = 0; i < trend.values.size(); ++i) {
        const auto at = static_cast<double>(i);
        if (i > 0 && !std::isnan(trend.values[i - 1] + trend.values[i])) {
            svg.line(x(at - 1), y(trend.values[i - 1]), x(at), y(trend.values[i]), "faint");
        }
        const auto move = std::ranges::find_if(
            history.moves, [&](const Move& m) { return m.id == id && m.run == history.runs[i]; });
        if (!std::isnan(trend.values[i])) {
            svg.dot(x(at), y(trend.values[i]),
                    style_of(move == history.moves.end() ? Outcome::changed : move->outcome),
                    fmt::format("{}: {:.6g}", history.runs[i], trend.values[i]));
        }
    }
    return svg.finish();
}

/// Those whose figure is not the same in every run.
std::map<CaseId, Trend> lively(const History& history) {
    auto trends = history.trends;
    std::erase_if(trends, [](const auto& entry) {
        const std::vector<double>& values = entry.second.values;
        return std::ranges::count(values, values.front()) == std::ssize(values);
    });
    return trends;
}

std::string steady_line(const History& history) {
    return fmt::format("{} of {} figures are the same in every run",
                       history.trends.size() - lively(history).size(), history.trends.size());
}

}  // namespace

std::string history_text(const History& history, bool markdown) {
    Cells lines;
    for (const auto& [id, trend] : lively(history)) {
        lines.push_back(fmt::format("{} {}, {}: {:.5g} → {:.5g}", sparkline(trend.values), id,
                                    trend.figure, trend.values.front(), trend.values.back()));
    }
    lines.push_back(steady_line(history));
    std::ranges::copy(move_lines(history), std::back_inserter(lines));
    lines.push_back(history_verdict(history));
    std::string text;
    for (const std::string& line : lines) {
        text += (markdown ? "- " + markdown_escape(line) : one_line(line)) + "\n";
    }
    return text;
}

std::string history_html(const History& history) {
    std::string body = fmt::format("<h1 class={}>{}</h1>\n<ul>", history.passed() ? "good" : "bad",
                                   xml(history_verdict(history)));
    for (const std::string& line : move_lines(history)) {
        body += "<li>" + xml(line) + "</li>\n";
    }
    body += "</ul>\n<p>" + steady_line(history) + ".</p>\n";
    for (const auto& [id, trend] : lively(history)) {
        body += trend_plot(history, id, trend);
    }
    return html_page("quantgate history", body);
}

}  // namespace quantgate
