#pragma once

#include <memory>
#include <mutex>

#include "harness/worker/target.h"

namespace quantgate {

using protocol::Device;

/// The build's code, running in another process.
class Worker final : public Ggml {
  public:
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
        auto reply =
            remote_ ? remote_->call(request, listener) : connection_.call(request, listener);
        book();
        return reply;
    }

    std::vector<protocol::LoadedFile> loaded_files();

    void step(std::string_view stage) { connection_.step(stage); }
    [[nodiscard]] Connection& connection() { return connection_; }

  private:
    std::vector<Device> start_backends();
    void book() const;
    Computed compute_here(const Graph& graph);

    const Target& target_;
    Connection connection_;
    std::optional<RemoteFiles> remote_;
    std::unique_ptr<Worker> on_gpu_;
    std::mutex decoding_;
    bool started_ = false;
};

}  // namespace quantgate
