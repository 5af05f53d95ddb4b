#include "harness/worker/program/entries.h"

#include "harness/worker/program/adapter.h"
#include "harness/worker/program/platform.h"

#if defined(__linux__) && defined(__x86_64__) && defined(__GLIBC__)

#include <link.h>
#include <sys/mman.h>

#include <csignal>
#include <cstring>

namespace quantgate::adapter {
namespace {

constexpr uint8_t kBreakpoint = 0xcc;

struct Entry {
    uint8_t* code;
    const char* library;
    uint32_t address;  ///< In the library.
    uint8_t first_byte;
    bool entered;  ///< In this process, or in its parent before the fork.
};

// These are filled before any constructor runs.
constexpr size_t kMostEntries = size_t{1} << 17;
std::array<Entry, kMostEntries> entry_room;
size_t entry_count = 0;
/// For each entry. The sessions share it, so it outlasts their crashes.
bool* entered_lately = nullptr;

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
    entry->entered = entered_lately[entry - entries().begin()] = true;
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
    entered_lately = static_cast<bool*>(platform::map_shared_memory(kMostEntries));
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void*) {
            for (const char* name : {"/libggml-base.", "/libggml-cpu.", "/libllama."}) {
                if (std::strstr(library->dlpi_name, name) != nullptr) {
                    list_entries(*library);
                }
            }
            return 0;
        },
        nullptr);
    std::ranges::sort(entries(), {}, &Entry::code);
    struct sigaction action {};
    action.sa_sigaction = on_breakpoint;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGTRAP, &action, nullptr);
    for (const Entry& entry : entries()) {
        *entry.code = kBreakpoint;
    }
}

/// The loader calls this before the libraries' constructors.
[[gnu::used, gnu::section(".preinit_array")]] auto* const earliest = watch_from_the_start;

}  // namespace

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
    if (entry_count > 0) {
        static thread_local const Room room;
    }
}

ListEntered::Reply serve(const ListEntered& request) {
    ListEntered::Reply libraries;
    std::vector<uint32_t>* addresses = nullptr;
    for (size_t i = 0; i < entry_count; ++i) {
        const Entry& entry = entry_room[i];
        if (i == 0 || entry.library != entry_room[i - 1].library) {
            addresses = &libraries[entry.library];
        }
        if (request.or_not || entry.entered || entered_lately[i]) {
            addresses->push_back(entry.address);
        }
    }
    std::fill_n(entered_lately, request.forget ? entry_count : 0, false);
    return libraries;
}

}  // namespace quantgate::adapter

#else

namespace quantgate::adapter {

void keep_watch_off_stack() {}

ListEntered::Reply serve(const ListEntered& /*request*/) {
    return {};
}

}  // namespace quantgate::adapter

#endif
