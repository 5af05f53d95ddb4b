#include "harness/run/pool.h"

#include <algorithm>
#include <list>
#include <set>
#include <utility>

#include "base/machine.h"
#include "harness/run/progress.h"

namespace quantgate {
namespace {

class Scheduler {
  public:
    explicit Scheduler(const PoolWork& work) : work_(work), items_(work.items) {
        std::map<std::string, double> set_ups;
        for (size_t i = 0; i < items_.size(); ++i) {
            waiting_[items_[i].need].push_back(i);
            waiting_cost_[items_[i].need] += items_[i].cost;
            set_ups[items_[i].need] = items_[i].need_cost;
            estimate_.add(items_[i].kind, items_[i].cost);
        }
        for (auto& [need, queue] : waiting_) {
            queue.sort([&](size_t a, size_t b) { return items_[a].cost > items_[b].cost; });
            estimate_.add(kSetUp, set_ups[need]);
        }
    }

    void run(size_t hosts, const std::string& title) {
        Progress progress(title, items_.size());
        const auto count = static_cast<int>(std::min(hosts, items_.size()));
        for (int i = 0; i < count; ++i) {
            slots_.emplace_back([this, i, count] {
                if (!work_.has_spare_host) {
                    keep_to_core(i, count);
                }
                return work_.start_host();
            });
        }
        while (finished_ < items_.size()) {
            std::vector<Host*> busy;
            for (Slot& slot : slots_) {
                if (!slot.item) {
                    assign(slot);
                }
                busy.insert(busy.end(), slot.item ? 1 : 0, &slot.host);
            }
            report(progress);
            const std::vector<Host*> ready = Host::ready_among(busy);
            for (Slot& slot : slots_) {
                if (slot.item && std::ranges::count(ready, &slot.host) > 0) {
                    collect(slot, *slot.item);
                }
            }
        }
    }

  private:
    using Clock = std::chrono::steady_clock;

    /// The kind of the items that begin with a set-up, which takes most of their time.
    static constexpr int kSetUp = -1;

    struct Slot {
        explicit Slot(const std::function<Handler()>& start) : host(start) {}

        [[nodiscard]] double seconds() const {
            return std::chrono::duration<double>(Clock::now() - started).count();
        }

        Host host;
        std::set<std::string> has = {""};
        std::optional<size_t> item;
        int kind = 0;
        double cost = 0;
        Clock::time_point started;
    };

    [[nodiscard]] bool is_set_up(const std::string& need) const {
        return std::ranges::any_of(slots_,
                                   [&](const Slot& slot) { return slot.has.contains(need); });
    }

    /// Greater goes first, and 0 not at all. What only this host can do cheaply comes before what
    /// any can, which is left to even out the end.
    [[nodiscard]] std::pair<int, double> urgency(const Slot& slot, const PoolItem& item) const {
        const double waiting = waiting_cost_.at(item.need);
        if (item.need.empty()) {
            return {2, item.cost};
        }
        if (slot.has.contains(item.need) || !is_set_up(item.need)) {
            return {slot.has.contains(item.need) ? 4 : 3, item.need_cost + waiting};
        }
        return {waiting > item.need_cost + item.cost ? 1 : 0, waiting};
    }

    void assign(Slot& slot) {
        const auto rank = [&](const auto& queue) {
            return urgency(slot, items_[queue.second.front()]);
        };
        const auto queue = std::ranges::max_element(waiting_, {}, rank);
        if (queue == waiting_.end() || rank(*queue).first == 0) {
            return;
        }
        const size_t chosen = queue->second.front();
        const PoolItem& item = items_[chosen];
        queue->second.pop_front();
        if (queue->second.empty()) {
            waiting_.erase(queue);
        }
        waiting_cost_[item.need] -= item.cost;
        slot.item = chosen;
        slot.kind = item.kind;
        slot.cost = item.cost;
        if (!slot.has.contains(item.need)) {
            estimate_.add(item.kind, -item.cost);
            estimate_.add(kSetUp, item.cost + (is_set_up(item.need) ? item.need_cost : 0));
            slot.kind = kSetUp;
            slot.cost += item.need_cost;
            slot.has.insert(item.need);
        }
        slot.started = Clock::now();
        slot.host.begin(work_.request(chosen));
    }

    void collect(Slot& slot, size_t item) {
        slot.item.reset();
        const std::string reply = slot.host.collect();
        estimate_.finish(slot.kind, slot.cost, slot.seconds());
        assign(slot);  // the host works on while the reply is stored
        work_.finish(item, reply);
        ++finished_;
    }

    void report(Progress& progress) const {
        double left = estimate_.seconds_left();
        std::string current;
        for (const Slot& slot : slots_) {
            if (slot.item) {
                left +=
                    estimate_.correction(slot.kind, slot.cost, slot.seconds(), slot.host.done());
                current = items_[*slot.item].name;
            }
        }
        progress.update(finished_,
                        left / (work_.has_spare_host ? 1 : static_cast<double>(slots_.size())),
                        current);
    }

    const PoolWork& work_;
    const std::vector<PoolItem>& items_;
    std::map<std::string, std::list<size_t>> waiting_;  ///< By need, the costliest first.
    std::map<std::string, double> waiting_cost_;
    std::list<Slot> slots_;
    size_t finished_ = 0;
    Estimate estimate_;
};

}  // namespace

void run_pool(const PoolWork& work, size_t hosts, const std::string& title) {
    Scheduler(work).run(hosts + (work.has_spare_host ? 1 : 0), title);
}

}  // namespace quantgate
