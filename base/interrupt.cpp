#include "base/interrupt.h"

#include <csignal>

#include "base/error.h"

namespace quantgate {
namespace {

volatile std::sig_atomic_t received_signal = 0;

#ifdef SIGHUP
constexpr int kHangUp = SIGHUP;
#else
constexpr int kHangUp = SIGBREAK;
#endif

}  // namespace

void catch_interrupts() {
    for (const int number : {SIGINT, SIGTERM, kHangUp}) {
        if (std::signal(number, [](int received) {
                received_signal = received;
                std::signal(received, SIG_DFL);  // a second one ends the program at once
            }) == SIG_IGN) {
            std::signal(number, SIG_IGN);  // as under nohup
        }
    }
}

int interrupt_signal() {
    return received_signal;
}

void stop_if_interrupted() {
    if (received_signal != 0) {
        throw Error("interrupted");
    }
}

}  // namespace quantgate
