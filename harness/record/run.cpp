#include "harness/record/run.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "quant/random.h"

namespace quantgate {

bool Selection::covers(const std::string& id, const std::string& type) const {
    const auto matches = [&](const std::string& glob) {
        return fnmatch(glob.c_str(), id.c_str(), FNM_CASEFOLD) == 0;
    };
    return std::ranges::count(scopes, scope_of(id)) > 0 &&
           (types.empty() || std::ranges::count(types, lower(type)) > 0) &&
           (filters.empty() || std::ranges::any_of(filters, matches)) &&
           (group.empty() || group == group_of(id, type)) &&
           (shards == 0 || Random(0, scope_of(id) + "/" + lower(type)).between(1, shards) == shard);
}

std::string family_of(const std::string& id) {
    return id.substr(0, id.find('/'));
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

std::string imatrix_attachment(const std::string& scope) {
    return "imatrices/" + scope.substr(scope.find('/') + 1) + ".dat";
}

bool accepts(const Run& baseline, const Result& result) {
    const auto found = baseline.results.find(result.id);
    return found != baseline.results.end() && found->second.status == Status::fault &&
           found->second.cause == result.cause && !found->second.reason.empty();
}

}  // namespace quantgate
