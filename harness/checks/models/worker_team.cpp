#include "harness/checks/models/worker_team.h"

#include <future>

#include "base/machine.h"

namespace quantgate {
namespace {

/// Logits are hashed in order, which more workers would wait for.
constexpr double kMostLanes = 4;

int copies_of(const Gguf& model, const Settings& settings, const Workspace& space) {
    const double room = most_copies(model, settings) * space.threads / space.target.threads;
    return copies_for(std::min(room, kMostLanes), space.threads);
}

}  // namespace

/// As many as half the memory holds. A worker needs the source model, its own quantized copy, and a
/// batch's logits with ggml's buffers for them.
double most_copies(const Gguf& model, const Settings& settings) {
    const double megaweights = megaweights_of(model);
    const double rows =
        settings.sequences > 1 ? 1.0 * settings.sequences * settings.context : settings.batch;
    const double each = 4e6 * megaweights + 8 * rows * static_cast<double>(vocabulary_of(model));
    return megaweights > kMegaweightsInParallel ? 1 : memory_bytes() / 2 / each;
}

int copies_for(double most, int threads) {
    int copies = static_cast<int>(std::clamp<double>(most, 1, threads));
    while (threads % copies != 0) {
        --copies;
    }
    return copies;
}

WorkerTeam::WorkerTeam(int count, Workspace& space) : space_(space) {
    while (space.target.runner.empty() && std::ssize(others_) + 1 < count) {
        others_.emplace_back(space.target)
            .connection()
            .set_time_limit(space.worker.connection().time_limit());
    }
}

WorkerTeam::WorkerTeam(const OpenModel& file, Settings settings, bool several, Workspace& space)
    : WorkerTeam(several && space.target.on_cpu() ? copies_of(file.source(), settings, space) : 1,
                 space) {
    settings.threads = space.threads / static_cast<int>(others_.size() + 1);
    start_ = [&file, settings](Worker& worker) {
        Llama(worker).load(file.gguf().paths().front(), settings);
    };
}

void WorkerTeam::deal(int first, int last, const Work& work) {
    next_ = first;
    last_ = last;
    std::vector<std::future<void>> helpers;
    for (Worker& worker : others_) {
        helpers.push_back(std::async(std::launch::async, [&] { drive(worker, work); }));
    }
    drive(space_.worker, work);
    std::ranges::for_each(helpers, &std::future<void>::get);
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    for (Worker& worker : others_) {
        space_.inherited.add(space_.entered_in(worker));
        worker.end_session();
    }
}

void WorkerTeam::drive(Worker& worker, const Work& work) {
    start_(worker);
    for (std::unique_lock lock(mutex_); next_ < last_; changed_.notify_all()) {
        const int item = *under_way_.insert(next_++).first;
        lock.unlock();
        bool go_on = false;
        std::exception_ptr failure;
        try {
            go_on = work(worker, item);
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();
        under_way_.erase(item);
        used_.insert(&worker);
        if (!go_on && item < last_) {
            last_ = item;
            failure_ = failure;
        }
    }
}

bool WorkerTeam::is_first_item(const Worker& worker) {
    const std::lock_guard lock(mutex_);
    return !used_.contains(&worker);
}

bool WorkerTeam::await_turn(int item) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return *under_way_.begin() == item; });
    return item < last_;
}

}  // namespace quantgate
