#include "harness/report/plots.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "harness/report/card.h"
#include "harness/report/svg.h"
#include "model/gguf.h"

namespace quantgate {
namespace {

struct Bar {
    const JudgedCase* judged;
    double low, estimate, high, margin;  // percent
};

/// Nothing where the baseline's KLD is too near 0 for a percentage.
std::optional<Bar> bar_of(const JudgedCase& judged) {
    const LossChange& loss = *judged.change.loss;
    if (loss.kld_before && !(*loss.kld_before > loss.margin)) {
        return std::nullopt;
    }
    const auto percent = [&](double nats) {
        return 100 * (loss.kld_before ? std::max(nats / *loss.kld_before, -1.0) : std::expm1(nats));
    };
    return Bar{&judged, percent(loss.low), percent(loss.estimate), percent(loss.high),
               percent(loss.margin)};
}

/// Tensors outside the layers are in a column of their own, which is -1.
using TensorGrid = std::map<std::string, std::map<int, std::string>>;

std::string error_map(const JudgedCase& judged, std::string title) {
    TensorGrid kinds;
    std::set<double> errors;
    std::map<int, int> columns;
    for (const auto& [name, tensor] : judged.result.tensors) {
        if (const TensorInfo parts{name}; tensor.error > 0) {
            kinds[replace_all(parts.role(), ".weight", "")][parts.layer()] = name;
            columns[parts.layer()];
            errors.insert(tensor.error);
        }
    }
    if (kinds.empty()) {
        return "";
    }
    // Each map has its own scale, but one that does not blow up a difference of a few percent.
    const double darkest = *errors.rbegin();
    const double lightest = std::min(*errors.begin(), darkest / 1.5);
    title += fmt::format(": {:.2g}% to {:.2g}%", 100 * *errors.begin(), 100 * darkest);
    constexpr double kLeft = 110;
    constexpr double kTop = 34;
    constexpr double kRow = 13;
    const double cell = columns.size() > 48 ? 8 : 12;
    Svg svg(std::max(kLeft + cell * static_cast<double>(columns.size()) + 4,
                     6.5 * static_cast<double>(title.size())),
            kTop + kRow * static_cast<double>(kinds.size()), "Each tensor's error");
    svg.text(0, 14, title);
    svg.text(kLeft - 4, kTop - 4, "layer", "end");
    for (int count = 0; auto& [layer, column] : columns) {
        column = count++;
        if (layer >= 0 && layer % (columns.size() > 10 ? 5 : 1) == 0) {
            svg.text(kLeft + cell * (column + 0.5), kTop - 4, std::to_string(layer), "middle");
        }
    }
    for (double y = kTop; const auto& [kind, names] : kinds) {
        svg.text(kLeft - 4, y + 10, kind, "end");
        for (const auto& [layer, name] : names) {
            const TensorRecord& tensor = judged.result.tensors.at(name);
            const TensorRecord& old = judged.before && judged.before->tensors.contains(name)
                                          ? judged.before->tensors.at(name)
                                          : tensor;
            const bool changed = old != tensor;
            svg.box(
                kLeft + cell * columns.at(layer), y, cell - 1, kRow - 1, changed ? "bad" : "calm",
                std::lerp(changed ? 0.3 : 0.08, 1.0,
                          std::log(tensor.error / lightest) / std::log(darkest / lightest)),
                fmt::format("{}, {}: {:.3g}{}", name, tensor.type, tensor.error,
                            changed ? fmt::format(", was {}: {:.3g}", old.type, old.error) : ""));
        }
        y += kRow;
    }
    return svg.finish();
}

}  // namespace

std::string_view style_of(Outcome outcome) {
    return outcome <= Outcome::missing ? "bad" : outcome == Outcome::improved ? "good" : "calm";
}

std::string_view style_of(const Finding& finding) {
    return finding.fails() || finding.direction == Direction::worse ? "bad"
           : finding.direction == Direction::better                 ? "good"
                                                                    : "calm";
}

std::string findings_plot(const std::vector<Finding>& findings, About about) {
    std::vector<std::tuple<std::string, Change, std::string_view>> rows;
    std::vector<double> extent{-1, 1};
    for (const Finding& finding : findings) {
        for (const Fact& fact : finding.facts) {
            if (const std::optional<Change>& change = fact.change;
                change && finding.about == about) {
                rows.emplace_back(
                    (finding.subjects.size() > 1 ? "" : finding.title() + " ") + fact.name, *change,
                    !fact.significant      ? "faint"
                    : change->estimate > 0 ? "bad"
                                           : "good");
                extent.insert(extent.end(), {100 * change->low, 100 * change->high});
            }
        }
    }
    if (rows.empty()) {
        return "";
    }
    const double bottom = 24.0 * static_cast<double>(rows.size()) + 6;
    constexpr double kWidth = 680;
    const Scale x = scale_of(extent, 170, kWidth - 70);
    Svg svg(kWidth, bottom + 36, "The findings' figures with their intervals");
    svg.line(x(0), 0, x(0), bottom, "faint thin");
    for (const double tick : x.ticks()) {
        svg.text(x(tick), bottom + 14, fmt::format("{:+g}%", tick), "middle");
    }
    svg.text((x.from + x.to) / 2, bottom + 30,
             fmt::format("The change in {}. Left is better, and grey is not significant.",
                         about == About::speed ? "time" : "loss"),
             "middle");
    for (double y = 14; const auto& [name, change, style] : rows) {
        svg.text(x.from - 6, y + 4, name, "end");
        svg.line(x(100 * change.low), y, x(100 * change.high), y, style);
        svg.dot(x(100 * change.estimate), y, style, name);
        svg.text(x.to + 6, y + 4, fmt::format("{:+.1f}%", 100 * change.estimate));
        y += 24;
    }
    return svg.finish();
}

std::string change_plot(const Diff& diff) {
    std::vector<Bar> bars;
    int left_out = 0;
    for (const JudgedCase& judged : diff.cases) {
        if (judged.change.loss) {
            const std::optional<Bar> bar = bar_of(judged);
            bars.insert(bars.end(), bar ? 1 : 0, bar.value_or(Bar()));
            left_out += bar ? 0 : 1;
        }
    }
    if (bars.empty()) {
        return "";
    }
    // A far larger rise would flatten the rest.
    constexpr double kMostPercent = 100;
    std::vector<double> extent;
    for (const Bar& bar : bars) {
        for (const double end : {bar.low, bar.high, -bar.margin, bar.margin}) {
            extent.push_back(std::min(end, kMostPercent));
        }
    }
    const auto beyond =
        std::ranges::count_if(bars, [](const Bar& bar) { return bar.high > kMostPercent; });
    const double bottom = 18.0 * static_cast<double>(bars.size()) + 6;
    const Scale x = scale_of(extent, 200, kPlotWidth - 220);
    Svg svg(kPlotWidth, bottom + 36, "Every change with its interval and the margin");
    svg.line(x(0), 0, x(0), bottom, "faint");
    for (const double tick : x.ticks()) {
        svg.text(x(tick), bottom + 14, fmt::format("{:+g}%", tick), "middle");
    }
    svg.text(
        (x.from + x.to) / 2, bottom + 30,
        fmt::format(
            "Right is worse, and the margin is shaded.{}{}",
            beyond == 0 ? "" : fmt::format(" Arrows mark {} that go past the axis.", beyond),
            left_out == 0 ? ""
                          : fmt::format(" Not drawn: {} whose KLD was too near 0 for a percentage.",
                                        left_out)),
        "middle");
    for (double y = 12; const auto& [judged, low, estimate, high, margin] : bars) {
        const CaseId& id = judged->result.id;
        const std::string_view style = style_of(judged->outcome);
        svg.box(x(-margin), y - 9, x(margin) - x(-margin), 18, "rule", 0.6, "the margin");
        svg.text(x.from - 6, y + 4,
                 fmt::format("{}{}/{}", id.subject(), id.setting(), id.within_scope()), "end");
        svg.line(x(low), y, x(high), y, style);
        if (estimate <= x.high) {
            svg.dot(x(estimate), y, style, judged->detail);
        }
        for (const double side :
             high > kMostPercent ? std::vector{-5.0, 5.0} : std::vector<double>()) {
            svg.line(x(high) - 8, y + side, x(high), y, style);
        }
        svg.text(x.to + 6, y + 4, change_cells(judged->change.loss).front());
        y += 18;
    }
    return svg.finish();
}

std::string error_maps(const Diff& diff, const CaseId& scope) {
    std::string maps;
    for (const JudgedCase* judged : scored_cases(diff, scope)) {
        maps += error_map(*judged, file_name(diff, *judged));
    }
    return maps.empty() ? "" : "<div class=maps>" + maps + "</div>\n";
}

}  // namespace quantgate
