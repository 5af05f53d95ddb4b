#include "harness/report/svg.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace quantgate {
namespace {

constexpr std::string_view kPictureStyle = R"(
:root{color-scheme:light dark;--paper:#fff;--ink:#1c2128;--faint:#59636e;--rule:#d8dee4;--bad:#c4231f;--good:#177236;--calm:#0b62c4}
@media(prefers-color-scheme:dark){:root{--paper:#10141a;--ink:#e4e9ef;--faint:#9aa5b1;--rule:#333b45;--bad:#ff7b72;--good:#56d364;--calm:#6cb2ff}}
.bad{color:var(--bad)}.good{color:var(--good)}.calm{color:var(--calm)}.rule{color:var(--rule)}.faint{color:var(--faint)}
svg{background:var(--paper);font-family:system-ui,sans-serif}line{stroke:currentColor;stroke-width:1.5}circle,rect{fill:currentColor}text{fill:var(--ink);font-size:11px}
.thin{stroke-width:.7}.dashed{stroke-dasharray:4 3}.ring{fill:var(--paper);stroke:currentColor}.label{font-family:monospace;stroke:var(--paper);stroke-width:3;paint-order:stroke}
)";

constexpr std::string_view kPageStyle = R"(
body{background:var(--paper);color:var(--ink);font:15px/1.5 system-ui,sans-serif;max-width:1300px;margin:0 auto;padding:16px}
p,li{overflow-wrap:anywhere}p{color:var(--faint)}li{margin:6px 0}.wide{overflow-x:auto}.maps{display:flex;flex-wrap:wrap;gap:4px 20px}
code{display:block;overflow-wrap:anywhere;font-size:13px;padding:4px 8px;border-left:3px solid var(--rule);user-select:all}
table{border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums;white-space:nowrap}
a{color:var(--calm)}path{fill:none;stroke:currentColor;stroke-width:2;stroke-linecap:round;stroke-linejoin:round}.pale{opacity:.45}
h1{font-size:24px;line-height:1.3}h3{margin:20px 0 0}h3+ul{margin-top:0}summary{cursor:pointer;margin:12px 0}
td,th{padding:2px 10px;border-bottom:1px solid var(--rule);text-align:right}:is(td,th):nth-child(-n+2){text-align:left}
)";

}  // namespace

std::string xml(std::string_view text) {
    std::string plain = one_line(printable(text));
    for (const auto& [sign, entity] : {std::pair{"&", "&amp;"},
                                       {"<", "&lt;"},
                                       {">", "&gt;"},
                                       {"\"", "&quot;"},
                                       {"\uFFFE", ""},
                                       {"\uFFFF", ""}}) {
        plain = replace_all(plain, sign, entity);
    }
    return plain;
}

std::string html_page(const std::string& title, const std::string& body, const std::string& head) {
    return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title>{}<style>{}{}</style></head><body>
{}</body></html>
)",
                       xml(title), head, kPictureStyle, kPageStyle, body);
}

double Scale::operator()(double value) const {
    return std::lerp(from, to, std::clamp((value - low) / (high - low), 0.0, 1.0));
}

std::vector<double> Scale::ticks() const {
    double step = std::pow(10, std::floor(std::log10((high - low) / 3)));
    step *= (high - low) / step > 16 ? 5 : (high - low) / step > 8 ? 2 : 1;
    std::vector<double> values;
    for (double n = std::ceil(low / step); n * step <= high && values.size() < 12; ++n) {
        values.push_back(n * step + 0.0);  // no -0
    }
    return values;
}

std::vector<double> log_ticks(const Scale& scale) {
    const double decades = scale.high - scale.low;
    if (decades < 1) {
        return Scale{std::pow(10, scale.low), std::pow(10, scale.high), 0, 1}.ticks();
    }
    std::vector<double> ticks;
    const int step = 1 + static_cast<int>(decades / 12);
    for (auto power = static_cast<int>(std::floor(scale.low)); power <= scale.high; power += step) {
        for (const double digit : decades < 4 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0}) {
            if (const double at = power + std::log10(digit); at >= scale.low && at <= scale.high) {
                ticks.push_back(digit * std::pow(10, power));
            }
        }
    }
    return ticks;
}

Scale scale_of(std::span<const double> values, double from, double to) {
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (const double value : values) {
        low = std::isfinite(value) ? std::min(low, value) : low;
        high = std::isfinite(value) ? std::max(high, value) : high;
    }
    if (low > high) {
        return {0, 1, from, to};
    }
    const double room = high > low ? 0.06 * (high - low) : low != 0 ? 0.05 * std::abs(low) : 1;
    return {low - room, high + room, from, to};
}

Svg::Svg(double width, double height, const std::string& label)
    : text_(fmt::format(
          R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}" role="img" aria-label="{2}">)",
          width, height, xml(label))) {}

void Svg::line(double x1, double y1, double x2, double y2, std::string_view style) {
    text_ += fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" class="{}"/>)",
                         x1, y1, x2, y2, style);
}

void Svg::box(double x, double y, double width, double height, std::string_view style,
              double opacity, const std::string& tip) {
    text_ += fmt::format(
        R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" class="{}" opacity="{:.2f}"><title>{}</title></rect>)",
        x, y, width, height, style, opacity, xml(tip));
}

void Svg::dot(double x, double y, std::string_view style, const std::string& tip) {
    text_ += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" class="{}"><title>{}</title></circle>)", x, y,
        style, xml(tip));
}

void Svg::text(double x, double y, const std::string& words, std::string_view anchor,
               bool upright) {
    text_ += fmt::format(
        R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}">{}</text>)svg",
        x, y, upright ? -90 : 0, anchor, xml(words));
}

void Svg::curve(std::span<const double> values, const Scale& x, const Scale& y,
                std::string_view style, const std::string& tip) {
    std::string steps;
    for (size_t i = 0; i < values.size(); ++i) {
        const double before = i > 0 ? values[i - 1] : NAN;
        const double after = i + 1 < values.size() ? values[i + 1] : NAN;
        if (!std::isnan(values[i]) && (before != values[i] || after != values[i])) {
            steps += fmt::format("{}{:.1f} {:.1f}{}", std::isnan(before) ? 'M' : 'L',
                                 x(static_cast<double>(i)), y(values[i]),
                                 std::isnan(before) && std::isnan(after) ? "m-1 0h2" : "");
        }
    }
    text_ +=
        fmt::format(R"(<path d="{}" class="{}"><title>{}</title></path>)", steps, style, xml(tip));
}

void Svg::link(const std::string& address, const std::function<void()>& draw) {
    text_ += fmt::format(R"(<a href="{}">)", xml(address));
    draw();
    text_ += "</a>";
}

void Svg::label(double x, double y, const std::string& words) {
    text_ +=
        fmt::format(R"(<text x="{:.1f}" y="{:.1f}" class="label">{}</text>)", x, y, xml(words));
}

std::string Svg::file() const {
    return fmt::format("{}<style>{}</style></svg>\n", text_, kPictureStyle);
}

}  // namespace quantgate
