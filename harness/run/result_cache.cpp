#include "harness/run/result_cache.h"

#include "harness/record/faults.h"

namespace quantgate {
namespace {

bool only_quantizes(Kind kind) {
    return kind == Kind::quantizer || kind == Kind::format || kind == Kind::file;
}

}  // namespace

bool ResultCache::is_new_fault(const Case& planned, const Result& result) const {
    if (result.status != Status::fault) {
        return false;
    }
    Result fault = result;
    fault.id = planned.task.id;
    mark_listed(known_, fault);
    return fault.reason.empty();
}

Subject ResultCache::subject_of(const Case& planned) const {
    const Kind kind = planned.kind;
    // Checks of blocks name their own threads.
    const bool own_threads = only_quantizes(kind) || kind == Kind::kernel || kind == Kind::search ||
                             kind == Kind::survey || kind == Kind::tiny_model ||
                             kind == Kind::graph || kind == Kind::session || kind == Kind::uses ||
                             kind == Kind::tool;
    return {only_quantizes(kind) ? Subject::Code::quantizing : Subject::Code::computing,
            cache_key(planned.task.job.hash(), build_.target().time_limit,
                      own_threads ? std::pair(0, 0) : std::pair(threads_, build_.target().threads)),
            needs_llama(planned.task.id.family())};
}

std::optional<ResultCache::Found> ResultCache::find(const Case& planned) const {
    const Target& target = build_.target();
    const bool repeatable = only_quantizes(planned.kind) ||
                            ((target.on_cpu() || target.lavapipe) && planned.task.repeatable);
    if (!repeatable && !build_.resumes()) {
        return std::nullopt;
    }
    const Subject subject = subject_of(planned);
    std::string key = build_.reuse().key(subject);
    if (FunctionsRun unused; !build_.cache().has(key) && planned.task.watched) {
        key = build_.reuse().find(subject, unused).value_or(key);
    }
    const std::optional<std::string> bytes = build_.cache().get(key);
    if (!bytes) {
        return std::nullopt;
    }
    Found found{wire::decode<Result>(*bytes), key};
    return is_new_fault(planned, found.result) ? std::nullopt : std::optional(std::move(found));
}

std::string ResultCache::store(const Case& planned, const Result& result,
                               const FunctionsRun& functions_run) const {
    if (is_new_fault(planned, result)) {
        return "";
    }
    const Subject subject = subject_of(planned);
    if (planned.task.watched) {
        build_.reuse().put(subject, wire::encode(result), functions_run);
    } else {
        build_.cache().put(build_.reuse().key(subject), wire::encode(result));
    }
    return build_.reuse().key(subject);
}

}  // namespace quantgate
