// Serves requests from standard input until that ends.
//
// Outside a session it only sets up grids. A session is served by a forked child, which has them
// for free, and whose crash leaves this process fit for the next one. Windows cannot fork, so there
// this process serves every session, and after a crash the driver starts another.

#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/platform.h"

#ifndef QUANTGATE_LEFT_OUT
#define QUANTGATE_LEFT_OUT "quantgate's worker needs an interface that the build lacks"
#endif

namespace quantgate::adapter {
namespace {

/// What a session's child leaves for its parent to read.
struct SessionState {
    bool within_frame;  ///< Were it to die now, nobody could find the next frame.
    bool left;
};

Channel channel(platform::read_all, platform::write_all);
volatile SessionState* session = nullptr;
bool is_forked = false;

struct Received {
    FrameHeader header;
    std::string_view body;
};

Received receive() {
    FrameHeader header;
    if (channel.receive_header(header)) {
        session->within_frame = true;
        if (const auto body = channel.receive_body(header)) {
            session->within_frame = false;
            return {header, *body};
        }
    }
    if (is_forked) {
        std::fputs("\nits requests broke off or came garbled\n", stderr);
        std::_Exit(kOwnFailure);
    }
    std::_Exit(0);  // the driver has gone
}

template <typename T> void send(const FrameHeader& header, const T& body) {
    session->within_frame = true;
    if (!channel.send(header, body)) {
        std::_Exit(0);
    }
    session->within_frame = false;
}

template <typename Message> typename Message::Reply ask_driver(const Message& message) {
    send({Frame::callback, Callbacks::number_of<Message>()}, message);
    const Received answer = receive();
    if (answer.header.frame == Frame::leave) {
        session->left = true;
        std::_Exit(0);
    }
    return wire::decode<typename Message::Reply>(wire::decode<std::string_view>(answer.body));
}

}  // namespace

bool serve(const Share& request) {
    const std::span<char> memory = platform::map_shared_file(request.path, request.size);
    const bool proven =
        std::string_view(memory.data(), memory.size()).starts_with(wire::encode(request.proof));
    channel.share(proven ? memory : std::span<char>());
    return proven;
}

namespace {

template <typename Request> Request read_request(std::string_view body) try {
    return wire::decode<Request>(body);
} catch (const std::length_error& error) {
    std::fprintf(stderr, "\n%s\n", error.what());
    std::_Exit(kOwnFailure);
}

template <typename Request> void answer(std::string_view body) {
    if constexpr (requires(const Request& request) { serve(request); }) {
        const std::clock_t start = std::clock();
        const typename Request::Reply reply = serve(read_request<Request>(body));
        send({.frame = Frame::reply,
              .time = static_cast<uint64_t>(std::clock() - start) * 1'000'000 / CLOCKS_PER_SEC},
             reply);
    } else {
        std::fputs("\n" QUANTGATE_LEFT_OUT "\n", stderr);
        std::_Exit(kLeftOut);
    }
}

template <typename... Request> void dispatch(List<Request...> /*all*/, const Received& received) {
    constexpr std::array kAnswers{answer<Request>...};
    platform::set_deadline(static_cast<unsigned>(received.header.time));
    kAnswers.at(received.header.message)(received.body);
    platform::set_deadline(0);
}

/// Returns in the child at once, and in the parent when the session is over.
void begin_session() {
    session->left = false;
    const std::optional<Ending> ending = platform::fork_and_wait();
    if (!ending) {
        is_forked = platform::can_fork();
        return;
    }
    if (session->within_frame) {
        platform::end_like(*ending);
    }
    send({Frame::ended}, *ending);
    while (!session->left && receive().header.frame != Frame::leave) {
    }
}

template <typename Close = CloseModel> void leave_session() {
    if (platform::can_fork()) {
        session->left = true;
        std::_Exit(0);
    }
    if constexpr (requires { serve(Close()); }) {
        serve(Close());
    }
    send({Frame::ended}, Ending());
}

[[noreturn]] void serve_forever() {
    platform::take_streams();
    platform::make_room_for(1);
    session = static_cast<SessionState*>(platform::map_shared_memory(sizeof(SessionState)));
    ggml_free(ggml_init({0, nullptr, true}));  // older builds fill their fp16 table here
    if (void* fill_tables = platform::find_function("ggml_cpu_init")) {
        reinterpret_cast<void (*)()>(fill_tables)();  // once for all sessions
    }
    const std::string greeting = std::string(kGreeting) + std::to_string(kVersion) + "\n";
    platform::write_all(greeting.data(), greeting.size());
    while (true) {
        const Received received = receive();
        if (received.header.frame == Frame::begin) {
            begin_session();
        } else if (received.header.frame == Frame::leave) {
            leave_session();
        } else {
            dispatch(Requests(), received);
        }
    }
}

}  // namespace

Done call_back(const Products& message) {
    return ask_driver(message);
}

CachedTensor call_back(const TensorPiece& message) {
    return ask_driver(message);
}

Done call_back(const TensorBytes& message) {
    return ask_driver(message);
}

Done call_back(const NodeBegins& message) {
    return ask_driver(message);
}

Done call_back(const NodeEnds& message) {
    return ask_driver(message);
}

void fail(const char* what) {
    std::fprintf(stderr, "\n%s\n", what);
    std::_Exit(kBuildFailure);
}

}  // namespace quantgate::adapter

int main() try { quantgate::adapter::serve_forever(); } catch (const std::exception& escaped) {
    std::fprintf(stderr, "\nuncaught exception: %s\n", escaped.what());
    std::_Exit(quantgate::protocol::kBuildFailure);
} catch (...) {
    std::_Exit(quantgate::protocol::kBuildFailure);
}
