#pragma once

// A session as a short program.

#include <string>
#include <vector>

#include "quant/random.h"

namespace quantgate {

/// A session has this many, numbered from 0.
constexpr int kSequences = 3;

/// Any list of steps can be run: one that cannot apply does nothing.
struct Step {
    enum class Verb {
        add,      ///< S N ...: one batch, with N further tokens of each sequence S.
        back,     ///< S N: removes its last N tokens.
        drop,     ///< S: removes all of it.
        keep,     ///< S: removes all the others.
        copy,     ///< S T: T becomes a copy of S.
        shift,    ///< S K N: removes N tokens after the first K, and moves the rest down.
        save,     ///< S
        restore,  ///< S: it becomes what was saved last.
        reload,   ///< Saves all, and restores that in a new context.
    };
    Verb verb = Verb::add;
    std::vector<int> numbers;
};

using Steps = std::vector<Step>;

/// "add 0 40 1 7; save 1"
std::string text_of(const Steps& steps);

/// Undoes that.
Steps steps_of(std::string_view text);

/// A batch follows each shift and copy, as in llama-server.
Steps random_session(Random& random, int context);

/// Every session that lacks a run of the steps, longest first, or has one count halved.
std::vector<Steps> simpler_sessions(const Steps& steps);

}  // namespace quantgate
