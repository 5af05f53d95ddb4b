#pragma once

// Lays out text for a terminal.

#include <string>
#include <vector>

#include "harness/judge/findings/finding.h"

namespace quantgate {

enum class Ink { plain, bad, good };

/// Labelled lines that fit 100 columns, unless one word is longer.
class Page {
  public:
    explicit Page(bool colour) : colour_(colour) {}

    /// From the left edge.
    void paragraph(const std::string& words, Ink ink = Ink::plain);
    void line(const std::string& label, const std::string& words, Ink ink = Ink::plain);
    /// Up to `most` of them, and a count of the rest.
    void lines(const std::string& label, const std::vector<std::string>& all, size_t most);
    /// With their values in one column.
    void facts(const std::vector<Fact>& all);
    /// A shell can take it as it is wrapped.
    void command(const std::string& label, const std::string& words);
    /// An empty line, unless the page is empty or ends in one.
    void gap();

    std::string text;

  private:
    [[nodiscard]] std::string painted(const std::string& words, Ink ink) const;

    bool colour_;
};

}  // namespace quantgate
