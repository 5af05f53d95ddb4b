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
    void prepare(const Type& type, int threads);

    /// Forgets all since the last time: the device, the model, the state of the heap and any fault.
    /// A GPU is slow to start, so it has a process of its own, whose session only a failure ends.
    void end_session();

    /// Starts every backend in place of the target's device, and lists the devices, CPU variants
    /// included.
    std::vector<Device> list_devices();

    Quantized quantize(const QuantizerCall& call) override;
    std::vector<char> encode(const Type& type, std::span<const float> values) override;
    bool decode(const Type& type, const char* data, std::span<float> out) override;
    std::vector<char> validate(const Type& type, std::span<const char> data, size_t piece) override;

    Computed compute(const Graph& graph) override;

    /// Any other request, on the started device unless that is a GPU and is not needed. Its CPU
    /// time is booked to the build.
    template <typename Request>
    typename Request::Reply call(const Request& request,
                                 const Connection::Listener& listener = {}) {
        constexpr bool only_quantizes = std::is_same_v<Request, protocol::QuantizeModel> ||
                                        std::is_same_v<Request, protocol::LastLog> ||
                                        std::is_same_v<Request, protocol::DryRun>;
        Worker& own = target_.on_cpu() || !only_quantizes ? started() : *this;
        own.has_model_ |= std::is_same_v<Request, protocol::LoadModel>;
        auto reply = own.remote_ ? own.remote_->call(request, listener)
                                 : own.connection_.call(request, listener);
        own.book();
        return reply;
    }

    /// The worker that has the target's device, which is started if it is not yet.
    Worker& started();

    std::vector<protocol::LoadedFile> loaded_files();

    void step(std::string_view stage) { connection_.step(stage); }
    [[nodiscard]] Connection& connection() { return connection_; }

  private:
    std::vector<Device> start_backends();
    void start();
    void book() const;

    const Target& target_;
    Connection connection_;
    std::optional<RemoteFiles> remote_;
    std::unique_ptr<Worker> on_gpu_;
    std::mutex decoding_;
    bool started_ = false;
    bool has_model_ = false;
};

}  // namespace quantgate
