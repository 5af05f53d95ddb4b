#pragma once

// What a path in llama.cpp's repository has to do with quantized models.

#include "harness/record/tools.h"

namespace quantgate {

/// Whether it is known to affect nothing that users quantize or run. An unknown path is not.
bool is_unrelated(const std::string& path);

/// Whether llama.cpp's libraries may be built from it. An unknown path counts.
bool is_library_source(const std::string& path);

/// The tools of which it is a part, apart from the libraries.
Tools tools_made_from(const std::string& path);

/// Folders that CMake does not read when it builds the libraries, and perhaps the tools.
std::vector<std::string> unbuilt_folders(bool with_tools);

}  // namespace quantgate
