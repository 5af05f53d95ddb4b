#include "harness/checks/architectures.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/model_file.h"
#include "harness/checks/tiny_model.h"

namespace quantgate {
namespace {

constexpr int kTokens = 48;  // past the sliding windows, and the 32 at which kernels change
constexpr int kContext = 256;
/// As a fraction of the logits' spread. Paths differ in how they round activations to 8 bits.
constexpr double kMostDisagreement = 0.15;

Logits run(const TinyModel& tiny_model, Worker& worker, const fs::path& file,
           const DecodingPath& path) {
    Random random(0, "tokens");
    const std::vector<Token> tokens = random_tokens(random, kTokens);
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

std::optional<Result> why_not_made(const TinyModelJob& job, Worker& worker, const fs::path& file) {
    try {
        make_tiny_model(job.architecture, job.tiny_model, worker, file);
        const Logits logits = run(job.tiny_model, worker, file, {"batch"});
        return disagreement(logits, logits) == 0
                   ? std::nullopt
                   : std::optional(does_not_run("the logits are all equal, or not finite"));
    } catch (const BuildFailure& failure) {
        worker.end_session();
        return does_not_run(failure.fault.detail);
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
    const TinyModels& known = tiny_models().at("");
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
