#include "harness/workflow/bisect.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/text.h"
#include "harness/record/faults.h"
#include "harness/source/source_builds.h"
#include "harness/workflow/comparison.h"
#include "harness/workflow/steps.h"

namespace quantgate {
namespace {

/// A search through the commits that change the libraries. Place 0 is the good one.
class Search {
  public:
    Search(const std::string& good, const std::string& bad, const SourceOptions& source,
           const MeasureOptions& options, Criteria criteria)
        : flags_(source_flags(source)),
          options_(options),
          criteria_(std::move(criteria)),
          builds_(source, options.cache) {
        builds_.include(suite_of(options).tools);
        const Repository& repository = builds_.repository();
        commits_ = {repository.revision(good)};
        const std::vector<Revision> all = repository.between(commits_[0], repository.revision(bad));
        found_.commits = all.size();
        std::string last = builds_.key_of(commits_[0]);
        for (const Revision& commit : all) {
            if (const std::string key = builds_.key_of(commit); std::exchange(last, key) != key) {
                commits_.push_back(commit);
            }
        }
        if (commits_.size() == 1) {
            throw Error("no commit after {} changes the libraries", commits_[0].name());
        }
    }

    Evidence run() {
        const size_t last = commits_.size() - 1;
        const Evidence all = compare(0, last);
        const Diff& whole = verdicts_.emplace(last, decide(all)).first->second;
        if (whole.decision() != Decision::fail) {
            require_a_good_start(whole);
            return finish(all);
        }
        narrow_to_failures(whole);
        size_t good = 0;
        size_t bad = last;
        while (const auto middle = measure_between(good, bad)) {
            (verdicts_.at(*middle).decision() == Decision::fail ? bad : good) = *middle;
        }
        if (bad > good + 1) {
            std::vector<std::string> ids;
            for (size_t i = good + 1; i <= bad; ++i) {
                ids.push_back(commits_[i].commit.id.substr(0, 12));
            }
            throw Error("the first bad commit is one of {}. All but the last do not build or "
                        "cannot be judged; the first says: {}",
                        first_few(ids, 20), refusals_.at(good + 1));
        }
        found_.first_bad = commits_[bad].commit;
        found_.drift = good > 0 && decide(compare(good, bad)).passed();
        Evidence first = compare(0, bad, /*shrink=*/true);
        if (!drifting_.empty()) {
            find_moves(0, last);
        }
        return finish(std::move(first));
    }

  private:
    Evidence compare(size_t before, size_t after, bool shrink = false) {
        builds_.cache().trim();
        const Build old_libraries = builds_.build(commits_[before], "before");
        const Sides sides =
            open_sides(old_libraries, builds_.build(commits_[after], "after"), options_);
        Comparison comparison(options_, {}, sides, {.shrink = shrink});
        return comparison.judge(
            criteria_, flags_ + fmt::format(" --before {:.12} --after {:.12}",
                                            commits_[before].commit.id, commits_[after].commit.id));
    }

    void require_a_good_start(const Diff& whole) const {
        for (const JudgedCase& judged : whole.cases) {
            if (judged.outcome == Outcome::known && judged.result.reason == kInherited) {
                throw Error("{} already has the fault of {} ({}); give --good an earlier commit",
                            commits_[0].name(), judged.result.id, judged.result.cause);
            }
        }
    }

    void narrow_to_failures(const Evidence& whole) {
        SelectionOptions& selection = options_.selection;
        selection = {};
        for (const JudgedCase& judged : whole.cases) {
            if (judged.fails) {
                selection.cases.insert(judged.result.id);
            }
            if (judged.outcome == Outcome::regressed && judged.result.kind != Kind::format &&
                (judged.change.of_kld() || judged.result.as<QuantizerErrors>().rmse)) {
                drifting_.push_back(&judged);
            }
        }
        // A model's figure says most.
        std::ranges::stable_sort(drifting_, std::greater(), [](const JudgedCase* c) {
            return c->change.of_kld() ? c->change.kld_in_margins() : -1;
        });
    }

