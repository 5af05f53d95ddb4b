#pragma once

// How much CPU time goes to the build's code, and how much to quantgate's.

#include <string>

namespace quantgate {

/// Must come before the first fork.
void open_timesheet();

void book_build_time(double seconds);

/// The split so far, in words.
std::string timesheet();

}  // namespace quantgate
