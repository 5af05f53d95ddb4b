#pragma once

#include <exception>
#include <functional>
#include <stdexcept>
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

/// A part of the worker does not compile against the build. That is no fault of the build's.
inline const std::string kOtherApi = "other API";

/// The cause where the same call gives another result.
constexpr const char* kNondeterminism = "nondeterminism";

constexpr int kSegmentationFault = 11;

/// The build crashed, hung or gave up in a call.
struct BuildFailure : std::exception {
    explicit BuildFailure(Fault what) : fault(std::move(what)) {}
    [[nodiscard]] const char* what() const noexcept override { return fault.detail.c_str(); }

    Fault fault;
};

/// It ends the whole job, as no check may take it for a finding.
struct OtherApi : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Announces what a check does next, so that a crash or a hang can be placed.
using Announce = std::function<void(std::string_view stage)>;

}  // namespace quantgate
