#include "harness/report/plots.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "harness/report/svg.h"

namespace quantgate {

std::string_view style_of(Outcome outcome) {
    return outcome <= Outcome::missing ? "bad" : outcome == Outcome::improved ? "good" : "calm";
}

std::string change_plot(const Diff& diff) {
    struct Bar {
        const JudgedCase* judged;
        double low, estimate, high;
    };
    // Far larger changes are drawn at the edge, or they would flatten the rest.
    constexpr double kMostMargins = 12;
    std::vector<Bar> bars;
    std::vector<double> extent{-1.5, 1.5};
    for (const JudgedCase& judged : diff.cases) {
        const std::string kind = judged.change.contains("kld_margin") ? "kld" : "nll";
        if (const double margin = value(judged.change, kind + "_margin"); margin > 0) {
            const auto in_margins = [&](const char* end) {
                return extent.emplace_back(
                    std::clamp(judged.change.at(kind + end) / margin, -kMostMargins, kMostMargins));
            };
            bars.push_back({&judged, in_margins("_change_low"), in_margins("_change"),
                            in_margins("_change_high")});
        }
    }
    if (bars.empty()) {
        return "";
    }
    const double bottom = 18.0 * static_cast<double>(bars.size()) + 6;
    const Scale x = scale_of(extent, 200, kPlotWidth - 160);
    Svg svg(kPlotWidth, bottom + 36, "Every change with its interval and the margin");
    svg.box(x(-1), 0, x(1) - x(-1), bottom, "rule", 0.6, "the margin");
    svg.line(x(0), 0, x(0), bottom, "faint");
    for (const double tick : x.ticks()) {
        svg.text(x(tick), bottom + 14, fmt::format("{:+g}", tick), "middle");
    }
    svg.text((x.from + x.to) / 2, bottom + 30, "change, in margins (shaded); right is worse",
             "middle");
    for (double y = 12; const auto& [judged, low, estimate, high] : bars) {
        svg.text(x.from - 6, y + 4, judged->result.id.substr(judged->result.id.find('/') + 1),
                 "end");
        svg.line(x(low), y, x(high), y, style_of(judged->outcome));
        svg.dot(x(estimate), y, style_of(judged->outcome), judged->detail);
        svg.text(x.to + 6, y + 4, change_cells(judged->change).front());
        y += 18;
    }
    return svg.finish();
}

std::string error_map(const std::vector<const JudgedCase*>& cases) {
    std::map<std::string, double, decltype(&in_natural_order)> rows(in_natural_order);
    for (const JudgedCase* judged : cases) {
        for (const auto& [name, tensor] : judged->result.tensors) {
            if (tensor.error > 0) {
                rows[name];
            }
        }
    }
    if (rows.empty()) {
        return "";
    }
    constexpr double kLeft = 190;
    constexpr double kTop = 90;
    constexpr double kCell = 20;
    constexpr double kRow = 13;
    Svg svg(kLeft + kCell * static_cast<double>(cases.size()),
            kTop + kRow * static_cast<double>(rows.size()), "Each tensor's error");
    for (double y = kTop; auto& [name, top] : rows) {
        svg.text(kLeft - 4, y + 10, name, "end");
        top = std::exchange(y, y + kRow);
    }
    for (double x = kLeft; const JudgedCase* judged : cases) {
        svg.text(x + 14, kTop - 4, case_name(*judged), "start", true);
        for (const auto& [name, tensor] : judged->result.tensors) {
            if (rows.contains(name)) {
                const bool changed = judged->before && judged->before->tensors.contains(name) &&
                                     judged->before->tensors.at(name) != tensor;
                svg.box(x, rows[name], kCell - 1, kRow - 1, changed ? "bad" : "calm",
                        std::clamp(1 + std::log10(tensor.error) / 3, changed ? 0.3 : 0.04, 1.0),
                        fmt::format("{}: {:.3g}{}", tensor.type, tensor.error,
                                    changed ? fmt::format(", was {}: {:.3g}",
                                                          judged->before->tensors.at(name).type,
                                                          judged->before->tensors.at(name).error)
                                            : ""));
            }
        }
        x += kCell;
    }
    return svg.finish();
}

}  // namespace quantgate
