#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

#include <psapi.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "harness/worker/program/platform.h"

namespace quantgate::platform {
namespace {

int input = -1;
int output = -1;
std::atomic<uint64_t> deadline = 0;  ///< In GetTickCount64's milliseconds.
std::atomic<uint8_t> heap_fill = 0;

enum Signal { kIllegal = 4, kAbort = 6, kArithmetic = 8, kSegment = 11 };

/// As a shell reports a signal. No library's clean-up runs.
void end_by(int signal) {
    TerminateProcess(GetCurrentProcess(), 128 + signal);
}

LONG WINAPI on_exception(EXCEPTION_POINTERS* exception) {
    const DWORD code = exception->ExceptionRecord->ExceptionCode;
    end_by(code == EXCEPTION_ILLEGAL_INSTRUCTION  ? kIllegal
           : code == EXCEPTION_INT_DIVIDE_BY_ZERO ? kArithmetic
                                                  : kSegment);
    return EXCEPTION_EXECUTE_HANDLER;
}

void watch_deadline() {
    while (true) {
        Sleep(200);
        if (const uint64_t end = deadline; end != 0 && GetTickCount64() > end) {
            end_by(protocol::kAlarm);
        }
    }
}

template <typename Transfer, typename Byte>
bool transfer_all(Transfer transfer, int file, Byte* bytes, size_t size) {
    constexpr size_t kMost = size_t{1} << 24;
    for (int count = 0; size > 0; bytes += count, size -= count) {
        count = transfer(file, bytes, static_cast<unsigned>(std::min(size, kMost)));
        if (count <= 0) {
            return false;
        }
    }
    return true;
}

std::wstring wide(const std::string& text) {
    std::wstring out(text.size() + 1, 0);
    out.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                   out.data(), static_cast<int>(out.size())));
    return out;
}

std::string narrow(std::wstring_view text) {
    std::string out(3 * text.size() + 1, 0);
    out.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                   out.data(), static_cast<int>(out.size()), nullptr, nullptr));
    return out;
}

/// The program comes first.
std::vector<HMODULE> modules() {
    std::vector<HMODULE> all(1024);
    DWORD bytes = 0;
    K32EnumProcessModules(GetCurrentProcess(), all.data(), all.size() * sizeof(HMODULE), &bytes);
    all.resize(std::min(all.size(), bytes / sizeof(HMODULE)));
    return all;
}

template <typename Function> Function* function_in(HMODULE library, const char* name) {
    return reinterpret_cast<Function*>(reinterpret_cast<void*>(GetProcAddress(library, name)));
}

/// Changes the library's table of imports.
void redirect_in(HMODULE library, std::string_view name, void* replacement) {
    char* base = reinterpret_cast<char*>(library);
    const auto* headers = reinterpret_cast<IMAGE_NT_HEADERS*>(
        base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
    const DWORD table =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const auto* from = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(base + table);
         table != 0 && from->OriginalFirstThunk != 0; ++from) {
        auto** slot = reinterpret_cast<void**>(base + from->FirstThunk);
        for (const auto* entry = reinterpret_cast<ULONGLONG*>(base + from->OriginalFirstThunk);
             *entry != 0; ++entry, ++slot) {
            if (!IMAGE_SNAP_BY_ORDINAL(*entry) &&
                name == base + *entry + offsetof(IMAGE_IMPORT_BY_NAME, Name)) {
                DWORD protection = 0;
                VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &protection);
                *slot = replacement;
                VirtualProtect(slot, sizeof *slot, protection, &protection);
            }
        }
    }
}

/// A library of Visual C++ has its blocks and files in another C runtime than the worker's.
bool shares_runtime() {
    return GetModuleHandleW(L"vcruntime140.dll") == nullptr;
}

/// llama_model_quantize writes through std::ofstream, which takes a name to be in the code page.
std::FILE* open_by_utf8(const char* name, const char* mode) {
    return _wfopen(wide(name).c_str(), wide(mode).c_str());
}

void* filled(void* block, size_t size) {
    return block == nullptr ? nullptr : std::memset(block, heap_fill, size);
}

void* filled_malloc(size_t size) {
    return filled(std::malloc(size), size);
}

void* filled_aligned_malloc(size_t size, size_t alignment) {
    return filled(_aligned_malloc(size, alignment), size);
}

}  // namespace

