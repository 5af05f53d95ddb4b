#include "harness/checks/doctor/examination.h"

#include <algorithm>
#include <climits>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/worker/llama.h"
#include "model/scoring.h"
#include "model/sizes.h"

namespace quantgate {
namespace {

constexpr int kMostScored = 64;
constexpr int kContinued = 12;

/// How many of each graph's nodes are computed together, in the batch and in the steps.
struct Together {
    int batch = 0;
    int step = 0;
};

/// A worker of its own, with the model.
class Patient {
  public:
    Patient(const Gguf& file, const Setup& setup, const Prompt& prompt)
        : file_(file), setup_(setup), prompt_(prompt), worker_(setup.target) {
        // The limit takes in the checks of a call's nodes.
        worker_.connection().set_time_limit(setup.target.time_limit_for(
            static_cast<unsigned>((60 + megaweights_of(file) / 10) *
                                  (1 + static_cast<double>(prompt.tokens.size()) / 256))));
    }

    void load(bool separable) {
        Settings settings = setup_.settings;
        settings.context = static_cast<int>(prompt_.tokens.size()) + kContinued;
        worker_.end_session();
        worker_.step("loading the model");
        worker_.call(protocol::LoadModel{file_.paths().front().string(), settings, {}, separable});
    }

    Logits read(std::optional<Together> together = {}, NodeWatch* watch = nullptr) {
        const std::vector<Token>& tokens = prompt_.tokens;
        const int length = static_cast<int>(tokens.size());
        Logits logits;
        for (int start = 0; start < length;) {
            const bool steps = start >= length - kSteps;
            const int count = steps ? 1 : std::min(setup_.settings.batch, length - kSteps - start);
            const int first = std::clamp(length - kMostScored - start, 0, count - 1);
            const std::string when = steps || count == 1
                                         ? "token by token"
                                         : fmt::format("in a batch of {} tokens", count);
            const bool shown =
                watch != nullptr && (start < 2 || start + count == length - kSteps ||
                                     start == length - kSteps || start == length - 1);
            worker_.step(fmt::format("decoding the {} prompt {}", prompt_.name, when));
            if (together) {
                separate({steps ? together->step : together->batch, shown}, when);
            }
            worker_.call(protocol::Decode{{&tokens[start], &tokens[start] + count}, start, first},
                         shown ? watch->listener(when) : Connection::Listener());
            if (start + count > length - kMostScored) {
                Llama(worker_).add_logits(first, count - first, logits);
            }
            start += count;
        }
        return logits;
    }

    std::string generate(const Logits& logits) {
        Llama llama(worker_);
        std::vector<Token> tokens{top_token(logits.row(logits.rows() - 1))};
        worker_.step("generating");
        while (tokens.size() < kContinued && !llama.ends_generation(tokens.back())) {
            Logits next;
            llama.decode({&tokens.back(), 1},
                         static_cast<int>(prompt_.tokens.size() + tokens.size()) - 1, 0);
            llama.add_logits(0, 1, next);
            tokens.push_back(top_token(next.values));
        }
        return printable(llama.spell(tokens));
    }

    /// Finds how many nodes must be computed together for the logits to go wrong.
    std::optional<WrongNode> locate(const Logits& right) try {
        const auto is_wrong = [&](const Together& together) {
            last_.reset();
            const bool wrong = distance(right, read(together)) > kWrongDistance;
            separate({}, "");
            return wrong;
        };
        const bool in_batch = is_wrong({.batch = INT_MAX});
        if (!in_batch && !is_wrong({.step = INT_MAX})) {
            return std::nullopt;
        }
        std::optional<WrongNode> found;
        for (int sound = 1, wrong = most_nodes_ + 1; wrong - sound > 1;) {
            const int middle = (sound + wrong) / 2;
            (is_wrong(in_batch ? Together{.batch = middle} : Together{.step = middle}) ? wrong
                                                                                       : sound) =
                middle;
            found = wrong == middle ? last_ : found;
        }
        return found;
    } catch (const BuildFailure&) {
        return std::nullopt;
    }

