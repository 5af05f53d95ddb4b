// ggml sets up a grid by sorting all its points by their distance, tens of thousands of times.

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "harness/worker/program/adapter.h"

namespace quantgate::adapter {
namespace {

using Comparison = int (*)(const void*, const void*);
using Point = std::array<unsigned, 2>;  ///< A distance, and the point's number.

bool setting_up = false;

/// Counts the distances. That order is taken only if the build's comparison confirms each step of
/// it from both sides, so it is the one that any sort would give.
bool sort_by_counting(std::span<Point> points, Comparison compare) {
    std::array<unsigned, 2048> places{};
    for (const Point& point : points) {
        if (point[0] >= places.size()) {
            return false;
        }
        ++places[point[0]];
    }
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    std::vector<Point> sorted(points.size());
    for (const Point& point : points) {
        sorted[places[point[0]]++] = point;
    }
    for (size_t i = 1; i < sorted.size(); ++i) {
        if (compare(&sorted[i - 1], &sorted[i]) >= 0 || compare(&sorted[i], &sorted[i - 1]) <= 0) {
            return false;
        }
    }
    std::ranges::copy(sorted, points.begin());
    return true;
}

}  // namespace

Done serve(const Prepare& request) {
    setting_up = true;
    const auto set_threads =
        reinterpret_cast<void (*)(int)>(platform::find_function("omp_set_num_threads"));
    if (request.threads > 1 && set_threads != nullptr) {
        // OpenMP's threads would not survive a fork. They end with the one that started them.
        std::thread([&] {
            set_threads(platform::make_room_for(request.threads));
            ggml_quantize_init(native(request.type));
        }).join();
    } else {
        ggml_quantize_init(native(request.type));
    }
    setting_up = false;
    return {};
}

}  // namespace quantgate::adapter

#ifdef __GLIBC__
// The build's libraries find this definition before the C library's.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" void qsort(void* items, size_t count, size_t size,
                      int (*compare)(const void*, const void*)) {
    using namespace quantgate::adapter;
    static const auto usual =
        reinterpret_cast<decltype(&qsort)>(quantgate::platform::find_function("qsort"));
    if (!setting_up || size != sizeof(Point) ||
        !sort_by_counting({static_cast<Point*>(items), count}, compare)) {
        usual(items, count, size, compare);
    }
}
#endif
