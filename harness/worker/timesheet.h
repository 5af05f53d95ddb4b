// How much CPU time goes to the build's code, and how much to quantgate's.

#pragma once

#include <string>

namespace quantgate {

/// Books this process's CPU time to the build for as long as it lives.
class BuildTime {
  public:
    BuildTime();
    ~BuildTime();
    BuildTime(const BuildTime&) = delete;
    BuildTime& operator=(const BuildTime&) = delete;

  private:
    double start_;
};

/// Must come before the first worker starts.
void open_timesheet();

/// The split so far, in words.
std::string timesheet();

}  // namespace quantgate
