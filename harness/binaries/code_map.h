#pragma once

// A library as a hash of each function, and one of all else. None depends on where things lie, so
// an edit of one function leaves the others' as they were.

#include "harness/binaries/binary.h"

namespace quantgate {

struct CodeMap {
    /// Of the data, which any function may reach through a pointer, and of what is exported.
    std::string rest;
    /// By each one's address. A digest covers the function's name and instructions, its constants,
    /// texts, jump tables and catch clauses, and the names of what it calls: those have digests of
    /// their own.
    std::map<uint64_t, uint64_t> functions;
};

/// Of an x86-64 library. Nothing if it is stripped, or has code that no symbol accounts for.
std::optional<CodeMap> map_code(const LibraryLayout& layout);

}  // namespace quantgate
