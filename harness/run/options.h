#pragma once

#include <optional>
#include <vector>

#include "base/files.h"

namespace quantgate {

/// The command line's selection. Empty and zero values leave the choice to the suite.
struct Options {
    std::string suite = "quick";
    std::vector<std::string> types;
    std::vector<std::string>
        other_types;  ///< Names that `types` may use though the build lacks them.
    std::vector<std::string> filters;
    fs::path model;
    fs::path corpus;
    fs::path imatrix;
    int context = 0;
    int chunks = 0;
    int threads = 0;
    std::string device = "cpu";
    std::string reference = "independent";
    unsigned timeout = 0;
    bool full = false;
    bool valgrind = false;
    std::optional<int64_t> seed;
    std::optional<double> search_seconds;
};

}  // namespace quantgate
