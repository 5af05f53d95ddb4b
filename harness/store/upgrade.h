#pragma once

// What earlier releases stored is brought to the newest format as it loads. Nothing else knows of
// their formats.

#include "base/table.h"
#include "harness/record/run.h"

namespace quantgate {

/// A suite may still have these switches, which do nothing.
inline constexpr std::array kRetiredSuiteKeys = {"early_stop"};

class Upgrade {
  public:
    /// Takes the rows of run.csv. Throws if the format is of no release up to this one.
    Upgrade(const std::vector<Row>& summary, const fs::path& folder);

    /// For each table, before its rows are understood.
    void table(const std::string& name, std::vector<std::string>& header,
               std::vector<Row>& rows) const;

    /// For what takes the whole run.
    void run(Run& run) const;

    /// Whether a baseline of its format says under which protocol each type was measured.
    [[nodiscard]] bool had_digests() const { return format_ >= 3; }

  private:
    double format_ = 0;
};

}  // namespace quantgate
