// A library of its own, which workers load after the build: Google Benchmark needs a shared
// libstdc++, and must get the build's if that brings one.

#include <benchmark/benchmark.h>

namespace {

struct LastRun final : benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override {
        seconds = runs.back().GetAdjustedRealTime();
    }

    double seconds = 0;
};

}  // namespace

/// Seconds for one call of `work(context)`.
extern "C" double quantgate_time(void (*work)(void*), void* context) {
    constexpr double kLeastSeconds = 0.04;
    benchmark::ClearRegisteredBenchmarks();
    benchmark::RegisterBenchmark("work",
                                 [=](benchmark::State& state) {
                                     while (state.KeepRunning()) {
                                         work(context);
                                     }
                                 })
        ->UseRealTime()
        ->MinTime(kLeastSeconds)
        ->Unit(benchmark::kSecond);
    LastRun reporter;
    benchmark::RunSpecifiedBenchmarks(&reporter);
    return reporter.seconds;
}
