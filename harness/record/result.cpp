#include "harness/record/result.h"

#include <algorithm>
#include <array>
#include <span>

namespace quantgate {
namespace {

constexpr std::array kCounts = {std::pair{"chunk_budget", &Control::chunk_budget},
                                std::pair{"trial", &Control::trial}};

std::string column_of(Margin margin) {
    return std::string("margin_") + rule_of(margin).name;
}

}  // namespace

Figures no_figures(Kind kind) {
    switch (kind) {
        case Kind::quantizer:
            return QuantizerErrors();
        case Kind::graph:
        case Kind::uses:
            return LogitSums();
        case Kind::kernel:
        case Kind::session:
            return SweepCounts();
        case Kind::score:
        case Kind::reference:
        case Kind::perplexity:
        case Kind::imported:
            return Scores();
        case Kind::paths:
            return PathLosses();
        case Kind::tiny_model:
            return PathGaps();
        case Kind::likeness:
            return Likeness();
        case Kind::benchmark:
            return TaskScores();
        case Kind::speed:
            return Rates();
        case Kind::file:
            return FileSizes();
        default:
            return Counts();
    }
}

void Result::add_fault(int64_t call, const Fault& fault) {
    if (status != Status::fault) {
        fail(fault);
    }
    faults.push_back({call, fault.cause, fault.detail});
}

double Result::margin(Margin which) const {
    return margins.contains(which) ? margins.at(which) : rule_of(which).usual;
}

std::vector<double> Result::per_chunk(double ChunkRecord::*field, size_t count) const {
    std::vector<double> values(count);
    std::ranges::transform(std::span(chunks).first(count), values.begin(), field);
    return values;
}

Metrics columns_of(const Result& result) {
    Metrics columns = columns_of(result.figures);
    for (const auto& [margin, value] : result.margins) {
        columns[column_of(margin)] = value;
    }
    for (const auto& [name, field] : kCounts) {
        if (const std::optional<int64_t>& count = result.control.*field) {
            columns[name] = static_cast<double>(*count);
        }
    }
    if (result.control.lossy) {
        columns["lossy"] = 1;
    }
    if (result.kind == Kind::imported) {
        columns["imported"] = 1;
    }
    return columns;
}

void set_columns(Result& result, Metrics columns) {
    for (const MarginRule& rule : kMarginRules) {
        if (const auto column = columns.extract(column_of(rule.margin))) {
            result.margins[rule.margin] = column.mapped();
        }
    }
    for (const auto& [name, field] : kCounts) {
        if (const auto column = columns.extract(name)) {
            result.control.*field = static_cast<int64_t>(std::clamp(column.mapped(), 0.0, 0x1p53));
        }
    }
    result.control.lossy = columns.erase("lossy") > 0;
    columns.erase("imported");
    result.figures = with_columns(no_figures(result.kind), std::move(columns));
}

}  // namespace quantgate
