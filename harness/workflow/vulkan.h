#pragma once

// How `compare` builds and runs a change to the Vulkan backend.

#include "harness/run/tested_build.h"
#include "harness/source/change_text.h"

namespace quantgate {

/// Whether --device asks for Vulkan, or the change is to that backend alone and can be built.
bool goes_to_vulkan(const ChangeText& change, const WorkerOptions& worker);

/// For CMake.
std::vector<std::string> vulkan_arguments();

/// The machine's GPU, or else the software driver.
std::string vulkan_device(const TestedBuild& build);

/// Filters for the cases that the changed files serve, in the types that their lines are for.
std::vector<std::string> vulkan_filters(const ChangeText& change, const std::vector<Type>& types);

/// How to run the lines of a Vulkan file that did not. `command` compares the same revisions.
std::string vulkan_remedy(const ChangedFile& file, const std::string& command);

bool is_of_vulkan(const std::string& path);

}  // namespace quantgate
