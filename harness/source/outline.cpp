#include "harness/source/outline.h"

#include <algorithm>
#include <regex>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

constexpr std::string_view kHiddenInQuotes = "{}; \t#";

bool is_word(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

/// Keeps every line end. Within quotes, what would be taken for structure or for spacing becomes a
/// control character of its own.
std::string without_comments(std::string_view text) {
    std::string code;
    for (size_t i = 0; i < text.size();) {
        const std::string_view rest = text.substr(i);
        if (rest.starts_with("//")) {
            i += std::min(rest.find('\n'), rest.size());
        } else if (rest.starts_with("/*")) {
            const std::string_view comment =
                rest.substr(0, std::min(rest.find("*/", 2), rest.size()) + 2);
            code += " " + std::string(std::ranges::count(comment, '\n'), '\n');
            i += comment.size();
        } else if (rest[0] == '"' || (rest[0] == '\'' && (i == 0 || !is_word(text[i - 1])))) {
            size_t end = 1;
            if (rest[0] == '"' && i > 0 && text[i - 1] == 'R') {
                const std::string closing =
                    ")" + std::string(rest.substr(1, rest.find('(') - 1)) + '"';
                end = std::min(rest.find(closing), rest.size()) + closing.size() - 1;
            }
            while (end < rest.size() && rest[end] != rest[0] && rest[end] != '\n') {
                end += rest[end] == '\\' ? 2 : 1;
            }
            for (const char c : rest.substr(0, end + 1)) {
                const size_t special = kHiddenInQuotes.find(c);
                code += special == std::string::npos ? c : static_cast<char>(special + 1);
            }
            i += end + 1;
        } else {
            code += text[i++];
        }
    }
    return code;
}

std::string condition_of(const std::string& directive, const std::string& text) {
    static const std::regex defined(R"(defined\s*\(\s*(\w+)\s*\)|defined\s+(\w+))");
    const std::string plain = std::regex_replace(text.substr(0, 500), defined, "$1$2");
    return (directive == "ifndef" ? "!" : "") +
           fmt::to_string(fmt::join(split(replace_all(plain, "\\", " "), ' '), " "));
}

/// The name that a declaration or a function's head gives.
std::string name_in(std::string_view head) {
    for (size_t end = head.find_first_of("([="); true; end = head.find_first_of("([=", end + 1)) {
        const std::vector<std::string> words = identifiers(head.substr(0, end));
        const bool attribute = !words.empty() && words.back().starts_with("__");
        const bool in_template = std::ranges::count(head.substr(0, end), '<') >
                                 std::ranges::count(head.substr(0, end), '>');
        if (end == std::string::npos || (!attribute && !in_template)) {
            return words.empty() ? "" : words.back();
        }
    }
}

/// Follows braces through a file, and tells when a definition ends.
class Nesting {
  public:
    struct State {
        std::string head;  ///< The definition's text outside its braces.
        int first = 0;     ///< Its first line, or 0 between definitions.
        int depth = 0;     ///< Of braces within it.
        bool function = false;
        bool braced = false;
        std::vector<std::string> scopes;  ///< Namespaces, which are empty here, and classes.
    };

    /// Returns whether the character ends a definition.
    bool take(char c, int line) {
        if (state.depth > 0) {
            state.depth += c == '{' ? 1 : c == '}' ? -1 : 0;
            return state.depth == 0 && state.function;
        }
        if (c == '}') {
            state.scopes.resize(std::max<size_t>(state.scopes.size(), 1) - 1);
            restart();
        } else if (c == '{') {
            open(line);
        } else if (state.first != 0 || (c != ' ' && c != ';')) {
            state.first = state.first == 0 ? line : state.first;
            state.head += c;
            if (c == ')' && state.head.starts_with("layout")) {  // a shader's qualifier
                state.head.clear();
            }
            return c == ';';
        }
        return false;
    }

    /// A field counts as its class.
    Definition finish(int line) {
        const bool field = !state.function && !state.scopes.empty() && !state.scopes.back().empty();
        const std::vector<std::string> words = identifiers(state.head);
        Definition found{field ? state.scopes.back() : name_in(state.head), state.function,
                         state.first, line,
                         state.braced && !state.function && std::ranges::count(words, "enum") > 0 &&
                             !contains(state.head, "=")};
        // What is left of a nameless one is a keyword, which any line may have.
        if (std::ranges::count(split("enum struct union class", ' '), found.name) > 0) {
            found.name.clear();
        }
        restart();
        return found;
    }

    State state;

  private:
    void restart() { state = {.scopes = state.scopes}; }

    void open(int line) {
        const std::vector<std::string> words = identifiers(state.head);
        const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
        const size_t close = state.head.rfind(')');
        const size_t assignment = state.head.rfind('=');
        state.function =
            close != std::string::npos && (assignment == std::string::npos || assignment < close);
        const bool of_class = !state.function && assignment == std::string::npos &&
                              (has("class") || has("struct")) && !has("typedef") && !has("enum");
        if (of_class || has("namespace") || (has("extern") && words.size() == 2)) {
            state.scopes.push_back(of_class ? name_in(state.head.substr(0, state.head.find(" :")))
                                            : "");
            restart();
        } else {
            state.first = state.first == 0 ? line : state.first;
            state.depth = 1;
            state.braced = true;
        }
    }
};

}  // namespace

