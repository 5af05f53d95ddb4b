#include "harness/workflow/change_coverage.h"

#include <algorithm>

#include "base/text.h"
#include "harness/record/faults.h"
#include "harness/source/gpu_marks.h"
#include "harness/source/line_status.h"
#include "harness/source/paths.h"
#include "harness/source/python_lines.h"
#include "harness/workflow/likeliest.h"

namespace quantgate {
namespace {

using Ids = std::set<CaseId>;

/// Counting makes the build several times slower.
constexpr unsigned kTracedTimeLimit = 900;

/// The survey's calls are checked by nothing. A hang, in any call, would only cost time.
bool judges(const Result& result) {
    return result.measured() && result.reason.empty() && result.kind != Kind::survey &&
           result.kind != Kind::speed && std::ranges::count(causes_of(result), kHang) == 0 &&
           std::ranges::none_of(result.contents, [](const auto& use) {
               return use.second.starts_with(kFails + kHang);
           });
}

Exercised exercised_by(Measurement& measured) {
    Exercised found{.device = measured.build().target().device, .computed = {"f32"}};
    for (const auto& [id, result] : measured.run().results) {
        if (!judges(result)) {
            continue;
        }
        const bool computes = id.family() != Family::quantizers && id.family() != Family::files &&
                              id.family() != Family::tools;
        std::set<std::string>& to = computes ? found.computed : found.subjects;
        to.insert(lower(result.type));
        for (const auto& [name, tensor] : result.tensors) {
            to.insert(lower(tensor.type));
        }
        if (result.kind == Kind::tiny_model || id.family() == Family::graphs) {
            to.insert(replace_all(id.subject(), "-", "_"));
        }
    }
    // The formats of activations have no cases of their own.
    for (const Type& type : measured.build().capabilities().types) {
        if (found.computed.contains(lower(type.name)) &&
            (type.block == 256 || type.name.ends_with("_1"))) {
            found.computed.insert(type.block == 256 ? "q8_k" : "q8_1");
        }
    }
    found.subjects.insert(found.computed.begin(), found.computed.end());
    return found;
}

/// The cases to run with line counts, in the order of stages.
struct Candidates {
    std::vector<Ids> reached;  ///< Of small models.
    /// These run only for a file of which nothing has run yet. Its lines may compile as before.
    std::vector<Ids> others;
};

/// The software driver takes seconds for a case, so its stages are cut short, the cheapest first.
std::vector<Ids> in_steps(const std::vector<Ids>& stages, const Measurement& measured) {
    const Target& target = measured.build().target();
    if (!target.lavapipe) {
        return stages;
    }
    std::multimap<double, CaseId> by_cost;
    for (const Case& planned : measured.cases()) {
        by_cost.emplace(planned.task.cost, planned.task.id);
    }
    std::vector<Ids> steps;
    for (const Ids& stage : stages) {
        steps.emplace_back();
        for (int taken = 0; const auto& [cost, id] : by_cost) {
            if (stage.contains(id)) {
                const bool has_room = std::ssize(steps.back()) < target.threads + taken++ / 3;
                (has_room ? steps.back() : steps.emplace_back()).insert(id);
            }
        }
    }
    return steps;
}

Candidates candidates_for(const ChangeText& change, Measurement& measured, const Ids& reached) {
    Candidates found;
    for (const Ids& stage : in_steps(likeliest_first(change, measured), measured)) {
        Ids near;
        Ids far;
        for (const CaseId& id : stage) {
            const bool small = id.family() != Family::models ||
                               measured.model(id).megaweights() < kSmallMegaweights;
            if (judges(measured.run().results.at(id))) {
                (small && reached.contains(id) ? near : far).insert(id);
            }
        }
        found.reached.insert(found.reached.end(), near.empty() ? 0 : 1, near);
        found.others.insert(found.others.end(), far.empty() ? 0 : 1, far);
    }
    return found;
}

/// Sorts the change's lines by the counts so far.
class LineClassifier {
  public:
    LineClassifier(const ChangeText& change, fs::path source, Exercised exercised)
        : change_(change), source_(std::move(source)), exercised_(std::move(exercised)) {
        for (const EditedFile& file : change.files) {
            outlines_.emplace(file.path, file.outline);
        }
    }

    std::vector<ChangedFile> sort(const Traces& traces) {
        exercised_.names =
            names_in_use(traces, exercised_, [&](const std::string& path) -> const Outline& {
                if (!outlines_.contains(path)) {
                    outlines_.emplace(path,
                                      fs::exists(source_ / path) ? read_file(source_ / path) : "");
                }
                return outlines_.at(path);
            });
        std::vector<ChangedFile> sorted;
        for (const EditedFile& file : change_.files) {
            sorted.push_back(sort_lines(file, traces.at(file.path), exercised_));
            sorted.back().built = is_library_source(file.path);
        }
        return sorted;
    }