    /// Judges the commit nearest the middle that can be judged, if there is one.
    std::optional<size_t> measure_between(size_t low, size_t high) {
        std::vector<size_t> places;
        for (size_t i = low + 1; i < high; ++i) {
            places.push_back(i);
        }
        std::ranges::stable_sort(places, {}, [&](size_t i) {
            return std::pair(!verdicts_.contains(i),
                             std::abs(static_cast<int64_t>(2 * i - low - high)));
        });
        const auto found = std::ranges::find_if(places, [&](size_t i) { return measure(i); });
        return found == places.end() ? std::nullopt : std::optional(*found);
    }

    bool measure(size_t place) {
        if (verdicts_.contains(place) || refusals_.contains(place)) {
            return verdicts_.contains(place);
        }
        try {
            const Diff diff = decide(compare(0, place));
            // A type that is added later cannot fail yet.
            if (diff.cases.empty() || diff.decision() != Decision::no_verdict) {
                fmt::print(stderr, "{} is {}\n", commits_[place].name(),
                           diff.decision() == Decision::fail ? "bad" : "good");
                verdicts_.emplace(place, diff);
                return true;
            }
            refusals_[place] = diff.inconclusive();
        } catch (const Error& error) {
            stop_if_interrupted();
            refusals_[place] = error.what();
        }
        fmt::print(stderr, "stepping over {}\n", commits_[place].name());
        return false;
    }

    /// What the drifting cases computed at a measured commit.
    [[nodiscard]] std::vector<Fields> hashes_at(size_t place) const {
        std::vector<Fields> hashes;
        for (const JudgedCase* original : drifting_) {
            const JudgedCase* own =
                place == 0 ? nullptr : verdicts_.at(place).find(original->result.id);
            hashes.push_back(place == 0       ? original->before.value().hashes
                             : own != nullptr ? own->result.hashes
                                              : Fields());
        }
        return hashes;
    }

    /// Between two commits with equal hashes, nothing that lasted has moved a figure.
    void find_moves(size_t low, size_t high) {
        if (hashes_at(low) == hashes_at(high)) {
            return;
        }
        if (const auto middle = measure_between(low, high)) {
            find_moves(low, *middle);
            find_moves(*middle, high);
            return;
        }
        const Evidence step = compare(low, high);
        for (const JudgedCase* original : drifting_) {
            if (const JudgedCase* own = step.find(original->result.id);
                own != nullptr && own->outcome != Outcome::identical) {
                found_.moves.push_back(
                    {commits_[high].commit, own->result.id,
                     movement_of(*own) +
                         (high > low + 1 ? "; with the commits before it that were stepped over"
                                         : "")});
                return;
            }
        }
    }

    static std::string movement_of(const JudgedCase& judged) {
        const double old =
            judged.before ? judged.before->as<QuantizerErrors>().weighted_rmse.value_or(0) : 0;
        const double now = judged.result.as<QuantizerErrors>().weighted_rmse.value_or(0);
        return old > 0 && now > 0 ? fmt::format("weighted RMSE {:+.3f}%", 100 * (now / old - 1))
               : judged.change.loss
                   ? judged.change.loss->sentence(fmt::format("{} chunks", judged.change.chunks))
                   : judged.detail;
    }

    Evidence finish(Evidence evidence) {
        found_.measured = verdicts_.size();
        for (const auto& [place, why] : refusals_) {
            found_.skipped.push_back(commits_[place].commit);
        }
        evidence.bisection = found_;
        return evidence;
    }

    std::string flags_;
    MeasureOptions options_;
    Criteria criteria_;
    SourceBuilds builds_;
    std::vector<Revision> commits_;
    std::map<size_t, Diff> verdicts_;  ///< Against the good commit.
    std::map<size_t, std::string> refusals_;
    std::vector<const JudgedCase*> drifting_;  ///< The last commit's cases whose figures got worse.
    Bisection found_;
};

}  // namespace

Evidence bisect_command(const Request& request) {
    if (!request.out.empty()) {
        throw Error(
            "bisect stores no run; give --out to 'quantgate compare' on the commit it finds");
    }
    return Search(request.before.folder.string(),
                  request.build.folder.empty() ? "HEAD" : request.build.folder.string(),
                  request.source, request.options, request.criteria)
        .run();
}

}  // namespace quantgate
