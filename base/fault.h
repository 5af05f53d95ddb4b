#pragma once

#include <exception>
#include <functional>
#include <string>
#include <string_view>

namespace quantgate {

/// Misbehaviour of the build under test.
struct Fault {
    std::string cause;  ///< One of a few fixed phrases: faults are grouped and accepted by it.
    std::string detail;
};

/// The build crashed, hung or gave up in a call.
struct BuildFailure : std::exception {
    explicit BuildFailure(Fault what) : fault(std::move(what)) {}
    [[nodiscard]] const char* what() const noexcept override { return fault.detail.c_str(); }

    Fault fault;
};

/// Announces what a check does next, so that a crash or a hang can be placed.
using Announce = std::function<void(std::string_view stage)>;

}  // namespace quantgate
