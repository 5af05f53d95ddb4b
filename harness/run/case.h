#pragma once

#include "harness/record/run.h"
#include "harness/run/job.h"

namespace quantgate {

/// A planned case. Its id is the task's, and the job's answer is a Result.
struct Case {
    Task task;
    std::string type;
    Kind kind;
    Margins margins;
    std::optional<Fault> defect;  ///< Found while planning; it holds whatever the job answers.
    Job scoring;  ///< Of a case that runs a model's file: the job that scores that file.
};

/// A step of a job, from the cache if possible. Its entry rests on what its workers ran, and not on
/// what the job took or set aside before.
inline Result kept_result(const Subject& subject, Workspace& space,
                          const std::function<Result(Workspace&)>& step) {
    if (const auto cached = space.reuse().get(subject, space.inherited)) {
        return wire::decode<Result>(*cached);
    }
    Workspace own = space;
    own.inherited = {};
    Result result = step(own);
    space.inherited.add(own.inherited);
    if (result.status == Status::ok) {
        space.reuse().put(subject, wire::encode(result), own.functions_run());
    }
    return result;
}

/// Stands for a case that cannot apply here.
struct SkipJob {
    using Answer = Result;
    std::string why;
};

inline Result perform(const SkipJob& job, Workspace& /*space*/) {
    return {.status = Status::skipped, .detail = job.why};
}

/// A case on one type's blocks. Calls take milliseconds, but a GPU driver may compile shaders
/// first.
template <typename T>
Case block_case(CaseId id, Kind kind, const Type& type, const T& job, double cost) {
    return {{std::move(id), Job(job), {type}, cost, /*time_limit=*/30}, type.name, kind};
}

}  // namespace quantgate
