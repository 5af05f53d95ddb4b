#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/judge/judge.h"

namespace quantgate {
namespace {

/// The clauses of one mix that the other lacks.
std::string only_in(const Result& one, const Result& other) {
    std::vector<std::string> clauses = split(one.detail, ';');
    std::erase_if(clauses, [theirs = split(other.detail, ';')](const std::string& clause) {
        return std::ranges::count(theirs, clause) > 0;
    });
    return clauses.empty() ? "no exception" : first_few(clauses, 4);
}

}  // namespace

Judgement judge_file(const Result& before, const Result& after) {
    if (field_of(before.hashes, "types") == field_of(after.hashes, "types")) {
        return {Outcome::changed, "other bytes, in the same types"};
    }
    return {Outcome::regressed, fmt::format("the mix had {} and now has {}", only_in(before, after),
                                            only_in(after, before))};
}

}  // namespace quantgate
