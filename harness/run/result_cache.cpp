#include "harness/run/result_cache.h"

#include "harness/checks/models/score.h"

namespace quantgate {
namespace {

bool only_quantizes(Kind kind) {
    return kind == Kind::quantizer || kind == Kind::format;
}

/// The job as it is when it may not stop early. Its answer holds for any baseline.
Job in_full(const Job& job) {
    auto scoring = job.as<ScoreJob>();
    if (!scoring) {
        return job;
    }
    scoring->early_stop.reset();
    return Job(*scoring);
}

}  // namespace

std::string ResultCache::key(Kind kind, const Job& job) const {
    const Fingerprints& code = build_.capabilities().fingerprints;
    // Checks of blocks name their own threads.
    const bool own_threads = only_quantizes(kind) || kind == Kind::kernel || kind == Kind::search;
    return cache_key(job.hash(), only_quantizes(kind) ? code.quantizing : code.computing,
                     build_.target().time_limit,
                     own_threads ? std::pair(0, 0) : std::pair(threads_, build_.target().threads));
}

std::optional<Result> ResultCache::find(const Case& planned) const {
    const bool repeatable =
        only_quantizes(planned.kind) || (build_.target().on_cpu() && planned.kind != Kind::search);
    if (repeatable || build_.resumes()) {
        for (const Job& job : {in_full(planned.task.job), planned.task.job}) {
            if (const auto bytes = build_.cache().get(key(planned.kind, job))) {
                return wire::decode<Result>(*bytes);
            }
        }
    }
    return std::nullopt;
}

void ResultCache::store(const Case& planned, const Result& result) const {
    if (result.status != Status::fault) {
        const Job& job = planned.task.job;
        build_.cache().put(key(planned.kind, result.control.tokens_compared ? job : in_full(job)),
                           wire::encode(result));
    }
}

}  // namespace quantgate
