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
    int signal = 0;  ///< That ended the build, by Linux's numbers.
};

/// The causes that are given when the build's process ends.
inline const std::string kCrash = "crash";
inline const std::string kHang = "hang";
inline const std::string kGaveUp = "failure";
inline const std::string kEmulatorCrash = "emulator";

/// The cause where the same call gives another result.
constexpr const char* kNondeterminism = "nondeterminism";

constexpr int kSegmentationFault = 11;

/// The build crashed, hung or gave up in a call.
struct BuildFailure : std::exception {
    explicit BuildFailure(Fault what) : fault(std::move(what)) {}
    [[nodiscard]] const char* what() const noexcept override { return fault.detail.c_str(); }

    Fault fault;
};

/// Announces what a check does next, so that a crash or a hang can be placed.
using Announce = std::function<void(std::string_view stage)>;

}  // namespace quantgate
