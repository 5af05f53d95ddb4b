#pragma once

#include "harness/cache/scratch.h"
#include "harness/config/options.h"
#include "harness/record/result.h"
#include "harness/run/job.h"
#include "harness/run/pool.h"

namespace quantgate {

/// What came of a job.
struct Reply {
    std::string answer;
    std::optional<Fault> fault;  ///< The build crashed, hung or gave up.
    FunctionsRun functions_run;
};

/// A build with its worker compiled, ready for jobs.
class TestedBuild {
  public:
    /// `prefer_gpu` picks the first GPU where no device is named.
    TestedBuild(const Build& build, const WorkerOptions& worker, const CacheOptions& cache,
                bool prefer_gpu = false);
    TestedBuild(const TestedBuild&) = delete;
    TestedBuild& operator=(const TestedBuild&) = delete;

    [[nodiscard]] const Target& target() const { return target_; }
    [[nodiscard]] const Capabilities& capabilities() const { return capabilities_; }
    [[nodiscard]] const Scratch& scratch() const { return scratch_; }
    [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
    [[nodiscard]] bool resumes() const { return resume_; }

    /// The user's, or with --no-cache one that ends with the run.
    [[nodiscard]] const Cache& cache() const { return cache_; }

    [[nodiscard]] Reuse reuse() const { return {cache_, capabilities_}; }

    /// What a run was made with and on. It holds no paths, as baselines are shared.
    [[nodiscard]] Fields provenance() const;

    /// Why the build is far slower than this CPU allows, or nothing.
    [[nodiscard]] std::string slowness() const;

    /// What --device may name on this machine, CPU variants included.
    [[nodiscard]] std::vector<Device> devices() const;

    /// Runs the tasks, `workers` at a time with a share of the threads each.
    void run(const std::vector<Task>& tasks, int workers, const std::string& title,
             const std::function<void(size_t task, const Reply&)>& finish) const;

    /// Runs one task, on all the threads.
    [[nodiscard]] Reply run(const Task& task, const std::string& title) const;

    [[nodiscard]] int threads_each(int workers) const {
        return std::max(1, target_.threads / workers);
    }

    /// For a host of the caller's own, which is sent `request_for` a task and answers a Reply.
    [[nodiscard]] std::function<Handler()> host_starter(int threads) const;

  private:
    /// Hosts take turns by a lock on the folder `turn`, if one is given.
    [[nodiscard]] std::function<Handler()> host_starter(const Target& target, int threads,
                                                        const fs::path& turn = {}) const;
    [[nodiscard]] std::string ask(const Target& target, const Job& job) const;

    std::shared_ptr<const Cache> users_cache_;
    Scratch scratch_;
    Cache cache_;
    bool resume_;
    Target target_;
    Capabilities capabilities_;
    std::vector<std::string> warnings_;
};

std::string request_for(const Task& task);

}  // namespace quantgate
