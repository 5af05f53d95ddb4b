#include "harness/report/size_plot.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "harness/report/card.h"
#include "harness/report/labels.h"
#include "harness/report/likeness.h"
#include "harness/report/plots.h"
#include "harness/report/report.h"
#include "harness/report/svg.h"

namespace quantgate {
namespace {

constexpr double kHeight = 620;
constexpr double kLine = 16;
constexpr double kLetter = 6.7;  // the width of one, in the labels' monospace font

struct File {
    std::string name;
    std::string_view style;
    double size;
    double kld;
    double error;
};

struct Curves {
    std::string unit;
    std::vector<File> now;
    std::vector<File> before;  ///< Empty unless the baseline's figures differ.
};

/// Unquantized files would squeeze the rest into a corner.
bool is_shown(const Result& result) {
    const double bits = result.scores().bits_per_weight.value_or(0);
    const double kld = result.scores().kld_mean.value_or(0);
    return result.status == Status::ok && bits > 0 && bits < 16 && kld > 0 && std::isfinite(kld) &&
           !result.id.is_variation();
}

Curves curves_of(const Diff& diff, const CaseId& scope) {
    auto cases = scored_cases(diff, scope);
    std::erase_if(cases, [](const JudgedCase* c) { return !is_shown(c->result); });
    const auto all_above = [&](double bytes) {
        const auto above = [&](const Result& result) {
            return result.scores().size_bytes.value_or(0) > bytes;
        };
        return std::ranges::all_of(cases, [&](const JudgedCase* c) {
            return above(c->result) && (!c->before || !is_shown(*c->before) || above(*c->before));
        });
    };
    const bool sized = all_above(0);
    const bool large = sized && is_in_gib(diff, scope);
    const auto file_of = [&](const JudgedCase& judged, const Scores& figures,
                             std::string_view style) {
        return File{
            case_name(judged), style,
            sized ? *figures.size_bytes / (large ? 0x1p30 : 0x1p20) : *figures.bits_per_weight,
            *figures.kld_mean, clustered(figures).kld_mean_error.value_or(0)};
    };
    Curves curves{large ? "file size, GiB" : sized ? "file size, MiB" : "bits per weight"};
    bool moved = false;
    for (const JudgedCase* judged : cases) {
        curves.now.push_back(file_of(*judged, judged->result.scores(), style_of(judged->outcome)));
        if (judged->before && is_shown(*judged->before)) {
            curves.before.push_back(file_of(*judged, judged->before->scores(), "faint"));
            moved |= judged->outcome != Outcome::identical;
        }
    }
    curves.before.resize(moved ? curves.before.size() : 0);
    for (auto* files : {&curves.now, &curves.before}) {
        std::ranges::sort(*files, {}, [](const File& f) { return std::pair{f.size, f.kld}; });
    }
    return curves;
}

class Plot {
  public:
    Plot(Svg& svg, double top, const Curves& curves)
        : svg_(svg), labels_({{kLeft, top + 2 * kLine}, {kPlotWidth, top + kHeight - 3 * kLine}}) {
        std::vector<double> sizes;
        std::vector<double> klds;
        for (const auto* files : {&curves.now, &curves.before}) {
            for (const File& file : *files) {
                sizes.push_back(std::log10(file.size));
                klds.insert(klds.end(), {std::log10(file.kld), std::log10(file.kld - file.error),
                                         std::log10(file.kld + file.error)});
            }
        }
        x_ = scale_of(sizes, kLeft, kPlotWidth - 10);
        y_ = scale_of(klds, top + kHeight - 3 * kLine, top + 2 * kLine);
        draw_axes(curves.unit);
        draw_curve(curves.before, "faint dashed", true);
        draw_curve(curves.now, "calm", false);
        const int unplaced = draw_labels(curves.now);
        svg.text(kLeft, top + 1.5 * kLine,
                 fmt::format("Bars are one standard error. The line joins the files that no "
                             "smaller one beats.{}{}",
                             curves.before.empty() ? "" : " Rings and dashes are the baseline.",
                             unplaced == 0 ? "" : fmt::format(" {} names do not fit.", unplaced)));
    }

  private:
    static constexpr double kLeft = 70;

    [[nodiscard]] Point at(double size, double kld) const {
        return {x_(std::log10(size)), kld > 0 ? y_(std::log10(kld)) : y_.from};
    }

