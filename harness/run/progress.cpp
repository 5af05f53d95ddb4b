#include "harness/run/progress.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/system.h"

namespace quantgate {

void Estimate::finish(int kind, double cost, double seconds) {
    Kind& own = kinds_[kind];
    own = {own.left - cost, own.finished + cost, own.seconds + seconds};
}

double Estimate::seconds_left() const {
    double seconds = 0;
    for (const auto& [kind, own] : kinds_) {
        seconds += own.left * own.seconds / own.finished;
    }
    return seconds;
}

double Estimate::correction(int kind, double cost, double seconds, double done) const {
    const double expected = cost * kinds_.at(kind).seconds / kinds_.at(kind).finished;
    // Once it is a tenth done, its own pace says more than its kind's.
    return (done > 0.1 ? seconds * (1 - done) / done : std::max(0.0, expected - seconds)) -
           expected;
}

Progress::~Progress() {
    std::fputs(line_open_ ? "\r\033[K" : "", stderr);
}

void Progress::update(size_t finished, double seconds_left, const std::string& current) {
    const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
    if (elapsed < next_) {
        return;
    }
    const auto left = static_cast<int64_t>(std::max(seconds_left, 0.0));
    const std::string line = fmt::format("{}: {}/{} done, ETA {}:{:02}, {}", title_, finished,
                                         tasks_, left / 60, left % 60, current);
    line_open_ = is_terminal(stderr);
    next_ = elapsed + (line_open_ ? 0.25 : std::clamp(elapsed, 30.0, 300.0));
    std::fputs((line_open_ ? "\r\033[K" + line.substr(0, 79) : line + "\n").c_str(), stderr);
}

}  // namespace quantgate
