#include "harness/worker/timesheet.h"

#include <fmt/format.h>

#include "base/system.h"
#include "harness/worker/process.h"

namespace quantgate {
namespace {

SharedNumber build_seconds;

}  // namespace

void open_timesheet() {
    build_seconds = make_shared_number();
}

void book_build_time(double seconds) {
    if (build_seconds != nullptr) {
        *build_seconds += seconds;
    }
}

std::string timesheet() {
    const double all = cpu_seconds();
    const double build = build_seconds != nullptr ? build_seconds->load() : 0;
    return fmt::format("CPU time: {:.2f} s in all, {:.2f} s in the build's quantizing and decoding "
                       "of models, {:.1f}% elsewhere\n",
                       all, build, 100 * (1 - build / all));
}

}  // namespace quantgate
