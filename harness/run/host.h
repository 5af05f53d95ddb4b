#pragma once

#include <functional>
#include <vector>

#include "harness/worker/process.h"

namespace quantgate {

/// Answers requests in a host. It may say how much of one is done, from 0 to 1.
using Handler = std::function<std::string(const std::string& request, std::atomic<double>& done)>;

/// Keeps what its handler holds from one request to the next. It is a forked process or, on
/// Windows, a thread.
class Host {
  public:
    /// `start` is called in the host.
    explicit Host(const std::function<Handler()>& start);
    ~Host();
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    void begin(const std::string& request);

    /// Waits for the answer. Throws Error if the handler threw, the process died, or an interrupt
    /// came.
    std::string collect();

    [[nodiscard]] double done() const { return *done_; }

    /// Waits a moment, and returns those that `collect` would not wait for. Throws on an interrupt.
    static std::vector<Host*> ready_among(const std::vector<Host*>& hosts);

  private:
    /// The last byte of a message says what came before it.
    static constexpr char kAnswer = 'a';
    static constexpr char kError = 'e';

    /// Answers until `next` has no more, or the handler throws.
    void serve(const std::function<Handler()>& start,
               const std::function<std::optional<std::string>()>& next,
               const std::function<void(const std::string&)>& send);

    static std::vector<Host*> wait_a_moment(const std::vector<Host*>& hosts);
    void send_request(const std::string& request);
    std::string take_message();

    struct State;
    SharedNumber done_ = make_shared_number();
    std::unique_ptr<State> state_;
    bool busy_ = false;
};

}  // namespace quantgate
