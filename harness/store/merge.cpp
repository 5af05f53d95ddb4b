#include "harness/store/merge.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

void require_alike(const std::string& name, const Run& shard, const std::string& first_name,
                   const Run& first) {
    const auto unlike = [&](std::string_view what) {
        return Error("{} and {} are unlike shards: their {} differs", first_name, name, what);
    };
    if (shard.selection.shards != first.selection.shards) {
        throw unlike("shard count");
    }
    for (const char* field : {"build", "cpu_variant", "quantgate", "suite", "seed"}) {
        if (Fields(shard.provenance)[field] != Fields(first.provenance)[field]) {
            throw unlike(field);
        }
    }
    if (shard.verdict.expected != first.verdict.expected) {
        throw unlike("--expect");
    }
    if (shard.selection.types != first.selection.types ||
        shard.selection.group != first.selection.group ||
        shard.selection.filters != first.selection.filters ||
        Fields(shard.provenance)["plan"] != Fields(first.provenance)["plan"]) {
        throw unlike("selection or protocol");
    }
}

void require_all_once(const std::vector<std::pair<std::string, Run>>& shards) {
    const auto& [first_name, first] = shards.front();
    std::map<int, std::string> names;
    for (const auto& [name, shard] : shards) {
        if (shard.selection.shards == 0) {
            throw Error("{} is not a shard: it was made without --shard", name);
        }
        require_alike(name, shard, first_name, first);
        if (const auto [other, fresh] = names.emplace(shard.selection.shard, name); !fresh) {
            throw Error("{} and {} are duplicates: both are shard {}", other->second, name,
                        other->first);
        }
    }
    std::vector<std::string> missing;
    for (int number = 1; number <= first.selection.shards; ++number) {
        missing.insert(missing.end(), names.contains(number) ? 0 : 1, std::to_string(number));
    }
    if (!missing.empty()) {
        throw Error("of {} shards, these are missing: {}", first.selection.shards,
                    first_few(missing, 20));
    }
}

}  // namespace

Run merge_shards(const std::vector<std::pair<std::string, Run>>& shards) {
    require_all_once(shards);
    const Run& first = shards.front().second;
    Run whole{
        .provenance = first.provenance, .arguments = first.arguments, .selection = first.selection};
    whole.verdict.blocked = first.verdict.blocked;
    for (const auto& [name, shard] : shards) {
        for (const auto& [scope, protocol] : shard.protocols) {
            if (whole.protocols.emplace(scope, protocol).first->second != protocol) {
                throw Error("{} is an unlike shard: its protocol of {} differs", name, scope);
            }
        }
        // Every shard of a model also runs its reference. The owner's result counts, but so does
        // any fault.
        for (const auto& [id, result] : shard.results) {
            const auto [kept, fresh] = whole.results.emplace(id, result);
            if (kept->second.status != Status::fault &&
                (result.status == Status::fault || shard.selection.covers(id, result.type))) {
                kept->second = result;
            }
        }
        whole.verdict.failures.insert(shard.verdict.failures.begin(), shard.verdict.failures.end());
        whole.verdict.unrecorded.insert(shard.verdict.unrecorded.begin(),
                                        shard.verdict.unrecorded.end());
        // A change has run if it ran in any shard. Other gaps show in the results again.
        std::erase_if(whole.verdict.blocked, [&blocked = shard.verdict.blocked](const auto& gap) {
            return !blocked.contains(gap.first);
        });
        if (shard.verdict.decision == Decision::no_verdict && shard.verdict.blocked.empty()) {
            whole.verdict.decision = Decision::no_verdict;
        }
        whole.attachments.insert(shard.attachments.begin(), shard.attachments.end());
        std::ranges::copy_if(shard.warnings, std::back_inserter(whole.warnings),
                             [&](const std::string& warning) {
                                 return std::ranges::count(whole.warnings, warning) == 0;
                             });
    }
    std::erase_if(whole.attachments,
                  [](const auto& file) { return file.first.starts_with(kShardsBaseline + "/"); });
    if (whole.selection.scopes.empty() && whole.verdict.blocked.empty() &&
        !whole.verdict.decision) {
        whole.verdict.decision = first.verdict.decision;  // the change had no code
    }
    whole.verdict.expected = first.verdict.expected;
    whole.selection.shard = whole.selection.shards = 0;
    whole.provenance.erase("plan");
    return whole;
}

std::optional<Run> merge_baselines(const std::vector<std::optional<Run>>& parts) {
    std::optional<Run> whole = parts.front();
    for (const std::optional<Run>& part : parts) {
        if (part.has_value() != whole.has_value() ||
            (part && whole &&
             field_of(part->provenance, "build") != field_of(whole->provenance, "build"))) {
            throw Error(
                "the shards were judged against unlike baselines; name one with --baseline");
        }
        if (part && whole) {
            whole->results.insert(part->results.begin(), part->results.end());
            whole->protocols.insert(part->protocols.begin(), part->protocols.end());
        }
    }
    return whole;
}

}  // namespace quantgate
