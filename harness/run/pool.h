#pragma once

// Runs requests on several hosts. It knows nothing of what they mean.

#include "harness/run/host.h"

namespace quantgate {

struct PoolItem {
    std::string name;
    double cost = 1;  ///< Estimated seconds.
    /// What a host must set up for it and then keeps, with the seconds that this takes. An item
    /// waits for the host that has it, unless so much waits that a second set-up pays.
    std::string need;
    double need_cost = 0;
    int kind = 0;  ///< Items of one kind are off their estimates alike.
};

struct PoolWork {
    std::vector<PoolItem> items;
    std::function<Handler()> start_host;
    std::function<std::string(size_t item)> request;
    std::function<void(size_t item, const std::string& answer)> finish;  ///< As each one ends.
    bool has_spare_host = false;  ///< A lone host takes turns at the cores with a second one.
};

/// Runs the items on so many hosts, the costliest first.
void run_pool(const PoolWork& work, size_t hosts, const std::string& title);

}  // namespace quantgate
