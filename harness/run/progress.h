#pragma once

#include <chrono>
#include <map>
#include <string>

namespace quantgate {

/// The time that work has left, from each item's expected cost. Each kind of item has a pace of its
/// own, learnt from those that have finished: one build decodes six times as fast as another, and
/// quantizes no faster.
class Estimate {
  public:
    void add(int kind, double cost) { kinds_[kind].left += cost; }
    void finish(int kind, double cost, double seconds);

    /// For one worker, as if no unfinished item had begun.
    [[nodiscard]] double seconds_left() const;

    /// What to add to that for an item that has run so long, and says that it is `done` so far.
    [[nodiscard]] double correction(int kind, double cost, double seconds, double done) const;

  private:
    struct Kind {
        double left = 0;
        // Two seconds at the expected pace keep the first items from swinging it.
        double finished = 2;
        double seconds = 2;
    };

    std::map<int, Kind> kinds_;
};

/// Progress with an ETA on stderr: one line that rewrites itself on a terminal, and ever rarer
/// lines in a log. Work that ends within two seconds prints nothing.
class Progress {
  public:
    Progress(std::string title, size_t tasks) : title_(std::move(title)), tasks_(tasks) {}
    ~Progress();
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;

    void update(size_t finished, double seconds_left, const std::string& current);

  private:
    using Clock = std::chrono::steady_clock;
    std::string title_;
    size_t tasks_;
    Clock::time_point start_ = Clock::now();
    double next_ = 2;  ///< Seconds after the start.
    bool line_open_ = false;
};

}  // namespace quantgate
