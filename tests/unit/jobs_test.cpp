// Jobs as data, and their keys.

#include <gmock/gmock.h>

#include "tests/unit/all_jobs.h"
#include "tests/unit/random_values.h"

namespace quantgate {
namespace {

template <typename T> class AnyJob : public testing::Test {};

template <typename... T> testing::Types<T...> as_types(std::tuple<T...>);
TYPED_TEST_SUITE(AnyJob, decltype(as_types(AllJobs())));

TYPED_TEST(AnyJob, SurvivesThePipeAndEveryFieldChangesItsKey) {
    for (uint64_t seed = 0; seed < 5; ++seed) {
        Random random(seed);
        TypeParam job{};
        randomize(job, random);
        const Job whole(job);
        EXPECT_EQ(Job(whole.as<TypeParam>().value()).bytes(), whole.bytes());

        for (int field = 0;; ++field) {
            TypeParam other = job;
            Mutator mutator{field};
            mutator.visit(other);
            if (mutator.seen <= field) {
                break;
            }
            EXPECT_NE(Job(other).bytes(), whole.bytes()) << "field " << field;
            EXPECT_EQ(Job(other).hash() == whole.hash(), mutator.in_location) << "field " << field;
        }
    }
}

// The test above finds fields as the encoder does. These are named by hand.
TEST(JobKeys, FollowSettingsAndContentButNotPaths) {
    const ScoreJob job{.file = {.source = {{"a.gguf"}, "1234"}}};
    const auto key_after = [&](const std::function<void(ScoreJob&)>& change) {
        ScoreJob changed = job;
        change(changed);
        return Job(changed).hash();
    };
    const std::string key = Job(job).hash();
    EXPECT_NE(key, key_after([](ScoreJob& j) { j.settings.cpu_only = true; }));
    EXPECT_NE(key, key_after([](ScoreJob& j) { j.most_kld = 0; }));
    EXPECT_NE(key, key_after([](ScoreJob& j) { j.file.source.sha256 = "1235"; }));
    EXPECT_EQ(key, key_after([](ScoreJob& j) { j.file.source.location.path = "b.gguf"; }));
}

TEST(JobKeys, TellJobsOfEqualFieldsApartAndNeverRunPartsTogether) {
    EXPECT_NE(Job(CapabilitiesJob()).hash(), Job(DevicesJob()).hash());
    EXPECT_FALSE(Job(DevicesJob()).as<CapabilitiesJob>());
    EXPECT_NE(cache_key("ab", "c"), cache_key("a", "bc"));
    EXPECT_NE(cache_key(std::vector<std::string>{"a", "b"}),
              cache_key(std::vector<std::string>{"ab"}));
}

TEST(Wire, AMessageCutAnywhereIsRefused) {
    Random random(1);
    Result result;
    randomize(result, random);
    const std::string bytes = wire::encode(result);
    for (size_t size = 0; size < bytes.size(); ++size) {
        EXPECT_THROW(wire::decode<Result>(std::string_view(bytes).substr(0, size)),
                     std::length_error)
            << size;
    }
}

}  // namespace
}  // namespace quantgate
