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

bool Selection::covers(const std::string& id, const std::string& type) const {
    // A suite that takes only some architectures has each as "architectures/NAME".
    const auto has = [&](const std::string& scope) {
        return std::ranges::count(scopes, scope) > 0;
    };
    return (has(scope_of(id)) ||
            (family_of(id) == "architectures" && has(id.substr(0, id.rfind('/'))))) &&
           (types.empty() || std::ranges::count(types, lower(type)) > 0) &&
           (cases.empty() || cases.contains(id)) && matches_any(filters, id) &&
           (group.empty() || group == group_of(id, type)) &&
           (shards == 0 || Random(0, scope_of(id) + "/" + lower(type)).between(1, shards) == shard);
}

std::string family_of(const std::string& id) {
    return id.substr(0, id.find('/'));
}

bool needs_llama(const std::string& family) {
    return family != "quantizers" && family != "kernels" && family != "search";
}

std::string scope_of(const std::string& id) {
    return id.starts_with("models/") ? id.substr(0, id.find('/', id.find('/') + 1)) : family_of(id);
}

std::string group_of(const std::string& id, const std::string& type) {
    return family_of(id) + "/" + lower(type);
}

std::string leaf_of(const std::string& id) {
    return id.substr(id.rfind('/') + 1);
}

bool is_variation(const std::string& id) {
    return leaf_of(id).starts_with("kv-") || leaf_of(id).starts_with(kStatic);
}

std::string plain_twin_of(const std::string& id) {
    const std::string scope = scope_of(id);
    return scope.substr(0, std::min(scope.find(kCacheCell), scope.find(kImatrixCell))) +
           id.substr(scope.size());
}

std::string fact_name(const std::string& fact, const std::string& subject) {
    return fact + " of " + subject;
}

std::string imatrix_attachment(const std::string& scope) {
    return "imatrices/" + scope.substr(scope.find('/') + 1) + ".dat";
}

}  // namespace quantgate
