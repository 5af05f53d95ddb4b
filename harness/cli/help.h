#pragma once

#include <CLI/CLI.hpp>

namespace quantgate {

/// Opens each command's help with examples, and puts its options into groups.
void arrange_help(CLI::App& app);

/// Takes one of the words in any letter case, and names the nearest for any other.
CLI::Validator one_of(const std::vector<std::string>& words);

/// The error, with the nearest command or option if a word was not known.
std::string parse_failure(const CLI::App& app, const CLI::ParseError& error);

}  // namespace quantgate
