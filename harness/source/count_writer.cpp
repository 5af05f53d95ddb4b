#include "harness/source/count_writer.h"

#include <random>

#include <fmt/format.h>

namespace quantgate {
namespace {

/// A worker ends without exit handlers, or by a crash. Windows runs a library's in any case.
/// After a crash inside malloc, the dump would wait for its lock for ever.
constexpr const char* kWriter = R"(#ifndef _WIN32
#include <signal.h>
#include <unistd.h>
__attribute__((visibility("hidden"))) void __gcov_dump(void);
void _Exit(int status) { __gcov_dump(); _exit(status); }
static void on_signal(int number) { signal(number, SIG_DFL); alarm(5); __gcov_dump(); raise(number); }
__attribute__((constructor)) static void catch_crashes(void) {
    const int numbers[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    for (int i = 0; i < 5; ++i) signal(numbers[i], on_signal);
}
#endif
)";

/// Every process lays a .gcda file out alike, so it adds its counts where they lie.
constexpr const char* kClangRuntime = R"(#include <fcntl.h>
#include <stdint.h>
#include <sys/file.h>
static void (*writers[256])(void);
static int count, file;
static off_t at;
static void put(uint32_t word) { pwrite(file, &word, 4, at); at += 4; }
#pragma GCC visibility push(hidden)
void llvm_gcov_init(void (*writer)(void), void (*reset)(void)) { writers[count++] = writer; }
void __gcov_dump(void) { for (int i = 0; i < count; ++i) writers[i](); }
void llvm_gcda_start_file(const char* name, uint32_t version, uint32_t stamp) {
    flock(file = open(name, O_RDWR | O_CREAT, 0644), LOCK_EX);
    at = 0; put(0x67636461); put(version); put(stamp);
}
void llvm_gcda_emit_function(uint32_t id, uint32_t lines, uint32_t graph) {
    put(0x01000000); put(3); put(id); put(lines); put(graph);
}
void llvm_gcda_emit_arcs(uint32_t size, uint64_t* counters) {
    uint64_t sums[size + 1];
    put(0x01a10000); put(2 * size);
    const int known = pread(file, sums, 8 * size, at) == 8 * size;
    for (uint32_t i = 0; i < size; ++i) sums[i] = (known ? sums[i] : 0) + counters[i];
    pwrite(file, sums, 8 * size, at);
    at += 8 * size;
}
void llvm_gcda_summary_info(void) {}
void llvm_gcda_end_file(void) { put(0); put(0); close(file); }
)";

}  // namespace

std::string count_writer_source(bool with_runtime) {
    std::random_device random;
    return fmt::format("const unsigned long long quantgate_trace = {}ULL;\n{}{}",
                       uint64_t{random()} << 32 | random(), kWriter,
                       with_runtime ? kClangRuntime : "");
}

}  // namespace quantgate
