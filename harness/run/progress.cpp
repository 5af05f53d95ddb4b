#include "harness/run/progress.h"

#include <unistd.h>

#include <fmt/format.h>

namespace quantgate {

Progress::~Progress() {
    std::fputs(line_open_ ? "\r\033[K" : "", stderr);
}

void Progress::update(size_t finished, double fraction, const std::string& current) {
    const double elapsed = std::chrono::duration<double>(Clock::now() - start_).count();
    if (elapsed < next_) {
        return;
    }
    const auto left = static_cast<int64_t>(fraction > 0 ? elapsed * (1 - fraction) / fraction : 0);
    const std::string line = fmt::format(
        "{}: {}/{} done, ETA {}, {}", title_, finished, tasks_,
        fraction > 0 ? fmt::format("{}:{:02}", left / 60, left % 60) : "unknown", current);
    line_open_ = isatty(STDERR_FILENO) != 0;
    next_ = elapsed + (line_open_ ? 0.25 : 10);
    std::fputs((line_open_ ? "\r\033[K" + line.substr(0, 79) : line + "\n").c_str(), stderr);
}

}  // namespace quantgate
