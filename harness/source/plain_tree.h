#pragma once

#include "harness/source/git.h"

namespace quantgate {

/// Where submodules' files come from.
enum class Submodules { committed, as_they_lie };

/// The tree with the files that a compiler would see: those of submodules and behind symbolic links
/// stand in their places. An edit of one is then an edit of the tree.
std::string plain_tree(const Git& git, const std::string& tree, Submodules submodules);

}  // namespace quantgate
