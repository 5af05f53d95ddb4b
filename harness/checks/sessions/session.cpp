#include "harness/checks/sessions/session.h"

#include <cmath>

#include "harness/checks/tiny_model.h"

namespace quantgate {
namespace {

using Action = protocol::ChangeMemory::Action;

/// Of each piece of a batch, the last so many tokens get logits.
constexpr int kCheckedTokens = 4;

/// All that a sequence's next logits may depend on, and those that it has given.
struct Lineage {
    struct Shift {
        int after;  ///< So many tokens.
        int kept;
        int removed;
    };
    std::vector<Token> tokens;  ///< Those that a shift removed are still there.
    std::vector<Shift> shifts;
    std::map<int, Logits> seen;  ///< By the number of tokens that there were then.
    bool shares_cells = false;

    [[nodiscard]] int count() const { return static_cast<int>(tokens.size()); }
    [[nodiscard]] int position() const {
        int next = count();
        std::ranges::for_each(shifts, [&](const Shift& shift) { next -= shift.removed; });
        return next;
    }
};

/// Takes steps as llama-server does, and keeps each sequence's lineage.
class Session {
  public:
    Session(const SessionSetting& setting, Worker& worker) : setting_(setting), worker_(worker) {
        Llama(worker).load(setting.file, setting.settings);
    }

    /// Returns how many of them applied, and were not refused.
    int take(const Steps& steps) {
        int taken = 0;
        for (const Step& step : steps) {
            worker_.step("taking the step '" + text_of({step}) + "'");
            taken += apply(step.verb, step.numbers) ? 1 : 0;
            require_positions_after(step);
        }
        return taken;
    }

    std::vector<Lineage> finish() {
        std::ranges::for_each(live_, [&](Lineage& lineage) { set_aside(lineage); });
        return std::move(ended_);
    }

  private:
    void require_positions_after(const Step& step) {
        for (int sequence = 0; sequence < kSequences; ++sequence) {
            const int expected = live_.at(sequence).position() - 1;
            if (const int last = change({Action::none, sequence}).last; last != expected) {
                throw BuildFailure(
                    {"wrong result",
                     fmt::format("after '{}', sequence {} ends at position {}, not {}",
                                 text_of({step}), sequence, last, expected)});
            }
        }
    }

    protocol::MemoryState change(const protocol::ChangeMemory& request) {
        return worker_.call(request);
    }

    void set_aside(Lineage& lineage) {
        if (!lineage.seen.empty()) {
            ended_.push_back(lineage);
            lineage.seen.clear();
        }
    }

    void replace(int sequence, Lineage lineage) {
        set_aside(live_.at(sequence));
        lineage.seen.clear();
        live_.at(sequence) = std::move(lineage);
    }

    void drop(int sequence) {
        require(change({Action::remove, sequence}).done, "to remove a whole sequence");
        replace(sequence, {});
    }

    static void require(bool done, const char* what) {
        if (!done) {
            throw BuildFailure({"refusal", fmt::format("the build refused {}", what)});
        }
    }

    /// Whether so many more tokens must find room, however the cache is divided.
    [[nodiscard]] bool surely_fits(int more) const {
        std::ranges::for_each(live_, [&](const Lineage& lineage) { more += lineage.position(); });
        return more <= setting_.settings.context && !setting_.settings.windowed;
    }

    bool apply(Step::Verb verb, const std::vector<int>& numbers) {
        const int sequence = numbers.empty() ? -1 : numbers[0];
        switch (verb) {
            case Step::Verb::add:
                return add(numbers);
            case Step::Verb::back:
                return go_back(sequence, numbers[1]);
            case Step::Verb::drop:
                drop(sequence);
                break;
            case Step::Verb::keep:
                return keep(sequence);
            case Step::Verb::copy:
                drop(numbers[1]);
                change({Action::copy, numbers[1], -1, -1, sequence});
                live_.at(sequence).shares_cells = setting_.settings.unified;
                replace(numbers[1], live_.at(sequence));
                break;
            case Step::Verb::shift:
                return shift(sequence, numbers[1], numbers[2]);
            case Step::Verb::save:
                saved_ = {live_.at(sequence),
                          change({Action::save, sequence, -1, -1, setting_.state_flags}).saved};
                saved_.first.shares_cells = false;
                require(!saved_.second.empty(), "to save a sequence");
                break;
            case Step::Verb::restore:
                return restore(sequence);
            case Step::Verb::reload: {
                const std::string all =
                    change({Action::save, -1, -1, -1, setting_.state_flags}).saved;
                Llama(worker_).load(setting_.file, setting_.settings);
                worker_.step("restoring the whole state");
                require(change({Action::restore, -1, -1, -1, setting_.state_flags, all}).done,
                        "to restore the whole state");
            }
        }
        return true;
    }

