#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/text.h"
#include "harness/report/digest.h"
#include "harness/report/history_report.h"
#include "harness/report/page.h"
#include "harness/report/report.h"
#include "harness/report/svg.h"

namespace quantgate {
namespace {

constexpr size_t kMostEnded = 5;
constexpr size_t kMostTrends = 4;

std::vector<double> without_gaps(std::vector<double> values) {
    std::erase_if(values, [](double value) { return std::isnan(value); });
    return values;
}

std::string sparkline(std::span<const double> values) {
    constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const Scale scale = scale_of(values, 0, kBars.size() - 0.01);
    std::string text;
    for (const double number : values) {
        text += std::isnan(number) ? "·" : kBars.at(static_cast<size_t>(scale(number)));
    }
    return text;
}

/// The figures that moved most in the last month. Speeds always move, and so do the tiny losses of
/// F16.
Cells trend_lines(const History& history) {
    constexpr double kLeastKld = 1e-5;
    constexpr double kLeastSpread = 0.005;
    std::multimap<double, std::string, std::greater<>> ranked;
    for (const auto& [id, trend] : history.trends) {
        const auto month = std::span(trend.values).last(std::min<size_t>(trend.values.size(), 30));
        const std::vector<double> values = without_gaps({month.begin(), month.end()});
        if (!values.empty() && spread_of(values) > kLeastSpread &&
            std::ranges::max(values) > kLeastKld && id.family() != Family::speed) {
            ranked.emplace(spread_of(values),
                           fmt::format("{} {}, {}: {:.4g} → {:.4g}", sparkline(month), id,
                                       trend.figure, values.front(), values.back()));
        }
    }
    Cells lines;
    for (auto at = ranked.begin(); at != ranked.end() && lines.size() < kMostTrends; ++at) {
        lines.push_back(at->second);
    }
    return lines;
}

/// All that are open, and the latest of the others. A note tells of the rest.
std::vector<const Event*> shown_events(const History& history, Cells& notes) {
    std::vector<const Event*> events = by_urgency(history);
    const size_t most = std::ranges::count_if(history.events, &Event::is_open) + kMostEnded;
    if (events.size() > most) {
        notes.push_back(
            fmt::format("{} earlier events are in --format html", events.size() - most));
        events.resize(most);
    }
    return events;
}

}  // namespace

double spread_of(const std::vector<double>& values) {
    const auto [low, high] = std::ranges::minmax(without_gaps(values));
    return high > 0 ? 1 - low / high : 0;
}

double growth_over(const std::vector<double>& values) {
    const std::vector<double> known = without_gaps(values);
    return known.empty() || known.front() == 0 ? 0 : known.back() / known.front() - 1;
}

std::vector<const Event*> by_urgency(const History& history) {
    std::vector<const Event*> events;
    std::transform(history.events.rbegin(), history.events.rend(), std::back_inserter(events),
                   [](const Event& event) { return &event; });
    std::stable_partition(events.begin(), events.end(), std::mem_fn(&Event::is_open));
    return events;
}

std::string history_summary(const History& history) {
    const auto open = std::ranges::count_if(history.events, &Event::is_open);
    if (open == 0) {
        return history.verdict().passed() ? "No event is open."
                                          : "No event is open, but the newest run has no verdict.";
    }
    const Event& newest = *by_urgency(history).front();
    return fmt::format("{} open. Since {}, {}.",
                       open == 1 ? "One event is" : fmt::format("{} events are", open),
                       newest.began.name, newest.clause);
}

std::string history_verdict(const History& history) {
    Cells counts;
    for (const State state : {State::open, State::fixed, State::accepted}) {
        if (const auto count = std::ranges::count(history.events, state, &Event::state);
            count > 0) {
            counts.push_back(fmt::format("{} {}", count, name_of(state)));
        }
    }
    const std::vector<Night>& nights = history.nights;
    return fmt::format("{}: {} in {}", verdict_word(history.verdict()),
                       counts.empty() ? "no events" : first_few(counts, 3),
                       nights.size() == 1 ? "the one run, " + nights[0].name
                                          : fmt::format("{} runs, {} to {}", nights.size(),
                                                        nights.front().name, nights.back().name));
}

Cells history_notes(const History& history) {
    Cells lines;
    for (const Unchecked& gap : history.obstacles) {
        lines.push_back(gap.why.text());
    }
    std::vector<Unchecked> undecided;
    for (const auto& [id, gap] : history.undecided) {
        undecided.push_back(gap);
    }
    std::ranges::move(unchecked_lines(undecided, true), std::back_inserter(lines));
    lines.insert(lines.end(), history.notes.rbegin(), history.notes.rend());
    return lines;
}

std::vector<Fact> facts_about(const Event& event, bool brief) {
    std::vector<Fact> facts{
        {"began", event.began.name,
         event.since.name.empty()
             ? ""
             : fmt::format("({} {})",
                           event.drift ? "a slow drift since" : "last good:", event.since.name)}};
    if (!event.remark.commit.empty()) {
        facts.push_back({"commit", event.remark.commit.substr(0, 12), event.remark.found});
    } else if (event.has_range()) {
        facts.push_back({"commits",
                         fmt::format("{:.12}..{:.12}", event.since.commit, event.began.commit),
                         event.remark.found});
    }
    if (!event.is_open()) {
        facts.push_back({name_of(event.state), event.ended.name, event.remark.reason});
    }
    if (!brief) {
        std::ranges::copy(event.facts, std::back_inserter(facts));
    }
    return facts;
}

std::string bisect_line(const Night& good, const Night& bad, const std::vector<CaseId>& cases) {
    std::string line =
        fmt::format("quantgate bisect --good {:.12} --bad {:.12}{}", good.commit, bad.commit,
                    bad.suite == "quick" ? "" : " --suite " + shell_word(bad.suite));
    for (const CaseId& id : cases) {
        line += " --filter " + shell_word(id.str());
    }
    return line;
}

Cells commands_for(const Event& event, const std::string& folder) {
    Cells commands;
    if (event.is_open() && event.has_range() && event.remark.found.empty()) {
        commands.push_back(bisect_line(event.since, event.began, event.witnesses) +
                           (event.seed() ? fmt::format(" --seed {}", *event.seed()) : ""));
    }
    if (event.is_open()) {
        commands.push_back(fmt::format("quantgate accept {} --event {} --reason REASON",
                                       shell_word(folder), event.id));
    }
    return commands;
}

std::string event_markdown(const Event& event, const std::string& folder) {
    std::string text =
        fmt::format("**{}** · {}\n", name_of(event.state), markdown_escape(event.title()));
    for (const Fact& fact : facts_about(event)) {
        text += markdown_fact(fact);
    }
    for (const std::string& command : commands_for(event, folder)) {
        text += "- " + markdown_code(command) + "\n";
    }
    return text;
}

std::string history_markdown(const History& history, const std::string& folder) {
    std::string text = fmt::format("**quantgate {}: {}**\n\n", verdict_word(history.verdict()),
                                   markdown_escape(history_summary(history)));
    Cells notes = history_notes(history);
    for (const Event* event : shown_events(history, notes)) {
        text += event_markdown(*event, folder) + "\n";
    }
    text += markdown_escape(history_verdict(history)) + "\n";
    std::ranges::move(trend_lines(history), std::back_inserter(notes));
    for (const std::string& line : notes) {
        text += "- " + markdown_escape(line) + "\n";
    }
    return text;
}

std::string history_text(const History& history, const std::string& folder, bool colour) {
    const Ink ink = history.verdict().passed() ? Ink::good : Ink::bad;
    Page page(colour);
    page.paragraph(history_summary(history), ink);
    page.gap();
    Cells notes = history_notes(history);
    for (const Event* event : shown_events(history, notes)) {
        page.line(name_of(event->state), event->title(), event->is_open() ? Ink::bad : Ink::plain);
        page.facts(facts_about(*event, !event->is_open()));
        for (const std::string& command : commands_for(*event, folder)) {
            page.command("help", command);
        }
        page.gap();
    }
    for (const std::string& line : trend_lines(history)) {
        page.text += one_line(line) + "\n";
    }
    page.lines("note", notes, SIZE_MAX);
    page.paragraph(history_verdict(history), ink);
    return page.text;
}

}  // namespace quantgate
