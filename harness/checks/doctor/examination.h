#pragma once

// One prompt on one set-up: as users run it, and again with each operation checked.

#include "harness/checks/doctor/node_watch.h"
#include "model/logits.h"

namespace quantgate {

struct Setup {
    Target target;
    Settings settings;
};

struct Prompt {
    std::string name;  ///< "English", or a file's.
    std::vector<Token> tokens;
};

/// What went wrong.
struct Trouble {
    enum class Kind {
        loading,
        operation,   ///< One gives wrong results, or crashes.
        together,    ///< Each is right when they are computed one at a time.
        not_finite,  ///< Each is right, and yet the logits are not finite.
        unlike_cpu,
    };
    Kind kind;
    std::optional<WrongNode> node;
    std::string detail;  ///< The build's last words, or how far the logits are off.
};

struct Examination {
    std::optional<Trouble> trouble;
    Logits logits;  ///< Of the prompt's last tokens.
    std::string continuation;
    int64_t checked = 0;
    std::set<std::string> unchecked;
};

/// The last tokens of a prompt are decoded one by one.
constexpr int kSteps = 8;

/// The median KLD of the batch's rows or of the steps', whichever is greater. A few tokens may go
/// to other experts by rounding alone.
double distance(const Logits& reference, const Logits& logits);

/// Rounding alone stays well below this distance.
constexpr double kWrongDistance = 0.1;

class Examiner {
  public:
    /// `cpu` serves for decoding blocks and for references, and holds no model.
    Examiner(const Gguf& file, const Capabilities& build, Worker& cpu)
        : file_(file), cpu_(cpu), reader_(file, cpu, build) {}

    /// `on_cpu` has the CPU's logits, unless it is null. `locates` seeks the operation that goes
    /// wrong only together with others, which takes a dozen more passes.
    [[nodiscard]] Examination examine(const Setup& setup, const Prompt& prompt,
                                      const Logits* on_cpu, bool locates) const;

    /// Only as users run it. Throws BuildFailure.
    [[nodiscard]] Logits logits_of(const Setup& setup, const Prompt& prompt) const;

    [[nodiscard]] const NodeReader& reader() const { return reader_; }

  private:
    const Gguf& file_;
    Worker& cpu_;
    NodeReader reader_;
};

}  // namespace quantgate
