#pragma once

#include <tuple>

#include "harness/checks/activations.h"
#include "harness/checks/architectures.h"
#include "harness/checks/files/file_job.h"
#include "harness/checks/files/real_mix.h"
#include "harness/checks/kernels.h"
#include "harness/checks/models/benchmarks.h"
#include "harness/checks/models/calibration.h"
#include "harness/checks/models/chat_tokens.h"
#include "harness/checks/models/explain.h"
#include "harness/checks/models/paths.h"
#include "harness/checks/models/roundings.h"
#include "harness/checks/models/score.h"
#include "harness/checks/models/tokenizer.h"
#include "harness/checks/quantizers.h"
#include "harness/checks/search.h"
#include "harness/checks/shrink.h"
#include "harness/checks/survey.h"
#include "harness/checks/timing.h"
#include "harness/run/discovery.h"

namespace quantgate {

using AllJobs =
    std::tuple<CapabilitiesJob, DevicesJob, SkipJob, QuantizerJob, BulkJob, FormatJob, SweepJob,
               ActivationsJob, SurveyJob, FileJob, RealMixJob, TinyModelJob, SearchJob,
               ShrinkInputJob, ShrinkCallJob, TokenizeJob, ChatTokensJob, RoundTripJob,
               CalibrationJob, ReferenceJob, BaseFileJob, ScoreJob, PathsJob, GenerationJob,
               BenchmarkJob, ExplainJob, RoundingJob, TimeTypeJob, TimeModelJob>;

}  // namespace quantgate
