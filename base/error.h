#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/ranges.h>

namespace quantgate {

constexpr const char* kOutOfMemory =
    "the machine has run out of memory; free some, or use fewer --threads";

/// Something that prevents a verdict (exit status 2). The message gives the cause and the remedy.
class Error : public std::runtime_error {
  public:
    template <typename... Args>
    explicit Error(fmt::format_string<Args...> format, Args&&... args)
        : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace quantgate
