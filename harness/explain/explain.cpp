#include "harness/explain/explain.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "harness/explain/trace.h"
#include "harness/run/codec.h"
#include "harness/run/reference.h"

namespace quantgate {
namespace {

constexpr size_t kListed = 5;
constexpr size_t kCandidates = 24;  // each costs a forward pass over kRankingTokens
constexpr int kRankingTokens = 512;
constexpr int kContextTokens = 12;

class Inquiry {
  public:
    Inquiry(Worker& worker, const Offer& offer, const Subject& subject, const JudgedCase& judged,
            const std::string& preset)
        : worker_(worker),
          subject_(subject),
          judged_(judged),
          file_(worker, subject, offer, preset),
          reference_(worker, subject, offer),
          independent_(unsupported(*subject.file).empty()),
          settings_(subject.settings) {
        if (judged.result.id.starts_with(subject.scope + "/kv-")) {
            const auto type = std::ranges::find(offer.types, judged.result.type, &Type::name);
            settings_ = {.key_type = type->id, .value_type = type->id, .flash_attention = true};
        }
    }

    Explanation run() {
        const Trace trace = trace_kernels(worker_, subject_, file_, settings_);
        std::vector<std::string> retyped;
        std::vector<std::string> changed;
        for (const auto& [name, tensor] : judged_.result.tensors) {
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
        split_loss();
        return answer_;
    }

  private:
    [[nodiscard]] const TensorRecord* before(const std::string& name) const {
        return judged_.before && judged_.before->tensors.contains(name)
                   ? &judged_.before->tensors.at(name)
                   : nullptr;
    }

    void blame_weights(const Trace& trace, const std::vector<std::string>& changed,
                       const std::vector<std::string>& retyped) {
        answer_.cause = retyped.empty() ? "quantizer" : "type mix";
        answer_.summary =
            fmt::format("{} of {} tensors changed, {} of them in type", changed.size(),
                        judged_.result.tensors.size(), retyped.size());
        if (!trace.parting.tensor.empty()) {
            answer_.summary += fmt::format("; a kernel is wrong too, at {}", trace.parting.tensor);
        }
        const auto first = std::ranges::find_first_of(trace.order, changed);
        answer_.parting = std::ranges::count(changed, "token_embd.weight") > 0
                              ? parting_at("token_embd.weight", "row gather")
                          : first != trace.order.end() ? parting_at(*first, "matmul")
                                                       : parting_at(changed.front(), "its use");
        rank(changed);
    }

    void blame_kernels(const Trace& trace) {
        answer_.parting = trace.parting;
        answer_.tensors = trace.suspects;
        answer_.tensors.resize(std::min(answer_.tensors.size(), kListed));
        const bool moved = judged_.before && judged_.before->status == Status::ok &&
                           judged_.outcome != Outcome::identical;
        answer_.cause = moved || !trace.parting.tensor.empty() ? "kernel" : "none";
        if (!trace.parting.tensor.empty()) {
            answer_.summary = "the build computes something other than its weights call for";
        } else if (moved) {
            answer_.summary =
                "the same tensors give other results, but no operation is off by more than the "
                "rounding of activations; the kernels suite looks closer";
        } else {
            answer_.summary = "nothing changed; these tensors cost the most";
            std::vector<std::string> all;
            for (const auto& [name, tensor] : judged_.result.tensors) {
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
            const TensorRecord& now = judged_.result.tensors.at(name);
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
        const int chunks =
            std::clamp(kRankingTokens / subject_.chunks.context, 1, subject_.chunks.count);
        std::vector<double> costs(suspects.size());
        for (int index = 0; independent_ && index < chunks; ++index) {
            const Logits reference = forward(index, only(""));
            for (size_t i = 0; i < suspects.size(); ++i) {
                worker_.pulse().set_done(0.5 * static_cast<double>(index * suspects.size() + i) /
                                         static_cast<double>(chunks * suspects.size()));
                costs[i] += mean_kld(reference, forward(index, only(suspects[i].tensor))) / chunks;
            }
        }
        for (size_t i = 0; i < suspects.size(); ++i) {
            const double error = judged_.result.tensors.at(suspects[i].tensor).error;
            suspects[i].kld *= error > 0 ? costs[i] / (error * error) : 0;
        }
        keep_largest(kListed);
    }

    /// The source's weights, but for one tensor.
    [[nodiscard]] WeightReader only(const std::string& name) const {
        return [this, name, quantized = file_.reader()](const TensorInfo& tensor, int64_t first,
                                                        std::span<float> out) {
            if (tensor.name == name) {
                quantized(tensor, first, out);
            } else {
                subject_.file->read_floats(*subject_.file->find(tensor.name), first, out);
            }
        };
    }

    /// The independent pass on a chunk's scored positions.
    [[nodiscard]] Logits forward(int index, const WeightReader& reader) const {
        worker_.pulse().step("running the independent forward pass");
        const std::vector<Token> tokens = subject_.chunks.chunk(index);
        const ForwardPass pass(file_.gguf(), reader, worker_.threads());
        return {subject_.vocabulary, pass.logits(std::span(tokens).first(tokens.size() - 1),
                                                 subject_.chunks.first_scored())};
    }

    void split_loss() {
        const Chunks& chunks = subject_.chunks;
        Llama& llama = file_.load(settings_);
        Metrics& loss = answer_.loss;
        for (int index = 0; index < chunks.count; ++index) {
            worker_.pulse().step(fmt::format("decoding chunk {}", index));
            worker_.pulse().set_done(0.5 + 0.5 * index / chunks.count);
            std::vector<float> stored;
            for (int row = 0; row < chunks.scored(); ++row) {
                std::ranges::copy(reference_.row(index, row), std::back_inserter(stored));
            }
            const Logits reference(subject_.vocabulary, std::move(stored));
            const Logits logits = decode_logits(llama, chunks.chunk(index), chunks.first_scored());
            loss["total"] += mean_kld(reference, logits) / chunks.count;
            if (independent_) {
                loss["format"] +=
                    mean_kld(reference, forward(index, file_.reader())) / chunks.count;
                loss["kernels"] = loss["total"] - loss["format"];
            }
            note_worst(llama, index, reference, logits);
        }
    }

    void note_worst(Llama& llama, int index, const Logits& reference, const Logits& logits) {
        const std::vector<Token> tokens = subject_.chunks.chunk(index);
        for (size_t i = 0; i < reference.rows(); ++i) {
            const int position = subject_.chunks.first_scored() + static_cast<int>(i);
            const auto top = [&](const Logits& of) {
                return spell(llama, std::array{top_token(of.row(i))});
            };
            answer_.tokens.push_back(
                {index, position,
                 all_finite(logits.row(i)) ? score_token(reference.row(i), logits.row(i), 0).kld
                                           : INFINITY,
                 spell(llama, std::span(tokens)
                                  .first(position + 1)
                                  .last(std::min(position + 1, kContextTokens))),
                 top(reference), top(logits)});
        }
        std::ranges::stable_sort(answer_.tokens, std::greater(), &WorstToken::kld);
        answer_.tokens.resize(std::min(answer_.tokens.size(), kListed));
    }

    Worker& worker_;
    const Subject& subject_;
    const JudgedCase& judged_;
    PresetFile file_;
    ReferenceReader reference_;
    bool independent_;
    Settings settings_;
    Explanation answer_;
};

}  // namespace

Explanation explain(const Target& target, const Offer& offer, const Subject& subject,
                    const JudgedCase& judged, bool retokenized) {
    const Result& result = judged.result;
    if (retokenized || (result.type == "tokenizer" && judged.fails)) {
        return {result.id, "tokenizer", judged.detail};
    }
    const std::string preset =
        offer.presets.contains(result.type) || subject.mix(result.type) != nullptr ? result.type
                                                                                   : kReference;
    if (subject.fault || result.type == "tokenizer" || result.status == Status::absent) {
        return {result.id, "none", "there are no logits to look into"};
    }
    const Task task{
        .id = result.id, .time_limit = subject.time_limit(), .body = [&](Worker& worker) {
            return encode(Inquiry(worker, offer, subject, judged, preset).run());
        }};
    const Isolated answer = run_tasks(target, {task}, 1, "explaining").front();
    Explanation explanation =
        answer.fault ? Explanation{.cause = answer.fault->detail.find("while quantizing") !=
                                                    std::string::npos
                                                ? "quantizer"
                                                : "kernel",
                                   .summary = answer.fault->cause + ": " + answer.fault->detail}
                     : decode<Explanation>(answer.payload);
    explanation.id = result.id;
    return explanation;
}

}  // namespace quantgate
