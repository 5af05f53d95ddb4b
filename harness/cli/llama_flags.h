#pragma once

#include <CLI/CLI.hpp>

#include "harness/config/options.h"

namespace quantgate {

/// Those of llama.cpp's flags that go to the build as they are.
void add_llama_flags(CLI::App& command, DecodeOptions& options);

}  // namespace quantgate
