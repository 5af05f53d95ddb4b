#include "harness/report/likeness.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "harness/report/card.h"
#include "harness/report/cells.h"
#include "harness/report/digest.h"
#include "harness/report/plots.h"

namespace quantgate {
namespace {

using Cases = std::vector<const JudgedCase*>;

struct Column {
    std::string name;
    std::string heading;
    bool is_share = false;
};

const std::vector<Column> kLikenessColumns = {{"bits_per_weight", "bits/weight"},
                                              {"cosine", "mean cosine"},
                                              {"cosine_p01", "1% cosine"},
                                              {"cosine_min", "least cosine"},
                                              {"same_nearest", "same nearest", true},
                                              {"same_neighbours", "same 10 nearest", true},
                                              {"score_gap", "score gap"},
                                              {"same_order", "pairs in order", true},
                                              {"same_best", "same best", true},
                                              {"prompts", "prompts"},
                                              {"tokens_alike", "tokens alike, of 64"},
                                              {"same_text", "same text", true},
                                              {"calls", "tool calls"},
                                              {"same_tool", "same tool", true},
                                              {"valid_call", "valid call", true}};
constexpr std::string_view kPosition = "kld_to_";

/// Of the model and its grid, smallest file first.
Cases cases_with(const Diff& diff, const CaseId& scope, const std::string& part) {
    Cases cases;
    for (const JudgedCase& judged : diff.cases) {
        const Result& result = judged.result;
        const bool own = result.id.scope() == scope
                             ? scope == scope.in_plain_setting() ||
                                   !diff.protocols.contains(scope.in_plain_setting())
                             : result.id.scope().in_plain_setting() == scope;
        if (own && result.kind == Kind::likeness && result.status == Status::ok &&
            result.id.part() == part) {
            cases.push_back(&judged);
        }
    }
    std::ranges::stable_sort(cases, {}, [&](const JudgedCase* c) {
        const JudgedCase* file = diff.find(c->result.id.scope() / c->result.id.name());
        Metrics columns = columns_of((file != nullptr ? file : c)->result.figures);
        return std::tuple(columns["bits_per_weight"], c->result.id.name(), c->result.id.setting());
    });
    return cases;
}

std::string row_name(const Diff& diff, const JudgedCase& judged) {
    const CaseId& id = judged.result.id;
    const std::string file =
        field_of(diff.provenance, fact_name("file", id.scope().in_plain_setting() / id.name()));
    return (file.empty() ? id.name() : file) + replace_all(id.setting(), "+", ", ");
}

std::string cell_of(const Likeness& figures, const Column& column) {
    const auto in = [&](const Metrics& some) {
        return some.contains(column.name) ? Figure(some.at(column.name)) : Figure();
    };
    if (in(figures.others)) {
        return shown(in(figures.others), column.name == "bits_per_weight" ? "{:.2f}" : "{}");
    }
    return with_error(in(figures.loss) ? in(figures.loss) : in(figures.agreement),
                      in(figures.error), 0, column.is_share ? 100 : 1, column.is_share ? "%" : "");
}

/// By the position at which each window ends.
std::map<int, std::string> positions_of(const Cases& cases) {
    std::map<int, std::string> names;
    for (const JudgedCase* judged : cases) {
        for (const auto& [name, kld] : judged->result.as<Likeness>().loss) {
            if (name.starts_with(kPosition)) {
                names[std::atoi(&name[kPosition.size()])] = name;
            }
        }
    }
    return names;
}

std::vector<Cells> rows_of(const Diff& diff, const Cases& cases) {
    std::vector<Column> columns = kLikenessColumns;
    for (const auto& [end, name] : positions_of(cases)) {
        columns.push_back({name, fmt::format("to {}", end)});
    }
    std::vector<Cells> rows{{"file", "outcome"}};
    std::ranges::transform(columns, std::back_inserter(rows[0]), &Column::heading);
    for (const JudgedCase* judged : cases) {
        Cells& row = rows.emplace_back(Cells{
            row_name(diff, *judged), judged->before || judged->fails ? outcome_word(*judged) : ""});
        for (const Column& column : columns) {
            row.push_back(cell_of(judged->result.as<Likeness>(), column));
        }
    }
    while (rows[0].size() > 2 && std::all_of(rows.begin() + 1, rows.end(),
                                             [](const Cells& row) { return row[1].empty(); })) {
        std::ranges::for_each(rows, [](Cells& row) { row.erase(row.begin() + 1); });
    }
    return rows;
}

}  // namespace

std::vector<Table> likeness_tables(const Diff& diff, const CaseId& scope) {
    std::vector<Table> tables;
    for (const auto& [part, caption] :
         {std::pair<std::string, std::string>{"", protocol_line(diff.protocols.at(scope))},
          {"positions", "mean KLD by position"},
          {"greedy", "greedy text against the reference's"}}) {
        Table table{title_of(diff, scope), caption, rows_of(diff, cases_with(diff, scope, part))};
        if (part.empty()) {
            table.legend = "Each figure is against the reference, and ± is one standard error.";
            add_footer(diff, table);
        }
        add_table(tables, table);
    }
    return tables;
}

bool draw_positions(const Diff& diff, const CaseId& scope, Svg& svg, double top) {
    const Cases cases = cases_with(diff, scope, "positions");
    const std::map<int, std::string> positions = positions_of(cases);
    std::vector<double> ends;
    std::vector<double> klds;
    const auto kld_at = [](const JudgedCase* judged, const std::string& name, int side) {
        Likeness figures = judged->result.as<Likeness>();
        return std::log10(
            std::max(figures.loss[name] + side * figures.error[name], figures.loss[name] / 3));
    };
    for (const auto& [end, name] : positions) {
        ends.push_back(std::log2(end));
        for (const JudgedCase* judged : cases) {
            klds.insert(klds.end(), {kld_at(judged, name, -1), kld_at(judged, name, 1)});
        }
    }
    if (std::ranges::none_of(klds, [](double kld) { return std::isfinite(kld); })) {
        return false;
    }
    const Scale x = scale_of(ends, 70, kPlotWidth - 270);
    const Scale y = scale_of(klds, top + kPositionPlotHeight - 48, top + 32);
    svg.text(x.from, top + 20, "Mean KLD by position. Bars are one standard error.");
    for (const double tick : log_ticks(y)) {
        svg.line(x.from, y(std::log10(tick)), x.to, y(std::log10(tick)), "rule thin");
        svg.text(x.from - 4, y(std::log10(tick)) + 4, fmt::format("{:.6g}", tick), "end");
    }
    for (const auto& [end, name] : positions) {
        svg.text(x(std::log2(end)), y.from + 14, std::to_string(end), "middle");
    }
    svg.text((x.from + x.to) / 2, y.from + 32, "position", "middle");
    std::multimap<double, std::string> labels;
    for (const JudgedCase* judged : cases) {
        const std::string style(style_of(judged->outcome));
        std::optional<std::pair<double, double>> last;
        for (const auto& [end, name] : positions) {
            if (!std::isfinite(kld_at(judged, name, 0))) {
                continue;
            }
            const std::pair point{x(std::log2(end)), y(kld_at(judged, name, 0))};
            const auto from = std::exchange(last, point).value_or(point);
            svg.line(from.first, from.second, point.first, point.second,
                     style + (judged->result.id.setting().empty() ? "" : " dashed"));
            svg.line(point.first, y(kld_at(judged, name, -1)), point.first,
                     y(kld_at(judged, name, 1)), style + " thin");
            svg.dot(point.first, point.second, style, row_name(diff, *judged));
        }
        if (last) {
            labels.emplace(last->second, row_name(diff, *judged));
        }
    }
    for (double height = top; const auto& [wanted, name] : labels) {
        height = std::max(wanted, height + 13);
        svg.line(x(ends.back()), wanted, x.to + 6, height, "faint thin");
        svg.text(x.to + 8, height + 4, name);
    }
    return true;
}

std::string position_plot(const Diff& diff, const CaseId& scope) {
    Svg svg(kPlotWidth, kPositionPlotHeight, "Mean KLD by position");
    return draw_positions(diff, scope, svg, 0) ? svg.finish() : "";
}

}  // namespace quantgate
