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
    Metrics columns = result.figures;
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

void set_column(Result& result, const std::string& name, double value) {
    const auto* count = std::ranges::find(kCounts, name, [](const auto& c) { return c.first; });
    const auto* rule = !name.starts_with("margin_")
                           ? kMarginRules.end()
                           : std::ranges::find(kMarginRules, name, [](const MarginRule& r) {
                                 return column_of(r.margin);
                             });
    if (count != kCounts.end()) {
        result.control.*count->second = static_cast<int64_t>(std::clamp(value, 0.0, 0x1p53));
    } else if (rule != kMarginRules.end()) {
        result.margins[rule->margin] = value;
    } else if (name == "lossy") {
        result.control.lossy = true;
    } else if (name == "imported") {
        result.kind = Kind::imported;
    } else {
        result.figures[name] = value;
    }
}

}  // namespace quantgate
