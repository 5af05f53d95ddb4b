#pragma once

#include "harness/adapter/adapter.h"
#include "harness/build/build.h"
#include "harness/worker/isolate.h"

namespace quantgate {

/// What workers run.
struct Target {
    Build build;
    fs::path adapter;
    std::string device;
    int threads = 1;
    unsigned time_limit = 0;  ///< Seconds. Unless 0, it replaces every task's own.
};

/// The build's code, loaded into this process. The driver never makes one.
class Worker {
  public:
    /// Clears the variables that change llama.cpp's results, and checks which files were loaded.
    Worker(const Target& target, Pulse& pulse);

    /// Enough for quantizing and decoding blocks. The process may still fork.
    [[nodiscard]] Ggml& ggml() const { return adapter_->ggml(); }

    /// Starts the device, after which the process must not fork.
    Adapter& start();

    /// This task's share of the threads.
    [[nodiscard]] int threads() const { return target_.threads; }
    [[nodiscard]] Pulse& pulse() const { return pulse_; }
    [[nodiscard]] Announce announcer() const {
        return [this](std::string_view stage) { pulse_.step(stage); };
    }

  private:
    const Target& target_;
    Pulse& pulse_;
    Adapter* adapter_ = nullptr;
    bool started_ = false;
};

}  // namespace quantgate
