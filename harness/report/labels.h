// Finds room for a plot's labels.

#pragma once

#include <optional>
#include <vector>

namespace quantgate {

struct Point {
    double x;
    double y;
};

struct Box {
    Point least;
    Point most;
};

/// Keeps each label off the other labels, the marks and the lines.
class Labels {
  public:
    struct Wish {
        Point point;
        double width;
        double height;
    };

    struct Place {
        Box box;
        Point anchor;  ///< Where a line from the point meets the box.
    };

    explicit Labels(const Box& frame) : frame_(frame) {}

    void avoid(const Box& mark) { marks_.push_back(mark); }
    void avoid_line(Point from, Point to) { lines_.push_back({from, to}); }

    /// A free place near each point, where there is one.
    [[nodiscard]] std::vector<std::optional<Place>> arrange(const std::vector<Wish>& wishes) const;

  private:
    struct Line {
        Point from;
        Point to;
    };

    [[nodiscard]] bool is_free(const Box& box, const Line& leader) const;
    std::optional<Place> take_nearest(const Wish& wish);

    Box frame_;
    std::vector<Box> marks_;
    std::vector<Box> labels_;
    std::vector<Line> lines_;
};

}  // namespace quantgate
