#pragma once

// Runs are shared and reports are published, so they must not tell a user's folders, hosts or
// tokens. The cache remembers a command line's folders, for replays on the machine that made the
// run.

#include "harness/judge/evidence.h"

namespace quantgate {

enum class Audience {
    terminal,  ///< The home folder is ~.
    programs,  ///< As that, with no variable's value and no runner's argument.
    anyone,    ///< As that, with files by their names alone.
};

class Redactor {
  public:
    /// `arguments` are those of a command line, whose folders and secrets it then knows in any
    /// text.
    Redactor(Audience audience, const std::string& arguments);

    [[nodiscard]] std::string text(std::string text) const;
    [[nodiscard]] std::string command(const std::string& line) const;
    [[nodiscard]] Evidence operator()(Evidence evidence) const;
    [[nodiscard]] Run operator()(Run run) const;

  private:
    [[nodiscard]] std::string without_folders(std::string text) const;
    void clean(std::vector<std::string>& notes) const;
    void clean(Why& why) const;
    void clean(Result& result) const;

    Audience audience_;
    std::string home_;
    std::set<std::string, std::greater<>> folders_;  ///< One comes before those that hold it.
    std::vector<std::string> secrets_;
};

/// The run as it is stored.
Run shareable(Run run);

/// The run's arguments with their paths, if this machine's cache has them.
std::string local_arguments(const Run& run);

/// The command line of a `run` or an `eval` that a reader can repeat.
std::string command_to_repeat(const Run& run);

}  // namespace quantgate
