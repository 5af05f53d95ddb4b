#include "harness/worker/timesheet.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>

namespace quantgate {
namespace {

std::atomic<double>* build_seconds = nullptr;  // shared with every worker

double cpu_seconds(int whose) {
    rusage usage{};
    getrusage(whose, &usage);
    return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e-6 * static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

}  // namespace

BuildTime::BuildTime() : start_(cpu_seconds(RUSAGE_SELF)) {}

BuildTime::~BuildTime() {
    if (build_seconds != nullptr) {
        *build_seconds += cpu_seconds(RUSAGE_SELF) - start_;
    }
}

void open_timesheet() {
    void* memory = mmap(nullptr, sizeof *build_seconds, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    build_seconds = memory == MAP_FAILED ? nullptr : new (memory) std::atomic<double>(0);
}

std::string timesheet() {
    const double all = cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN);
    const double build = build_seconds != nullptr ? build_seconds->load() : 0;
    return fmt::format("CPU time: {:.2f} s in all, {:.2f} s in the build's quantizing and decoding "
                       "of models, {:.1f}% elsewhere\n",
                       all, build, 100 * (1 - build / all));
}

}  // namespace quantgate
