#include "harness/workflow/inspection.h"

#include <algorithm>
#include <set>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/machine.h"
#include "base/text.h"
#include "harness/checks/measurement.h"
#include "harness/store/store.h"
#include "harness/workflow/baselines.h"
#include "harness/workflow/doctor.h"
#include "harness/workflow/steps.h"
#include "harness/workflow/stored.h"
#include "quant/reproducer.h"

namespace quantgate {
namespace {

using Names = std::vector<std::string>;

/// Ids with their types: those that `check` would judge, the baseline's lost ones among them.
std::map<CaseId, std::string> selected_cases(const MeasureOptions& options,
                                             const fs::path& given_baseline,
                                             const TestedBuild& tested) {
    const Run baseline = choose_baseline(given_baseline, tested).run;
    Measurement measurement(tested, suite_of(options), options.selection, Depth::protocol,
                            &baseline);
    measurement.require_each_selects();
    std::map<CaseId, std::string> cases;
    for (const Case& planned : measurement.cases()) {
        cases[planned.task.id] = planned.type;
    }
    for (const auto& [id, result] : baseline.results) {
        if (measurement.run().selection.covers(id, result.type)) {
            cases.emplace(id, result.type);
        }
    }
    return cases;
}

Names names_of(const std::string& kind, const MeasureOptions& options,
               const fs::path& given_baseline, const TestedBuild& tested) {
    const Names offered = tested.capabilities().names();
    const auto first_type = offered.begin() + std::ssize(tested.capabilities().presets);
    if (kind == "presets" || kind == "types") {
        return kind == "presets" ? Names(offered.begin(), first_type)
                                 : Names(first_type, offered.end());
    }
    std::set<std::string> names;
    for (const Device& device : kind == "devices" ? tested.devices() : std::vector<Device>()) {
        names.insert(lower(device.name));
    }
    if (kind != "devices") {
        for (const auto& [id, type] : selected_cases(options, given_baseline, tested)) {
            names.insert(one_line(kind == "cases" ? id.str() : group_of(id, type)));
        }
    }
    return {names.begin(), names.end()};
}

std::string cache_summary(const Cache& cache) {
    const Cache::Usage usage = cache.usage();
    return fmt::format("{}: {} entries, {} MiB of a budget of {} MiB", cache_folder().string(),
                       usage.entries, usage.bytes / kMiB, cache.budget() / kMiB);
}

void remove_reproducers() {
    std::error_code ignored;
    for (const auto& build : fs::directory_iterator(cache_folder() / "reproducers", ignored)) {
        bool emptied = false;
        for (const auto& file : fs::directory_iterator(build, ignored)) {
            emptied |= (is_reproducer(file) ||
                        matches_glob("doctor-*.md", file.path().filename().string())) &&
                       fs::remove(file, ignored);
        }
        if (emptied && !build.is_symlink()) {
            fs::remove(build, ignored);  // fails if the user has put something there
        }
    }
}

std::string vector_features() {
    Names features = split(cpu_features(), ' ');
    std::erase_if(features, [](const std::string& feature) {
        return std::ranges::none_of(
            split("sse4 ssse avx amx fma f16c bmi asimd sve sme i8mm bf16", ' '),
            [&](const std::string& kind) { return feature.starts_with(kind); });
    });
    return fmt::to_string(fmt::join(features, " "));
}

}  // namespace

Printed list_command(const Request& request) {
    if (request.word == "suites") {
        return {fmt::format("{}\n", fmt::join(shipped_suites(), "\n"))};
    }
    const TestedBuild tested = open_build(request.build, request.options);
    if (!request.word.empty()) {
        return {fmt::format(
            "{}\n",
            fmt::join(names_of(request.word, request.options, request.baseline, tested), "\n"))};
    }
    std::string text = fmt::format("suites: {}\n", fmt::join(shipped_suites(), " "));
    for (const char* kind : {"presets", "types", "devices"}) {
        text +=
            fmt::format("{}: {}\n", kind,
                        fmt::join(names_of(kind, request.options, request.baseline, tested), " "));
    }
    return {text};
}

Printed doctor_command(const Request& request) {
    if (!request.options.models.model.empty()) {
        return doctor_model_command(request);
    }
    Printed report;
    const auto line = [&](const char* topic, const std::string& words) {
        report.text += fmt::format("{:<10}{}\n", topic, one_line(words));
    };
    const auto examine = [&](const char* topic, const std::function<void()>& look) {
        try {
            look();
        } catch (const std::exception& error) {
            line(topic, fmt::format("PROBLEM: {}", error.what()));
            report.status = Printed::Status::unknown;
        }
    };
    line("quantgate", QUANTGATE_VERSION ", with its data in " + resource_folder().string());
    line("cpu", fmt::format("{}; {} cores and {:.0f} MiB may be used", cpu_model(), usable_cores(),
                            memory_bytes() / kMiB));
    line("features", vector_features());
    examine("compiler", [&] {
        Names command = compiler();
        command.emplace_back("--version");
        const CommandResult version = run_program(command);
        if (version.status != 0) {
            throw Error("'{}' does not run; install g++, or set CXX", command[0]);
        }
        line("compiler", version.output.substr(0, version.output.find('\n')));
    });
    fs::path shipped;
    bool fits = true;
    examine("build", [&] {
        const Build build = find_build(request.build.folder, request.build.headers);
        line("build", fmt::format("{} ({}, {:.12})", build.root.string(),
                                  build.is_static() ? "static" : "shared", build.sha256));
        const TestedBuild tested(build, request.options.worker, request.options.cache);
        line("offers", fmt::format("{} presets, {} types", tested.capabilities().presets.size(),
                                   tested.capabilities().types.size()));
        line("worker", fmt::format("protocol {}, with bulk data {}", protocol::kVersion,
                                   tested.capabilities().shares_memory ? "in shared memory"
                                                                       : "through pipes"));
        for (const Device& device : tested.devices()) {
            line("device", lower(device.name) + ": " + device.description);
        }
        const ChosenBaseline nearest = nearest_shipped(tested);
        shipped = nearest.folder;
        fits = nearest.fits;
        for (const std::string& warning : tested.warnings()) {
            line("note", warning);
        }
    });
    examine("baseline", [&] {
        const fs::path own = own_baseline(request.baseline);
        const fs::path folder = !own.empty()      ? own
                                : shipped.empty() ? shipped_baselines().front()
                                                  : shipped;
        line("baseline",
             fmt::format("{}: {} cases{}", folder.string(), load_run(folder).results.size(),
                         own.empty() && !fits
                             ? "; it is of another version of llama.cpp, so use 'quantgate compare'"
                             : ""));
    });
    examine("cache", [&] {
        const Scratch writable;
        line("cache", fmt::format("{}; {} MiB free",
                                  cache_summary(user_cache(request.options.cache.disk_budget)),
                                  fs::space(writable.path()).available / kMiB));
    });
    return report;
}

Printed cache_command(const Request& request) {
    if (request.word == "clear") {
        const Scratch sweeper;  // removes what killed runs left, and spares live ones
        user_cache(0).trim();
        remove_reproducers();
    }
    const Cache cache = user_cache(request.options.cache.disk_budget);
    if (request.word == "trim") {
        cache.trim();
    }
    return {cache_summary(cache) + "\n"};
}

}  // namespace quantgate
