#include "harness/checks/operations/expression.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>
#include <utility>

#include <fmt/ranges.h>

#include "base/text.h"
#include "quant/random.h"

namespace quantgate {
namespace {

using Argument = protocol::Evaluate::Argument;
using Term = protocol::Evaluate::Term;

constexpr std::string_view kSizeLetters = "NRHB";

std::istringstream words_in(const std::string& text) {
    return std::istringstream(replace_all(replace_all(text, "(", "( "), ")", " ) "));
}

class ExpressionReader {
  public:
    explicit ExpressionReader(const OperandForm& form) : form_(form) {}

    Argument read(std::istream& words, std::string word = "") {
        if (word.empty()) {
            words >> word;
        }
        if (word == "let(") {
            const Argument outer = std::exchange(bound_, read(words));
            Argument body = read(words);
            words >> word;
            bound_ = outer;
            return body;
        }
        if (word == "@") {
            return bound_;
        }
        if (word.ends_with('(')) {
            Term call{word.substr(0, word.size() - 1)};
            while (words >> word && word != ")") {
                call.arguments.push_back(read(words, word));
            }
            return add(std::move(call));
        }
        if (word.starts_with('#')) {
            return {std::stoi(word.substr(1))};
        }
        if (std::islower(word.at(0)) != 0) {
            return operand(word);
        }
        return {.numbers = word == "_" ? std::vector<double>() : numbers_in(word, '/')};
    }

    std::vector<Term> terms;

  private:
    Argument add(Term term) {
        terms.push_back(std::move(term));
        return {static_cast<int>(terms.size()) - 1};
    }

    /// "3", "N" or "2N".
    [[nodiscard]] std::vector<double> numbers_in(const std::string& text, char separator) const {
        std::vector<double> numbers;
        for (const std::string& word : split(text, separator)) {
            const size_t letter = kSizeLetters.find(word.back());
            const bool sized = letter != std::string::npos;
            numbers.push_back((sized && word.size() == 1 ? 1 : std::stod(word)) *
                              (sized ? form_.sizes.at(letter) : 1));
        }
        return numbers;
    }

    /// Whole numbers below the bound, which recur only when all are used up.
    void shuffle_into(std::vector<float>& values, size_t bound) {
        std::vector<float> left;
        for (float& value : values) {
            if (left.empty()) {
                left.resize(std::max<size_t>(bound, 1));
                std::iota(left.begin(), left.end(), 0);
            }
            std::swap(left[random_.next() % left.size()], left.back());
            value = left.back();
            left.pop_back();
        }
    }

    Argument operand(const std::string& word) {
        const char kind = word[0];
        const std::vector<std::string> parts = split(word, ':');
        Term term{.shape = {1, 1, 1, 1}};
        std::ranges::copy(numbers_in(parts.size() > 1 ? parts[1] : "NxRxHxB", 'x'),
                          term.shape.begin());
        const auto [columns, rows, heads, batch] = term.shape;
        term.values.resize(columns * rows * heads * batch);
        for (size_t i = 0; float& value : term.values) {
            value = std::round(32 * random_.bell()) / 32;  // which BF16 holds exactly
            value = kind == 'p' || kind == 'u' ? std::ceil(8 * std::abs(value) + 1) / 32 : value;
            value = kind == 'm' && i++ % columns > 0 && random_.one_in(3) ? -INFINITY : value;
        }
        if (kind == 'i' || kind == 'l' || kind == 'd') {
            shuffle_into(term.values, kind == 'd' ? term.values.size()
                                                  : static_cast<size_t>(
                                                        numbers_in(parts[0].substr(1), '/').at(0)));
        }
        const bool is_free = kind == 'x' || kind == 'p';
        const std::map<char, int> types = {
            {'h', kF16}, {'m', kF16}, {'q', kQ80}, {'i', kI32}, {'l', kI64}};
        term.type = is_free ? form_.type : types.contains(kind) ? types.at(kind) : kF32;
        term.is_variable = is_free && form_.variable;
        const auto strides = [&shape = term.shape](int64_t row) {
            return fmt::format("{} {} {}", 4 * row, 4 * row * shape[1],
                               4 * row * shape[1] * shape[2]);
        };
        std::istringstream layout = words_in(fmt::format(
            fmt::runtime(is_free ? form_.layout : "{0}"), fmt::format("#{}", terms.size()),
            fmt::format("{}", fmt::join(term.shape, " ")), strides(columns + 3), strides(columns),
            term.values.size()));
        add(std::move(term));
        return read(layout);
    }

    const OperandForm& form_;
    Random random_{0};
    Argument bound_;
};

}  // namespace

std::vector<Term> terms_of(const std::string& expression, const OperandForm& operands) {
    ExpressionReader reader(operands);
    std::istringstream words = words_in(expression);
    reader.read(words);
    return std::move(reader.terms);
}

}  // namespace quantgate
