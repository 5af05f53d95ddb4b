// Jobs that begin while another has the threads.

#include <thread>

#include <gmock/gmock.h>

#include "harness/run/tested_build.h"

namespace quantgate {
namespace {

/// It answers whether it met the other job before its turn, and whether it had its turn alone.
struct MeetingJob {
    using Answer = std::string;

    std::string own;
    std::string other;
};

std::string perform(const MeetingJob& job, Workspace& space) {
    constexpr std::chrono::milliseconds kMoment(10);
    write_file(space.scratch / job.own, "");
    for (int i = 0; i < 3000 && !fs::exists(space.scratch / job.other); ++i) {
        std::this_thread::sleep_for(kMoment);
    }
    const bool met = fs::exists(space.scratch / job.other);
    space.await_turn();
    const bool alone = fs::create_directory(space.scratch / "decoding");
    std::this_thread::sleep_for(30 * kMoment);
    fs::remove(space.scratch / "decoding");
    return std::string(met ? "met" : "missed") + (alone ? ", alone" : ", together");
}

TEST(Turns, EarlyJobsOverlapOnlyUntilTheyDecode) {
    const TestedBuild build(find_build({}), {.threads = 2}, {});
    std::vector<std::string> answers;
    build.run({{.job = Job(MeetingJob{"a", "b"}), .starts_early = true},
               {.job = Job(MeetingJob{"b", "a"}), .starts_early = true},
               {.job = Job(MeetingJob{"c", "c"}), .cost = 0.5}},
              1, "test", [&](size_t /*task*/, const Reply& reply) {
                  answers.push_back(wire::decode<std::string>(reply.answer));
              });
    EXPECT_EQ(answers, std::vector<std::string>(3, "met, alone"));
}

}  // namespace
}  // namespace quantgate