std::vector<std::string> identifiers(std::string_view code) {
    std::vector<std::string> words;
    for (size_t i = 0; i < code.size(); ++i) {
        const size_t start = i;
        while (i < code.size() && is_word(code[i])) {
            ++i;
        }
        if (i > start && std::isdigit(static_cast<unsigned char>(code[start])) == 0) {
            words.emplace_back(code.substr(start, i - start));
        }
    }
    return words;
}

Outline::Outline(std::string_view text) : lines_(1), regions_(1) {
    for (const std::string& line : lines_of(without_comments(text))) {
        const bool continued =
            !lines_.back().directive.empty() && lines_.back().code.ends_with('\\');
        Line next{std::string(trim(line)), continued ? lines_.back().directive : ""};
        if (const auto words = identifiers(next.code);
            !continued && next.code.starts_with('#') && !words.empty()) {
            next.directive = words.front();
        }
        lines_.push_back(next);
    }
    find_regions();
    find_definitions();
}

void Outline::find_regions() {
    regions_[0] = {.first = 1, .last = size()};
    for (int line = 1, current = 0; line <= size(); ++line) {
        const std::string& word = directive(line);
        const bool starts = code(line).starts_with('#');
        const bool opens = starts && word.starts_with("if");
        const bool turns = starts && word.starts_with("el") && current > 0;
        if (opens || turns) {
            Region next{.parent = opens ? current : regions_[current].parent,
                        .chain = opens ? line : regions_[current].chain,
                        .first = line,
                        .last = size()};
            if (turns) {
                regions_[current].last = line - 1;
                next.earlier = regions_[current].earlier;
                next.earlier.push_back(regions_[current].condition);
            }
            std::string text = code(line).substr(code(line).find(word) + word.size());
            for (int more = line; more < size() && code(more).ends_with('\\');) {
                text += code(++more);
            }
            next.condition = condition_of(word, text);
            current = static_cast<int>(regions_.size());
            regions_.push_back(next);
        }
        lines_[line].region = current;
        if (starts && word == "endif" && current > 0) {
            regions_[current].last = line;
            current = regions_[current].parent;
        }
    }
}

/// A macro within a function is found first, and keeps its lines.
void Outline::define(const Definition& definition) {
    for (int line = definition.first; line <= definition.last; ++line) {
        if (lines_[line].definition < 0) {
            lines_[line].definition = static_cast<int>(definitions_.size());
        }
    }
    definitions_.push_back(definition);
}

void Outline::find_definitions() {
    Nesting nesting;
    std::vector<Nesting::State> at_condition;  // each branch may open the same brace
    for (int line = 1; line <= size(); ++line) {
        const std::string& word = directive(line);
        lines_[line].depth = nesting.state.depth;
        const std::vector<std::string> words = identifiers(code(line));
        const bool table = words.size() > 2 && words[0] == "GGML_TABLE_BEGIN";
        if (table || (word == "define" && words.size() > 1)) {
            const int first = line;
            while (line < size() && (table ? !code(line).starts_with("GGML_TABLE_END")
                                           : code(line).ends_with('\\'))) {
                ++line;
            }
            define({words[table ? 2 : 1], false, first, line});
        } else if (word.empty()) {
            for (const char c : code(line) + " ") {
                if (nesting.take(c, line)) {
                    define(nesting.finish(line));
                }
            }
        } else if (code(line).starts_with('#') && word.starts_with("if")) {
            at_condition.push_back(nesting.state);
        } else if (!at_condition.empty() && word.starts_with("el")) {
            nesting.state = at_condition.back();
        } else if (!at_condition.empty() && word == "endif") {
            at_condition.pop_back();
        }
    }
}

std::string Outline::source(int line) const {
    std::string text = code(line);
    for (char& c : text) {
        c = c > 0 && c <= std::ssize(kHiddenInQuotes) ? kHiddenInQuotes[c - 1] : c;
    }
    return text;
}

const Definition* Outline::definition(int line) const {
    return lines_.at(line).definition < 0 ? nullptr : &definitions_[lines_[line].definition];
}

}  // namespace quantgate
