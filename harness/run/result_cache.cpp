#include "harness/run/result_cache.h"

namespace quantgate {
namespace {

bool only_quantizes(Kind kind) {
    return kind == Kind::quantizer || kind == Kind::format || kind == Kind::file;
}

}  // namespace

std::string ResultCache::key(const Case& planned) const {
    const Kind kind = planned.kind;
    const Fingerprints& code = build_.capabilities().fingerprints;
    // Checks of blocks name their own threads.
    const bool own_threads = only_quantizes(kind) || kind == Kind::kernel || kind == Kind::search ||
                             kind == Kind::survey || kind == Kind::miniature;
    return cache_key(planned.task.job.hash(),
                     only_quantizes(kind) ? code.quantizing : code.computing,
                     build_.target().time_limit,
                     own_threads ? std::pair(0, 0) : std::pair(threads_, build_.target().threads));
}

std::optional<Result> ResultCache::find(const Case& planned) const {
    const bool repeatable =
        only_quantizes(planned.kind) || (build_.target().on_cpu() && planned.kind != Kind::search);
    const auto bytes =
        repeatable || build_.resumes() ? build_.cache().get(key(planned)) : std::nullopt;
    return bytes ? std::optional(wire::decode<Result>(*bytes)) : std::nullopt;
}

void ResultCache::store(const Case& planned, const Result& result) const {
    if (result.status != Status::fault) {
        build_.cache().put(key(planned), wire::encode(result));
    }
}

}  // namespace quantgate