    bool add(const std::vector<int>& numbers) {
        protocol::DecodeTogether batch{.from_empty = false};
        int total = 0;
        for (size_t i = 0; i < numbers.size(); i += 2) {
            const int count = numbers[i + 1];
            batch.pieces.push_back({random_tokens(random_, count),
                                    std::max(0, count - kCheckedTokens), numbers[i],
                                    live_.at(numbers[i]).position()});
            total += count;
        }
        if (!worker_.call(batch)) {
            require(!surely_fits(total), "a batch that it has room for");
            return false;
        }
        int place = 0;
        for (const auto& [tokens, first, sequence, start, sharers] : batch.pieces) {
            Lineage& lineage = live_.at(sequence);
            lineage.tokens.insert(lineage.tokens.end(), tokens.begin(), tokens.end());
            const auto count = static_cast<int>(tokens.size());
            Llama(worker_).add_logits(place + first, count - first, lineage.seen[lineage.count()]);
            place += count;
        }
        return true;
    }

    /// A recurrent state cannot go back, and a window's cache may have lost what comes into it
    /// again. A server then starts the sequence anew.
    bool go_back(int sequence, int count) {
        Lineage shorter = live_.at(sequence);
        if (count >= shorter.count() - (shorter.shifts.empty() ? 0 : shorter.shifts.back().after)) {
            return false;
        }
        shorter.tokens.resize(shorter.count() - count);
        const protocol::MemoryState state = change({Action::remove, sequence, shorter.position()});
        if (!state.done || state.first < 0 ||
            state.first > std::max(0, shorter.position() - state.window)) {
            drop(sequence);
            return false;
        }
        replace(sequence, shorter);
        return true;
    }

    /// Only a unified cache keeps one sequence by a single call.
    bool keep(int sequence) {
        change({Action::keep, sequence});
        for (int other = 0; other < kSequences; ++other) {
            if (other != sequence) {
                setting_.settings.unified ? replace(other, {}) : drop(other);
            }
        }
        return true;
    }

    /// Cells that a copy shares would move in both sequences, and a window must not reach the gap.
    bool shift(int sequence, int kept, int removed) {
        Lineage& lineage = live_.at(sequence);
        const protocol::MemoryState state = change({Action::shift, sequence});
        if (!state.done || lineage.shares_cells ||
            kept + removed + std::max(1, state.window) > lineage.position() ||
            !change({Action::remove, sequence, kept, kept + removed}).done) {
            return false;
        }
        change({Action::shift, sequence, kept + removed, -1, -removed});
        lineage.shifts.push_back({lineage.count(), kept, removed});
        return true;
    }

    bool restore(int sequence) {
        const auto& [lineage, bytes] = saved_;
        if (lineage.tokens.empty()) {
            return false;
        }
        replace(sequence, {});
        if (!change({Action::restore, sequence, -1, -1, setting_.state_flags, bytes}).done) {
            require(!surely_fits(lineage.position()), "to restore a sequence that it has room for");
            drop(sequence);
            return false;
        }
        replace(sequence, lineage);
        return true;
    }

