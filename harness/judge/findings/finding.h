#pragma once

// What a reviewer should know of a verdict: one finding for each cause.

#include "harness/judge/verdict.h"

namespace quantgate {

enum class About { correctness, quality, size, speed };
enum class Direction { worse, better, unresolved };

/// A line of evidence. One without a name is a sentence.
struct Fact {
    std::string name;
    std::string value;
    std::string remark;
    bool significant = false;
    std::optional<Change> change;  ///< As a fraction, where a rise is bad. It is for a plot.

    /// All three parts, in one line.
    [[nodiscard]] std::string text() const;
};

struct Finding {
    About about = About::correctness;
    Direction direction = Direction::worse;
    std::vector<std::string> subjects;  ///< Types, presets, architectures or tools.
    std::string text;                   ///< It holds for each of them.
    std::string clause;                 ///< For the summary, if the text and subjects will not do.
    std::vector<Fact> facts;
    std::vector<const JudgedCase*> cases;  ///< The first shows it best.
    bool may_be_meant = false;             ///< --expect is then the likely next step.
    bool of_a_new_preset = false;

    [[nodiscard]] bool fails() const;
    [[nodiscard]] bool expected() const;
    /// The worst outcome of its failing cases, "expected", "new" or else its direction.
    [[nodiscard]] std::string label() const;
    /// "Q4_K, Q5_K, Q6_K and 2 more"
    [[nodiscard]] std::string title() const;
};

std::string name_of(About about);
std::string name_of(Direction direction);

/// Most important first. Every failing case is in one of them. They point into the diff.
std::vector<Finding> findings_of(const Diff& diff);

/// The verdict and the first findings, in two sentences.
std::string summary_of(const Diff& diff, const std::vector<Finding>& findings);

}  // namespace quantgate
