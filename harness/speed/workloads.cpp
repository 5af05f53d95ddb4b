#include "harness/speed/workloads.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.h"
#include "quant/random.h"

namespace quantgate {
namespace {

constexpr int64_t kColumns = 4096;
constexpr int64_t kMatrixRows = 512;
constexpr int64_t kQuantizedRows = 4;
constexpr int kGenerated = 16;

class BenchmarkWatch final : public Stopwatch {
  public:
    void time(void (*work)(void*), void* context) override {
        void* library = dlopen((module_folder() / "libquantgate_stopwatch.so").c_str(), RTLD_NOW);
        if (library == nullptr) {
            throw Error("--speed needs Google Benchmark: {}", dlerror());
        }
        seconds_ = reinterpret_cast<double (*)(void (*)(void*), void*)>(
            dlsym(library, "quantgate_time"))(work, context);
    }

    /// Once to warm up, then timed.
    void time(std::function<void()> work) {
        work();
        time([](void* function) { (*static_cast<std::function<void()>*>(function))(); }, &work);
    }

    [[nodiscard]] std::string rate(int64_t units) const {
        return seconds_ > 0 ? fmt::to_string(static_cast<double>(units) / seconds_) : "";
    }

  private:
    double seconds_ = 0;
};

std::vector<float> bell_values(int64_t count) {
    Random random(1);
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return 0.02F * random.bell(); });
    return values;
}

struct Sample {
    explicit Sample(const Type& of) : type(of), bytes(type.size_of(std::ssize(values))) {}

    void quantize(Ggml& ggml) {
        ggml.quantize(type, values.data(), bytes.data(), 0, kQuantizedRows, kColumns,
                      importance.data());
    }

    Type type;
    std::vector<float> values = bell_values(kQuantizedRows * kColumns);
    std::vector<float> importance = std::vector<float>(kColumns, 1);
    std::vector<char> bytes;
};

std::string time_quantizer(Worker& worker, const Type& type) {
    Sample sample(type);
    BenchmarkWatch watch;
    watch.time([&] { sample.quantize(worker.ggml()); });
    return watch.rate(std::ssize(sample.values));
}

std::string time_product(Worker& worker, const Type& type, int64_t tokens) {
    Sample sample(type);
    sample.quantize(worker.ggml());
    std::string weights;
    for (int64_t row = 0; row < kMatrixRows; row += kQuantizedRows) {
        weights += as_chars(sample.bytes);
    }
    const std::vector<float> activations = bell_values(tokens * kColumns);
    const std::array operands{OperandView{type.id, {kColumns, kMatrixRows, 1, 1}, weights},
                              OperandView{kF32, {kColumns, tokens, 1, 1}, as_chars(activations)}};
    std::vector<char> result(sizeof(float) * kMatrixRows * tokens);
    BenchmarkWatch watch;
    // Repacked if the device can, as llama.cpp would have it.
    for (const bool repack : {true, false}) {
        if (worker.start().ggml().compute({.operands = operands,
                                           .threads = worker.threads(),
                                           .repack = repack,
                                           .stopwatch = &watch},
                                          result) != Computed::unsupported) {
            break;
        }
    }
    return watch.rate(kMatrixRows * kColumns * tokens);
}

std::string time_model(const Subject& subject, const PresetFile& file, bool generation,
                       bool cpu_only) {
    Settings settings = subject.settings;
    settings.cpu_only = cpu_only;
    Llama& llama = file.load(settings);
    std::vector<Token> tokens = subject.chunks.chunk(0);
    tokens.resize(std::min<size_t>(tokens.size(), generation ? kGenerated : settings.batch));
    const int step = generation ? 1 : static_cast<int>(tokens.size());
    BenchmarkWatch watch;
    watch.time([&] {
        for (int start = 0; start < std::ssize(tokens); start += step) {
            llama.decode(std::span(tokens).subspan(start, step), start, step - 1);
            llama.logits(step - 1);  // waits for the device
        }
    });
    return watch.rate(std::ssize(tokens));
}

void add_model(Measurement& measurement, const Case& scored, std::vector<Case>& cases) {
    const Subject& subject = measurement.subject(scored.task.id);
    const Rig& rig = measurement.rig();
    for (const std::string kind : {"prompt", "generation", "device-prompt", "device-generation"}) {
        const bool on_device = kind.starts_with("device");
        if (on_device && rig.target.on_cpu()) {
            continue;
        }
        cases.push_back(
            {.type = scored.type,
             .task = {.id = fmt::format("speed{}/{}",
                                        scored.task.id.substr(scored.task.id.find('/')), kind),
                      .time_limit = subject.time_limit(),
                      .body = [=, &subject, &rig, preset = scored.file](Worker& worker) {
                          return time_model(subject, PresetFile(worker, subject, rig.offer, preset),
                                            kind.ends_with("generation"),
                                            !on_device && !rig.target.on_cpu());
                      }}});
    }
}

}  // namespace

std::vector<Case> plan_speed(Measurement& measurement) {
    std::vector<Case> cases;
    const Run& run = measurement.run();
    for (const Type& type : measurement.rig().offer.types) {
        const auto add = [&](const char* family, const char* name,
                             std::function<std::string(Worker&)> body) {
            if (std::ranges::any_of(measurement.cases(), [&](const Case& c) {
                    return c.type == type.name() && family_of(c.task.id) == family;
                })) {
                cases.push_back({type.name(),
                                 {.id = fmt::format("speed/{}/{}", type.name(), name),
                                  .grids = {type},
                                  .body = std::move(body)}});
            }
        };
        add("quantizers", "quantize", [=](Worker& worker) { return time_quantizer(worker, type); });
        add("kernels", "matvec", [=](Worker& worker) { return time_product(worker, type, 1); });
        add("kernels", "matmul", [=](Worker& worker) { return time_product(worker, type, 32); });
    }
    for (const Case& scored : measurement.cases()) {
        if (scored.further && scored.task.id.ends_with("/" + scored.file) &&
            run.results.at(scored.task.id).status == Status::ok) {
            add_model(measurement, scored, cases);
        }
    }
    return cases;
}

}  // namespace quantgate
