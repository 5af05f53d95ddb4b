#include "harness/report/cells.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace quantgate {

std::string shown(Figure number, const char* format, double scale) {
    return number && !std::isnan(*number) ? fmt::format(fmt::runtime(format), scale * *number) : "";
}

std::string with_error(Figure value, Figure its_error, int least_digits, double scale,
                       const char* unit) {
    const double figure = scale * value.value_or(NAN);
    const double error = scale * its_error.value_or(0);
    if (!(std::abs(figure) < 1e6) || !(error >= 1e-7)) {
        return shown(figure, "{:.5g}") + (error > 0 ? shown(error, " ± {:.2g}") : "") +
               (value ? unit : "");
    }
    const int digits = std::max(least_digits, 1 - static_cast<int>(std::floor(std::log10(error))));
    return fmt::format("{0:.{2}f} ± {1:.{2}f}{3}", figure, error, digits, unit);
}

std::string outcome_word(const JudgedCase& judged) {
    return std::string(judged.expected ? "expected" : name_of(judged.outcome));
}

Cells row_start(const JudgedCase& judged, const Cells& figures) {
    Cells row{case_name(judged), outcome_word(judged)};
    row.insert(row.end(), figures.begin(), figures.end());
    return row;
}

void add_table(std::vector<Table>& tables, Table table) {
    for (auto column = std::ssize(table.rows.front()); column-- > 2;) {
        if (std::all_of(table.rows.begin() + 1, table.rows.end(),
                        [&](const Cells& row) { return row[column].empty(); })) {
            std::ranges::for_each(table.rows, [&](Cells& row) { row.erase(row.begin() + column); });
        }
    }
    if (table.rows.size() > 1) {
        tables.push_back(std::move(table));
    }
}

JudgedCase as_paired(JudgedCase judged) {
    const size_t count = judged.change.chunks;
    for (Result* result : {&judged.result, &judged.before.value()}) {
        const auto mean = [&](double ChunkRecord::*field) {
            const std::vector<double> values = result->per_chunk(field, count);
            return std::reduce(values.begin(), values.end()) / static_cast<double>(count);
        };
        auto& scores = result->edit<Scores>();
        for (const auto& [own, paired] : {std::pair{&scores.ppl, std::exp(mean(&ChunkRecord::nll))},
                                          {&scores.kld_mean, mean(&ChunkRecord::kld)},
                                          {&scores.same_top, mean(&ChunkRecord::same_top)}}) {
            *own = *own ? Figure(paired) : Figure();
        }
    }
    return judged;
}

std::string rate(Figure per_second) {
    return per_second >= 1e9   ? shown(per_second, "{:#.4g} G", 1e-9)
           : per_second >= 1e6 ? shown(per_second, "{:#.4g} M", 1e-6)
                               : shown(per_second, "{:.1f}");
}

Rates speed_of(const Diff& diff, const JudgedCase& judged, const std::string& kind) {
    const JudgedCase* found = diff.find(judged.result.id.timed(kind));
    return found == nullptr ? Rates() : found->result.as<Rates>();
}

}  // namespace quantgate
