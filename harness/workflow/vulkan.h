#pragma once

// How `compare` builds and runs a change to the Vulkan backend.

#include "harness/workflow/comparison.h"
#include "harness/workflow/elsewhere.h"

namespace quantgate {

/// Whether --device asks for Vulkan, or the change is to that backend alone and can be built.
bool goes_to_vulkan(const ChangeText& change, const WorkerOptions& worker);

/// For CMake.
std::vector<std::string> vulkan_arguments();

/// The machine's GPU, or else the software driver.
std::string vulkan_device(const TestedBuild& build);

/// All cases would take hours on the software driver. Unless the options are narrowed already, this
/// selects those that the changed files serve, and returns them in words.
std::string narrow_for_lavapipe(const ChangeText& change, const std::vector<Type>& types,
                                MeasureOptions& options);

/// Judges the changed files of Vulkan on each device and path that `first` did not stand for.
void compare_vulkan_paths(const Branch& branch, const Sides& first, SourceChange& change,
                          Evidence& evidence);

/// How to run the lines of a Vulkan file that did not. `command` compares the same revisions.
std::string vulkan_remedy(const ChangedFile& file, const std::string& command);

bool is_of_vulkan(const std::string& path);

}  // namespace quantgate
