#pragma once

#include <chrono>
#include <string>

namespace quantgate {

/// Progress with an ETA on stderr: one line that rewrites itself on a terminal, and a line every
/// ten seconds in a log. Work that ends within two seconds prints nothing.
class Progress {
  public:
    Progress(std::string title, size_t tasks) : title_(std::move(title)), tasks_(tasks) {}
    ~Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;

    /// `fraction` is the share of the estimated cost that is done.
    void update(size_t finished, double fraction, const std::string& current);

  private:
    using Clock = std::chrono::steady_clock;
    std::string title_;
    size_t tasks_;
    Clock::time_point start_ = Clock::now();
    double next_ = 2;  ///< Seconds after the start.
    bool line_open_ = false;
};

}  // namespace quantgate
