#include <algorithm>

#include <fmt/format.h>

#include "base/sha256.h"
#include "base/text.h"
#include "harness/report/digest.h"
#include "harness/report/history_report.h"
#include "harness/report/report.h"
#include "harness/report/svg.h"
#include "harness/report/trend_plots.h"

namespace quantgate {
namespace {

const std::string kChartsLegend =
    "<p>Each line is one case, as a change from its first run. The one that moved most is named. "
    "Loss is mean KLD, or else perplexity or wrong answers. An event is marked while it is "
    "<span class=bad>open</span>, and until it is <span class=good>fixed</span> or <span "
    "class=calm>accepted</span>.</p>\n";

std::string state_html(const Event& event) {
    return fmt::format("<span class={}>{}</span>", style_of(event.state), name_of(event.state));
}

std::string event_html(const Event& event, const std::string& folder) {
    std::string text = "<ul>";
    for (const Fact& fact : facts_about(event)) {
        text += html_fact(fact);
    }
    text += "</ul>\n";
    for (const std::string& command : commands_for(event, folder)) {
        text += "<code>" + xml(command) + "</code>\n";
    }
    return text;
}

std::string charts_html(const History& history, const std::vector<std::string>& presets,
                        const EventLinks& links) {
    std::string text = presets.empty() ? "" : kChartsLegend;
    for (const std::string& preset : presets) {
        text += fmt::format("<h3>{}</h3>\n{}", xml(preset), trend_plots(history, preset, links));
    }
    return text;
}

/// Without pages of their own, the events come last.
std::string front_page(const History& history, const std::string& folder, bool has_pages) {
    constexpr size_t kMostListed = 5;
    const EventLinks links = has_pages ? EventLinks{"events/", ".html"} : EventLinks{"#"};
    const Diff verdict = history.verdict();
    std::string body =
        fmt::format("<h1 class={}>{}</h1>\n<p>{}.{}</p>\n", verdict.passed() ? "good" : "bad",
                    xml(history_summary(history)), xml(history_verdict(history)),
                    has_pages ? " <a href=feed.xml>Atom feed</a>" : "");
    std::array<std::string, 2> rows;
    std::string sections;
    for (size_t count = 0; const Event* event : by_urgency(history)) {
        const std::string& commit = event->remark.commit;
        rows.at(++count <= kMostListed || event->is_open() ? 0 : 1) += fmt::format(
            "<tr><td>{}<td><a href=\"{}\">{}</a><td>{}<td>{}</tr>\n", state_html(*event),
            links.to(*event), xml(event->title()),
            xml(event->began.name + (event->is_open() ? "" : " to " + event->ended.name)),
            xml(commit.substr(0, 12)));
        sections += fmt::format("<h3 id=\"{}\">{} {}</h3>\n{}", event->id, state_html(*event),
                                xml(event->title()), event_html(*event, folder));
    }
    const auto table = [](const std::string& own) {
        return own.empty() ? "" : "<div class=wide><table>" + own + "</table></div>\n";
    };
    body += table(rows[0]) + html_fold("Earlier events", table(rows[1])) +
            html_fold("Notes", html_items("", history_notes(history))) +
            charts_html(history, charted_presets(history), links);
    return html_page(
        kSiteMark, body + (has_pages ? "" : sections),
        has_pages ? R"(<link rel=alternate type="application/atom+xml" href=feed.xml>)" : "");
}

std::string event_page(const History& history, const Event& event, const std::string& folder,
                       std::vector<std::string> presets) {
    constexpr size_t kMostCharted = 6;
    constexpr size_t kMostCases = 200;
    std::erase_if(presets, [&](const std::string& preset) { return !touches(event, preset); });
    presets.resize(std::min(presets.size(), kMostCharted));
    Cells cases;
    for (auto at = event.losses.begin(); at != event.losses.end() && cases.size() < kMostCases;
         ++at) {
        cases.push_back(fmt::format("{}: {}", at->first, at->second.detail));
    }
    return html_page(kSiteMark + ": " + event.title(),
                     fmt::format("<a href=../index.html>All events</a>\n<h1>{} {}</h1>\n",
                                 state_html(event), xml(event.title())) +
                         event_html(event, folder) + charts_html(history, presets, {"", ".html"}) +
                         html_fold(fmt::format("Failing cases: {}", event.losses.size()),
                                   html_items("", cases)));
}

/// An event has one entry as it begins, and another as it ends.
std::string feed(const History& history) {
    std::multimap<std::string, std::string, std::greater<>> entries;
    for (const Event& event : history.events) {
        for (const State state : std::set{State::open, event.state}) {
            const std::string& date = (state == State::open ? event.began : event.ended).date;
            std::string facts;
            for (const Fact& fact : facts_about(event)) {
                facts += html_fact(fact);
            }
            entries.emplace(
                date,
                fmt::format(
                    "<entry><id>urn:sha256:{}</id><title>{}{}</title><updated>{}</updated>"
                    "<link href=\"events/{}.html\"/><content type=\"html\">{}</content></entry>\n",
                    sha256(event.id + event.began.commit + name_of(state)),
                    state == State::open ? "" : name_of(state) + ": ", xml(event.title()),
                    xml(date), event.id, xml("<ul>" + facts + "</ul>")));
        }
    }
    std::string text = fmt::format(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<feed xmlns=\"http://www.w3.org/2005/Atom\">\n"
        "<id>urn:sha256:{}</id><title>{}</title><updated>{}</updated><author><name>quantgate</"
        "name></author>"
        "<link href=\"index.html\"/>\n",
        sha256(kSiteMark + history.nights.back().suite), kSiteMark,
        xml(history.nights.back().date));
    for (const auto& [date, entry] : entries) {
        text += entry;
    }
    return text + "</feed>\n";
}

}  // namespace

std::string history_html(const History& history, const std::string& folder) {
    return front_page(history, folder, false);
}

Fields history_site(const History& history, const std::string& folder) {
    Fields files{{"index.html", front_page(history, folder, true)}, {"feed.xml", feed(history)}};
    const std::vector<std::string> presets = charted_presets(history);
    for (const Event& event : history.events) {
        files["events/" + event.id + ".html"] = event_page(history, event, folder, presets);
    }
    return files;
}

}  // namespace quantgate
