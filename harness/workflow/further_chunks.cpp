#include "harness/workflow/further_chunks.h"

#include "harness/judge/verdict.h"

namespace quantgate {

void add_chunks_until_decided(const Run& before, Measurement* live, Measurement& after) {
    const auto available = [&](const JudgedCase& judged) {
        return live != nullptr ? live->model(judged.result.id).prepared().budget
                               : static_cast<int>(judged.before->chunks.size());
    };
    while (true) {
        const auto counts = next_rounds(compare_runs(&before, after.run(), {}), available);
        if (counts.empty()) {
            return;
        }
        if (live != nullptr) {
            live->extend(counts);
        }
        after.extend(counts);
    }
}

}  // namespace quantgate
