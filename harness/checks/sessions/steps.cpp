#include "harness/checks/sessions/steps.h"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

constexpr std::array<std::string_view, 9> kVerbs = {"add",   "back", "drop",    "keep",  "copy",
                                                    "shift", "save", "restore", "reload"};

/// The build only notes these, and carries them out with the next batch.
bool waits(const Step& step) {
    return step.verb == Step::Verb::shift || step.verb == Step::Verb::copy;
}

Step random_step(Random& random, int context) {
    using enum Step::Verb;
    const int sequence = random.between(0, kSequences - 1);
    const auto count = [&] {
        return random.between(1, random.pick({1, 4, 40, context / 8, context / 2}));
    };
    const auto verb =
        random.one_in(2) ? add : static_cast<Step::Verb>(random.between(1, kVerbs.size() - 1));
    Step step{verb, {sequence}};
    if (verb == add) {
        step.numbers.push_back(count());
        for (int other = 1; other < kSequences && random.one_in(2); ++other) {
            step.numbers.insert(step.numbers.end(), {(sequence + other) % kSequences, count()});
        }
    } else if (verb == back) {
        step.numbers.push_back(count());
    } else if (verb == copy) {
        step.numbers.push_back((sequence + random.between(1, kSequences - 1)) % kSequences);
    } else if (verb == shift) {
        step.numbers.insert(step.numbers.end(), {random.pick({0, 1, 4, 30}), count()});
    } else if (verb == reload) {
        step.numbers.clear();
    }
    return step;
}

}  // namespace

std::string text_of(const Steps& steps) {
    std::vector<std::string> lines;
    for (const auto& [verb, numbers] : steps) {
        lines.emplace_back(trim(
            fmt::format("{} {}", kVerbs.at(static_cast<size_t>(verb)), fmt::join(numbers, " "))));
    }
    return fmt::to_string(fmt::join(lines, "; "));
}

Steps steps_of(std::string_view text) {
    Steps steps;
    for (const std::string& line : split(text, ';')) {
        const std::vector<std::string> words = split(line, ' ');
        Step& step = steps.emplace_back(
            Step{static_cast<Step::Verb>(std::ranges::find(kVerbs, words[0]) - kVerbs.begin())});
        std::transform(words.begin() + 1, words.end(), std::back_inserter(step.numbers),
                       [](const std::string& word) { return std::stoi(word); });
    }
    return steps;
}

Steps random_session(Random& random, int context) {
    const Step one_each{Step::Verb::add, {0, 1, 1, 1, 2, 1}};
    Steps steps;
    for (int count = random.between(4, 24); count > 0; --count) {
        if (waits(steps.emplace_back(random_step(random, context)))) {
            steps.push_back(one_each);
        }
    }
    steps.push_back(one_each);
    return steps;
}

std::vector<Steps> simpler_sessions(const Steps& steps) {
    std::vector<Steps> all;
    for (int length = static_cast<int>(steps.size()) / 2; length > 0; length /= 2) {
        for (int end = static_cast<int>(steps.size()); end >= length; end -= length) {
            // Without the batch after such a step, it would be a session with another fault.
            if (end == length || !waits(steps[end - length - 1])) {
                Steps& fewer = all.emplace_back(steps);
                fewer.erase(fewer.begin() + end - length, fewer.begin() + end);
            }
        }
    }
    for (size_t i = 0; i < steps.size(); ++i) {
        const auto& [verb, numbers] = steps[i];
        for (int place = 1; verb == Step::Verb::add && place < std::ssize(numbers); place += 2) {
            if (numbers.size() > 2) {
                std::vector<int>& own = all.emplace_back(steps)[i].numbers;
                own.erase(own.begin() + place - 1, own.begin() + place + 1);
            }
            if (numbers[place] > 1) {
                all.emplace_back(steps)[i].numbers[place] /= 2;
            }
        }
    }
    return all;
}

}  // namespace quantgate
