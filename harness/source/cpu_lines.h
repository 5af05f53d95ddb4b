#pragma once

#include "harness/binaries/cpus.h"
#include "harness/source/edited_file.h"

namespace quantgate {

/// Those of the file's changed lines that are for some CPUs only, and that this one should compile.
/// It goes by the file's folder and conditions, so it needs none of that CPU's tools.
Lines lines_for(const Cpu& cpu, const EditedFile& file);

/// The type of weights whose dot product or repacked kernel holds the line, or nothing. No other
/// type's cases can run such a line.
std::string sole_type_of(const Outline& outline, int line);

}  // namespace quantgate
