#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <vector>

namespace quantgate {

struct HandleCloser {
    void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, HandleCloser>;

/// Empty for either of the values that Windows returns on failure.
inline Handle own_handle(HANDLE handle) {
    return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

/// A temporary file that children append to.
class OutputFile {
  public:
    OutputFile();

    [[nodiscard]] HANDLE handle() const { return file_.get(); }
    /// What has come since the last `clear`.
    [[nodiscard]] std::string text() const;
    void clear();

  private:
    Handle file_;
    DWORD start_ = 0;
};

struct Streams {
    HANDLE input;
    HANDLE output;
    HANDLE errors;
};

/// Starts a program that ends with this one at the latest. Empty if it cannot be started.
/// `environment` has NAME=VALUE entries; with none, it gets this process's.
Handle start_process(const std::vector<std::string>& command, const Streams& streams,
                     const std::vector<std::string>& environment = {});

/// Waits for its end. A crash gives 128 and a signal's number, as in a shell.
int exit_status_of(const Handle& process);

/// Holds this process's children, and counts their time.
HANDLE children_job();

}  // namespace quantgate