void take_streams() {
    input = _dup(0);
    output = _dup(1);
    _setmode(input, _O_BINARY);
    _setmode(output, _O_BINARY);
    _dup2(_open("NUL", _O_RDONLY), 0);
    _dup2(2, 1);
    for (std::FILE* stream : {stdout, stderr}) {
        std::setvbuf(stream, nullptr, _IONBF, 0);
    }
    // A crash would otherwise wait for an answer to a dialogue.
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    SetUnhandledExceptionFilter(on_exception);
    std::signal(SIGABRT, [](int /*number*/) { end_by(kAbort); });
    std::thread(watch_deadline).detach();
    if (shares_runtime()) {
        redirect("fopen", reinterpret_cast<void*>(open_by_utf8));
    }
}

bool read_all(char* bytes, size_t size) {
    return transfer_all(_read, input, bytes, size);
}

bool write_all(const char* bytes, size_t size) {
    return transfer_all(_write, output, bytes, size);
}

/// A driver on Windows names a mapping, and one outside Wine a file.
std::span<char> map_shared_file(const std::string& path, size_t size) {
    HANDLE mapping = OpenFileMappingW(FILE_MAP_WRITE, FALSE, wide(path).c_str());
    if (mapping == nullptr) {
        HANDLE file =
            CreateFileW(wide(path).c_str(), GENERIC_READ | GENERIC_WRITE,
                        FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr, OPEN_EXISTING, 0, nullptr);
        if (file != INVALID_HANDLE_VALUE && GetFileSize(file, nullptr) == size) {
            mapping = CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0, 0, nullptr);
        }
    }
    void* memory = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size);
    return memory == nullptr ? std::span<char>() : std::span(static_cast<char*>(memory), size);
}

void* map_shared_memory(size_t size) {
    return std::calloc(1, size);
}

size_t page_size() {
    SYSTEM_INFO system{};
    GetSystemInfo(&system);
    return system.dwPageSize;
}

bool set_accessible(std::span<char> pages, bool accessible) {
    DWORD before = 0;
    return VirtualProtect(pages.data(), pages.size(), accessible ? PAGE_READWRITE : PAGE_NOACCESS,
                          &before) != 0;
}

void fill_new_memory(uint8_t byte) {
    heap_fill = byte;
    if (static bool settled = false; !std::exchange(settled, true) && shares_runtime()) {
        redirect("malloc", reinterpret_cast<void*>(filled_malloc));
        redirect("_aligned_malloc", reinterpret_cast<void*>(filled_aligned_malloc));
    }
}

void redirect(const char* name, void* replacement) {
    for (const wchar_t* library :
         {L"libllama.dll", L"llama.dll", L"ggml-base.dll", L"ggml-cpu.dll", L"libstdc++-6.dll"}) {
        if (HMODULE loaded = GetModuleHandleW(library)) {
            redirect_in(loaded, name, replacement);
        }
    }
}

bool can_fork() {
    return false;
}

std::optional<protocol::Ending> fork_and_wait() {
    return std::nullopt;
}

void end_like(const protocol::Ending& ending) {
    std::_Exit(ending.exit_status);
}

void set_deadline(unsigned seconds) {
    deadline = seconds == 0 ? 0 : GetTickCount64() + uint64_t{1000} * seconds;
}

int make_room_for(int threads) {
    return threads;
}

/// A session is no process of its own here, so later ones would be held there too.
void stay_on_one_core() {}

std::vector<std::string> environment() {
    std::vector<std::string> entries;
    for (const wchar_t* entry = GetEnvironmentStringsW(); *entry != 0;
         entry += std::wcslen(entry) + 1) {
        entries.push_back(narrow(entry));
    }
    return entries;
}

std::vector<protocol::LoadedFile> loaded_files(const char* /*commit*/, bool unix_paths) {
    auto* const in_unix = function_in<char*(const wchar_t*)>(GetModuleHandleW(L"kernel32.dll"),
                                                             "wine_get_unix_file_name");
    std::vector<protocol::LoadedFile> files;
    std::vector<wchar_t> path(32768);
    for (HMODULE library : modules()) {
        GetModuleFileNameW(library, path.data(), path.size());
        const char* converted = unix_paths && in_unix != nullptr ? in_unix(path.data()) : nullptr;
        files.push_back({files.empty()          ? ""
                         : converted != nullptr ? converted
                                                : narrow(path.data())});
    }
    return files;
}

void* find_function(const char* name) {
    for (HMODULE library : modules()) {
        if (void* function = function_in<void>(library, name)) {
            return function;
        }
    }
    return nullptr;
}

int call_in_library(const std::string& library, const char* name) {
    HMODULE loaded = LoadLibraryW(wide(library).c_str());
    auto* const function = loaded != nullptr ? function_in<int()>(loaded, name) : nullptr;
    const int answer = function != nullptr ? function() : 0;
    FreeLibrary(loaded);
    return answer;
}

void release_mappings(const std::string& /*path*/) {}

}  // namespace quantgate::platform
