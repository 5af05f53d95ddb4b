#include "harness/report/trend_plots.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/findings/causes.h"
#include "harness/report/cells.h"
#include "harness/report/history_report.h"
#include "harness/report/svg.h"

namespace quantgate {
namespace {

/// A case's figures, by run.
using CaseFigures = std::map<CaseId, std::vector<double>>;

bool times_a_type(const CaseId& id) {
    return id.family() == Family::speed && id.part().empty();
}

/// A type's name starts in lower case. Q2_K_S is named for q2_K, but not for the preset Q2_K.
bool is_named_for(const std::string& preset, const std::string& name) {
    return preset == name || preset == kCacheCase + name ||
           (type_name(name) != name && (preset + "_").starts_with(type_name(name) + "_"));
}

std::string curve_name(const CaseId& id) {
    return id.family() == Family::speed
               ? id.subject() + " " + (id.part().empty() ? id.name() : id.part())
               : id.subject() + id.setting() + "/" + id.within_scope();
}

double last_of(const std::vector<double>& values) {
    return *std::find_if(values.rbegin(), values.rend(), [](double v) { return !std::isnan(v); });
}

void mark_events(const History& history, const std::string& preset, const Scale& x, const Scale& y,
                 const EventLinks& links, Svg& svg) {
    // One that began before the first night that is shown starts at the edge.
    const auto place = [&](const Night& night) {
        const auto found = std::ranges::find(history.nights, night.name, &Night::name);
        return x(found == history.nights.end()
                     ? 0
                     : static_cast<double>(found - history.nights.begin()));
    };
    for (const Event& event : history.events) {
        if (touches(event, preset)) {
            const double from = place(event.began);
            const std::string tip =
                fmt::format("{}, {}: {}", event.began.name, name_of(event.state), event.title());
            svg.link(links.to(event), [&] {
                svg.box(from, y.to, (event.is_open() ? x.to : place(event.ended)) - from,
                        y.from - y.to, style_of(event.state), 0.12, tip);
                svg.line(from, y.to, from, y.from, style_of(event.state));
                svg.dot(from, y.to, style_of(event.state), tip);
            });
        }
    }
}

}  // namespace

std::string_view style_of(State state) {
    return state == State::open ? "bad" : state == State::fixed ? "good" : "calm";
}

bool touches(const Event& event, const std::string& preset) {
    return std::ranges::any_of(event.subjects,
                               [&](const auto& type) { return is_named_for(preset, type); }) ||
           std::ranges::any_of(event.losses, [&](const auto& loss) {
               return loss.first.family() == Family::models &&
                      (loss.first.name() == preset || loss.first.name() == kStatic + preset);
           });
}

std::vector<std::string> charted_presets(const History& history) {
    std::vector<std::string> presets;
    for (const bool of_types : {false, true}) {
        for (const auto& [id, trend] : history.trends) {
            if (times_a_type(id) == of_types &&
                std::ranges::none_of(presets, [&, &type = trend.type](const std::string& preset) {
                    return of_types ? is_named_for(preset, type) : preset == type;
                })) {
                presets.push_back(trend.type);
            }
        }
    }
    std::map<std::string, int> ranks;
    for (const std::string& preset : presets) {
        for (const Event& event : history.events) {
            ranks[preset] = std::min(ranks[preset], !touches(event, preset) ? 0
                                                    : event.is_open()       ? -2
                                                                            : -1);
        }
    }
    std::ranges::sort(presets, {},
                      [&](const std::string& preset) { return std::pair(ranks[preset], preset); });
    return presets;
}

std::string trend_plots(const History& history, const std::string& preset,
                        const EventLinks& links) {
    std::array<CaseFigures, 3> charts;
    for (const auto& [id, trend] : history.trends) {
        // Timings are noisy, so one model stands for all.
        const bool crowds = id.family() == Family::speed && !times_a_type(id) &&
                            (!id.part().ends_with("prompt") || !charts[2].empty());
        if (!crowds &&
            (times_a_type(id) ? is_named_for(preset, trend.type) : trend.type == preset)) {
            std::vector<double>& values = charts.at(id.family() == Family::speed ? 2 : 0)[id] =
                trend.values;
            for (double& value : values) {
                value = trend.figure == "accuracy" ? 1 - value : value;
            }
            if (std::ranges::any_of(trend.bits_per_weight, [](double bits) { return bits > 0; })) {
                charts[1][id] = trend.bits_per_weight;
            }
        }
    }
    std::string text;
    for (size_t i = 0; i < charts.size(); ++i) {
        CaseFigures& curves = charts.at(i);
        if (curves.empty()) {
            continue;
        }
        const auto leading = std::ranges::max_element(curves, {}, [](const auto& curve) {
            return std::pair(spread_of(curve.second), !curve.first.is_variation());
        });
        const std::string title =
            fmt::format("{}: {} is at {} ({})", std::array{"Loss", "Bits a weight", "Speed"}.at(i),
                        curve_name(leading->first),
                        i == 2 ? rate(last_of(leading->second)) + "/s"
                               : shown(last_of(leading->second), "{:.4g}"),
                        percent_text(growth_over(leading->second)));
        Fields tips;
        std::vector<double> extent{-1, 1};
        for (auto& [id, values] : curves) {
            const double first = last_of(values) / (1 + growth_over(values));
            tips[id] = fmt::format("{}: {:.5g} to {:.5g}", id, first, last_of(values));
            for (double& value : values) {
                extent.push_back(value = first > 0 ? 100 * (value / first - 1) : 0 * value);
            }
        }
        const Scale y = scale_of(extent, 126, 24);
        const Scale x{0, std::max<double>(1, static_cast<double>(history.nights.size()) - 1), 50,
                      404};
        Svg svg(412, 146, fmt::format("{}. {}", preset, title));
        svg.text(0, 12, title);
        for (const double tick : y.ticks()) {
            svg.line(x.from, y(tick), x.to, y(tick), "rule thin");
            svg.text(x.from - 6, y(tick) + 4, fmt::format("{:g}%", tick), "end");
        }
        svg.text(x.from, 141, history.nights.front().name);
        svg.text(x.to, 141, history.nights.size() > 1 ? history.nights.back().name : "", "end");
        mark_events(history, preset, x, y, links, svg);
        for (const auto& [id, values] : curves) {
            if (id != leading->first) {
                svg.curve(values, x, y, "faint pale", tips[id]);
            }
        }
        svg.curve(leading->second, x, y, "", tips[leading->first]);
        text += svg.finish();
    }
    return "<div class=maps>" + text + "</div>\n";
}

}  // namespace quantgate
