#include "harness/record/figures.h"

#include <algorithm>

#include "base/text.h"
#include "base/wire.h"

namespace quantgate {
namespace {

/// Calls `each` with every field and its name, or for Metrics what their columns start with.
template <typename Any, typename Each> void each_figure(Any& figures, Each each) {
    std::visit(
        [&](auto& own) {
            static const std::vector<std::string> names = split(own.kFields, ',');
            wire::with_fields(own, [&](auto&... fields) {
                size_t next = 0;
                (each(fields, next < names.size() ? names[next++] : ""), ...);
            });
        },
        figures);
}

std::string prefix_of(const std::string& name) {
    return name.empty() ? "" : name + "_";
}

void put_columns(const Figure& figure, const std::string& name, Metrics& columns) {
    if (figure) {
        columns[name] = *figure;
    }
}

void put_columns(const Metrics& figures, const std::string& name, Metrics& columns) {
    for (const auto& [rest, value] : figures) {
        columns[prefix_of(name) + rest] = value;
    }
}

void take_columns(Figure& figure, const std::string& name, Metrics& columns) {
    if (const auto column = columns.extract(name)) {
        figure = column.mapped();
    }
}

void take_columns(Metrics& figures, const std::string& name, Metrics& columns) {
    std::erase_if(columns, [&, prefix = prefix_of(name)](const auto& column) {
        return column.first.starts_with(prefix) &&
               figures.emplace(column.first.substr(prefix.size()), column.second).second;
    });
}

}  // namespace

Scores clustered(Scores scores) {
    for (const auto& [name, error] : {std::pair{"ppl_chunk_error", &scores.ppl_error},
                                      {"ppl_base_chunk_error", &scores.ppl_base_error},
                                      {"kld_mean_chunk_error", &scores.kld_mean_error},
                                      {"same_top_chunk_error", &scores.same_top_error}}) {
        if (scores.others.contains(name)) {
            *error = std::max(error->value_or(0), scores.others.at(name));
        }
    }
    return scores;
}

Metrics columns_of(const Figures& figures) {
    Metrics columns;
    each_figure(figures, [&](const auto& field, const std::string& name) {
        put_columns(field, name, columns);
    });
    return columns;
}

Figures with_columns(Figures figures, Metrics columns) {
    each_figure(figures,
                [&](auto& field, const std::string& name) { take_columns(field, name, columns); });
    return figures;
}

}  // namespace quantgate
