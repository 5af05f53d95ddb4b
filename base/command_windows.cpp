#include <array>
#include <mutex>

#include "base/command.h"
#include "base/error.h"
#include "base/files.h"
#include "base/handle_windows.h"

#include <shellapi.h>

namespace quantgate {
namespace {

/// As the C runtime reads an argument: backslashes are doubled only before a quotation mark.
std::string quoted_argument(const std::string& word) {
    if (!word.empty() && word.find_first_of(" \t\"") == std::string::npos) {
        return word;
    }
    std::string text = "\"";
    size_t backslashes = 0;
    for (const char letter : word) {
        text.append(letter == '"' ? backslashes + 1 : 0, '\\') += letter;
        backslashes = letter == '\\' ? backslashes + 1 : 0;
    }
    return text.append(backslashes, '\\') + '"';
}

}  // namespace

OutputFile::OutputFile() {
    std::array<wchar_t, MAX_PATH> name{};
    GetTempFileNameW(fs::temp_directory_path().c_str(), L"qg", 0, name.data());
    file_ = own_handle(CreateFileW(name.data(), GENERIC_READ | FILE_APPEND_DATA, 0, nullptr,
                                   OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, nullptr));
    if (!file_) {
        throw Error("cannot write in {}", fs::temp_directory_path().string());
    }
}

std::string OutputFile::text() const {
    std::string text(GetFileSize(handle(), nullptr) - start_, 0);
    OVERLAPPED place{};
    place.Offset = start_;
    DWORD count = 0;
    ReadFile(handle(), text.data(), text.size(), &count, &place);
    text.resize(count);
    return text;
}

void OutputFile::clear() {
    start_ = GetFileSize(handle(), nullptr);
}

HANDLE children_job() {
    static HANDLE job = [] {
        HANDLE made = CreateJobObjectW(nullptr, nullptr);
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        SetInformationJobObject(made, JobObjectExtendedLimitInformation, &limits, sizeof limits);
        return made;
    }();
    return job;
}

Handle start_process(const std::vector<std::string>& command, const Streams& streams,
                     const std::vector<std::string>& environment) {
    std::string line;
    for (const std::string& word : command) {
        line += (line.empty() ? "" : " ") + quoted_argument(word);
    }
    std::string block;
    for (const std::string& entry : environment) {
        block += entry + '\0';
    }
    STARTUPINFOA start{.cb = sizeof start,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = streams.input,
                       .hStdOutput = streams.output,
                       .hStdError = streams.errors};
    const auto pass_on = [&](DWORD flags) {
        for (HANDLE stream : {streams.input, streams.output, streams.errors}) {
            SetHandleInformation(stream, HANDLE_FLAG_INHERIT, flags);
        }
    };
    // A child of another thread must not get these streams, and keep them open.
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    pass_on(HANDLE_FLAG_INHERIT);
    PROCESS_INFORMATION child{};
    const BOOL started =
        CreateProcessA(nullptr, line.data(), nullptr, nullptr, TRUE, CREATE_NEW_PROCESS_GROUP,
                       block.empty() ? nullptr : block.data(), nullptr, &start, &child);
    pass_on(0);
    if (started == 0) {
        return nullptr;
    }
    CloseHandle(child.hThread);
    AssignProcessToJobObject(children_job(), child.hProcess);
    return Handle(child.hProcess);
}

int exit_status_of(const Handle& process) {
    constexpr DWORD kFirstCrash = 0xC0000000;
    constexpr int kSegmentationFault = 128 + 11;
    WaitForSingleObject(process.get(), INFINITE);
    DWORD code = 0;
    GetExitCodeProcess(process.get(), &code);
    return code == STATUS_DLL_NOT_FOUND ? 127
           : code >= kFirstCrash        ? kSegmentationFault
                                        : static_cast<int>(code);
}

CommandResult run_program(const std::vector<std::string>& arguments, Errors errors,
                          std::string_view input) {
    const OutputFile given;
    DWORD count = 0;
    WriteFile(given.handle(), input.data(), input.size(), &count, nullptr);
    SetFilePointer(given.handle(), 0, nullptr, FILE_BEGIN);
    const OutputFile output;
    const OutputFile apart;
    const Handle process = start_process(
        arguments,
        {given.handle(), output.handle(), (errors == Errors::apart ? apart : output).handle()});
    const int status = process ? exit_status_of(process) : 127;
    return {status, output.text(), apart.text()};
}

std::vector<std::string> command_words(const std::string& command) {
    int count = 0;
    wchar_t** parsed = CommandLineToArgvW(fs::path(command).c_str(), &count);
    std::vector<std::string> words;
    for (const wchar_t* word : std::span(parsed, count)) {
        words.push_back(fs::path(word).string());
    }
    LocalFree(parsed);
    return words;
}

}  // namespace quantgate
