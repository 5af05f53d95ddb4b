#pragma once

#include <span>
#include <string>
#include <vector>

namespace quantgate {

/// The arguments, with llama-perplexity's spellings made quantgate's, and for `eval` without its
/// flags that cannot change a figure. Throws on a one-dash flag that neither program shares.
std::vector<std::string> respelled(std::span<char*> arguments);

}  // namespace quantgate
