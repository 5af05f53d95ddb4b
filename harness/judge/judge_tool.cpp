#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/judge.h"

namespace quantgate {
Judgement judge_tool(const Result& before, const Result& after) {
    Fields all = before.contents;
    all.insert(after.contents.begin(), after.contents.end());
    std::vector<std::string> matters;
    std::vector<std::string> others;
    for (const auto& [name, unused] : all) {
        const std::string old = field_of(before.contents, name);
        const std::string now = field_of(after.contents, name);
        if (old != now) {
            // llama.cpp computes nothing from a new key of these.
            (old.empty() && name.starts_with("general.") ? others : matters)
                .push_back(now.empty()   ? name + " is gone"
                           : old.empty() ? fmt::format("{} is new, as {}", name, now)
                                         : fmt::format("{} is {}, and was {}", name, now, old));
        }
    }
    if (!matters.empty()) {
        return {Outcome::regressed, fmt::format("it writes another file for {}: {}",
                                                after.id.name(), first_few(matters, 2))};
    }
    return {Outcome::changed,
            others.empty() ? "other bits, within the tolerance" : first_few(others, 2)};
}

}  // namespace quantgate
