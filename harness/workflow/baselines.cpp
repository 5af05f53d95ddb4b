#include "harness/workflow/baselines.h"

#include <algorithm>

#include "base/folders.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/record/faults.h"
#include "harness/record/protocols.h"
#include "harness/store/store.h"
#include "quant/gpu.h"

namespace quantgate {
namespace {

/// Whether it was made with, or has been checked against, the build's headers.
bool is_of_version(const fs::path& baseline, const TestedBuild& build) {
    return field_of(load_provenance(baseline), "headers").find(build.target().build.api_sha256) !=
           std::string::npos;
}

/// How many types only one of the two has.
size_t distance(const fs::path& baseline, const TestedBuild& build) {
    std::set<std::string> types;
    for (const Row& row : read_table(baseline / "kernels.csv", {"type"})) {
        types.insert(row.text("type"));
    }
    const std::vector<Type>& own = build.capabilities().types;
    return own.size() + types.size() - 2 * std::ranges::count_if(own, [&](const Type& type) {
                                           return types.contains(type.name);
                                       });
}

/// Several steps of a command ask for it, and it takes half a second to read.
const Run& load_shipped(const fs::path& folder) {
    static std::map<fs::path, Run> loaded;
    return loaded.contains(folder) ? loaded[folder] : loaded[folder] = load_run(folder);
}

void add_results(const fs::path& folder, Run& run) {
    for (auto& [id, result] : load_run(folder).results) {
        run.results[id] = std::move(result);
    }
}

/// Adds the faults that are known of the build's instruction sets alone.
Run with_faults_of_cpu(Run baseline, const TestedBuild& build) {
    const std::string sets = field_of(build.capabilities().provenance, "instruction_sets");
    std::error_code ignored;
    for (const auto& entry :
         fs::directory_iterator(resource_folder() / "baselines/cpus", ignored)) {
        if (field_of(load_provenance(entry), "instruction_sets") == sets) {
            add_results(entry, baseline);
        }
    }
    return baseline;
}

/// They are kept in the cache, as a comparison needs no more of the baseline.
Run shipped_faults(const TestedBuild& build) {
    std::set<std::string> stamps;
    for (const auto& entry : fs::recursive_directory_iterator(resource_folder() / "baselines")) {
        stamps.insert(stamp_of(entry));
    }
    const Capabilities& offered = build.capabilities();
    const std::string key =
        cache_key("shipped faults", offered.fingerprints.own, stamps,
                  build.target().build.api_sha256, offered.types, offered.provenance);
    return {.results = wire::decode<decltype(Run::results)>(build.cache().get_or_make(key, [&] {
                Run run = nearest_shipped(build).run;
                std::erase_if(run.results, [](const auto& entry) {
                    return entry.second.status != Status::fault;
                });
                return wire::encode(run.results);
            }))};
}

}  // namespace

fs::path own_baseline(const fs::path& given) {
    std::error_code ignored;
    const bool local = has_tables("baselines") &&
                       !fs::equivalent("baselines", resource_folder() / "baselines", ignored);
    return given.empty() && local ? "baselines" : given;
}

std::vector<fs::path> shipped_baselines() {
    std::set<fs::path> folders{resource_folder() / "baselines"};
    for (const auto& entry : fs::directory_iterator(*folders.begin())) {
        if (has_tables(entry)) {
            folders.insert(entry);
        }
    }
    return {folders.begin(), folders.end()};
}

std::optional<fs::path> shipped_for(const TestedBuild& build) {
    const std::vector<fs::path> all = shipped_baselines();
    const auto found = std::ranges::find_if(
        all, [&](const fs::path& folder) { return is_of_version(folder, build); });
    return found == all.end() ? std::nullopt : std::optional(*found);
}

ChosenBaseline choose_baseline(const fs::path& given, const TestedBuild& build) {
    if (const fs::path own = own_baseline(given); !own.empty()) {
        return {own, load_run(own)};
    }
    return nearest_shipped(build);
}

ChosenBaseline nearest_shipped(const TestedBuild& build) {
    if (const auto fitting = shipped_for(build)) {
        return {*fitting, with_faults_of_cpu(load_shipped(*fitting), build)};
    }
    const fs::path nearest = std::ranges::min(
        shipped_baselines(), {}, [&](const fs::path& folder) { return distance(folder, build); });
    return {nearest, with_faults_of_cpu(load_shipped(nearest), build), false};
}

void fill_from_shipped(Run& baseline, const TestedBuild& build, const std::vector<CaseId>& planned,
                       Run& run) {
    const auto lacks = [&](const CaseId& id) { return !baseline.results.contains(id); };
    const auto folder = std::ranges::any_of(planned, lacks) ? shipped_for(build) : std::nullopt;
    if (!folder) {
        return;
    }
    const Run& shipped = load_shipped(*folder);
    size_t count = 0;
    for (const CaseId& id : planned) {
        const CaseId scope = id.scope();
        if (lacks(id) && shipped.results.contains(id) &&
            differences(shipped.protocols.at(scope), run.protocols.at(scope)).empty()) {
            baseline.results[id] = shipped.results.at(id);
            baseline.protocols.emplace(scope, shipped.protocols.at(scope));
            if (id.family() == Family::kernels && !same_kernels(shipped, baseline)) {
                baseline.provenance["instruction_sets"] = kMixed;
            }
            ++count;
        }
    }
    if (count > 0) {
        run.warnings.push_back(fmt::format(
            "baselines/ lacks {} of the cases, which are judged against the shipped baseline",
            count));
    }
}

Run known_faults(const fs::path& given, const TestedBuild& build) {
    Run shipped = shipped_faults(build);
    if (!build.target().on_cpu()) {
        std::erase_if(shipped.results,
                      [](const auto& entry) { return entry.second.kind == Kind::kernel; });
    }
    if (gpu::is_cuda(build.target().device)) {
        add_results(resource_folder() / "baselines/gpus/cuda", shipped);
    }
    const fs::path own = own_baseline(given);
    return own.empty() ? shipped : known_to_either(load_run(own), std::move(shipped));
}

}  // namespace quantgate
