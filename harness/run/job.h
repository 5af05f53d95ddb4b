#pragma once

// A job is a plain struct that holds all that its answer depends on besides the build. It names the
// type of its `Answer`, and has a `perform` function.

#include <typeinfo>

#include "harness/record/case_id.h"
#include "harness/run/reuse.h"
#include "harness/worker/worker.h"

namespace quantgate {

struct Workspace;

/// By the name of a job's type, what performs its bytes and encodes the answer.
inline auto& performers() {
    static std::map<std::string, std::string (*)(std::string_view, Workspace&)> table;
    return table;
}

/// Making a Job of a type anywhere in the program enters it there at the start, before any host.
template <typename T>
inline const bool kPerformable = performers()
                                     .emplace(typeid(T).name(),
                                              [](std::string_view bytes, Workspace& space) {
                                                  const typename T::Answer answer =
                                                      perform(wire::decode<T>(bytes), space);
                                                  return wire::encode(answer);
                                              })
                                     .second;

/// Any job, as bytes.
class Job {
  public:
    Job() = default;

    template <typename T>
    explicit Job(const T& job)
        : name_(typeid(T).name()), bytes_(wire::encode(job)), hash_(cache_key(name_, job)) {
        static_cast<void>(kPerformable<T>);
    }

    /// Changes with every field, but for where its files lie.
    [[nodiscard]] const std::string& hash() const { return hash_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::string& bytes() const { return bytes_; }

    template <typename T> [[nodiscard]] std::optional<T> as() const {
        return name_ == typeid(T).name() ? std::optional(wire::decode<T>(bytes_)) : std::nullopt;
    }

  private:
    std::string name_;
    std::string bytes_;
    std::string hash_;
};

/// A job, with what it takes to schedule it.
struct Task {
    CaseId id;
    Job job;
    /// Types whose grids it needs. A worker builds them once, and forks for each job.
    std::vector<Type> grids;
    double cost = 1;             ///< Estimated seconds, for the order of work and the ETA.
    unsigned time_limit = 60;    ///< Seconds for each call into the build.
    bool sets_up_grids = false;  ///< The job does so itself, if it comes to need them.
    bool repeatable = true;      ///< Its answer does not depend on the clock.
    /// It may begin while another job has the threads, and calls `await_turn` before it decodes.
    bool starts_early = false;
    bool watched = true;  ///< Its workspace learns of all the build's code that it runs.
};

/// What a job works with. All of it is covered by the fingerprints and the thread counts, which are
/// the rest of the key of its answer.
struct Workspace {
    Worker& worker;
    const Target& target;
    const Capabilities& build;
    const Cache& cache;
    fs::path scratch;
    int threads;  ///< This job's share.
    /// Takes how much of the job is done, from 0 to 1.
    std::function<void(double)> progress;
    FunctionsRun
        inherited;  ///< From the cache entries that the job has used, and its other workers.
    std::function<void()> await_turn = [] {};

    [[nodiscard]] Reuse reuse() const { return {cache, build}; }

    /// What it has run in this job, and outside any session.
    [[nodiscard]] FunctionsRun entered_in(Worker& any, bool forget = false) const {
        return build.fingerprints.mapped.empty()
                   ? FunctionsRun()
                   : functions_run_of(build.fingerprints, any.connection().entered(forget));
    }

    /// Ends the session, so that entries that are made later need not rest on what ran so far.
    void set_aside_what_ran() {
        worker.end_session();
        inherited.add(entered_in(worker, /*forget=*/true));
    }

    /// All that the job rests on so far.
    [[nodiscard]] FunctionsRun functions_run(bool forget = false) const {
        FunctionsRun all = entered_in(worker, forget);
        all.add(inherited);
        return all;
    }
};

}  // namespace quantgate
