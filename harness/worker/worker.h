#pragma once

#include "harness/adapter/adapter.h"
#include "harness/build/compile.h"
#include "harness/worker/isolate.h"

namespace quantgate {

/// What workers run.
struct Target {
    Build build;
    CompiledAdapter adapter;
    const Cache* cache = nullptr;
    std::string device;
    fs::path cpu_library;  ///< The CPU variant of a GGML_BACKEND_DL build; empty for its best.
    int threads = 1;       ///< For each task.
    int all_threads = threads;
    unsigned time_limit = 0;  ///< Seconds. Unless 0, it replaces every task's own.

    [[nodiscard]] bool on_cpu() const { return device == "cpu" || device == "blas"; }
};

struct Device {
    std::string name;
    bool gpu = false;
    std::string description;
};

/// Reads what `Worker::start_backends` returns.
std::vector<Device> parse_devices(const std::string& lines);

/// The build's code, loaded into this process. The driver never makes one.
class Worker {
  public:
    /// Clears the variables that change llama.cpp's results, and checks which files were loaded.
    Worker(const Target& target, Pulse& pulse);

    /// Enough for quantizing and decoding blocks. The process may still fork.
    [[nodiscard]] Ggml& ggml() const { return adapter_->ggml(); }

    /// Starts the device, after which the process must not fork.
    Adapter& start();
    /// Starts every backend in place of that, and lists the devices.
    std::string start_backends();

    [[nodiscard]] const Target& target() const { return target_; }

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