    const SessionSetting& setting_;
    Worker& worker_;
    Random random_{0};
    std::array<Lineage, kSequences> live_;
    std::pair<Lineage, std::string> saved_;
    std::vector<Lineage> ended_;
};

/// The worst disagreement with a plain pass. Where the session moved the tokens after a gap down,
/// this moves those before it up, which leaves every distance the same.
double worst_disagreement(const Lineage& lineage, Worker& worker) {
    Llama llama(worker);
    std::vector<Lineage::Shift> stretches = lineage.shifts;
    stretches.push_back({lineage.count(), 0, 0});
    double worst = 0;
    int start = 0;
    int offset = 0;
    for (const auto& [end, kept, removed] : stretches) {
        const std::map<int, Logits> seen(lineage.seen.upper_bound(start),
                                         lineage.seen.upper_bound(end));
        if (end > start) {
            llama.decode(std::span(lineage.tokens).subspan(start, end - start), start,
                         (seen.empty() ? end : seen.begin()->first) - kCheckedTokens - start);
        }
        for (const auto& [count, logits] : seen) {
            Logits plain;
            const auto rows = static_cast<int>(logits.rows());
            llama.add_logits(count - rows - start, rows, plain);
            const double own = disagreement(plain, logits);
            worst = std::max(worst, std::isnan(own) ? INFINITY : own);
        }
        if (removed > 0) {
            worker.call(
                protocol::ChangeMemory{Action::remove, 0, offset + kept, offset + kept + removed});
            worker.call(protocol::ChangeMemory{Action::shift, 0, offset, offset + kept, removed});
        }
        offset += removed;
        start = end;
    }
    return worst / std::sqrt(1 + lineage.shifts.size());  // each shift rounds the keys again
}

}  // namespace

SessionOutcome run_session(const Steps& steps, const SessionSetting& setting, Worker& worker,
                           Sha256& hash) try {
    Session session(setting, worker);
    SessionOutcome outcome{.taken = session.take(steps)};
    const std::vector<Lineage> lineages = session.finish();
    Settings plain = setting.settings;
    plain.sequences = 1;
    plain.mode = Mode::usual;
    plain.unified = plain.windowed = false;
    for (const Lineage& lineage : lineages) {
        plain.context = std::max(plain.context, lineage.count());
    }
    Llama(worker).load(setting.file, plain);
    worker.step("decoding each sequence alone");
    for (const Lineage& lineage : lineages) {
        outcome.disagreement = std::max(outcome.disagreement, worst_disagreement(lineage, worker));
        for (const auto& [count, logits] : lineage.seen) {
            hash.add(logits.values);
        }
    }
    if (outcome.disagreement > setting.bound) {
        outcome.fault = {"wrong result",
                         fmt::format("logits are off by {:.3g} of their spread from those of the "
                                     "sequence alone; the bound is {}",
                                     outcome.disagreement, setting.bound)};
    }
    return outcome;
} catch (const BuildFailure& failure) {
    worker.end_session();
    return {failure.fault};
}

Logits logits_of_session(const Steps& steps, const SessionSetting& setting, Worker& worker,
                         int& taken) {
    Session session(setting, worker);
    taken = session.take(steps);
    Logits all;
    for (const Lineage& lineage : session.finish()) {
        for (const auto& [count, logits] : lineage.seen) {
            all.values.insert(all.values.end(), logits.values.begin(), logits.values.end());
        }
    }
    return all;
}

Fault shrink_session(Steps steps, Fault fault, const SessionSetting& setting, Worker& worker,
                     std::chrono::seconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (bool shrunk = fault.cause != kHang; shrunk;) {
        shrunk = std::ranges::any_of(simpler_sessions(steps), [&](const Steps& simpler) {
            Sha256 unused;
            const std::optional<Fault> own =
                std::chrono::steady_clock::now() < deadline
                    ? run_session(simpler, setting, worker, unused).fault
                    : std::nullopt;
            if (!own || own->cause != fault.cause) {
                return false;
            }
            fault = *own;
            steps = simpler;
            return true;
        });
    }
    const Settings& settings = setting.settings;
    fault.detail += fmt::format(", in the session '{}' with {} cache{}", text_of(steps),
                                settings.unified ? "a unified" : "each sequence's own",
                                settings.windowed ? "" : " and --swa-full");
    return fault;
}

}  // namespace quantgate
