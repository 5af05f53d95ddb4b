#pragma once

#include "base/fault.h"
#include "harness/worker/channel.h"
#include "harness/worker/process.h"

namespace quantgate {

/// A running worker, and the driver's side of the protocol. A call throws BuildFailure if the
/// build dies in it, and so does every later call of that session.
class Connection {
  public:
    /// Gets a callback's number and body, and returns the encoded reply.
    using Listener = std::function<std::string(uint32_t, std::string_view)>;

    /// Throws Error unless the worker greets in time.
    Connection(Launch launch, unsigned time_limit);

    /// In a session, which it begins if need be.
    template <typename Request>
    typename Request::Reply call(const Request& request, const Listener& listener = {}) {
        begin_session();
        return exchange(request, listener);
    }

    /// Between sessions, so that all later ones have it.
    void prepare(int type, int threads);

    /// The next call finds the worker as it was before the session. Throws if the build died
    /// after the last call.
    void end_session();

    /// In a session or outside one. Nothing if the worker has died since it last forgot them.
    protocol::ListEntered::Reply entered(bool forget = false);

    /// What the worker has printed so far is no part of a later fault's report.
    void forget_words() { child_->forget_words(); }

    /// Names what the following calls do, for the report of a crash or a hang.
    void step(std::string_view stage) { stage_ = stage; }
    [[nodiscard]] const std::string& stage() const { return stage_; }

    /// Seconds for each call.
    void set_time_limit(unsigned seconds) { time_limit_ = seconds; }
    [[nodiscard]] unsigned time_limit() const { return time_limit_; }

    /// The worker's CPU time in the last call.
    [[nodiscard]] double last_seconds() const { return last_seconds_; }
    [[nodiscard]] bool alive() const { return child_->alive(); }
    /// Whether a call of this session ended without its reply.
    [[nodiscard]] bool has_failed() const { return unanswered_; }
    [[nodiscard]] bool shares_memory() const { return shares_memory_; }

  private:
    template <typename Request>
    typename Request::Reply exchange(const Request& request, const Listener& listener = {}) {
        // A failure to send shows on receiving. A Share has a proof of its own.
        channel_.send({Frame::request, protocol::Requests::number_of<Request>(), time_limit_},
                      request, !std::is_same_v<Request, protocol::Share>);
        return wire::decode<typename Request::Reply>(await_reply(listener));
    }

    /// Again for each session that follows the worker's death, which on Windows is any crash.
    void start();
    void begin_session();
    void await_greeting(const std::string& program);
    std::string_view await_reply(const Listener& listener);
    std::pair<FrameHeader, std::string_view> receive();
    /// The worker keeps its own time. A little later, it or its runner is taken for stuck.
    [[nodiscard]] unsigned patience() const { return time_limit_ + Child::kGraceSeconds; }
    [[nodiscard]] bool is_the_builds(const protocol::Ending& ending) const;
    [[noreturn]] void fail(const protocol::Ending& ending);

    SharedMemory memory_;
    Channel channel_;
    Launch launch_;
    std::unique_ptr<Child> child_;
    bool shares_memory_ = false;
    bool in_session_ = false;
    bool unanswered_ = false;
    bool restarted_ = false;
    std::optional<Fault> fault_;
    std::string stage_ = "loading the build";
    unsigned time_limit_;
    unsigned start_time_limit_;
    double last_seconds_ = 0;
};

}  // namespace quantgate
