#include "harness/worker/program/entries.h"

#include "harness/worker/program/adapter.h"

#if defined(__linux__) && defined(__x86_64__) && defined(__GLIBC__)

#include <link.h>
#include <sys/mman.h>

#include <csignal>
#include <cstring>
#include <utility>

namespace quantgate::adapter {
namespace {

constexpr uint8_t kBreakpoint = 0xcc;

struct Entry {
    uint8_t* code;
    const char* library;
    uint32_t address;  ///< In the library.
    uint8_t first_byte;
    bool entered;
};

// These are filled before any constructor runs. A function without room here counts as entered.
std::array<Entry, 16384> entry_room;
size_t entry_count = 0;
bool watching = false;

std::span<Entry> entries() {
    return std::span(entry_room).first(entry_count);
}

void on_breakpoint(int /*signal*/, siginfo_t* /*info*/, void* context) {
    greg_t& next = static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
    const auto address_of = [](const Entry& entry) { return reinterpret_cast<greg_t>(entry.code); };
    const auto entry = std::ranges::lower_bound(entries(), next - 1, {}, address_of);
    if (entry == entries().end() || address_of(*entry) != next - 1 ||
        entry->first_byte == kBreakpoint) {
        std::signal(SIGTRAP, SIG_DFL);  // the build's own
        std::raise(SIGTRAP);
        return;
    }
    entry->entered = true;
    *entry->code = entry->first_byte;
    --next;
}

/// The table by which exceptions are unwound lists where each function starts.
void list_entries(const dl_phdr_info& library) {
    const std::span segments(library.dlpi_phdr, library.dlpi_phnum);
    const auto place_of = [&](uintptr_t address) {
        return reinterpret_cast<uint8_t*>(library.dlpi_addr + address);  // NOLINT(*-no-int-to-ptr)
    };
    const auto table = std::ranges::find(segments, PT_GNU_EH_FRAME, &ElfW(Phdr)::p_type);
    // Version 1, with 32-bit distances from its own start.
    if (table == segments.end() || std::memcmp(place_of(table->p_vaddr), "\1\33\3\73", 4) != 0) {
        return;
    }
    for (const auto& segment : segments) {
        const size_t skipped = segment.p_vaddr % 4096;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
            mprotect(place_of(segment.p_vaddr - skipped), segment.p_memsz + skipped,
                     PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
            return;
        }
    }
    const auto* words = reinterpret_cast<const int32_t*>(place_of(table->p_vaddr));
    for (int32_t i = 0; i < words[2] && entry_count < entry_room.size(); ++i) {
        const auto address = static_cast<uint32_t>(table->p_vaddr + words[3 + 2 * i]);
        entry_room[entry_count++] = {place_of(address), library.dlpi_name, address,
                                     *place_of(address), false};
    }
}

void watch_from_the_start(int /*count*/, char** /*arguments*/, char** environment) {
    while (*environment != nullptr && !std::string_view(*environment).starts_with(kWatchVariable)) {
        ++environment;
    }
    if (*environment == nullptr) {
        return;
    }
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void*) {
            if (std::strstr(library->dlpi_name, "/libggml-base.") != nullptr ||
                std::strstr(library->dlpi_name, "/libggml-cpu.") != nullptr) {
                list_entries(*library);
            }
            return 0;
        },
        nullptr);
    std::ranges::sort(entries(), {}, &Entry::code);
    struct sigaction action {};
    action.sa_sigaction = on_breakpoint;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGTRAP, &action, nullptr);
    watch_entries(true);
}

/// The loader calls this before the libraries' constructors.
[[gnu::used, gnu::section(".preinit_array")]] auto* const earliest = watch_from_the_start;

}  // namespace

void watch_entries(bool on) {
    if (std::exchange(watching, on) != on) {
        for (const Entry& entry : entries()) {
            *entry.code = on && !entry.entered ? kBreakpoint : entry.first_byte;
        }
    }
}

void keep_watch_off_stack() {
    struct Room {
        std::vector<char> bytes = std::vector<char>(size_t{64} * 1024);
        Room() {
            const stack_t stack{bytes.data(), 0, bytes.size()};
            sigaltstack(&stack, nullptr);
        }
        ~Room() {
            const stack_t none{nullptr, SS_DISABLE, 0};
            sigaltstack(&none, nullptr);
        }
    };
    if (watching) {
        static thread_local const Room room;
    }
}

ListUnentered::Reply serve(const ListUnentered& /*request*/) {
    ListUnentered::Reply libraries;
    for (const Entry& entry : entries().first(watching ? entry_count : 0)) {
        if (!entry.entered) {
            libraries[entry.library].push_back(entry.address);
        }
    }
    return libraries;
}

}  // namespace quantgate::adapter

#else

namespace quantgate::adapter {

void watch_entries(bool /*on*/) {}

void keep_watch_off_stack() {}

ListUnentered::Reply serve(const ListUnentered& /*request*/) {
    return {};
}

}  // namespace quantgate::adapter

#endif

quantgate::protocol::Done quantgate::adapter::serve(const WatchEntries& /*request*/) {
    watch_entries(true);
    return {};
}
