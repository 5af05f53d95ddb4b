#pragma once

#include "model/llama_api.h"

namespace quantgate {

/// A landscape, a page of print, a bar chart and a texture. Each is the same on every machine.
std::vector<Image> test_images();

}  // namespace quantgate
