// Every architecture as a tiny model in F32, whose logits are held to the baseline's.

#include <cmath>

#include "base/text.h"
#include "harness/checks/families.h"
#include "harness/checks/graphs/uses.h"
#include "harness/checks/tiny_model.h"
#include "harness/checks/trials.h"

namespace quantgate {
namespace {

constexpr int kTextLength = 48;  // past the sliding windows
/// A GPU may multiply in half precision.
constexpr double kMarginsOnAGpu = 15;

struct GraphJob {
    using Answer = Result;
    std::string architecture;
    TinyModel model;
    std::optional<double> most_from_cpu;  ///< As a fraction of the logits' spread.
};

/// Whether rounding may send a token to another expert.
bool chooses_experts(const Hyperparameters& keys) {
    const auto count = [&](const char* key) {
        return keys.contains(key) ? std::get<GgufNumbers>(keys.at(key)).numbers.at(0) : 0;
    };
    return count("expert_used_count") < count("expert_count");
}

/// Adds the sums of a text, or of three if one may move by chance. Returns the spread of each.
Metrics add_texts(const GraphJob& job, Worker& worker, const std::vector<int>& batches,
                  Metrics& sums, Sha256& hash) {
    Metrics spreads;
    for (const std::string& text : split(chooses_experts(job.model.keys) ? "a b c" : "a", ' ')) {
        Random random(0, text);
        const std::vector<Token> tokens = random_tokens(random, kTextLength);
        if (job.model.encoder) {
            worker.call(protocol::RunEncoder{tokens});
        }
        spreads[text] = add_sums(
            Llama(worker).logits_of(tokens, 0, job.model.causal ? batches : std::vector<int>()),
            text, random, sums, hash);
    }
    return spreads;
}

/// How far the text that is nearest to the CPU's lies from it.
double distance_from_cpu(const LogitSums& own, const Metrics& on_cpu) {
    double least = INFINITY;
    for (const auto& [text, spread] : own.spread) {
        double squares = 0;
        for (const auto& [name, sum] : own.exact) {
            squares += name.starts_with(text) ? std::pow(sum - on_cpu.at(name), 2) : 0;
        }
        least = std::min(least, std::sqrt(squares / kSumsOfAText) / spread);
    }
    return least;
}

Result perform(const GraphJob& job, Workspace& space) {
    const TemporaryFolder folder(space.scratch / "tiny-");
    const fs::path file = folder.path() / "model.gguf";
    Worker& worker = space.worker;
    Settings settings{.context = 256,
                      .threads = 1,
                      .key_type = kF32,
                      .value_type = kF32,
                      .embeddings = job.model.embeddings,
                      .keeps_weights = true};
    LogitSums sums;
    Sha256 names;
    Sha256 logits;
    try {
        for (const GgufTensor& tensor :
             make_tiny_model(job.architecture, job.model, worker, file)) {
            names.add(cache_key(tensor.name, tensor.shape));
        }
        Llama(worker).load(file, settings);
        worker.step("decoding a prompt, and then a few tokens at a time");
        sums.spread = add_texts(job, worker, {36, 7, 2, 1, 1, 1}, sums.exact, logits);
    } catch (const BuildFailure& failure) {
        worker.end_session();
        return does_not_run(failure.fault.detail);
    }
    // A result that is wrong on the base too may come from stray memory, and differ each time.
    if (job.most_from_cpu) {
        Settings plain = settings;
        plain.cpu_only = true;
        Llama(worker).load(file, plain);
        Metrics on_cpu;
        Sha256 unused;
        add_texts(job, worker, {36, 7, 2, 1, 1, 1}, on_cpu, unused);
        if (const double far = distance_from_cpu(sums, on_cpu); far > *job.most_from_cpu) {
            Result wrong;
            wrong.fail({"wrong result",
                        fmt::format("its logits differ from the CPU's by {:.0f}% of their spread",
                                    100 * far)});
            return wrong;
        }
    }
    settings.threads = 3;
    settings.key_type = settings.value_type = kF16;
    settings.flash_attention = true;
    Llama(worker).load(file, settings);
    worker.step("decoding under flash attention, on 3 threads");
    add_texts(job, worker, {46, 1, 1}, sums.flash, logits);
    return {.figures = sums,
            .hashes = {{"inputs", cache_key(chooses_experts(job.model.keys),
                                            std::pair(job.architecture, job.model))},
                       {"tensors", names.finish()},
                       {"logits", logits.finish()}}};
}

}  // namespace

Plan plan_graphs(const Planning& planning) {
    Plan plan{.protocol = {{"device", planning.target.device}}};
    const double margin =
        rule_of(Margin::logits).usual * (planning.target.on_cpu() ? 1 : kMarginsOnAGpu);
    // A GPU compiles its kernels on first use.
    const unsigned time_limit = planning.target.on_cpu() ? kTinyTimeLimit : Task().time_limit;
    const TinyModels& usual = tiny_models().at("");
    for (const auto& [variant, known] : tiny_models()) {
        if (variant.empty() || variant == "served") {
            continue;
        }
        for (const std::string& name : planning.build.architectures) {
            const TinyModel& model = known.at(known.contains(name) ? name : "");
            const bool for_all = variant == "plain" || variant == "odd" || variant == "uses";
            const TinyModel& unvaried = usual.at(usual.contains(name) ? name : "");
            if (const CaseId id(Family::graphs, id_word(name), variant);
                (for_all || wire::encode(model) != wire::encode(unvaried)) &&
                planning.selects(id, "f32")) {
                const Job job = !model.unchecked.empty() ? Job(SkipJob{model.unchecked})
                                : variant == "uses"      ? Job(UsesJob{name, model})
                                : variant == "calls"
                                    ? Job(CallsJob{name, model})
                                    : Job(GraphJob{name, model,
                                                   planning.target.device.starts_with("vulkan")
                                                       ? std::optional(margin * model.noise)
                                                       : std::nullopt});
                plan.cases.push_back(
                    {{id, job, {}, variant == "calls" ? 0.5 : 0.1, time_limit},
                     "f32",
                     variant == "uses" || variant == "calls" ? Kind::uses : Kind::graph,
                     {{Margin::logits, margin * model.noise}}});
            }
        }
    }
    return plan;
}

}  // namespace quantgate
