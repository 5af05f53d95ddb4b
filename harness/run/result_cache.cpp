#include "harness/run/result_cache.h"

namespace quantgate {
namespace {

bool only_quantizes(Kind kind) {
    return kind == Kind::quantizer || kind == Kind::format || kind == Kind::file;
}

}  // namespace

Subject ResultCache::subject_of(const Case& planned) const {
    const Kind kind = planned.kind;
    // Checks of blocks name their own threads.
    const bool own_threads = only_quantizes(kind) || kind == Kind::kernel || kind == Kind::search ||
                             kind == Kind::survey || kind == Kind::tiny_model ||
                             kind == Kind::graph || kind == Kind::session || kind == Kind::uses ||
                             kind == Kind::tool;
    return {
        only_quantizes(kind) ? Subject::Code::quantizing : Subject::Code::computing,
        cache_key(planned.task.job.hash(), build_.target().time_limit,
                  own_threads ? std::pair(0, 0) : std::pair(threads_, build_.target().threads))};
}

std::optional<Result> ResultCache::find(const Case& planned) const {
    const bool repeatable =
        only_quantizes(planned.kind) || (build_.target().on_cpu() && planned.kind != Kind::search);
    if (!repeatable && !build_.resumes()) {
        return std::nullopt;
    }
    const Subject subject = subject_of(planned);
    std::optional<std::string> bytes = build_.cache().get(build_.reuse().key(subject));
    if (FunctionsRun unused; !bytes && planned.task.watched) {
        bytes = build_.reuse().get(subject, unused);
    }
    return bytes ? std::optional(wire::decode<Result>(*bytes)) : std::nullopt;
}

void ResultCache::store(const Case& planned, const Result& result,
                        const FunctionsRun& functions_run) const {
    if (result.status == Status::fault) {
        return;
    }
    if (planned.task.watched) {
        build_.reuse().put(subject_of(planned), wire::encode(result), functions_run);
    } else {
        build_.cache().put(build_.reuse().key(subject_of(planned)), wire::encode(result));
    }
}

}  // namespace quantgate
