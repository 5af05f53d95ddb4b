#pragma once

#include <memory>
#include <mutex>

#include "harness/build/compile.h"
#include "harness/worker/connection.h"

namespace quantgate {

/// A build, and how its workers are started.
struct Target {
    Build build;
    WorkerProgram program;
    std::vector<std::string> runner;               ///< Words before the program's path.
    std::map<std::string, std::string> variables;  ///< The user's, from --env.
    std::string device;
    fs::path cpu_library;     ///< The CPU variant of a GGML_BACKEND_DL build; empty for its best.
    int threads = 1;          ///< For all workers together.
    unsigned time_limit = 0;  ///< Seconds. Unless 0, it replaces every job's own.
    bool sums_f16_in_half = false;  ///< As Arm's CPUs with FP16 vector arithmetic do.

    [[nodiscard]] bool on_cpu() const { return device == "cpu" || device == "blas"; }

    [[nodiscard]] bool emulated() const {
        return !build.cross.processor.empty() ||
               (!runner.empty() &&
                fs::path(runner.front()).filename().string().starts_with("qemu"));
    }

    /// Seconds for a call that may take `own` on a real CPU. qemu is up to 100 times slower.
    [[nodiscard]] unsigned time_limit_for(unsigned own) const {
        return time_limit > 0 ? time_limit : own * (emulated() ? 20 : 1);
    }
};

using protocol::Device;

/// The names of this process's variables that would change llama.cpp's results, and so are kept
/// from workers.
std::vector<std::string> dropped_variables(const Target& target);

/// The build's code, running in another process.
class Worker final : public Ggml {
  public:
    /// Starts it without the variables that change llama.cpp's results.
    explicit Worker(const Target& target);

    /// Ends the session, and builds the type's look-up grids for all later ones.
    void prepare(const Type& type);

    /// Forgets all since the last time: the device, the model, the state of the heap and any fault.
    void end_session();

    /// Starts the target's device, and checks which files were loaded. Computing does so itself.
    void start();

    /// Starts every backend in place of that, and lists the devices, CPU variants included.
    std::vector<Device> list_devices();

    Quantized quantize(const QuantizerCall& call) override;
    std::vector<char> encode(const Type& type, std::span<const float> values) override;
    bool decode(const Type& type, const char* data, std::span<float> out) override;
    std::vector<char> validate(const Type& type, std::span<const char> data, size_t piece) override;

    /// A GPU is slow to start. So there graphs have a process of their own, whose session only a
    /// failure ends.
    Computed compute(const Graph& graph) override;

    /// Any other request, on the started device unless that is a GPU and is not needed. Its CPU
    /// time is booked to the build.
    template <typename Request>
    typename Request::Reply call(const Request& request,
                                 const Connection::Listener& listener = {}) {
        constexpr bool only_quantizes = std::is_same_v<Request, protocol::QuantizeModel> ||
                                        std::is_same_v<Request, protocol::LastLog> ||
                                        std::is_same_v<Request, protocol::DryRun>;
        if (target_.on_cpu() || !only_quantizes) {
            start();
        }
        auto reply = connection_.call(request, listener);
        book();
        return reply;
    }

    void step(std::string_view stage) { connection_.step(stage); }
    [[nodiscard]] Connection& connection() { return connection_; }

  private:
    std::vector<Device> start_backends();
    void book() const;
    Computed compute_here(const Graph& graph);

    const Target& target_;
    Connection connection_;
    std::unique_ptr<Worker> on_gpu_;
    std::mutex decoding_;
    bool started_ = false;
};

}  // namespace quantgate
