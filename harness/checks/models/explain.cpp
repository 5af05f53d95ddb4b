#include "harness/checks/models/explain.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/checks/models/trace.h"
#include "model/kinship.h"

namespace quantgate {
namespace {

constexpr size_t kListed = 5;
constexpr size_t kCandidates = 24;  // each costs a forward pass over kRankingTokens
constexpr int kRankingTokens = 512;
constexpr int kUploadChunks = 8;  // `eval` may have scored hundreds
constexpr int kContextTokens = 12;

class Inquiry {
  public:
    Inquiry(const ExplainJob& job, const OpenModel& file, Workspace& space)
        : job_(job),
          space_(space),
          file_(file),
          chunks_(
              read_chunks(job.scoring.text, job.scoring.file.upload
                                                ? std::min(job.scoring.range.last, kUploadChunks)
                                                : job.scoring.range.last)),
          reference_(job.scoring.reference, file_.source(), chunks_, space),
          independent_(unsupported(file_.source()).empty() && unsupported(file_.gguf()).empty() &&
                       unlike(file_.source(), file_.gguf()).empty() &&
                       std::ranges::all_of(file_.gguf().tensors(), [&](const TensorInfo& tensor) {
                           return file_.source().find(tensor.name) != nullptr;
                       })) {}

    Explanation run() {
        const Trace trace = trace_kernels(file_, chunks_.chunk(0), job_.scoring.settings, space_);
        std::vector<std::string> retyped;
        std::vector<std::string> changed;
        for (const auto& [name, tensor] : job_.tensors) {
            if (const TensorRecord* old = before(name); old != nullptr && *old != tensor) {
                changed.push_back(name);
                retyped.insert(retyped.end(), old->type != tensor.type ? 1 : 0, name);
            }
        }
        if (!changed.empty()) {
            blame_weights(trace, changed, retyped);
        } else {
            blame_kernels(trace);
        }
        if (job_.scoring.file.upload) {
            answer_.kinds =
                sum_by([](const TensorInfo& t) { return replace_all(t.role(), ".weight", ""); });
            std::ranges::stable_sort(answer_.kinds, std::greater(), [](const LossPart& part) {
                return part.kld.value_or(part.error_share);
            });
            answer_.layers = sum_by(
                [](const TensorInfo& t) { return t.layer() < 0 ? "" : std::to_string(t.layer()); });
        }
        split_loss();
        return answer_;
    }

  private:
    [[nodiscard]] const TensorRecord* before(const std::string& name) const {
        return job_.tensors_before.contains(name) ? &job_.tensors_before.at(name) : nullptr;
    }

    void blame_weights(const Trace& trace, const std::vector<std::string>& changed,
                       const std::vector<std::string>& retyped) {
        answer_.cause = retyped.empty() ? "quantizer" : "type mix";
        answer_.summary = fmt::format("{} of {} tensors changed, {} of them in type",
                                      changed.size(), job_.tensors.size(), retyped.size());
        if (!trace.divergence.tensor.empty()) {
            answer_.summary +=
                fmt::format("; a kernel is wrong too, at {}", trace.divergence.tensor);
        }
        const auto first = std::ranges::find_first_of(trace.order, changed);
        answer_.divergence = std::ranges::count(changed, "token_embd.weight") > 0
                                 ? divergence_at("token_embd.weight", "row gather")
                             : first != trace.order.end()
                                 ? divergence_at(*first, "matmul")
                                 : divergence_at(changed.front(), "its use");
        rank(changed);
    }

    void blame_kernels(const Trace& trace) {
        answer_.divergence = trace.divergence;
        answer_.tensors = trace.suspects;
        answer_.tensors.resize(std::min(answer_.tensors.size(), kListed));
        answer_.cause = job_.moved || !trace.divergence.tensor.empty() ? "kernel" : "none";
        if (!trace.divergence.tensor.empty()) {
            answer_.summary = "the build computes something other than its weights call for";
        } else if (job_.moved) {
            answer_.summary =
                "the same tensors give other results, but no operation is off by more than the "
                "rounding of activations; the kernels suite looks closer";
        } else {
            answer_.summary = "no change is beyond noise, and these tensors cost the most";
            std::vector<std::string> all;
            for (const auto& [name, tensor] : job_.tensors) {
                all.insert(all.end(), tensor.error > 0 ? 1 : 0, name);
            }
            rank(all);
        }
    }

    /// A tensor's cost is the KLD with it alone quantized. That grows as its squared error, so the
    /// baseline's stored error tells what it cost before.
    void rank(const std::vector<std::string>& names) {
        std::vector<Suspect>& suspects = answer_.tensors;
        for (const std::string& name : names) {
            const TensorRecord& now = job_.tensors.at(name);
            const TensorRecord* old =
                before(name) != nullptr && *before(name) != now ? before(name) : nullptr;
            const double old_error = old != nullptr ? old->error : 0;
            suspects.push_back(
                {name,
                 (old != nullptr ? fmt::format("{} with error {:.3g} to ", old->type, old_error)
                                 : "") +
                     fmt::format("{} with error {:.3g}", now.type, now.error),
                 now.error * now.error - old_error * old_error});
        }
        const auto keep_largest = [&](size_t count) {
            std::ranges::stable_sort(suspects, std::greater(),
                                     [](const Suspect& s) { return std::abs(s.kld); });
            suspects.resize(std::min(suspects.size(), count));
        };
        keep_largest(kCandidates);
        const int chunks = std::clamp(kRankingTokens / chunks_.context, 1, chunks_.count);
        std::vector<double> costs(suspects.size());
        for (int index = 0; independent_ && index < chunks; ++index) {
            const Logits reference = forward(index, only({}));
            for (size_t i = 0; i < suspects.size(); ++i) {
                space_.progress(0.5 * static_cast<double>(index * suspects.size() + i) /
                                static_cast<double>(chunks * suspects.size()));
                costs[i] +=
                    mean_kld(reference, forward(index, only({suspects[i].tensor}))) / chunks;
            }
        }
        for (size_t i = 0; i < suspects.size(); ++i) {
            const double error = job_.tensors.at(suspects[i].tensor).error;
            suspects[i].kld *= error > 0 ? costs[i] / (error * error) : 0;
        }
        keep_largest(kListed);
    }

