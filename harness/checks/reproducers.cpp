#include "harness/checks/reproducers.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/command.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/shrink.h"
#include "quant/reproducer.h"

namespace quantgate {
namespace {

/// Valgrind's first complaint, with the top of its stack.
std::string run_valgrind(const TestedBuild& build, const fs::path& source) {
    const std::string binary = (build.scratch().path() / "reproducer").string();
    std::vector<std::string> command{"cc", "-g", source.string(), "-o", binary, "-lm"};
    std::ranges::copy(build.target().build.ggml_flags(), std::back_inserter(command));
    if (const CommandResult compiled = run_program(command); compiled.status != 0) {
        return "the reproducer did not compile: " + one_line(compiled.output.substr(0, 300));
    }
    fmt::print(stderr, "running {} under valgrind\n", source.filename().string());
    command = {"timeout", "3600", "env", "GGML_NO_BACKTRACE=1"};
    for (const auto& [name, value] : build.target().variables) {
        command.push_back(fmt::format("{}={}", name, value));
    }
    command.insert(command.end(),
                   {"valgrind", "-q", "--exit-on-first-error=yes", "--error-exitcode=99", binary});
    const CommandResult result = run_program(command);
    std::vector<std::string> lines;
    for (const std::string& line : split(result.output, '\n')) {
        const size_t text = line.find("== ");  // lines start with ==PID==
        if (line.starts_with("==") && text != std::string::npos && lines.size() < 4) {
            lines.emplace_back(trim(line.substr(text + 3)));
        }
    }
    return lines.empty() ? "it found no memory error" : fmt::to_string(fmt::join(lines, " "));
}

std::vector<Task> shrinking_tasks(const std::vector<Case>& cases, const Run& run) {
    std::set<std::tuple<Family, std::string, std::string>> groups;
    std::vector<Task> tasks;
    for (const Case& planned : cases) {
        const Result& result = run.results.at(planned.task.id);
        if (result.status != Status::fault || (!result.reason.empty() && cases.size() > 1)) {
            continue;
        }
        if (const auto job = shrinking_job(planned.task.job, result);
            job && groups.insert({result.id.family(), result.type, result.cause}).second) {
            tasks.emplace_back(planned.task).job = *job;
        }
    }
    return tasks;
}

}  // namespace

void write_reproducers(Measurement& measurement, bool valgrind) {
    const TestedBuild& build = measurement.build();
    Run& run = measurement.run();
    if (build.target().build.is_ik_llama) {
        return;  // a reproducer is written in llama.cpp's API, and would not compile
    }
    if (build.target().build.cross.big_endian()) {
        return;  // its operands would be little-endian
    }
    const std::vector<Task> tasks = shrinking_tasks(measurement.cases(), run);
    const fs::path folder =
        cache_folder() / "reproducers" / build.target().build.sha256.substr(0, 12);
    build.run(
        tasks, build.target().threads, "shrinking faults", [&](size_t task, const Reply& reply) {
            if (reply.fault) {
                return;  // the build cannot even make the operands; the case's own fault says so
            }
            Result& result = run.results.at(tasks[task].id);
            const auto reproducer = wire::decode<Reproducer>(reply.answer);
            const std::string name = fs::path(reproducer_attachment(result.id)).filename().string();
            const std::string& source = run.attachments[reproducer_attachment(result.id)] =
                reproducer_heading(result.id.str() + ": " + result.cause, name) + reproducer.source;
            fs::create_directories(folder);
            write_file(folder / name, source);
            result.detail += fmt::format("; shrunk to {} in {}", reproducer.summary, name);
            if (valgrind) {
                result.detail += "; valgrind: " + run_valgrind(build, folder / name);
            }
        });
    if (!tasks.empty()) {
        run.local_notes.push_back("C reproducers are in " + folder.string());
    }
}

}  // namespace quantgate
