#pragma once

// What a path in llama.cpp's repository has to do with quantized models.

#include <string>
#include <vector>

namespace quantgate {

/// Whether it is known to affect nothing that users quantize or run. An unknown path is not.
bool is_unrelated(const std::string& path);

/// Whether llama.cpp's libraries may be built from it. An unknown path counts.
bool is_library_source(const std::string& path);

/// Folders that CMake does not read when it builds the libraries alone.
const std::vector<std::string>& folders_without_libraries();

}  // namespace quantgate
