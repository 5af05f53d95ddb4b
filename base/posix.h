#pragma once

// What Linux and macOS do differently, for the files named *_posix.cpp.

#include <array>
#include <string>

namespace quantgate::posix {

/// These are closed by exec. They are negative if there is none to be had.
int nameless_file();
std::array<int, 2> open_pipe();

/// The path by which another process can open the file, or an empty one.
std::string path_to_share(int file);

/// This process gets the signal when its parent ends.
void end_with_parent(int signal);

/// Call the first before starting the processes that the second is to kill and wait for.
void adopt_descendants();
void kill_descendants();

}  // namespace quantgate::posix
