#include "harness/worker/connection.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "base/machine.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// Larger messages go through the pipe. Pages that are never touched cost nothing.
constexpr size_t kSharedBytes = size_t{16} << 20;

/// Ends the run where the machine, or quantgate, is to blame and not the build. A bisection would
/// otherwise take the commit for bad.
void refuse_to_blame_the_build(const protocol::Ending& ending, const std::string& rest) {
    const auto says = [words = lower(rest)](std::initializer_list<const char*> signs) {
        return std::ranges::any_of(
            signs, [&](const char* sign) { return words.find(sign) != std::string::npos; });
    };
    if (ending.exit_status == protocol::kOwnFailure) {
        throw Error("quantgate's own worker failed {}", rest);
    }
    if (says({"iostream error", "no space left", "file too large", "quota exceeded"})) {
        throw Error("the build could not write to {}; is the disk full? It ended {}",
                    cache_folder().string(), rest);
    }
    // Only the kernel's killer, or a person, sends SIGKILL.
    if ((ending.signal == protocol::kKilled && !ending.timed_out) || tells_of_no_memory(rest)) {
        throw Error("the machine seems to have run out of memory; free some, or use fewer "
                    "--threads. The worker ended with {} {}",
                    describe(ending), rest);
    }
}

}  // namespace

Connection::Connection(Launch launch, unsigned time_limit)
    : memory_(kSharedBytes),
      channel_([this](char* bytes, size_t size) { return child_->read(bytes, size, patience()); },
               [this](const char* bytes, size_t size) {
                   return child_->write(bytes, size, patience());
               }),
      launch_(std::move(launch)),
      time_limit_(time_limit),
      start_time_limit_(time_limit) {
    start();
}

void Connection::start() {
    const unsigned time_limit = std::exchange(time_limit_, start_time_limit_);
    const std::vector<std::string>& command = launch_.command;
    restarted_ = child_ != nullptr;
    child_ = std::make_unique<Child>(launch_);
    channel_.share({});
    await_greeting(command.size() > 1 ? fmt::format("the worker, through '{}',", command[0])
                                      : "the worker");

    if (const std::span<char> bytes = memory_.bytes(); !bytes.empty()) {
        std::random_device random;
        const uint64_t proof = uint64_t{random()} << 32 | random();
        std::memcpy(bytes.data(), &proof, sizeof proof);
        shares_memory_ = exchange(protocol::Share{memory_.path(), bytes.size(), proof});
        channel_.share(shares_memory_ ? bytes : std::span<char>());
    }
    time_limit_ = time_limit;
}

void Connection::await_greeting(const std::string& program) {
    const std::optional<std::string> version = child_->await_line(protocol::kGreeting, patience());
    if (!version) {
        const protocol::Ending ending = child_->stop();
        throw Error("{} did not start{}: {}{}", program,
                    tells_of_no_memory(child_->last_words())
                        ? ", for lack of memory or as its disk is mounted noexec"
                        : "",
                    ending.timed_out ? "no answer" : describe(ending), child_->last_words());
    }
    if (std::atoi(version->c_str()) != protocol::kVersion) {
        throw Error("{} speaks protocol {}, and this quantgate {}; install quantgate again",
                    program, *version, protocol::kVersion);
    }
}

void Connection::fail(const protocol::Ending& ending) {
    const std::string rest = fmt::format("while {}{}", stage_, child_->last_words());
    if (ending.exit_status == protocol::kLeftOut) {
        fault_ = Fault{kOtherApi, rest};
        const std::string words = child_->last_words();
        throw OtherApi(words.substr(std::min(words.rfind("quantgate's"), words.size())));
    }
    refuse_to_blame_the_build(ending, rest);
    // qemu 7.2 fails an assertion of its own on some of RISC-V's vector instructions.
    const bool qemus = contains(rest, "last words: qemu-") && contains(rest, ": Assertion `");
    fault_ = ending.timed_out
                 ? Fault{kHang, fmt::format("no progress for {} s {}", time_limit_, rest)}
                 : Fault{qemus                ? kEmulatorCrash
                         : ending.signal != 0 ? kCrash
                                              : kGaveUp,
                         describe(ending) + " " + rest, ending.signal};
    throw BuildFailure(*fault_);
}

/// Whether the build can have ended the worker so. A worker that forks outlives its session, and
/// tells of that one's end itself.
bool Connection::is_the_builds(const protocol::Ending& ending) const {
    if (launch_.command.size() == 1) {
        return true;
    }
    const bool forks = !launch_.command.back().ends_with(".exe");
    constexpr std::array kOfACrashOrAHang = {4, 6, 7, 8, 11, protocol::kAlarm};
    return !(forks && in_session_) && (std::ranges::count(kOfACrashOrAHang, ending.signal) > 0 ||
                                       (!forks && (ending.exit_status == protocol::kBuildFailure ||
                                                   ending.exit_status == protocol::kLeftOut)));
}

std::pair<FrameHeader, std::string_view> Connection::receive() {
    FrameHeader header;
    const auto body =
        channel_.receive_header(header) ? channel_.receive_body(header) : std::nullopt;
    if (!body) {
        const protocol::Ending ending = child_->stop();
        if (!is_the_builds(ending)) {
            throw Error(
                "the runner {} while {}{}",
                ending.timed_out
                    ? "stalled"
                    : fmt::format("broke off or garbled the worker's messages, and ended with {}",
                                  describe(ending)),
                stage_, child_->last_words());
        }
        fail(ending);
    }
    return {header, *body};
}

std::string_view Connection::await_reply(const Listener& listener) {
    unanswered_ = true;
    while (true) {
        const auto [header, body] = receive();
        if (header.frame == Frame::ended) {
            fail(wire::decode<protocol::Ending>(body));
        }
        if (header.frame == Frame::reply) {
            unanswered_ = false;
            last_seconds_ = 1e-6 * static_cast<double>(header.time);
            return body;
        }
        channel_.send({Frame::reply}, listener(header.message, body));
    }
}

void Connection::begin_session() {
    if (fault_) {
        throw BuildFailure(*fault_);
    }
    if (!in_session_ && !alive()) {
        start();
    }
    if (!std::exchange(in_session_, true)) {
        child_->forget_words();
        channel_.send({Frame::begin}, protocol::Done());
    }
}

void Connection::prepare(int type, int threads) {
    end_session();
    if (!alive()) {
        start();
    }
    exchange(protocol::Prepare{type, threads});
}

protocol::ListEntered::Reply Connection::entered(bool forget) {
    if (fault_ || !alive()) {
        return {};
    }
    const auto entered = exchange(protocol::ListEntered{.forget = forget});
    return std::exchange(restarted_, restarted_ && !forget) ? protocol::ListEntered::Reply()
                                                            : entered;
}

void Connection::end_session() {
    unanswered_ = false;
    if (!alive()) {
        in_session_ = false;
        fault_.reset();
    }
    if (!std::exchange(in_session_, false)) {
        return;
    }
    channel_.send({Frame::leave}, protocol::Done());
    if (std::exchange(fault_, std::nullopt)) {
        return;  // its ending has been heard
    }
    auto received = receive();
    while (received.first.frame != Frame::ended) {
        received = receive();
    }
    if (const auto ending = wire::decode<protocol::Ending>(received.second);
        ending.signal != 0 || ending.exit_status != 0) {
        child_->stop();
        fail(ending);
    }
}

}  // namespace quantgate