    Worker& worker() { return worker_; }

  private:
    void separate(const protocol::SeparateNodes& request, const std::string& when) {
        const auto [count, node] = worker_.call(request);
        most_nodes_ = std::max(most_nodes_, count);
        if (!node.kind.empty()) {
            last_ = {{node}, when_};
        }
        when_ = when;
    }

    const Gguf& file_;
    const Setup& setup_;
    const Prompt& prompt_;
    Worker worker_;
    int most_nodes_ = 0;
    std::optional<WrongNode> last_;  ///< Of the nodes that were computed together.
    std::string when_;
};

/// The build's last words if it dies in the work, and otherwise nothing.
std::string failure_in(const std::function<void()>& work) try {
    work();
    return "";
} catch (const BuildFailure& failure) {
    return failure.fault.detail;
}

std::string how_far(const Logits& reference, const Logits& logits) {
    return all_finite(logits.values) ? fmt::format("the logits are off by a median KLD of {:.2g}",
                                                   distance(reference, logits))
                                     : "the logits are not finite";
}

}  // namespace

double distance(const Logits& reference, const Logits& logits) {
    if (!all_finite(reference.values) || !all_finite(logits.values)) {
        return all_finite(reference.values) == all_finite(logits.values) ? 0 : INFINITY;
    }
    std::vector<double> klds(reference.rows());
    for (size_t i = 0; i < klds.size(); ++i) {
        klds[i] = score_token(reference.row(i), logits.row(i), 0).kld;
    }
    const auto median = [](std::span<double> some) {
        std::ranges::sort(some);
        return some[(some.size() - 1) / 2];
    };
    return std::max(median(std::span(klds).first(klds.size() - kSteps)),
                    median(std::span(klds).last(kSteps)));
}

Logits Examiner::logits_of(const Setup& setup, const Prompt& prompt) const {
    Patient patient(file_, setup, prompt);
    patient.load(false);
    return patient.read();
}

Examination Examiner::examine(const Setup& setup, const Prompt& prompt, const Logits* on_cpu,
                              bool locates) const {
    using enum Trouble::Kind;
    Patient patient(file_, setup, prompt);
    if (const std::string words = failure_in([&] { patient.load(false); }); !words.empty()) {
        return {Trouble{loading, {}, words}};
    }
    Examination found;
    const std::string crash = failure_in([&] {
        found.logits = patient.read();
        found.continuation = patient.generate(found.logits);
    });
    NodeWatch watch(reader_, cpu_, setup.target);
    Logits apart;
    const std::string crash_apart = failure_in([&] {
        patient.load(true);
        apart = patient.read(Together(), &watch);
    });
    found.checked = watch.checked;
    found.unchecked = watch.unchecked;
    if (!crash_apart.empty()) {
        patient.worker().end_session();
    }
    const std::optional<WrongNode> wrong = watch.first_wrong(patient.worker());
    if (!crash_apart.empty() || (wrong && wrong->alone)) {
        found.trouble = {operation, wrong, wrong && wrong->call.miss ? "" : crash_apart};
    } else if (!crash.empty()) {
        found.trouble = {together, {}, crash};
    } else if (distance(apart, found.logits) > kWrongDistance) {
        found.trouble = {together, locates ? patient.locate(apart) : std::nullopt,
                         how_far(apart, found.logits)};
    } else if (!all_finite(found.logits.values)) {
        found.trouble = {wrong ? operation : not_finite, wrong ? wrong : watch.first_not_finite};
    } else if (on_cpu != nullptr && distance(*on_cpu, found.logits) > kWrongDistance) {
        found.trouble = {wrong ? operation : unlike_cpu, wrong, how_far(*on_cpu, found.logits)};
    }
    return found;
}

}  // namespace quantgate
