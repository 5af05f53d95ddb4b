// Escaping, a page's frame, and drawing: what the HTML reports share.

#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace quantgate {

/// Text for an XML or HTML element or attribute: valid UTF-8 without control characters.
std::string xml(std::string_view text);

/// A whole page with its styles, light and dark. It loads nothing and runs nothing.
std::string html_page(const std::string& title, const std::string& body,
                      const std::string& head = "");

/// Maps a range of values onto a range of pixels.
struct Scale {
    double low;
    double high;
    double from;
    double to;

    double operator()(double value) const;
    /// Round values within the range.
    [[nodiscard]] std::vector<double> ticks() const;
};

/// The values' range, with some room at each end. Those that are not finite are left out.
Scale scale_of(std::span<const double> values, double from, double to);

/// Round values on a scale of decimal logarithms.
std::vector<double> log_ticks(const Scale& scale);

constexpr double kPlotWidth = 960;

/// A picture in the making. Its classes are a colour, and "thin", "dashed" or "ring".
class Svg {
  public:
    Svg(double width, double height, const std::string& label);

    void line(double x1, double y1, double x2, double y2, std::string_view style);
    void box(double x, double y, double width, double height, std::string_view style,
             double opacity = 1, const std::string& tip = "");
    void dot(double x, double y, std::string_view style, const std::string& tip);
    void text(double x, double y, const std::string& words, std::string_view anchor = "start",
              bool upright = false);
    /// Value i lies at x(i). NaN leaves a gap.
    void curve(std::span<const double> values, const Scale& x, const Scale& y,
               std::string_view style, const std::string& tip);
    /// Makes a link of what `draw` draws.
    void link(const std::string& address, const std::function<void()>& draw);
    /// Text in a monospace font, so that its width is known.
    void label(double x, double y, const std::string& words);

    /// As a file of its own.
    [[nodiscard]] std::string file() const;

    /// As a part of a page.
    [[nodiscard]] std::string finish() const {
        return "<div class=wide>" + text_ + "</svg></div>\n";
    }

  private:
    std::string text_;
};

}  // namespace quantgate
