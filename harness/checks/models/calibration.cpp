#include "harness/checks/models/calibration.h"

#include "base/folders.h"
#include "harness/worker/llama.h"
#include "model/corpus.h"
#include "model/imatrix.h"

namespace quantgate {

std::string perform(const CalibrationJob& job, Workspace& space) {
    Llama llama(space.worker);
    space.worker.step("tokenizing the calibration text");
    const Tokenized tokenized = llama.tokenize(job.model.path(), job.text);
    const Chunks chunks{tokenized.tokens, tokenized.bos, job.context,
                        static_cast<int>(tokenized.tokens.size()) / job.context};
    llama.load(job.model.path(), {.context = job.context, .threads = space.threads}, Watch{"blk."});
    space.worker.step("calibrating");
    ImatrixAccumulator accumulator;
    for (int i = 0; i < chunks.count; ++i) {
        space.progress(1.0 * i / chunks.count);
        llama.decode(chunks.chunk(i), 0, 0,
                     [&](const Product& product) { accumulator.observe(product); });
    }
    return serialize(accumulator.finish());
}

std::string calibration_text() {
    return read_corpus(resource_folder() / "model/reference/calibration.txt").text;
}

}  // namespace quantgate
