#include "harness/judge/joining.h"

#include <algorithm>

#include "base/sha256.h"

namespace quantgate {
namespace {

void move_line(int line, ChangedFile& file, Lines& to) {
    std::erase(file.not_executed, line);
    std::erase(file.not_traced, line);
    for (auto& [why, lines] : file.not_compiled) {
        std::erase(lines, line);
    }
    std::erase_if(file.not_compiled, [](const auto& entry) { return entry.second.empty(); });
    to.insert(std::ranges::lower_bound(to, line), line);
}

}  // namespace

void add_cases(Evidence own, Evidence& all) {
    std::ranges::move(own.cases, std::back_inserter(all.cases));
    std::ranges::sort(all.cases, {},
                      [](const JudgedCase& c) -> const CaseId& { return c.result.id; });
    std::ranges::move(own.unchecked, std::back_inserter(all.unchecked));
    std::ranges::copy_if(
        own.warnings, std::back_inserter(all.warnings),
        [&](const std::string& text) { return std::ranges::count(all.warnings, text) == 0; });
    std::ranges::move(own.local_notes, std::back_inserter(all.local_notes));
    all.protocols.merge(own.protocols);
    all.baseline_protocols.merge(own.baseline_protocols);
}

void add_cpu(const OtherCpu& cpu, Evidence own, Evidence& all) {
    // A selection need not apply on every CPU, as long as it does on one.
    all.grounds = all.grounds == Grounds::none ? own.grounds : all.grounds;
    const std::string mark = "@" + cpu.name;
    for (JudgedCase& judged : own.cases) {
        judged.result.id = judged.result.id.on_cpu(cpu.name);
        judged.explain.clear();
    }
    for (Unchecked& gap : own.unchecked) {
        gap.id == kWholeRun ? gap.why.topic.insert(0, cpu.name + ": ") : gap.id += mark;
    }
    for (std::string& warning : own.warnings) {
        warning.insert(0, std::ranges::count(all.warnings, warning) == 0 ? cpu.name + ": " : "");
    }
    all.signature = sha256(all.signature + mark + own.signature).substr(0, 12);
    all.cpus.push_back(cpu);
    add_cases(std::move(own), all);
}

void add_lines(const std::string& cpu, const std::vector<ChangedFile>& own, SourceChange& all) {
    for (const ChangedFile& traced : own) {
        ChangedFile& file = *std::ranges::find(all.files, traced.path, &ChangedFile::path);
        for (const int line : traced.executed) {
            move_line(line, file, file.executed);
            file.executed_on[cpu].push_back(line);
        }
        for (const int line : traced.not_executed) {
            move_line(line, file, file.not_executed);
        }
    }
}

}  // namespace quantgate