    /// `group_of` names a tensor's group, or nothing.
    std::vector<LossPart> sum_by(const std::function<std::string(const TensorInfo&)>& group_of) {
        std::map<std::string, std::set<std::string>, decltype(&in_natural_order)> groups(
            in_natural_order);
        Metrics errors;
        Metrics prices;
        double all = 0;
        for (const TensorInfo& tensor : file_.gguf().tensors()) {
            const double error =
                job_.tensors.contains(tensor.name) ? job_.tensors.at(tensor.name).error : 0;
            const double squares = error * error * static_cast<double>(tensor.elements);
            all += squares;
            if (const std::string group = group_of(tensor); error > 0 && !group.empty()) {
                groups[group].insert(tensor.name);
                errors[group] += squares;
                const auto count = static_cast<double>(tensor.elements);
                const auto bytes =
                    static_cast<double>(space_.build.type(tensor).size_of(tensor.elements));
                prices[group] +=
                    std::max(0.0, count * (bytes < count ? 8.5 / 8 : 2) - bytes) / kMiB;
            }
        }
        const Logits reference = independent_ ? forward(0, only({})) : Logits();
        std::vector<LossPart> parts;
        parts.reserve(groups.size());
        for (const auto& [group, names] : groups) {
            parts.push_back({group, errors[group] / all,
                             independent_
                                 ? std::optional(mean_kld(reference, forward(0, only(names))))
                                 : std::nullopt,
                             prices[group]});
        }
        return parts;
    }

    /// The source's weights, but for these tensors.
    [[nodiscard]] WeightReader only(const std::set<std::string>& names) const {
        return [this, names, quantized = file_.reader(),
                original = source_reader(file_.source(), space_.worker, space_.build)](
                   const TensorInfo& tensor, int64_t first, std::span<float> out) {
            if (names.contains(tensor.name)) {
                quantized(tensor, first, out);
            } else {
                original(*file_.source().find(tensor.name), first, out);
            }
        };
    }

    /// The independent pass on a chunk's scored positions.
    [[nodiscard]] Logits forward(int index, const WeightReader& reader) const {
        const std::vector<Token> tokens = chunks_.chunk(index);
        const ForwardPass pass(file_.gguf(), reader, space_.threads);
        return scored_only(index, pass.logits(std::span(tokens).first(tokens.size() - 1),
                                              chunks_.position(index, 0)));
    }

    [[nodiscard]] Logits scored_only(int index, std::vector<float> logits) const {
        const size_t vocabulary = vocabulary_of(file_.source());
        return {vocabulary, chunks_.scored_rows(index, std::move(logits), vocabulary)};
    }

    void split_loss() {
        Llama llama = file_.load(job_.scoring.settings);
        Metrics& loss = answer_.loss;
        for (int index = 0; index < chunks_.count; ++index) {
            space_.worker.step(fmt::format("decoding chunk {}", index));
            space_.progress(0.5 + 0.5 * index / chunks_.count);
            std::vector<float> stored;
            for (int row = 0; row < chunks_.scored(index); ++row) {
                std::ranges::copy(reference_.row(index, row), std::back_inserter(stored));
            }
            const Logits reference{vocabulary_of(file_.source()), std::move(stored)};
            const Logits logits = scored_only(
                index, llama.logits_of(chunks_.chunk(index), chunks_.position(index, 0)).values);
            loss["total"] += mean_kld(reference, logits) / chunks_.count;
            if (independent_) {
                loss["format"] +=
                    mean_kld(reference, forward(index, file_.reader())) / chunks_.count;
                loss["kernels"] = loss["total"] - loss["format"];
            }
            note_worst(llama, index, reference, logits);
        }
    }

    void note_worst(Llama& llama, int index, const Logits& reference, const Logits& logits) {
        const std::vector<Token> tokens = chunks_.chunk(index);
        for (size_t i = 0; i < reference.rows(); ++i) {
            const int position = chunks_.position(index, static_cast<int>(i));
            const auto top = [&](const Logits& of) {
                return llama.spell(std::array{top_token(of.row(i))});
            };
            answer_.tokens.push_back(
                {index, position,
                 all_finite(logits.row(i)) ? score_token(reference.row(i), logits.row(i), 0).kld
                                           : INFINITY,
                 llama.spell(std::span(tokens)
                                 .first(position + 1)
                                 .last(std::min(position + 1, kContextTokens))),
                 top(reference), top(logits)});
        }
        std::ranges::stable_sort(answer_.tokens, std::greater(), &WorstToken::kld);
        answer_.tokens.resize(std::min(answer_.tokens.size(), kListed));
    }

    const ExplainJob& job_;
    Workspace& space_;
    const OpenModel& file_;
    Chunks chunks_;
    ReferenceReader reference_;
    bool independent_;
    Explanation answer_;
};

}  // namespace

Explanation perform(const ExplainJob& job, Workspace& space) {
    std::optional<OpenModel> file;
    try {
        return Inquiry(job, file.emplace(job.scoring.file, space), space).run();
    } catch (const BuildFailure& failure) {
        space.worker.end_session();
        return {.cause = file ? "kernel" : "quantizer",
                .summary = failure.fault.cause + ": " + failure.fault.detail};
    }
}

}  // namespace quantgate
