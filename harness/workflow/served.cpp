#include "harness/workflow/served.h"

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/served/served.h"
#include "harness/record/faults.h"
#include "harness/record/served.h"
#include "harness/store/store.h"
#include "harness/workflow/privacy.h"
#include "harness/workflow/steps.h"
#include "harness/workflow/stored.h"

namespace quantgate {
namespace {

/// A word of -m that is no file is the model's name on the server.
MeasureOptions with_servers_model(MeasureOptions options) {
    std::erase_if(options.models.uploads, [&](const std::string& word) {
        if (fs::is_regular_file(word) || fs::is_regular_file(word.substr(word.find('=') + 1))) {
            return false;
        }
        if (!options.server.model.empty() || word.empty()) {
            throw Error("with --server, -m takes one name of the server's, and any files");
        }
        options.server.model = word;
        return true;
    });
    options.server.timeout = options.worker.timeout;
    options.server.in_flight = options.decode.sequences;
    return options;
}

Suite suite_for_server(MeasureOptions options) {
    ModelOptions& models = options.models;
    models.uploads.insert(models.uploads.begin(), kServer + "=" + models.model.string());
    if (models.corpora.empty()) {
        models.corpora = {resource_folder() / "model/reference/evaluation.txt"};
    }
    options.decode.sequences = 0;
    return suite_of(options);
}

}  // namespace

Evidence served_command(const Request& request) {
    const MeasureOptions options = with_servers_model(request.options);
    check_out(request.out, request.baseline);
    const std::optional<Run> baseline =
        request.baseline.empty() ? std::nullopt : std::optional(load_run(request.baseline));
    MeasureOptions local = options;
    local.worker.timeout = 0;
    const TestedBuild build = open_build(request.build, local);
    auto [run, trouble] =
        measure_server(build, suite_for_server(options), options.server, options.selection);
    const std::string flags = measuring_flags(options, request.build);
    // What is left of a run is no ground for a failure either.
    const bool whole = trouble.empty();
    for (auto& [id, result] : run.results) {
        mark_listed(baseline.value_or(Run()), result);
    }
    Evidence evidence = compare_runs(baseline && whole ? &*baseline : nullptr, run,
                                     diff_options(whole ? request.criteria : Criteria(), "eval",
                                                  flags + path_flag("baseline", request.baseline)));
    evidence.unchecked.insert(evidence.unchecked.end(), whole ? 0 : 1, {kWholeRun, {trouble}});
    return conclude(flags, request.out, std::move(evidence), run);
}

}  // namespace quantgate
