#pragma once

#include <string>
#include <vector>

namespace quantgate {

struct CommandResult {
    int status = 0;  ///< 127 if the program was not found; 128 + the signal if it was killed.
    std::string output;
    std::string errors;  ///< Standard error, if it is kept apart.
};

enum class Errors { in_output, apart };

/// Runs a program found on PATH, without a shell. On an interrupt, which throws Error, or at the
/// end of this process, it is killed with all that it started.
CommandResult run_program(const std::vector<std::string>& arguments,
                          Errors errors = Errors::in_output, std::string_view input = {});

/// The words as exec takes them. They must outlive the result.
std::vector<char*> c_strings(const std::vector<std::string>& words);

/// Splits a command as a shell would, with quotes and variables, but runs nothing.
std::vector<std::string> command_words(const std::string& command);

}  // namespace quantgate
