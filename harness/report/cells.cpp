#include "harness/report/cells.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace quantgate {

std::string shown(double number, const char* format) {
    return std::isnan(number) ? "" : fmt::format(fmt::runtime(format), number);
}

std::string figure(const JudgedCase& judged, const char* name, const char* format, double scale) {
    const std::string now = shown(scale * value(judged.result.figures, name), format);
    const std::string old = judged.before && judged.outcome != Outcome::identical
                                ? shown(scale * value(judged.before->figures, name), format)
                                : "";
    return old.empty() || now.empty() || old == now ? now : old + " → " + now;
}

Cells row_start(const JudgedCase& judged, const Cells& figures) {
    Cells row{case_name(judged), std::string(name_of(judged.outcome))};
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
    const auto count = static_cast<size_t>(value_or(judged.change, "chunks", 0));
    for (Result* result : {&judged.result, &judged.before.value()}) {
        const auto mean = [&](double ChunkRecord::*field) {
            const std::vector<double> values = result->per_chunk(field, count);
            return std::reduce(values.begin(), values.end()) / static_cast<double>(count);
        };
        for (const auto& [name, figure] : {std::pair{"ppl", std::exp(mean(&ChunkRecord::nll))},
                                           {"kld_mean", mean(&ChunkRecord::kld)},
                                           {"same_top", mean(&ChunkRecord::same_top)}}) {
            if (result->figures.contains(name)) {
                result->figures[name] = figure;
            }
        }
    }
    return judged;
}

std::string rate(double per_second) {
    return per_second >= 1e9   ? shown(per_second / 1e9, "{:#.4g} G")
           : per_second >= 1e6 ? shown(per_second / 1e6, "{:#.4g} M")
                               : shown(per_second, "{:.1f}");
}

Metrics speed_of(const Diff& diff, const JudgedCase& judged, const std::string& kind) {
    const JudgedCase* found = diff.find(judged.result.id.timed(kind));
    return found == nullptr ? Metrics() : found->result.figures;
}

}  // namespace quantgate