    void draw_axes(const std::string& unit) {
        for (const double tick : log_ticks(y_)) {
            const double y = y_(std::log10(tick));
            svg_.line(x_.from, y, x_.to, y, "rule thin");
            svg_.text(x_.from - 4, y + 4, fmt::format("{:.6g}", tick), "end");
        }
        for (const double tick : log_ticks(x_)) {
            const double x = x_(std::log10(tick));
            svg_.line(x, y_.from, x, y_.to, "rule thin");
            svg_.text(x, y_.from + 14, fmt::format("{:.6g}", tick), "middle");
        }
        svg_.text((x_.from + x_.to) / 2, y_.from + 32, unit, "middle");
        svg_.text(14, (y_.from + y_.to) / 2, "mean KLD; lower is better", "middle", true);
    }

    void draw_curve(const std::vector<File>& files, std::string_view style, bool rings) {
        const File* best = nullptr;
        for (const File& file : files) {
            const Point point = at(file.size, file.kld);
            if (best != nullptr && file.kld < best->kld) {
                const Point last = at(best->size, best->kld);
                svg_.line(last.x, last.y, point.x, point.y, style);
                labels_.avoid_line(last, point);
            }
            best = best == nullptr || file.kld < best->kld ? &file : best;
            const double high = at(file.size, file.kld + file.error).y;
            const double low = at(file.size, file.kld - file.error).y;
            if (file.error > 0) {
                svg_.line(point.x, low, point.x, high, file.style);
                for (const double end : {low, high}) {
                    svg_.line(point.x - 3, end, point.x + 3, end, file.style);
                }
            }
            svg_.dot(point.x, point.y, fmt::format("{}{}", file.style, rings ? " ring" : ""),
                     fmt::format("{}: size {:.4g}, KLD {:.4g}", file.name, file.size, file.kld));
            labels_.avoid({{point.x - 5, std::min(high, point.y - 5)},
                           {point.x + 5, std::max(low, point.y + 5)}});
        }
    }

    /// Returns how many did not fit.
    int draw_labels(const std::vector<File>& files) {
        std::vector<Labels::Wish> wishes;
        std::ranges::transform(files, std::back_inserter(wishes), [&](const File& file) {
            return Labels::Wish{at(file.size, file.kld),
                                kLetter * static_cast<double>(file.name.size()) + 4, 13};
        });
        const auto places = labels_.arrange(wishes);
        for (size_t i = 0; i < files.size(); ++i) {
            if (const auto& place = places[i]) {
                svg_.line(wishes[i].point.x, wishes[i].point.y, place->anchor.x, place->anchor.y,
                          "faint thin");
                svg_.label(place->box.least.x + 2, place->anchor.y + 4, files[i].name);
            }
        }
        return static_cast<int>(std::ranges::count_if(places, std::logical_not()));
    }

    Svg& svg_;
    Labels labels_;
    Scale x_{};
    Scale y_{};
};

}  // namespace

std::string size_plot(const Diff& diff, const CaseId& scope) {
    const Curves curves = curves_of(diff, scope);
    if (curves.now.empty()) {
        return "";
    }
    Svg svg(kPlotWidth, kHeight, "Mean KLD against size");
    const Plot plot(svg, 0, curves);
    return svg.finish();
}

std::string svg_report(const Diff& diff) {
    std::map<CaseId, Curves> models;
    for (const auto& [scope, protocol] : diff.protocols) {
        if (const CaseId plain = scope.in_plain_setting();
            plain == scope || !diff.protocols.contains(plain)) {
            models[scope] = curves_of(diff, scope);
        }
    }
    std::erase_if(models, [](const auto& model) { return model.second.now.empty(); });
    Cells footer(models.empty() ? 1 : 0, "No quantized file has a size and a KLD to plot.");
    footer.push_back(provenance_line(diff));
    // A picture of sound files with no baseline claims no verdict.
    if (!diff.passed() || !gaps_of(diff, Effect::worth_knowing).empty() ||
        !diff.baseline_provenance.empty()) {
        footer.push_back(verdict_line(diff));
    }
    const auto long_ones = std::ranges::count_if(
        models, [&](const auto& model) { return !position_plot(diff, model.first).empty(); });
    Svg svg(kPlotWidth,
            kPositionPlotHeight * static_cast<double>(long_ones) +
                (kHeight + kLine) * static_cast<double>(models.size()) +
                kLine * static_cast<double>(footer.size() + 1),
            "Mean KLD against size");
    double top = kLine;
    for (const auto& [scope, curves] : models) {
        svg.text(70, top + 8,
                 title_of(diff, scope) + ": " + protocol_line(diff.protocols.at(scope)));
        const Plot plot(svg, top, curves);
        top += kHeight + kLine;
        top += draw_positions(diff, scope, svg, top - kLine) ? kPositionPlotHeight : 0;
    }
    for (const std::string& line : footer) {
        svg.text(70, top, line);
        top += kLine;
    }
    return svg.file();
}

}  // namespace quantgate
