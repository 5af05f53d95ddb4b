#pragma once

// The first build takes from the user's own ccache what their build of the checkout left there.

#include <string>
#include <vector>

#include "base/files.h"

namespace quantgate {

/// Has the build tree in `folder` borrow from now on, if the user's ccache holds anything.
void start_borrowing(const fs::path& folder, const fs::path& checkout);

/// Later files are compiled as the borrowed ones were, and are not looked for.
void stop_borrowing(const fs::path& folder);

/// The variables for a build in that tree.
std::vector<std::string> borrowing_variables(const fs::path& folder);

}  // namespace quantgate
