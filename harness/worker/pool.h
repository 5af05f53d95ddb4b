#pragma once

#include "harness/worker/worker.h"

namespace quantgate {

struct Task {
    std::string id;
    /// Types whose grids the task needs. They are built once in a host process, which then forks.
    std::vector<Type> grids;
    double cost = 1;           ///< Estimated seconds, for the order of work and the ETA.
    unsigned time_limit = 60;  ///< Seconds for each step.
    std::function<std::string(Worker&)> body;
};

/// Runs each task in a process of its own, `jobs` at a time. Results come in the tasks' order.
/// An Error in any task is thrown here.
std::vector<Isolated> run_tasks(const Target& target, const std::vector<Task>& tasks, int jobs,
                                const std::string& title);

/// A build with its tasks.
struct Lane {
    Target target;
    std::vector<Task> tasks;
};

struct Turn {
    size_t lane;
    size_t task;
};

/// Runs the turns one at a time, in their order, with nothing else running.
std::vector<Isolated> run_alone(const std::vector<Lane>& lanes, const std::vector<Turn>& turns,
                                const std::string& title);

/// Makes SIGINT, SIGTERM and SIGHUP end `run_tasks` with an Error, so that clean-up runs.
void catch_interrupts();

/// The signal that arrived, or 0.
int interrupt_signal();

}  // namespace quantgate
