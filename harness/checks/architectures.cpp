#include "harness/checks/architectures.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/model_file.h"
#include "quant/random.h"

namespace quantgate {
namespace {

constexpr int kTokens = 48;  // past the sliding windows, and the 32 at which kernels change
constexpr int kContext = 256;
/// As a fraction of the logits' spread. Paths differ in how they round activations to 8 bits.
constexpr double kMostDisagreement = 0.15;

/// Values that keep activations near 1, and that the tensor's operation is defined for.
std::vector<float> seeded_values(const protocol::TensorShape& tensor) {
    const auto is = [&](const char* part) { return tensor.name.find(part) != std::string::npos; };
    const std::vector<int64_t>& shape = tensor.shape;
    std::vector<float> values(
        std::reduce(shape.begin(), shape.end(), size_t{1}, std::multiplies()));
    const bool vector = std::ssize(values) == shape[0];
    const bool factor = !is(".bias") && (vector || is("norm"));
    const float centre = tensor.name.ends_with("ssm_a") ? -1.0F : factor ? 1.0F : 0.0F;
    const float spread = centre != 0 || vector ? 0.1F : 1 / std::sqrt(static_cast<float>(shape[0]));
    Random random(0, tensor.name);
    std::ranges::generate(values, [&] { return centre + spread * random.bell(); });
    return values;
}

/// The build says which tensors the hyperparameters call for.
void write_tiny_model(const TinyModelJob& job, Worker& worker, const fs::path& path) {
    const auto metadata = metadata_for(job.architecture, job.tiny_model.keys);
    write_gguf(path, metadata, {});
    worker.step("listing the tensors");
    std::map<std::string, GgufTensor> by_name;
    for (const protocol::TensorShape& tensor : worker.call(protocol::ListTensors{path.string()})) {
        if (std::ranges::none_of(job.tiny_model.without, [&](const std::string& part) {
                return tensor.name.find(part) != std::string::npos;
            })) {
            const std::vector<float> values = seeded_values(tensor);
            by_name[tensor.name] = {tensor.name,
                                    kF32,
                                    tensor.shape,
                                    {as_chars(values).begin(), as_chars(values).end()}};
        }
    }
    std::vector<GgufTensor> tensors;
    tensors.reserve(by_name.size());
    for (auto& [name, tensor] : by_name) {
        tensors.push_back(std::move(tensor));
    }
    write_gguf(path, metadata, tensors);
}

/// The root mean square difference, over that of the expected logits from their rows' means.
double disagreement(const Logits& expected, const Logits& logits) {
    double gaps = 0;
    double spread = 0;
    for (size_t i = 0; i < expected.rows(); ++i) {
        const std::span<const float> row = expected.row(i);
        const double mean =
            std::reduce(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
        for (size_t j = 0; j < row.size(); ++j) {
            gaps += std::pow(double{logits.row(i)[j]} - row[j], 2);
            spread += std::pow(row[j] - mean, 2);
        }
    }
    return std::sqrt(gaps / spread);
}

Logits run(const TinyModel& tiny_model, Worker& worker, const fs::path& file,
           const DecodingPath& path) {
    std::vector<Token> tokens(kTokens);
    Random random(0, "tokens");
    std::ranges::generate(tokens, [&] { return random.between(0, 127); });
    Settings settings = path.settings;
    settings.context = kContext;
    settings.threads = std::max(1, settings.threads);
    settings.embeddings = tiny_model.embeddings;
    Llama llama(worker);
    llama.load(file, settings);
    worker.step(fmt::format("decoding on the path '{}'", path.name));
    if (tiny_model.encoder) {
        worker.call(protocol::RunEncoder{tokens});
    }
    return llama.logits_of(tokens, 0, path.batches);
}

/// A tiny model that does not run even unquantized may just be ill made. That is no fault, unless
/// the baseline's did run.
std::optional<Result> why_not_made(const TinyModelJob& job, Worker& worker, const fs::path& file) {
    const auto absent = [](const std::string& why) {
        return Result{.status = Status::absent,
                      .detail = "its tiny model does not run unquantized: " + why};
    };
    try {
        write_tiny_model(job, worker, file);
        const Logits logits = run(job.tiny_model, worker, file, {"batch"});
        return disagreement(logits, logits) == 0
                   ? std::nullopt
                   : std::optional(absent("the logits are all equal, or not finite"));
    } catch (const BuildFailure& failure) {
        worker.end_session();
        return absent(failure.fault.detail);
    }
}

/// A name may be newer than the build, if the catalog has it.
void require_real(const std::vector<std::string>& names, const Capabilities& build,
                  const std::map<std::string, TinyModel>& catalog) {
    std::vector<std::string> real = {"all"};
    std::ranges::transform(build.architectures, std::back_inserter(real), lower);
    for (const auto& [name, tiny_model] : catalog) {
        real.push_back(name);
    }
    for (const std::string& name : names) {
        if (std::ranges::count(real, name) == 0) {
            throw Error("the suite names the architecture '{}', which the build lacks{}", name,
                        suggestion(name, real));
        }
    }
}

}  // namespace

Result perform(const TinyModelJob& job, Workspace& space) {
    const TemporaryFolder folder(space.scratch / "tiny-");
    protocol::QuantizeModel request = request_for({.preset = job.preset}, space.build);
    request.source = (folder.path() / "source.gguf").string();
    request.target = (folder.path() / "model.gguf").string();
    if (const std::optional<Result> excuse = why_not_made(job, space.worker, request.source)) {
        return *excuse;
    }
    space.worker.step("quantizing");
    if (!space.worker.call(request)) {
        return not_offered();
    }
    const Gguf source(request.source);
    require_sound(request.target, &source, space.build);

    Result result;
    Sha256 hash;
    const Logits whole = run(job.tiny_model, space.worker, request.target, {"batch"});
    hash.add(whole.values);
    for (int64_t number = 0; const DecodingPath& path : other_paths(space.target.on_cpu())) {
        if (!job.tiny_model.causal && !path.batches.empty()) {
            continue;
        }
        const Logits logits = run(job.tiny_model, space.worker, request.target, path);
        hash.add(logits.values);
        if (const double gap = disagreement(whole, logits); gap <= kMostDisagreement) {
            result.edit<PathGaps>().gap[path.name] = gap;
        } else {
            result.add_fault(
                number,
                {std::isfinite(gap) ? "paths disagree" : "non-finite value",
                 fmt::format("on the path '{}' the logits are off by {:.3g} of their spread; the "
                             "bound is {}",
                             path.name, gap, kMostDisagreement)});
        }
        ++number;
    }
    result.hashes = {{"tensors", Gguf(request.target).sha256()}, {"output", hash.finish()}};
    return result;
}

Plan plan_architectures(const Planning& planning) {
    const Capabilities& build = planning.build;
    const std::vector<std::string>& names = planning.suite.architectures;
    const bool all = std::ranges::count(names, "all") > 0;
    Plan plan{.protocol = {{"miniatures", "1"}, {"device", planning.target.device}},
              .subjects = all ? std::vector<std::string>() : names};
    const std::map<std::string, TinyModel> known = tiny_models();
    require_real(names, build, known);
    for (const std::string& name : build.architectures) {
        const TinyModel& tiny_model = known.at(known.contains(name) ? name : "");
        const bool listed = all || std::ranges::count(names, lower(name)) > 0;
        for (const char* preset : {"Q4_K_M", "Q8_0"}) {
            const CaseId id(Family::architectures, id_word(name), preset);
            if (listed && planning.selects(id, preset)) {
                const Job job = tiny_model.unchecked.empty()
                                    ? Job(TinyModelJob{name, tiny_model, preset})
                                    : Job(SkipJob{tiny_model.unchecked});
                plan.cases.push_back({{id, job, {}, 0.3}, preset, Kind::tiny_model});
            }
        }
    }
    return plan;
}

}  // namespace quantgate
