#include "harness/checks/timing.h"

#include <algorithm>

#include <benchmark/benchmark.h>

#include "harness/checks/models/score.h"
#include "quant/random.h"

namespace quantgate {
namespace {

constexpr int64_t kColumns = 4096;
constexpr int64_t kMatrixRows = 512;
constexpr int64_t kQuantizedRows = 4;
constexpr int kGenerated = 16;
constexpr std::array kModelWorks = {"prompt", "generation", "device-prompt", "device-generation"};

struct LastTiming : benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override {
        per_second = static_cast<double>(runs.at(0).iterations) / runs.at(0).real_accumulated_time;
    }
    double per_second = 0;
};

/// `seconds_for` has the worker repeat the work, and time that itself, so no message is counted.
double rate_of(int64_t units, const std::function<double(int64_t repeats)>& seconds_for) {
    benchmark::ClearRegisteredBenchmarks();
    benchmark::RegisterBenchmark("work",
                                 [&](benchmark::State& state) {
                                     while (state.KeepRunningBatch(state.max_iterations)) {
                                         state.SetIterationTime(seconds_for(state.max_iterations));
                                     }
                                 })
        ->UseManualTime()
        ->MinTime(0.005);
    LastTiming timing;
    benchmark::RunSpecifiedBenchmarks(&timing, "work");
    return static_cast<double>(units) * timing.per_second;
}

std::vector<float> bell_values(int64_t count) {
    Random random(1);
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return 0.02F * random.bell(); });
    return values;
}

double time_product(const TimeTypeJob& job, const QuantizerCall& sample, Workspace& space) {
    const std::vector<char> rows = space.worker.quantize(sample).bytes;
    std::string weights;
    for (size_t values = 0; values < kMatrixRows * kColumns; values += sample.values.size()) {
        weights += as_chars(rows);
    }
    const std::vector<float> activations = bell_values(job.tokens * kColumns);
    Graph graph{.operands = {{job.type.id, {kColumns, kMatrixRows, 1, 1}, weights},
                             {kF32, {kColumns, job.tokens, 1, 1}, as_chars(activations)}},
                .threads = space.target.on_cpu() ? 1 : space.threads};
    // Repacked if the device can, as llama.cpp would have it.
    for (const bool repack : {true, false}) {
        graph.repack = repack;
        bool supported = true;
        const double rate = rate_of(kMatrixRows * kColumns * job.tokens, [&](int64_t repeats) {
            graph.repeats = repeats;
            const auto computed = space.worker.compute(graph);
            supported = computed.supported;
            return supported ? computed.seconds : 1;  // which ends the timing at once
        });
        if (supported) {
            return rate;
        }
    }
    return 0;
}

void add_model(const Case& scored, const ScoreJob& job, bool on_cpu, std::vector<Case>& cases) {
    const CaseId& id = scored.task.id;
    for (const std::string work : kModelWorks) {
        const bool on_device = work.starts_with("device");
        TimeModelJob timing{job.file, job.text, job.settings, work.ends_with("generation")};
        timing.settings.cpu_only = !on_device && !on_cpu;
        if (!(on_device && on_cpu)) {
            cases.push_back(
                {{.id = id.timed(work), .job = Job(timing), .time_limit = scored.task.time_limit},
                 scored.type,
                 Kind::speed});
        }
    }
}

}  // namespace

double perform(const TimeTypeJob& job, Workspace& space) {
    const std::vector<float> values =
        bell_values(std::max(kQuantizedRows, job.type.interleave) * kColumns);
    const std::vector<float> importance(kColumns, 1);
    const QuantizerCall sample{job.type.id, kColumns, values, importance};
    space.worker.step("timing");
    return job.tokens > 0 ? time_product(job, sample, space)
                          : rate_of(std::ssize(values), [&](int64_t repeats) {
                                return space.worker.call(protocol::TimeQuantizer{sample, repeats});
                            });
}

double perform(const TimeModelJob& job, Workspace& space) {
    OpenModel(job.file, space).load(job.settings);
    std::vector<Token> tokens = read_chunks(job.text, 1).chunk(0);
    tokens.resize(
        std::min<size_t>(tokens.size(), job.generation ? kGenerated : job.settings.batch));
    const int step = job.generation ? 1 : static_cast<int>(tokens.size());
    space.worker.step("timing");
    return rate_of(std::ssize(tokens), [&](int64_t repeats) {
        return space.worker.call(protocol::TimeDecode{tokens, step, repeats});
    });
}

std::vector<CaseId> timings_of(const CaseId& id, const std::string& type) {
    std::vector<CaseId> ids;
    if (id.family() == Family::quantizers) {
        ids = {CaseId(Family::speed, type, "quantize")};
    } else if (id.family() == Family::kernels) {
        ids = {CaseId(Family::speed, type, "matvec"), CaseId(Family::speed, type, "matmul")};
    } else if (id.family() == Family::models && id.part().empty() && !id.is_variation()) {
        std::ranges::transform(kModelWorks, std::back_inserter(ids),
                               [&](const char* work) { return id.timed(work); });
    }
    return ids;
}

std::vector<Case> plan_speed(const std::vector<Case>& measured, const Run& run,
                             const std::vector<Type>& types, bool on_cpu) {
    std::vector<Case> cases;
    for (const Type& type : types) {
        const auto add = [&](Family family, const char* name, int64_t tokens) {
            if (std::ranges::any_of(measured, [&](const Case& c) {
                    return c.type == type.name && c.task.id.family() == family;
                })) {
                cases.push_back({{CaseId(Family::speed, type.name, name),
                                  Job(TimeTypeJob{type, tokens}),
                                  {type}},
                                 type.name,
                                 Kind::speed});
            }
        };
        add(Family::quantizers, "quantize", 0);
        add(Family::kernels, "matvec", 1);
        add(Family::kernels, "matmul", 32);
    }
    for (const Case& scored : measured) {
        const auto job = scored.task.job.as<ScoreJob>();
        // A KV case or a static quant would only repeat the timing of another case.
        if (job && !scored.task.id.is_variation() &&
            run.results.at(scored.task.id).status == Status::ok) {
            add_model(scored, *job, on_cpu, cases);
        }
    }
    return cases;
}

}  // namespace quantgate
