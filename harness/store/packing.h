#pragma once

// Runs of one series have most of their lines in common. A packed run lists stretches of a pool in
// which each line stands once. The pool lies beside the runs, and its files never change.

#include <list>
#include <unordered_map>

#include "base/files.h"
#include "harness/record/result.h"

namespace quantgate {

/// Stands for all of a packed run's files but run.csv.
inline const std::string kPacked = "packed.csv";

class LinePool {
  public:
    /// That of a folder of runs. It need not exist yet.
    explicit LinePool(const fs::path& runs) : folder_(runs / "shared-lines") {}

    /// Stores the lines that are new, and returns the text of packed.csv.
    std::string pack(const Fields& files);

    /// The files that a packed.csv lists, by their relative paths. Throws if one is not whole.
    [[nodiscard]] Fields unpack(const fs::path& list) const;

  private:
    struct Place {
        const std::pair<std::string, std::string>* segment;  ///< Its name and its bytes.
        size_t offset;
    };

    void read_segments();

    fs::path folder_;
    std::list<std::pair<std::string, std::string>> segments_;
    std::unordered_map<std::string_view, Place> lines_;
};

/// The sha256 of each file that a packed.csv lists.
Fields hashes_in(const fs::path& list);

}  // namespace quantgate
