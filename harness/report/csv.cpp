#include <set>

#include "base/table.h"
#include "harness/report/digest.h"
#include "harness/report/evidence.h"
#include "harness/report/report.h"

namespace quantgate {

std::string csv_report(const Diff& diff) {
    std::vector<Fields> rows;
    std::set<std::string> figures;
    for (const JudgedCase& judged : diff.cases) {
        Fields& row = rows.emplace_back(Fields{{"id", judged.result.id},
                                               {"type", judged.result.type},
                                               {"outcome", std::string(name_of(judged.outcome))},
                                               {"detail", judged.detail},
                                               {"replay", judged.replay},
                                               {"unchecked", judged.unchecked.text()},
                                               {"warning", judged.result.warning}});
        const auto add = [&](const std::string& prefix, const Metrics& metrics) {
            for (const auto& [name, number] : metrics) {
                row[*figures.insert(prefix + name).first] = fmt::format("{:.12g}", number);
            }
        };
        add("", columns_of(judged.result));
        add("change.", columns_of(judged.change));
        add("before.", judged.before && judged.outcome != Outcome::identical
                           ? columns_of(*judged.before)
                           : Metrics());
        for (const auto& [name, hash] : judged.result.hashes) {
            row[*figures.insert(name + "_sha256").first] = hash;
        }
    }
    std::vector<std::string> columns{"id", "type", "outcome", "detail", "replay"};
    columns.insert(columns.end(), figures.begin(), figures.end());
    columns.insert(columns.end(), {"unchecked", "warning", "notes"});
    Cells notes = diff.obstacles();
    for (const Cells& lines : {bisection_lines(diff), change_lines(diff), all_warnings(diff)}) {
        notes.insert(notes.end(), lines.begin(), lines.end());
    }
    if (!rows.empty()) {  // a row is a case, so what holds for the whole run goes in the first
        rows.front()["notes"] = fmt::to_string(fmt::join(notes, " | "));
    }
    std::string text = csv_line(columns);
    for (Fields& row : rows) {
        std::vector<std::string> cells;
        std::ranges::transform(columns, std::back_inserter(cells),
                               [&](const std::string& name) { return row[name]; });
        text += csv_line(cells);
    }
    return text;
}

}  // namespace quantgate
