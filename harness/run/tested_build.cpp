#include "harness/run/tested_build.h"

#include <algorithm>

#include "base/error.h"
#include "base/folders.h"
#include "base/machine.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/run/discovery.h"

namespace quantgate {
namespace {

struct JobRequest {
    std::string name;
    std::string_view bytes;
    std::vector<Type> grids;
    unsigned time_limit = 0;
    bool starts_early = false;
};

/// The name of the task's slowest grids, if any are slow to set up, and their seconds. The IQ1
/// types share one grid, and a preset needs those of all its relatives.
std::pair<std::string, double> grids_of(const Task& task) {
    for (const auto& [stem, seconds] : {std::pair{"iq1", 3.0}, {"iq2", 2.0}}) {
        const auto has_stem = [prefix = stem](const Type& t) { return t.name.starts_with(prefix); };
        if (std::ranges::any_of(task.grids, has_stem)) {
            return {stem, seconds};
        }
    }
    return {"", 0};
}

WorkerProgram worker_for(const Build& build, const Cache& cache, const fs::path& folder) {
    if (build.is_for_macos() && !kOnMac) {
        throw Error("{} is a build for macOS, so run quantgate on a Mac", build.root.string());
    }
    const WorkerRecipe recipe = worker_recipe(build);
    WorkerProgram program{
        folder / (build.is_for_windows() ? "quantgate-worker.exe" : "quantgate-worker"),
        recipe.sources_sha256, library_folders_for(build, recipe)};
    if (const std::string key = cache_key("worker", recipe); !cache.fetch(key, program.path)) {
        compile_worker(build, recipe, program.path, std::bind_front(&Cache::get_or_make, &cache));
        cache.adopt(key, program.path);
    }
    return program;
}

}  // namespace

std::string request_for(const Task& task) {
    return wire::encode(JobRequest{task.job.name(), task.job.bytes(),
                                   task.sets_up_grids ? std::vector<Type>() : task.grids,
                                   task.time_limit, task.starts_early});
}

TestedBuild::TestedBuild(const Build& build, const WorkerOptions& worker, const CacheOptions& cache,
                         bool prefer_gpu)
    : users_cache_(trimmed_after_use(cache.disk_budget)),
      cache_(*users_cache_),
      resume_(cache.resume),
      target_{.build = build,
              .program = worker_for(build, cache_, scratch_.path()),
              .runner = runner_for(build.cross, build.is_for_windows(), worker.runner),
              .variables = worker.variables,
              .device = worker.device.empty() ? "cpu" : worker.device,
              .threads = worker.threads > 0 ? worker.threads : usable_cores(),
              .time_limit = worker.timeout} {
    if (!is_remote(target_.runner) && !build.is_for_windows() &&
        forbids_programs(scratch_.path())) {
        throw Error("the cache {} is mounted noexec, so the worker cannot run from it; point "
                    "QUANTGATE_CACHE at another disk",
                    cache_folder().string());
    }
    if (is_remote(target_.runner)) {
        target_.remote =
            std::make_shared<RemoteFolder>(target_.runner, build, target_.program.path);
    }
    if (cache.disabled) {
        cache_ = Cache(scratch_.path() / "entries", cache_.budget());
    }
    if (!build.warning.empty()) {
        warnings_.push_back(build.warning);
    }
    if (const std::vector<std::string> dropped = target_.dropped_variables(); !dropped.empty()) {
        warnings_.push_back(
            fmt::format("the build ran without {}; pass a variable on with --env NAME=VALUE",
                        fmt::join(dropped, ", ")));
    }
    if (worker.device.empty() && prefer_gpu) {
        const std::vector<Device> all = devices();
        if (const auto gpu = std::ranges::find(all, true, &Device::gpu); gpu != all.end()) {
            target_.device = lower(gpu->name);
        } else {
            warnings_.emplace_back(
                "-ngl asks for a GPU, and the build finds none; the CPU is used");
        }
    }
    if (const auto variants = build.cpu_variants(); variants.contains(target_.device)) {
        target_.cpu_library = variants.at(target_.device);
        target_.device = "cpu";
    }
    if (const LavapipePath* path = lavapipe_path(target_.device)) {
        target_.lavapipe = *path;
        target_.device = "vulkan0";
        if (std::ranges::none_of(devices(), [](const Device& device) {
                return device.name == "Vulkan0" && device.description.starts_with("llvmpipe");
            })) {
            throw Error("the build finds no lavapipe. That needs a build with Vulkan, and the "
                        "driver, which {} installs",
                        (resource_folder() / "scripts/install-vulkan").string());
        }
    }
    target_.watched = target_.on_cpu() && target_.runner.empty() && is_watchable(build);
    capabilities_ = wire::decode<Capabilities>(ask(target_, Job(CapabilitiesJob())));
    target_.watched = !capabilities_.fingerprints.mapped.empty();
    if (target_.checks_heap() && !capabilities_.has_heap_check) {
        warnings_.emplace_back("glibc's heap check, libc_malloc_debug.so.0, could not be loaded, "
                               "so a write past a block of the heap may go unseen");
    }
    target_.has_fp4_cores = capabilities_.has_fp4_cores;
    target_.has_kleidiai = capabilities_.has_kleidiai;
    target_.sums_f16_in_half =
        capabilities_.provenance.at("instruction_sets").find("FP16_VA") != std::string::npos;
}

Fields TestedBuild::provenance() const {
    Fields fields{{"build", target_.build.sha256},
                  {"cpu", cpu_model()},
                  {"date", timestamp()},
                  {"headers", target_.build.api_sha256},
                  {"quantgate", QUANTGATE_VERSION}};
    fields.insert(target_.build.origin.begin(), target_.build.origin.end());
    for (const auto& [name, value] : capabilities_.provenance) {
        fields[name] = value;
    }
    if (target_.build.is_for_windows()) {
        fields["system"] = "Windows";
    }
    if (!target_.cpu_library.empty()) {
        fields["cpu_variant"] = target_.cpu_library.stem().string();
    }
    if (!target_.runner.empty()) {
        fields["runner"] = fs::path(target_.runner.front()).filename().string();
    }
    if (const std::string& processor = target_.build.cross.processor;
        target_.emulated() && !target_.lavapipe) {
        fields["cpu"] = fmt::format("an emulated {}", processor.empty() ? "CPU" : processor);
    }
    return fields;
}

std::string TestedBuild::slowness() const {
    if (target_.device != "cpu" || target_.emulated() || target_.remote ||
        !target_.cpu_library.empty()) {
        return "";
    }
    const char* advice = "so it is several times slower than it could be; give --build a Release "
                         "build made on this machine";
    const std::vector<std::string> used =
        split(capabilities_.provenance.at("instruction_sets"), ' ');
    const std::vector<std::string> offered = split(cpu_features(), ' ');
    for (const auto& [feature, set] : {std::pair{"avx2", "AVX2"}, {"asimddp", "DOTPROD"}}) {
        if (std::ranges::count(offered, feature) > 0 && std::ranges::count(used, set) == 0) {
            return fmt::format("the build does not use this CPU's {}, {}", set, advice);
        }
    }
    return contains(field_of(target_.build.origin, "cmake"), "CMAKE_BUILD_TYPE=Debug")
               ? fmt::format("the build is a Debug build, {}", advice)
               : "";
}

std::vector<Device> TestedBuild::devices() const {
    Target target = target_;
    target.device = "any";
    target.cpu_library.clear();
    return wire::decode<std::vector<Device>>(ask(target, Job(DevicesJob())));
}

std::string TestedBuild::ask(const Target& target, const Job& job) const {
    Host host(host_starter(target, 1));
    host.begin(request_for({.job = job}));
    const auto reply = wire::decode<Reply>(host.collect());
    if (reply.fault) {
        throw Error("the build {} does not start on this machine: {}", target.build.root.string(),
                    reply.fault->detail);
    }
    return reply.answer;
}

std::function<Handler()> TestedBuild::host_starter(int threads) const {
    return host_starter(target_, threads);
}

std::function<Handler()> TestedBuild::host_starter(const Target& target, int threads,
                                                   const fs::path& turn) const {
    return [this, &target, threads, turn]() -> Handler {
        return [this, &target, threads, turn, worker = std::shared_ptr<Worker>()](
                   const std::string& bytes, std::atomic<double>& done) mutable {
            const auto request = wire::decode<JobRequest>(bytes);
            if (!worker || !worker->connection().alive()) {
                worker = std::make_shared<Worker>(target);
            }
            Workspace space{*worker,
                            target,
                            capabilities_,
                            cache_,
                            scratch_.path(),
                            threads,
                            [&](double share) { done = share; }};
            std::optional<FolderLock> lock;
            if (!turn.empty()) {
                space.await_turn = std::bind_front(&FolderLock::wait, &lock.emplace(turn));
            }
            if (!request.starts_early) {
                space.await_turn();
            }
            Reply reply;
            try {
                for (const Type& type : request.grids) {
                    worker->prepare(type, threads);
                }
                worker->connection().set_time_limit(target.time_limit_for(request.time_limit));
                worker->step("starting");
                reply.answer = performers().at(request.name)(request.bytes, space);
                worker->end_session();
            } catch (const BuildFailure& failure) {
                reply.fault = failure.fault;
                worker->end_session();
            } catch (const OtherApi& trouble) {
                reply.fault = {kOtherApi, trouble.what()};
                worker->end_session();
            }
            reply.functions_run = space.functions_run(/*forget=*/true);
            return wire::encode(reply);
        };
    };
}

void TestedBuild::run(const std::vector<Task>& tasks, int workers, const std::string& title,
                      const std::function<void(size_t, const Reply&)>& finish) const {
    std::optional<TemporaryFolder> turn;
    if (workers == 1 && target_.threads > 1 && target_.runner.empty() &&
        std::ranges::any_of(tasks, &Task::starts_early)) {
        turn.emplace(scratch_.path() / "turn-");
    }
    PoolWork work{
        .start_host = host_starter(target_, threads_each(workers), turn ? turn->path() : ""),
        .request = [&](size_t i) { return request_for(tasks[i]); },
        .finish = [&](size_t i,
                      const std::string& bytes) { finish(i, wire::decode<Reply>(bytes)); },
        .has_spare_host = turn.has_value()};
    std::map<std::string, size_t> kinds;
    for (const Task& task : tasks) {
        const auto [need, need_cost] = grids_of(task);
        const auto kind =
            static_cast<int>(kinds.try_emplace(task.job.name(), kinds.size()).first->second);
        work.items.push_back({task.id, task.cost, need, need_cost, kind});
    }
    run_pool(work, workers, title);
}

Reply TestedBuild::run(const Task& task, const std::string& title) const {
    Reply reply;
    run({task}, 1, title, [&](size_t /*task*/, const Reply& only) { reply = only; });
    return reply;
}

}  // namespace quantgate
