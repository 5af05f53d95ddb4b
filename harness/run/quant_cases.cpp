#include "harness/run/quant_cases.h"

#include <chrono>

#include <fmt/format.h>

#include "base/sha256.h"
#include "harness/build/folders.h"
#include "harness/run/codec.h"
#include "harness/run/minimize.h"
#include "model/gguf.h"
#include "quant/kernel_check.h"
#include "quant/kernel_sweeps.h"
#include "quant/quantizer_check.h"

namespace quantgate {
namespace {

/// Calls take milliseconds, but a GPU driver may compile shaders first.
constexpr unsigned kTimeLimit = 30;

Arithmetic arithmetic_of(const std::string& device) {
    return device == "cpu" || device == "blas" ? Arithmetic::single : Arithmetic::half;
}

Case make_case(std::string id, const Type& type, double cost,
               const std::function<Result(Worker&)>& body) {
    return {.type = type.name(),
            .task = {std::move(id), {type}, cost, kTimeLimit, [body](Worker& worker) {
                         return encode(body(worker));
                     }}};
}

uint64_t trial_of(const Result& fault) {
    return static_cast<uint64_t>(fault.metrics.at("trial"));
}

Result measure_quantizer(Worker& worker, const Type& type, const QuantizerInput& input) {
    if (type.needs_importance && input.importance.empty()) {
        return {.status = Status::skipped, .detail = "the type needs an importance matrix"};
    }
    const QuantizerFigures figures =
        check_quantizer(worker.ggml(), type, input, worker.announcer());
    Result result;
    if (figures.fault) {
        result.fail(*figures.fault);
    } else {
        result.hashes["output"] = figures.sha256;
        result.metrics = {{"rmse", figures.rmse},
                          {"max_error", figures.max_error},
                          {"weighted_rmse", figures.weighted_rmse}};
    }
    return result;
}

/// Checks calls one after another, and sums them up.
class KernelTrials {
  public:
    KernelTrials(Worker& worker, const Type& type, Arithmetic arithmetic)
        : worker_(worker), maker_(worker.start().ggml(), type), arithmetic_(arithmetic) {}

    /// Returns false at a fault.
    bool run(uint64_t trial, const KernelSpec& spec) {
        worker_.pulse().set_trial(trial);
        worker_.pulse().step("making the operands");
        const KernelCall call = maker_.make(spec);
        worker_.pulse().step("computing with " + describe(call));
        const KernelFigures figures = check_kernel(worker_.ggml(), call, arithmetic_);
        if (figures.fault) {
            result_.fail({figures.fault->cause,
                          fmt::format("{}, for {}", figures.fault->detail, describe(call))});
            return false;
        }
        calls_ += figures.supported ? 1 : 0;
        hash_.add(figures.result);
        tolerance_used_ = std::max(tolerance_used_, figures.tolerance_used);
        return true;
    }

    Result finish() {
        if (result_.status == Status::ok) {
            result_.metrics = {{"calls", calls_}, {"tolerance_used", tolerance_used_}};
            result_.hashes["output"] = hash_.finish();
        }
        return result_;
    }

    [[nodiscard]] bool ran_nothing() const { return calls_ == 0 && result_.status == Status::ok; }

