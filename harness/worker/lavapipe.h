#pragma once

// Mesa's software driver of Vulkan, and the paths that ggml can take on it.

#include <map>
#include <string>
#include <vector>

namespace quantgate {

struct LavapipePath {
    std::string device;   ///< Its name for --device.
    std::string lacks;    ///< The features that it switches off, by ggml's names.
    std::string shaders;  ///< Globs of those that it runs otherwise than the first path does.

    /// For the worker's environment.
    [[nodiscard]] std::map<std::string, std::string> variables() const;
};

/// The first is the usual one.
const std::vector<LavapipePath>& lavapipe_paths();

/// Null for any other device.
const LavapipePath* lavapipe_path(const std::string& device);

}  // namespace quantgate
