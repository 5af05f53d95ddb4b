#include "base/files.h"
#include "base/handle_windows.h"
#include "harness/worker/process.h"

namespace quantgate {
namespace {

/// Only a named pipe can be waited for with a time limit.
struct ChildPipe {
    explicit ChildPipe(bool to_child) {
        constexpr DWORD kBuffer = 1 << 16;
        const std::string name = R"(\\.\pipe\quantgate-)" + random_name();
        ours = own_handle(CreateNamedPipeA(
            name.c_str(),
            (to_child ? PIPE_ACCESS_OUTBOUND : PIPE_ACCESS_INBOUND) | FILE_FLAG_OVERLAPPED,
            PIPE_REJECT_REMOTE_CLIENTS, 1, kBuffer, kBuffer, 0, nullptr));
        theirs = own_handle(CreateFileA(name.c_str(), to_child ? GENERIC_READ : GENERIC_WRITE, 0,
                                        nullptr, OPEN_EXISTING, 0, nullptr));
    }

    Handle ours;
    Handle theirs;
};

}  // namespace

struct Child::State {
    bool comes_in_time(unsigned patience) const {
        constexpr DWORD kMoment = 250;
        for (uint64_t waited = 0; waited < uint64_t{1000} * patience; waited += kMoment) {
            if (abandoned != nullptr && *abandoned) {
                return false;
            }
            if (WaitForSingleObject(event.get(), kMoment) != WAIT_TIMEOUT) {
                return true;
            }
        }
        return false;
    }

    template <typename Transfer, typename Byte>
    bool transfer(Transfer start, HANDLE pipe, Byte* bytes, size_t size, unsigned patience) {
        for (DWORD count = 0; size > 0 && !silent; bytes += count, size -= count) {
            OVERLAPPED pending{.hEvent = event.get()};
            if (start(pipe, bytes, std::min<size_t>(size, kMiB), nullptr, &pending) == 0 &&
                GetLastError() != ERROR_IO_PENDING) {
                return false;
            }
            if (!comes_in_time(patience)) {
                silent = true;
                CancelIo(pipe);
            }
            if (GetOverlappedResult(pipe, &pending, &count, TRUE) == 0) {
                return false;
            }
        }
        return size == 0;
    }

    ChildPipe input{true};
    ChildPipe output{false};
    OutputFile log;
    Handle event{CreateEventW(nullptr, TRUE, FALSE, nullptr)};
    Handle process;
    bool silent = false;
};

Child::Child(const Launch& launch) : state_(std::make_unique<State>()) {
    const auto& [command, environment] = launch;
    const Handle input = std::move(state_->input.theirs);
    const Handle output = std::move(state_->output.theirs);
    state_->process =
        start_process(command, {input.get(), output.get(), state_->log.handle()}, environment);
}

Child::~Child() {
    stop();
}

bool Child::read(char* bytes, size_t size, unsigned patience) {
    return state_->transfer(ReadFile, state_->output.ours.get(), bytes, size, patience);
}

bool Child::write(const char* bytes, size_t size, unsigned patience) {
    return state_->transfer(WriteFile, state_->input.ours.get(), bytes, size, patience);
}

protocol::Ending Child::stop(unsigned patience) {
    const Handle process = std::move(state_->process);
    if (!process) {
        return {127};
    }
    state_->input.ours.reset();
    if (state_->silent || WaitForSingleObject(process.get(), patience * 1000) == WAIT_TIMEOUT) {
        TerminateProcess(process.get(), 128 + protocol::kKilled);
    }
    protocol::Ending ending = ending_of(exit_status_of(process));
    ending.timed_out |= state_->silent;
    return ending;
}

bool Child::alive() const {
    return state_->process != nullptr;
}

std::string Child::last_words() const {
    return last_words_in(state_->log.text());
}

void Child::forget_words() {
    state_->log.clear();
}

SharedNumber make_shared_number() {
    return std::make_shared<std::atomic<double>>(0);
}

SharedMemory::SharedMemory(size_t size) : path_("quantgate-" + random_name()) {
    HANDLE mapping =
        CreateFileMappingA(INVALID_HANDLE_VALUE, nullptr, PAGE_READWRITE, 0, size, path_.c_str());
    void* memory = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size);
    bytes_ = {static_cast<char*>(memory), memory != nullptr ? size : 0};
    owner_ = {memory, [mapping](void* view) {
                  UnmapViewOfFile(view);
                  CloseHandle(mapping);
              }};
}

}  // namespace quantgate