  private:
    Worker& worker_;
    CallMaker maker_;
    Arithmetic arithmetic_;
    Result result_;
    Sha256 hash_;
    double calls_ = 0;
    double tolerance_used_ = 0;
};

Result measure_sweep(Worker& worker, const Type& type, const std::vector<KernelSpec>& sweep,
                     Arithmetic arithmetic) {
    KernelTrials trials(worker, type, arithmetic);
    for (size_t i = 0; i < sweep.size() && trials.run(i, sweep[i]); ++i) {
    }
    if (!trials.ran_nothing()) {
        return trials.finish();
    }
    // Repacking depends on the CPU, but an operation that a device once had must not vanish.
    return sweep.front().repack
               ? Result{.status = Status::skipped, .detail = "the device does not repack this type"}
               : Result{.status = Status::absent,
                        .detail = "the device does not support the operation"};
}

/// Runs trials from the seed on, until time is up or `trial` returns a fault.
Result search(const SearchSpec& spec, const std::function<Result(uint64_t)>& trial) {
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::duration<double>(spec.seconds);
    int64_t count = 0;
    do {
        if (Result result = trial(spec.seed + count++); result.status == Status::fault) {
            return result;
        }
    } while (std::chrono::steady_clock::now() < deadline);
    return {.metrics = {{"trials", static_cast<double>(count)}}};
}

QuantizerInput searched_input(const Type& type, uint64_t trial) {
    Random random(trial, type.name());
    return random_input(random, type.block, type.needs_importance);
}

KernelSpec searched_spec(const Type& type, uint64_t trial) {
    Random random(trial, type.name());
    return random_spec(random, type);
}

std::map<std::string, std::vector<float>> real_weights() {
    const Gguf dense(resource_folder() / "model/reference/dense.gguf");
    const Gguf moe(resource_folder() / "model/reference/moe.gguf");
    return {{"real-ffn", dense.floats(*dense.find("blk.2.ffn_down.weight"))},
            {"real-embedding", moe.floats(*moe.find("token_embd.weight"))}};
}

}  // namespace

Plan plan_quantizers(const Offer& offer) {
    Plan plan;
    Sha256 all_inputs;
    for (auto& [name, values] : quantizer_inputs(real_weights())) {
        all_inputs.add(name).add(values.values).add(values.importance);
        const auto input = std::make_shared<const QuantizerInput>(std::move(values));
        for (const Type& type : offer.types) {
            if (type.id == kF32) {
                continue;
            }
            const auto fitted = [=] { return fit_to_blocks(*input, type.block); };
            Case& added = plan.cases.emplace_back(make_case(
                fmt::format("quantizers/{}/{}", type.name(), name), type, 0.01,
                [=](Worker& worker) { return measure_quantizer(worker, type, fitted()); }));
            added.margins = {{"margin_error", error_margin(name)}};
            added.minimize = [=](Worker& worker, const Result& fault) {
                return minimize(worker, type, fitted(), fault.cause);
            };
        }
    }
    for (const Type& type : offer.types) {
        Case format = make_case(
            fmt::format("quantizers/{}/format", type.name()), type, 0.02, [=](Worker& worker) {
                worker.pulse().step("decoding");
                return Result{.hashes = {{"output", format_fingerprint(worker.ggml(), type)}}};
            });
        format.task.grids.clear();
        plan.cases.push_back(std::move(format));
    }
    plan.protocol = {{"inputs", all_inputs.finish()}};
    return plan;
}

Plan plan_kernels(const Offer& offer, const std::string& device) {
    Plan plan{.protocol = {{"device", device}}};
    const Arithmetic arithmetic = arithmetic_of(device);
    for (const Type& type : offer.types) {
        for (const auto& entry : kernel_sweeps(type)) {
            const std::vector<KernelSpec> sweep = entry.second;
            Case& added = plan.cases.emplace_back(make_case(
                fmt::format("kernels/{}/{}", type.name(), entry.first), type,
                0.004 * static_cast<double>(sweep.size()),
                [=](Worker& worker) { return measure_sweep(worker, type, sweep, arithmetic); }));
            added.minimize = [=](Worker& worker, const Result& fault) {
                return minimize(worker, type, sweep.at(trial_of(fault)), fault.cause,
                                {device, arithmetic});
            };
        }
    }
    return plan;
}

Plan plan_search(const Offer& offer, const std::string& device,
                 const std::shared_ptr<const SearchSpec>& spec) {
    Plan plan{.protocol = {{"device", device}}};
    const Arithmetic arithmetic = arithmetic_of(device);
    for (const Type& type : offer.types) {
        Case kernels =
            make_case(fmt::format("search/{}/kernels", type.name()), type, 1, [=](Worker& worker) {
                KernelTrials trials(worker, type, arithmetic);
                return search(*spec, [&](uint64_t n) {
                    return trials.run(n, searched_spec(type, n)) ? Result() : trials.finish();
                });
            });
        kernels.minimize = [=](Worker& worker, const Result& fault) {
            return minimize(worker, type, searched_spec(type, trial_of(fault)), fault.cause,
                            {device, arithmetic});
        };
        plan.cases.push_back(std::move(kernels));
        if (type.id == kF32) {
            continue;
        }
        Case quantizer = make_case(
            fmt::format("search/{}/quantizer", type.name()), type, 1, [=](Worker& worker) {
                return search(*spec, [&](uint64_t n) {
                    worker.pulse().set_trial(n);
                    return measure_quantizer(worker, type, searched_input(type, n));
                });
            });
        quantizer.minimize = [=](Worker& worker, const Result& fault) {
            return minimize(worker, type, searched_input(type, trial_of(fault)), fault.cause);
        };
        plan.cases.push_back(std::move(quantizer));
    }
    return plan;
}

}  // namespace quantgate
