#include "harness/checks/models/model_setup.h"

#include <algorithm>

#include "base/error.h"
#include "base/folders.h"
#include "base/machine.h"
#include "base/text.h"
#include "harness/checks/models/calibration.h"
#include "harness/checks/models/corpus_setup.h"
#include "harness/checks/models/upload_audit.h"
#include "harness/checks/models/worker_team.h"

namespace quantgate {
namespace {

constexpr int kCalibrationContext = 512;
/// A mean KLD that would show in the figures of 8-bit files. Rounding to BF16 gives a tenth of it.
constexpr double kVisibleKld = 1e-3;

}  // namespace

ModelSetup::ModelSetup(const TestedBuild& build, const ModelInputs& model, const Run* baseline,
                       Run& run)
    : build_(build),
      scope_(model.scope),
      files_(model.files),
      settings_(model.settings),
      steps_(build, model),
      prepared_{.text = {.context = model.settings.context,
                         .batch = model.settings.batch,
                         .chat = model.chat},
                .reference = model.files.reference} {
    prepared_.reference.folder = {steps_.folder().string()};
    run.protocols[scope_] = model.protocol;
    const TextToRead corpus = set_up_corpus(steps_, model, baseline, prepared_, run);
    audit_uploads(steps_, model, corpus, prepared_, run);
    if (files_.cross_checked && prepared_.chunks > 0 && !fault()) {
        cross_check(model, run);
    }
    const bool calibrated =
        model.imatrix.empty() && files_.uploads.empty() && !model.spec.no_imatrix;
    const Imatrix imatrix = calibrated ? calibrate(baseline, run) : model.imatrix;
    if (imatrix.empty()) {
        return;
    }
    if (hyperparameter(*files_.gguf, "nextn_predict_layers") > 0) {
        run.warnings.push_back(scope_.str() +
                               ": no figure covers its MTP layers, which decoding skips; "
                               "presets that need an imatrix give them equal importances");
    }
    prepared_.imatrix = store_input(steps_.folder() / "imatrix", wire::encode(imatrix));
    if (const auto lacking = uncalibrated(imatrix, *files_.gguf);
        !lacking.empty() && !is_shipped(model.spec.imatrix)) {
        fmt::print(stderr, "{}: no calibration data for {}\n", scope_,
                   one_line(first_few(lacking, 1000)));
        run.warnings.push_back(
            fmt::format("{}: no calibration data for {}", scope_, first_few(lacking, 3)));
    }
}

void ModelSetup::cross_check(const ModelInputs& model, Run& run) {
    const Reference chosen = prepared_.reference;
    Reference& reference = prepared_.reference;
    reference.from = Reference::From::independent;
    reference.settings = {};
    extend_reference(1);
    // A fault of the build's here is left for the cases to find.
    ModelSteps apart(build_, model);
    const ScoreJob job{{files_.source}, "", prepared_.text, reference, for_the_reference(settings_),
                       {0, 1}};
    const double kld = fault() ? 0
                               : apart.kept(job, "checking the unquantized run")
                                     .value_or(Result())
                                     .scores()
                                     .kld_mean.value_or(0);
    if (kld > kVisibleKld) {
        prepared_.disagreement = kld;
        run.warnings.push_back(fmt::format(
            "{}: the build's unquantized run has a mean KLD of {:.2g} from the independent forward "
            "pass. So that no file is charged with that, the files are held to the build's run",
            scope_.in_plain_setting(), kld));
    }
    if (kld > kVisibleKld || chosen.from == Reference::From::build) {
        reference.from = Reference::From::build;
        reference.settings = job.settings;
        reference.folder = {(steps_.folder() / "build").string()};
        fs::create_directory(reference.folder.path);
        reference_chunks_ = 0;
        run.protocols[scope_]["reference"] = "build";
    }
}

Imatrix ModelSetup::calibrate(const Run* baseline, Run& run) {
    const CalibrationJob job{files_.source, calibration_text(),
                             std::min(prepared_.text.context, kCalibrationContext)};
    // Where there is a side before, it gives the imatrix, which would otherwise follow the change.
    const Cache& cache = build_.cache();
    const std::string key = cache_key("imatrix", job, build_.capabilities().fingerprints.computing,
                                      build_.target().threads);
    const std::string attachment = imatrix_attachment(scope_);
    const bool inherited = baseline != nullptr && baseline->attachments.contains(attachment) &&
                           baseline->protocols.contains(scope_) &&
                           Fields(baseline->protocols.at(scope_))["model"] == files_.source.sha256;
    std::optional<std::string> made =
        inherited ? baseline->attachments.at(attachment) : cache.get(key);
    if (!made) {
        made = steps_.run(job, "calibrating");
    }
    if (!made) {
        return {};
    }
    const fs::path file = store_input(steps_.folder() / "imatrix.dat", *made).path();
    Imatrix imatrix;
    try {
        imatrix = read_imatrix(file);
    } catch (const Error&) {
        steps_.fail(Fault{"non-finite value",
                          "the activations gathered for the imatrix are not all finite"});
        return {};
    }
    if (!inherited) {
        cache.put(key, *made);
    }
    run.protocols[scope_]["imatrix"] = sha256(run.attachments[attachment] = serialize(imatrix));
    return imatrix;
}

double ModelSetup::most_workers() const {
    return most_copies(*files_.gguf, settings_);
}

namespace {

/// Costs of decoding batches are stated for a build without SIMD kernels.
double pace_of(const TestedBuild& build) {
    return build.slowness().empty() ? 0.125 : 1;
}

}  // namespace

double seconds_to_quantize(const Gguf& model, const std::string& preset) {
    return megaweights_of(model) * (preset.starts_with("IQ") ? 0.6 : 0.1);
}

double ModelSetup::seconds_to_score(int chunks) const {
    return 4e-4 * pace_of(build_) * megaweights_of(*files_.gguf) * prepared_.text.context * chunks;
}

Task ModelSetup::ready(const Case& planned, int workers) {
    const double megaweights = megaweights_of(*files_.gguf);
    const std::string& type = planned.type;
    // Quantized files have under 9 bits a weight.
    const double bytes = 1e6 * megaweights * (type == "F32" ? 4 : type.ends_with("F16") ? 2 : 1.1);
    if (files_.uploads.empty() && type != kReference && planned.kind != Kind::tokenizer) {
        build_.scratch().require_space(workers * bytes);
    }
    Task task = planned.task;
    if (const auto job = task.job.as<ScoreJob>()) {
        extend_reference(job->range.last);
        task.cost = seconds_to_score(job->range.last - job->range.first);
        if (const auto& upload = job->file.upload) {  // more bits take longer
            task.cost *= 1 + static_cast<double>(fs::file_size(upload->path())) / 1e6 / megaweights;
        }
        if (FunctionsRun unused;
            job->file.recipe &&
            !build_.reuse().find(file_subject(job->file, build_.target()), unused)) {
            task.grids = build_.capabilities().grids_for(job->file.recipe->preset);
            task.cost += seconds_to_quantize(*files_.gguf, type);
            // The file that is decoded meanwhile may be F32, and must stay in memory.
            const double both = bytes + 4e6 * megaweights;
            task.starts_early =
                megaweights > kMegaweightsInParallel && both < memory_bytes() &&
                both < static_cast<double>(fs::space(build_.scratch().path()).available);
        }
    } else if (planned.kind == Kind::benchmark) {
        task.cost *= pace_of(build_);
    }
    task.cost /= build_.threads_each(workers);
    return task;
}

void ModelSetup::extend_reference(int count) {
    const Reference& reference = prepared_.reference;
    if (fault() || !reference.is_computed() || count <= reference_chunks_) {
        return;
    }
    ReferenceJob job{files_.source, prepared_.text, reference, {}, files_.uploads.empty()};
    const Chunks chunks = read_chunks(job.text, count);
    for (int& index = reference_chunks_; index < count; ++index) {
        if (!build_.reuse().fetch(chunk_subject(job, chunks, index, build_.target()),
                                  reference.chunk_file(index), reference_functions_)) {
            job.chunks.push_back(index);
        }
    }
    if (!job.chunks.empty()) {
        build_.scratch().require_space(
            4.0 * chunks.scored(job.chunks.front()) *
            static_cast<double>(job.chunks.size() * reference.width(*files_.gguf)));
        compute_reference(job);
    }
}

/// Chunks on threads of their own lose no time in waiting for each other.
void ModelSetup::compute_reference(const ReferenceJob& job) {
    const Target& target = build_.target();
    const int workers = copies_for(target.on_cpu() ? most_workers() : 1, target.threads);
    std::vector<Task> tasks;
    for (int worker = 0; worker < workers && worker < std::ssize(job.chunks); ++worker) {
        ReferenceJob share = job;
        share.chunks.clear();
        for (size_t i = worker; i < job.chunks.size(); i += workers) {
            share.chunks.push_back(job.chunks[i]);
        }
        tasks.push_back(steps_.task_for(Job(share)));
    }
    build_.run(tasks, workers, "reference logits", [&](size_t /*task*/, const Reply& reply) {
        steps_.fail(reply.fault);
        reference_functions_.add(reply.functions_run);
    });
    require_unchanged();
}

void ModelSetup::write_kld_base(const fs::path& path) {
    if (prepared_.text.chat) {
        throw Error("llama-perplexity's base file holds plain text, and not conversations");
    }
    const TemporaryFolder staging(fs::absolute(path).parent_path() / ".quantgate-");
    const fs::path partial = staging.path() / path.filename();
    require_space(staging.path(),
                  1.0 * prepared_.chunks * Chunks{.context = prepared_.text.context}.scored() *
                      static_cast<double>(kld_row_size(vocabulary_of(*files_.gguf))),
                  "make room, or ask for fewer --chunks");
    extend_reference(prepared_.chunks);
    if (steps_.run(BaseFileJob{files_.source,
                               prepared_.text,
                               prepared_.reference,
                               prepared_.chunks,
                               {partial.string()}},
                   "writing the base file")) {
        fs::rename(partial, path);
    }
}

}  // namespace quantgate
