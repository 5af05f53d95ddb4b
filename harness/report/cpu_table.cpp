#include "harness/report/cpu_table.h"

#include "base/text.h"

namespace quantgate {

Table cpu_table(const Diff& diff) {
    std::map<std::string, std::map<std::string, Outcome>> worst;  // by type and CPU
    // A type is skipped only if all its cases are.
    const auto rank = [](Outcome outcome) {
        return std::pair(outcome == Outcome::skipped, outcome);
    };
    for (const JudgedCase& judged : diff.cases) {
        Outcome& own = worst[judged.result.type]
                           .try_emplace(judged.result.id.cpu(), judged.outcome)
                           .first->second;
        own = rank(judged.outcome) < rank(own) ? judged.outcome : own;
    }
    Table table{
        kCpuTable,
        "the worst outcome of each type's cases",
        {{"type", contains(field_of(diff.provenance, "driver"), "vulkan") ? "Vulkan" : "native"}}};
    Cells columns{""};
    for (const OtherCpu& cpu : diff.cpus) {
        table.rows[0].push_back(cpu.name + (cpu.emulated ? ", emulated" : ""));
        columns.push_back(cpu.name);
    }
    for (const auto& [type, outcomes] : worst) {
        if (outcomes.size() > outcomes.count("")) {
            Cells& row = table.rows.emplace_back(1, type);
            for (const std::string& cpu : columns) {
                row.emplace_back(outcomes.contains(cpu) ? name_of(outcomes.at(cpu)) : "not run");
            }
        }
    }
    return table;
}

}  // namespace quantgate
