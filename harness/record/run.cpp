#include "harness/record/run.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "quant/random.h"

namespace quantgate {

bool matches_any(const std::vector<std::string>& globs, const std::string& id) {
    return globs.empty() || std::ranges::any_of(globs, [&](const std::string& glob) {
               return matches_glob(glob, id);
           });
}

void require_each_matches(const std::vector<std::string>& globs,
                          const std::vector<std::string>& ids) {
    for (const std::string& glob : globs) {
        if (std::ranges::none_of(ids, [one = std::vector{glob}](const std::string& id) {
                return matches_any(one, id);
            })) {
            throw Error("no case matches --filter {}{}", shell_word(glob),
                        glob.size() < 200 ? suggestion(glob, ids) : "");
        }
    }
}

bool Selection::covers(const CaseId& id, const std::string& type) const {
    // A suite that takes only some of a family's subjects has a scope for each.
    const auto holds_it = [&](const CaseId& scope) {
        return scope.family() == id.family() &&
               (scope.subject().empty() ||
                (scope.subject() == id.subject() && scope.setting() == id.setting()));
    };
    return std::ranges::any_of(scopes, holds_it) &&
           (types.empty() || std::ranges::count(types, lower(type)) > 0) &&
           (cases.empty() || cases.contains(id)) && matches_any(filters, id) &&
           (group.empty() || group == group_of(id, type)) &&
           (shards == 0 || Random(0, (id.scope() / lower(type)).str()).between(1, shards) == shard);
}

std::string fact_name(const std::string& fact, const std::string& subject) {
    return fact + " of " + subject;
}

std::string reproducer_attachment(const CaseId& id) {
    return "reproducers/" + replace_all(id.str(), "/", "-") + ".c";
}

std::string imatrix_attachment(const CaseId& scope) {
    return "imatrices/" + scope.subject() + scope.setting() + ".dat";
}

}  // namespace quantgate
