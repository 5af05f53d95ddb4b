#include "harness/checks/models/keeping.h"

#include <regex>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/encoders.h"
#include "harness/checks/models/tensors.h"

namespace quantgate {
namespace {

struct ScoredFile {
    ModelFile file;
    std::string preset;
};

/// The file that the job makes and scores, if it does so.
std::optional<ScoredFile> file_of(const Job& job) {
    const auto scoring = job.as<ScoreJob>();
    const auto encoding = job.as<EncoderJob>();
    const ScoredFile scored = scoring    ? ScoredFile{scoring->file, scoring->preset}
                              : encoding ? ScoredFile{encoding->pair.file, encoding->preset}
                                         : ScoredFile();
    return scored.file.recipe ? std::optional(scored) : std::nullopt;
}

/// The answer says whether the file has the tensors that were scored, and so was kept.
struct KeepJob {
    using Answer = bool;
    ScoredFile scored;
    std::string tensors;
    Location target;
};

bool perform(const KeepJob& job, Workspace& space) {
    const OpenModel file(job.scored.file, space);
    if (field_of(measure_tensors(file, job.scored.preset, true, space).hashes, "tensors") !=
        job.tensors) {
        return false;
    }
    const fs::path& made = file.gguf().paths().front();
    const TemporaryFolder staging(fs::path(job.target.path).parent_path() / ".quantgate-");
    require_space(staging.path(), static_cast<double>(fs::file_size(made)),
                  "make room for the files");
    fs::copy_file(made, staging.path() / "partial");
    fs::rename(staging.path() / "partial", job.target.path);
    return true;
}

/// By the name that it is to have, a case that scores each file. Corpora and caches share theirs.
std::map<std::string, const Case*> files_of(Measurement& measurement) {
    static const std::regex precision(R"([-_.](b?f16|fp16|f32)(-\d+-of-\d+)?$)", std::regex::icase);
    std::map<std::string, const Case*> files;
    for (const Case& planned : measurement.cases()) {
        const CaseId& id = planned.task.id;
        if (const auto scored = file_of(planned.task.job)) {
            const std::string model = fs::path(scored->file.source.location.path).stem().string();
            const size_t imatrix = std::min(id.setting().find(kImatrixCell), id.setting().size());
            files.emplace(
                fmt::format("{}-{}{}.gguf", std::regex_replace(model, precision, ""), id.name(),
                            replace_all(id.setting().substr(imatrix), "+", "-")),
                &planned);
        }
    }
    return files;
}

}  // namespace

void require_room_for_files(Measurement& measurement, const fs::path& folder) {
    const std::map<std::string, const Case*> files = files_of(measurement);
    if (files.empty()) {
        throw Error("--keep-files has nothing to keep, as no preset of a model is selected");
    }
    fs::create_directories(folder);
    for (const auto& [name, planned] : files) {
        if (fs::exists(folder / name)) {
            throw Error("{} exists already; name another folder for --keep-files",
                        (folder / name).string());
        }
    }
}

void keep_files(Measurement& measurement, const fs::path& folder) {
    for (const auto& [name, planned] : files_of(measurement)) {
        Result& result = measurement.run().results.at(planned->task.id);
        if (result.status != Status::ok) {
            continue;
        }
        Task task = measurement.model(result.id).ready(*planned, 1);
        task.starts_early = false;
        task.job = Job(KeepJob{file_of(task.job).value(),
                               result.hashes.at("tensors"),
                               {fs::absolute(folder / name).string()}});
        const Reply reply = measurement.build().run(task, "keeping " + name);
        if (reply.fault || !wire::decode<bool>(reply.answer)) {
            result.fail(reply.fault.value_or(
                Fault{kNondeterminism, "quantizing again gave other tensors"}));
        }
    }
}

}  // namespace quantgate
