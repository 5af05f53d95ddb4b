#pragma once

#include <ctime>
#include <string>
#include <string_view>

namespace quantgate {

std::string cpu_model();

/// Linux gives an Arm CPU only `numbers`, whose names lscpu knows. It may have several kinds of
/// core.
std::string cpu_named_by(std::string_view lscpu, const std::string& numbers);

/// The instruction sets that the CPU has, between spaces.
std::string cpu_features();

/// The cores and the memory that this process may use, within its cgroup's limits.
int usable_cores();
double memory_bytes();

/// Whether a program's output says that it had too little.
bool tells_of_no_memory(std::string_view output);

/// The time in ISO 8601, in UTC.
std::string timestamp(std::time_t time = std::time(nullptr));

/// If there are `count` cores, this process keeps to the one of that number, and its children may
/// use all. Two processes that take turns then never wait for another core to wake.
void keep_to_core(int number, int count);

/// From now on, this process reuses large blocks instead of faulting them in anew each time.
void keep_freed_memory();

}  // namespace quantgate
