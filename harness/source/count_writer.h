#pragma once

#include <string>

namespace quantgate {

/// C source that makes a library with gcov's counters write them however its process ends. Each
/// call gives other code, so that the cache does not answer for that library. `with_runtime` adds
/// what clang's own library would do, which Debian has for no other processor.
std::string count_writer_source(bool with_runtime);

}  // namespace quantgate
