#include "harness/workflow/first_failure.h"

#include "base/system.h"
#include "base/text.h"
#include "harness/judge/verdict.h"
#include "harness/record/faults.h"

namespace quantgate {

void FirstFailure::operator()(const Result& result) {
    const auto old = before_.results.find(result.id);
    if (told_ || old == before_.results.end() ||
        (result.status == Status::ok &&
         (!result.chunks.empty() || result.hashes == old->second.hashes))) {
        return;
    }
    const Run before{
        .provenance = before_.provenance, .protocols = before_.protocols, .results = {*old}};
    Run after{.provenance = after_.provenance, .protocols = after_.protocols};
    mark_listed(known_, after.results[result.id] = result);
    mark_inherited(before, after);
    const Diff diff = decide(compare_runs(&before, after, options_));
    if (const JudgedCase* judged = diff.find(result.id); judged != nullptr && judged->fails) {
        told_ = true;
        fmt::print(stderr, "{}{} fails, and the other cases go on:\n  {:.300}\n",
                   is_terminal(stderr) ? "\r\033[K" : "", result.id, one_line(judged->detail));
    }
}

}  // namespace quantgate
