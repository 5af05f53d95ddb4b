#pragma once

#include <set>
#include <string>
#include <vector>

namespace quantgate {

/// A branch of a preprocessor condition, or the whole file.
struct Region {
    int parent = -1;
    std::string condition;             ///< Without `defined`; empty for #else.
    std::vector<std::string> earlier;  ///< The conditions of the branches before it.
    int chain = 0;                     ///< The line of its #if.
    int first = 0;
    int last = 0;
};

/// A function, or else a macro, a table, a type or another declaration.
struct Definition {
    std::string name;
    bool function = false;
    int first = 0;
    int last = 0;
    bool enumeration = false;
};

/// As much of a C-like file's structure as it takes to say what a line belongs to. It reads the
/// text as written, so it also serves files that cannot be compiled here. Lines count from 1.
class Outline {
  public:
    explicit Outline(std::string_view text);

    [[nodiscard]] int size() const { return static_cast<int>(lines_.size()) - 1; }
    /// The line without comments and indentation.
    [[nodiscard]] const std::string& code(int line) const { return lines_.at(line).code; }
    /// The same with its quoted text as written, for a compiler.
    [[nodiscard]] std::string source(int line) const;
    /// "if", "elif", "else", "endif", "define" and so on; empty for other lines.
    [[nodiscard]] const std::string& directive(int line) const { return lines_.at(line).directive; }
    /// An index into `regions`. A branch starts at its #if, #elif or #else.
    [[nodiscard]] int region(int line) const { return lines_.at(line).region; }
    /// The braces of its definition that are open where the line starts.
    [[nodiscard]] int depth(int line) const { return lines_.at(line).depth; }
    /// Null for a line outside any.
    [[nodiscard]] const Definition* definition(int line) const;

    [[nodiscard]] const std::vector<Region>& regions() const { return regions_; }
    [[nodiscard]] const std::vector<Definition>& definitions() const { return definitions_; }

  private:
    struct Line {
        std::string code;
        std::string directive;
        int region = 0;
        int definition = -1;
        int depth = 0;
    };

    void find_regions();
    void find_definitions();
    void define(const Definition& definition);

    std::vector<Line> lines_;
    std::vector<Region> regions_;
    std::vector<Definition> definitions_;
};

/// The identifiers in a piece of code, in order.
std::vector<std::string> identifiers(std::string_view code);

}  // namespace quantgate
