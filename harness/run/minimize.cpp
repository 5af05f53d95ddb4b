#include "harness/run/minimize.h"

#include <algorithm>
#include <chrono>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/build/compile.h"
#include "harness/build/folders.h"
#include "harness/run/codec.h"
#include "quant/kernel_check.h"
#include "quant/quantizer_check.h"
#include "quant/reproducer.h"
#include "quant/shrink.h"

namespace quantgate {
namespace {

/// Tells whether a check ends in the wanted fault. After a while it says no, which ends shrinking.
class Oracle {
  public:
    Oracle(Worker& worker, std::string cause) : worker_(worker), cause_(std::move(cause)) {}

    bool operator()(const std::function<std::optional<Fault>()>& check) const {
        if (cause_ == "hang" || std::chrono::steady_clock::now() > deadline_) {
            return false;
        }
        const Isolated attempt =
            isolate(worker_.pulse(), [&] { return check().value_or(Fault()).cause; });
        return (attempt.fault ? attempt.fault->cause : attempt.payload) == cause_;
    }

  private:
    Worker& worker_;
    std::string cause_;
    std::chrono::steady_clock::time_point deadline_ =
        std::chrono::steady_clock::now() + std::chrono::seconds(10);
};

std::string program(const std::string& data, const char* skeleton) {
    return data + read_file(resource_folder() / "quant/reproducer" / skeleton);
}

/// Valgrind's first complaint, with the top of its stack.
std::string run_valgrind(const Build& build, const fs::path& source) {
    const Scratch scratch;
    const std::string binary = scratch.path() / "reproducer";
    std::vector<std::string> command{"cc", "-g", source, "-o", binary, "-lm"};
    std::ranges::copy(build.ggml_flags(), std::back_inserter(command));
    if (const CommandResult compiled = run_program(command); compiled.status != 0) {
        return "the reproducer did not compile: " + one_line(compiled.output.substr(0, 300));
    }
    fmt::print(stderr, "running {} under valgrind\n", source.filename().string());
    const CommandResult result =
        run_program({"timeout", "3600", "env", "GGML_NO_BACKTRACE=1", "valgrind", "-q",
                     "--exit-on-first-error=yes", "--error-exitcode=99", binary});
    std::vector<std::string> lines;
    for (const std::string& line : split(result.output, '\n')) {
        const size_t text = line.find("== ");  // lines start with ==PID==
        if (line.starts_with("==") && text != std::string::npos && lines.size() < 4) {
            lines.emplace_back(trim(line.substr(text + 3)));
        }
    }
    return lines.empty() ? "it found no memory error" : fmt::to_string(fmt::join(lines, " "));
}

}  // namespace

Reproducer minimize(Worker& worker, const Type& type, const QuantizerInput& input,
                    const std::string& cause) {
    const Oracle fails(worker, cause);
    const QuantizerInput least = shrink(input, type, [&](const QuantizerInput& candidate) {
        return fails([&] {
            return check_quantizer(worker.ggml(), type, candidate, worker.announcer()).fault;
        });
    });
    return {fmt::format("{} x {} values, {} of them not zero, {} importance", least.rows(),
                        least.columns,
                        std::ranges::count_if(least.values, [](float v) { return v != 0; }),
                        least.importance.empty() ? "without" : "with"),
            program(reproducer_data(type, least), "quantizer.c.in")};
}

Reproducer minimize(Worker& worker, const Type& type, const KernelSpec& spec,
                    const std::string& cause, const KernelDevice& device) {
    CallMaker maker(worker.ggml(), type);
    const Oracle fails(worker, cause);
    const KernelCall least = maker.make(shrink(spec, [&](const KernelSpec& candidate) {
        const KernelCall call = maker.make(candidate);
        return fails(
            [&] { return check_kernel(worker.start().ggml(), call, device.arithmetic).fault; });
    }));
    const Expectation expected = expect(worker.ggml(), least, device.arithmetic);
    return {describe(least), program(reproducer_data(least, expected, device.name), "kernel.c.in")};
}

void report_faults(const Target& target, const std::vector<Case>& cases, bool valgrind, Run& run) {
    std::set<std::array<std::string, 3>> groups;
    std::vector<Task> tasks;
    for (const Case& planned : cases) {
        const Result& result = run.results.at(planned.task.id);
        if (result.status == Status::fault && planned.minimize &&
            (result.reason.empty() || cases.size() == 1) &&
            groups.insert({family_of(result.id), result.type, result.cause}).second) {
            tasks.push_back(planned.task);
            tasks.back().body = [&](Worker& worker) {
                return encode(planned.minimize(worker, result));
            };
        }
    }
    const std::vector<Isolated> answers =
        run_tasks(target, tasks, target.threads, "shrinking faults");
    const fs::path folder = cache_folder() / "reproducers" / target.build.sha256.substr(0, 12);
    for (size_t i = 0; i < tasks.size(); ++i) {
        if (answers[i].fault) {
            continue;  // the build cannot even make the operands; the case's own fault says so
        }
        Result& result = run.results.at(tasks[i].id);
        const auto reproducer = decode<Reproducer>(answers[i].payload);
        std::string name = result.id + ".c";
        std::ranges::replace(name, '/', '-');
        const std::string& source = run.attachments["reproducers/" + name] =
            reproducer_heading(result.id + ": " + result.cause, name) + reproducer.source;
        fs::create_directories(folder);
        write_file(folder / name, source);
        result.detail += fmt::format("; shrunk to {} in {}", reproducer.summary, name);
        if (valgrind) {
            result.detail += "; valgrind: " + run_valgrind(target.build, folder / name);
        }
    }
    if (!tasks.empty()) {
        run.warnings.push_back("C reproducers are in " + folder.string());
    }
}

}  // namespace quantgate
