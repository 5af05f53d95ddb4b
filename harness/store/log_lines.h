#pragma once

// Single lines of llama-perplexity's logs. Only their ASCII counts, and they are read from the
// right, so a prefix from CI or mail and a garbled ± change nothing.

#include <optional>
#include <string>
#include <vector>

namespace quantgate::log_lines {

/// "6.9345", "6,9345" or "nan".
std::optional<double> number_of(std::string_view word);

/// A number, and the one that follows it after any sign.
struct Figure {
    double value = 0;
    std::optional<double> error;
};

/// At the start of the text.
std::optional<Figure> figure_in(std::string_view text);

/// Means up to a chunk, or the share of right answers up to a task.
struct Running {
    double number = 0;
    double ppl = 0;
    double kld = 0;
    double fraction = 0;  ///< Same-top, or accuracy.
};

/// "[1]4.2085,[2]6.0098,"
std::vector<Running> estimates_in(std::string_view line);
std::optional<Running> kld_row_in(std::string_view line);
std::optional<Running> task_row_in(std::string_view line);

/// A closing figure, by quantgate's name and in its unit.
struct Statistic {
    std::string name;
    Figure figure;
};

std::optional<Statistic> statistic_in(std::string_view line);

/// Without colours and carriage returns, and without a last line that may have been cut short.
std::vector<std::string> whole_lines(std::string_view bytes);

}  // namespace quantgate::log_lines
