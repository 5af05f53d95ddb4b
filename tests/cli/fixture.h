#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>
#include <string>

#include "base/files.h"
#include "model/scoring.h"

namespace quantgate {

using testing::HasSubstr;
using testing::Not;

/// The newest llama.cpp, built for this CPU, as an option. Faults are planted in it unless a test
/// needs the tools or the behaviour of another build.
inline const std::string kCurrent = " --build $BUILDS/current";

struct ReportedCase {
    std::string type;
    std::string outcome;
    std::string cause;
    std::string detail;
    std::string replay;
    Metrics metrics;
    Metrics change;
    std::map<std::string, std::string> sha256;
};

struct Finished {
    int status = 0;
    std::string out;
    std::string err;

    // From a JSON report.
    std::string verdict;
    std::string signature;
    std::map<std::string, std::string> unchecked;  ///< Why, by id.
    std::map<std::string, ReportedCase> cases;
    std::map<std::string, std::string> explanation;  ///< Flattened: "/tensors/0/tensor".

    /// The types of the cases that have one of these outcomes.
    [[nodiscard]] std::set<std::string> types(const std::set<std::string>& outcomes = {
                                                  "fault", "regressed", "missing"}) const;
    [[nodiscard]] std::set<std::string> failing() const;
};

/// Drives the real program in a temporary folder.
class Cli : public testing::Test {
  protected:
    /// Runs bash in the folder. `quantgate` is on the PATH, $BUILDS holds the llama.cpp builds, and
    /// $REFERENCE the embedded models. The default build is 9222, and `perplexity` is its
    /// llama-perplexity.
    [[nodiscard]] Finished shell(const std::string& script) const;

    /// Runs quantgate with a JSON report, on a build with the given fault planted in it.
    [[nodiscard]] Finished gate(const std::string& arguments, const std::string& plant = "") const;

    /// Runs commands that must each succeed, and returns its output.
    std::string must(const std::string& script) const;

    /// Makes a folder that is build 9222 with a fault planted in it, for one side of a comparison.
    void make_planted_build(const std::string& folder, const std::string& plant) const;

    [[nodiscard]] fs::path path(const std::string& name) const { return folder_.path() / name; }

    /// Gives this test an empty cache, in its folder, in place of the one that tests share.
    void own_cache() { cache_ = path("cache"); }

  private:
    fs::path cache_ = QUANTGATE_BINARY_DIR "/tests/cache";
    TemporaryFolder folder_{fs::temp_directory_path() / "quantgate test-"};
};

/// The first command that a text report gives under `help`, with its line breaks.
std::string help_in(const std::string& report);

/// Whether scripts/setup --tests has installed it. In CI, its absence also fails the test.
bool installed(const std::string& relative_path);

#define NEEDS(relative_path)       \
    if (!installed(relative_path)) \
    GTEST_SKIP() << (relative_path) << " is missing; run scripts/setup --tests"

}  // namespace quantgate
