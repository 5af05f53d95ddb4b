#include "harness/run/pool.h"

#include <unistd.h>

#include <csignal>
#include <set>

#include <gmock/gmock.h>

#include "base/error.h"
#include "harness/run/progress.h"

namespace quantgate {
namespace {

using Answers = std::vector<std::pair<size_t, std::string>>;

/// The items' numbers with their answers, in the order of finishing. A request is its item's name.
Answers pooled(const std::vector<PoolItem>& items, size_t hosts,
               const std::function<std::string(const std::string&)>& answer) {
    Answers answers;
    run_pool({items,
              [&]() -> Handler {
                  return [&](const std::string& request, std::atomic<double>&) {
                      return answer(request);
                  };
              },
              [&](size_t item) { return items[item].name; },
              [&](size_t item, const std::string& text) { answers.emplace_back(item, text); }},
             hosts, "test");
    return answers;
}

std::string process_id(const std::string& /*request*/) {
    return std::to_string(getpid());
}

TEST(Pool, EveryItemGetsItsOwnAnswerOfAnySize) {
    std::vector<PoolItem> items;
    Answers expected;
    for (size_t i = 0; i < 24; ++i) {
        items.push_back({std::string((size_t{1} << i) - 1, static_cast<char>(i))});
        expected.emplace_back(i, items.back().name + items.back().name);
    }
    Answers answers = pooled(items, 3, [](const std::string& text) { return text + text; });
    std::ranges::sort(answers);
    EXPECT_TRUE(answers == expected);
}

TEST(Pool, TheCostliestGoesFirst) {
    EXPECT_EQ(
        pooled({{"b", 2}, {"c", 1}, {"a", 3}}, 1, [](const std::string& text) { return text; }),
        (Answers{{2, "a"}, {0, "b"}, {1, "c"}}));
}

TEST(Pool, ACostlySetUpIsMadeTwiceOnlyIfThatPays) {
    const auto hosts_used = [](double cost) {
        std::set<std::string> hosts;
        for (const auto& [item, id] :
             pooled(std::vector<PoolItem>(6, {"", cost, "grids", 14}), 2, process_id)) {
            hosts.insert(id);
        }
        return hosts.size();
    };
    EXPECT_EQ(hosts_used(1), 1);
    EXPECT_EQ(hosts_used(10), 2);
}

TEST(Estimate, EachKindOfWorkGoesAtItsOwnPace) {
    Estimate estimate;
    estimate.add(0, 108);
    estimate.add(1, 50);
    EXPECT_EQ(estimate.seconds_left(), 158);
    estimate.finish(0, 8, 28);  // with the two seconds of trust, three times as slow as expected
    EXPECT_EQ(estimate.seconds_left(), 3 * 100 + 50);
    EXPECT_EQ(estimate.correction(1, 50, 10, 0), -10);
    EXPECT_EQ(estimate.correction(1, 50, 10, 0.5), 10 - 50);
}

TEST(Pool, LeavesNoProcessBehind) {
    std::set<std::string> hosts;
    for (const auto& [item, id] : pooled(std::vector<PoolItem>(9), 3, process_id)) {
        hosts.insert(id);
        EXPECT_NE(kill(std::stoi(id), 0), 0);
    }
    EXPECT_EQ(hosts.size(), 3);
}

TEST(Pool, AnErrorOrADeathInAHostEndsTheWorkWithItsCause) {
    const auto ends_with = [](const std::function<void()>& mishap, const char* words) {
        const auto work = [&] {
            pooled({{"hang"}, {"mishap"}}, 2, [&](const std::string& request) {
                request == "hang" ? void(pause()) : mishap();
                return "";
            });
        };
        EXPECT_THAT(work, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
    };
    ends_with([] { throw Error("no such file"); }, "no such file");
    ends_with([] { throw std::out_of_range("a slip of ours"); }, "a slip of ours");
    ends_with([] { std::raise(SIGKILL); }, "quantgate's own ended with SIGKILL");
}

}  // namespace
}  // namespace quantgate