  private:
    const ChangeText& change_;
    fs::path source_;
    Exercised exercised_;
    std::map<std::string, Outline> outlines_;
};

std::vector<ChangedFile> count_lines(const ChangeText& change, const Candidates& candidates,
                                     SourceBuilds& builds, const Revision& after,
                                     Measurement& measured, const Rerun& rerun) {
    const Target& target = measured.build().target();
    std::vector<EditedFile> on_gpu;
    std::ranges::copy_if(change.files, std::back_inserter(on_gpu), [&](const EditedFile& file) {
        return (is_shader(file.path) && target.lavapipe) ||
               (is_cuda(file.path) && target.device.starts_with("cuda"));
    });
    GpuMarks marks(on_gpu, builds.prefix("marks"));
    Revision revision = marks.written_into(builds.repository(), after);
    try {
        builds.tree_at(revision);
    } catch (const Error& error) {
        if (on_gpu.empty()) {
            throw;
        }
        fmt::print(stderr, "the GPU's lines are not counted: {:.300}\n", one_line(error.what()));
        marks = GpuMarks({}, builds.prefix("marks"));
        revision = after;
    }
    HeldTree held = builds.tree_at(revision);
    std::vector<std::string> paths;
    std::ranges::transform(change.files, std::back_inserter(paths), &EditedFile::path);
    const TracedBuild traced(held.tree, builds.prefix("counts"), paths);
    LineClassifier classifier(change, held.tree.source(), exercised_by(measured));
    Traces traces = marks.added_to(traced.read());
    std::vector<ChangedFile> sorted = classifier.sort(traces);
    const auto done = [&](bool wholly) {
        return std::ranges::all_of(sorted, [&](const ChangedFile& file) {
            return file.not_executed.empty() || !traces.at(file.path).traceable ||
                   (!wholly && !file.executed.empty());
        });
    };
    if (done(true)) {
        return sorted;
    }
    fmt::print(stderr, "building the changed files with line counts\n");
    traced.install_to(builds.prefix("traced"));
    held.folder.reset();
    WorkerOptions worker = rerun.worker;
    worker.timeout = std::max(worker.timeout, kTracedTimeLimit);
    const TestedBuild build(builds.installed("traced"), worker, rerun.cache, !target.on_cpu());
    Measurement counting(build, rerun.suite, rerun.selection, Depth::protocol, &measured.run(),
                         measured.build().capabilities().names());
    for (const std::vector<Ids>* stages : {&candidates.reached, &candidates.others}) {
        const bool wholly = stages == &candidates.reached;
        for (auto stage = stages->begin(); stage != stages->end() && !done(wholly); ++stage) {
            counting.visit(*stage, "finding the changed lines");
            const HeldTree sources = builds.tree_at(revision);
            traces = marks.added_to(traced.read());
            sorted = classifier.sort(traces);
        }
    }
    return sorted;
}

}  // namespace

SourceChange trace_change(const ChangeText& change, SourceBuilds& builds, const Revision& revision,
                          Comparison& comparison, const Rerun& rerun) {
    Measurement& measured = comparison.after();
    const Capabilities& offered = measured.build().capabilities();
    SourceChange traced{.files = change.uncounted,
                        .unrelated = change.unrelated,
                        .types = named_types(change, offered.types)};
    std::vector<PythonTrace> python;
    for (const auto& [id, result] : measured.run().results) {
        if (judges(result) && !result.control.python.lines.empty()) {
            python.push_back(result.control.python);
        }
    }
    std::ranges::move(
        sort_python_lines(change.python, measured.build().target().build.source(), python),
        std::back_inserter(traced.files));
    if (change.files.empty()) {
        return traced;
    }
    Candidates candidates = candidates_for(change, measured, comparison.reached());
    candidates.others.resize(rerun.failed ? 0 : candidates.others.size());
    Sha256 key;
    key.add(cache_key("changed lines", builds.key_of(revision), offered.fingerprints.computing,
                      measured.build().target().threads));
    for (const EditedFile& file : change.files) {
        key.add(cache_key(file.path, file.lines, file.deleted_branches));
    }
    key.add(cache_key(candidates));
    for (const Case& planned : measured.cases()) {
        key.add(planned.task.job.hash());
    }
    const std::string counted = builds.cache().get_or_make(key.finish(), [&] {
        return wire::encode(count_lines(change, candidates, builds, revision, measured, rerun));
    });
    const auto files = wire::decode<std::vector<ChangedFile>>(counted);
    traced.files.insert(traced.files.begin(), files.begin(), files.end());
    return traced;
}

}  // namespace quantgate
