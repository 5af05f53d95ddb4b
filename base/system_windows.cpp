#include <fcntl.h>
#include <io.h>

#include <array>

#include "base/error.h"
#include "base/handle_windows.h"
#include "base/sha256.h"
#include "base/system.h"
#include "base/text.h"

#include <winioctl.h>

namespace quantgate {
namespace {

/// Others may still write, rename and remove it.
Handle open_shared(const fs::path& path, DWORD access) {
    return own_handle(CreateFileW(path.c_str(), access,
                                  FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                  OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

fs::path file_of(HMODULE library) {
    std::wstring path(32768, 0);
    path.resize(GetModuleFileNameW(library, path.data(), path.size()));
    return path;
}

uint64_t joined(DWORD high, DWORD low) {
    return uint64_t{high} << 32 | low;
}

int64_t ticks(FILETIME time) {
    return static_cast<int64_t>(joined(time.dwHighDateTime, time.dwLowDateTime));
}

HANDLE stream_handle(std::FILE* stream) {
    return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));  // NOLINT(*-int-to-ptr)
}

}  // namespace

void set_up_process() {
    SetConsoleOutputCP(CP_UTF8);
    for (std::FILE* stream : {stdout, stderr}) {
        _setmode(_fileno(stream), _O_BINARY);
        if (DWORD mode = 0; GetConsoleMode(stream_handle(stream), &mode) != 0) {
            SetConsoleMode(stream_handle(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
        }
    }
    std::setvbuf(stderr, nullptr, _IONBF, 0);
    SetErrorMode(SEM_FAILCRITICALERRORS);  // a worker that lacks a DLL would open a dialogue
}

bool is_terminal(std::FILE* stream) {
    DWORD mode = 0;
    return GetConsoleMode(stream_handle(stream), &mode) != 0;
}

int64_t own_process_id() {
    return GetCurrentProcessId();
}

fs::path own_program() {
    return file_of(nullptr);
}

fs::path own_math_library() {
    HMODULE older = GetModuleHandleW(L"msvcrt.dll");
    return file_of(older != nullptr ? older : GetModuleHandleW(L"ucrtbase.dll"));
}

std::map<std::string, std::string> own_environment() {
    std::map<std::string, std::string> values;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        const std::string name(text.substr(0, text.find('=')));
        values.emplace(lower(name) == "path" ? "PATH" : name, text.substr(text.find('=') + 1));
    }
    return values;
}

double cpu_seconds() {
    std::array<FILETIME, 4> times{};
    GetProcessTimes(GetCurrentProcess(), times.data(), &times[1], &times[2], &times[3]);
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION children{};
    QueryInformationJobObject(children_job(), JobObjectBasicAccountingInformation, &children,
                              sizeof children, nullptr);
    return 1e-7 *
           static_cast<double>(ticks(times[2]) + ticks(times[3]) + children.TotalUserTime.QuadPart +
                               children.TotalKernelTime.QuadPart);
}

std::optional<FileFacts> facts_of(const fs::path& path) {
    BY_HANDLE_FILE_INFORMATION info{};
    FILE_STANDARD_INFO sizes{};
    const Handle file = open_shared(path, FILE_READ_ATTRIBUTES);
    if (GetFileInformationByHandle(file.get(), &info) == 0 ||
        GetFileInformationByHandleEx(file.get(), FileStandardInfo, &sizes, sizeof sizes) == 0) {
        return std::nullopt;
    }
    const uint64_t size = joined(info.nFileSizeHigh, info.nFileSizeLow);
    return FileFacts{joined(info.nFileIndexHigh, info.nFileIndexLow), size,
                     static_cast<uintmax_t>(sizes.AllocationSize.QuadPart),
                     ticks(info.ftLastWriteTime), ticks(info.ftLastAccessTime)};
}

void mark_used(const fs::path& path) {
    FILETIME now{};
    GetSystemTimeAsFileTime(&now);
    SetFileTime(open_shared(path, FILE_WRITE_ATTRIBUTES).get(), nullptr, &now, nullptr);
}

bool flush_to_disk(std::FILE* file) {
    return std::fflush(file) == 0 && _commit(_fileno(file)) == 0;
}

bool forbids_programs(const fs::path& /*folder*/) {
    return false;
}

void allow_holes(const fs::path& path) {
    DWORD count = 0;
    DeviceIoControl(open_shared(path, GENERIC_WRITE).get(), FSCTL_SET_SPARSE, nullptr, 0, nullptr,
                    0, &count, nullptr);
}

bool has_no_size_limits() {
    return true;
}

FolderLock::FolderLock(const fs::path& folder) : folder_(folder) {}

FolderLock::~FolderLock() {
    CloseHandle(reinterpret_cast<HANDLE>(handle_));  // NOLINT(*-int-to-ptr)
}

/// Whoever makes the event of the folder's name has the lock. It lasts as long as its handle.
FolderLock::Attempt FolderLock::try_to_take() {
    const std::string name =
        "Global\\quantgate-" + sha256(lower(fs::absolute(folder_).lexically_normal().string()));
    Handle event(CreateEventA(nullptr, TRUE, FALSE, name.c_str()));
    if (!event || GetLastError() == ERROR_ALREADY_EXISTS) {
        return event || GetLastError() == ERROR_ACCESS_DENIED ? Attempt::busy : Attempt::impossible;
    }
    handle_ = reinterpret_cast<intptr_t>(event.release());
    return Attempt::taken;
}

void FolderLock::wait() {
    while (try_to_take() == Attempt::busy) {
        Sleep(100);
    }
}

bool FolderLock::has_folder() const {
    return fs::is_directory(folder_);
}

MappedFile::MappedFile(const fs::path& path) {
    open_file(path);
    const size_t size = facts_of(path).value_or(FileFacts()).size;
    if (size == 0) {
        return;
    }
    const Handle mapping(CreateFileMappingW(open_shared(path, GENERIC_READ).get(), nullptr,
                                            PAGE_READONLY, 0, 0, nullptr));
    const void* data = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size);
    if (data == nullptr) {
        throw Error("cannot read {}: {}", path.string(),
                    std::system_category().message(static_cast<int>(GetLastError())));
    }
    bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
    UnmapViewOfFile(bytes_.data());
}

/// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::release() const {
    VirtualUnlock(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace quantgate
