#pragma once

// A small model does not keep several threads busy. Copies of it that each decode other tokens do.
// Likewise a worker reads tensors on one thread, and several workers on as many.

#include <condition_variable>
#include <list>
#include <set>

#include "harness/checks/models/model_file.h"

namespace quantgate {

/// A larger model gets one worker with all the threads, so that memory holds one copy.
constexpr double kMegaweightsInParallel = 250;

/// How many copies of the model the machine has room for, with these settings.
double most_copies(const Gguf& model, const Settings& settings);

/// The most copies, up to that, among which the threads divide evenly.
int copies_for(double most, int threads);

/// The job's worker and perhaps others, which share its threads.
class WorkerTeam {
  public:
    /// Returns false to leave out all later items.
    using Work = std::function<bool(Worker& worker, int item)>;

    WorkerTeam(int count, Workspace& space);

    /// Each worker loads the file. There is one unless `several` is set. The file must outlive it.
    WorkerTeam(const OpenModel& file, Settings settings, bool several, Workspace& space);

    /// Deals out the items [first, last) in order. The earliest failure is thrown.
    void deal(int first, int last, const Work& work);

    /// From within that work, waits until all earlier items are done. False if one left this out.
    [[nodiscard]] bool await_turn(int item);

    /// From within that work, whether the worker has done no item yet.
    [[nodiscard]] bool is_first_item(const Worker& worker);

  private:
    void drive(Worker& worker, const Work& work);

    std::function<void(Worker&)> start_ = [](Worker& /*worker*/) {};
    Workspace& space_;
    std::list<Worker> others_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::set<int> under_way_;
    std::set<const Worker*> used_;
    int next_ = 0;
    int last_ = 0;
    std::exception_ptr failure_;
};

}  // namespace quantgate
