#include "harness/workflow/change_coverage.h"

#include <algorithm>

#include "base/text.h"
#include "harness/record/faults.h"
#include "harness/source/line_status.h"
#include "harness/source/paths.h"
#include "harness/source/python_lines.h"

namespace quantgate {
namespace {

using Ids = std::set<CaseId>;

/// Counting makes the build several times slower.
constexpr unsigned kTracedTimeLimit = 900;

/// The types in the names of the changed functions, or else in the changed lines.
std::vector<std::string> named_types(const ChangeText& change, const std::vector<Type>& types) {
    std::set<std::string> found;
    const auto add_first = [&](const std::string& name) {
        const std::string words = "_" + lower(name) + "_";
        std::optional<std::pair<size_t, std::string>> first;
        for (const Type& type : types) {
            const std::pair place(words.find("_" + lower(type.name) + "_"), type.name);
            if (place.first != std::string::npos && type.id != kF32 && (!first || place < *first)) {
                first = place;
            }
        }
        if (first) {
            found.insert(first->second);
        }
        return first.has_value();
    };
    for (const EditedFile& file : change.files) {
        for (const int line : file.lines) {
            if (const Definition* owner = file.outline.definition(line);
                owner == nullptr || !add_first(owner->name)) {
                std::ranges::for_each(identifiers(file.outline.code(line)), add_first);
            }
        }
    }
    return {found.begin(), found.end()};
}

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

/// First the named types' cases, a suite at a time, and then the others.
std::vector<Ids> stages_of(const ChangeText& change, std::vector<std::string> types,
                           Measurement& measured) {
    if (types.empty()) {
        types = {"q4_0", "q4_K", "q8_0"};
    }
    const std::string& path = change.files.front().path;
    using enum Family;
    const std::vector<Family> families =
        !is_library_source(path)              ? std::vector{tools}
        : path.starts_with("src/llama-quant") ? std::vector{files, models}
        : path.starts_with("src/")
            ? std::vector{sessions, vocabularies, graphs, architectures, models, files}
        : path.starts_with("ggml/src/ggml-quants.")
            ? std::vector{quantizers, kernels, files, models}
            : std::vector{kernels, graphs, models, quantizers, files};
    std::vector<Ids> stages(2 * (families.size() + 1));
    for (const auto& [id, result] : measured.run().results) {
        const bool may_reach =
            std::ranges::any_of(change.files, [&id = id](const EditedFile& file) {
                return !is_library_source(file.path)
                           ? id.family() == Family::tools
                           : needs_llama(id.family()) || !file.path.starts_with("src/");
            });
        if (judges(result) && may_reach) {
            const bool named = std::ranges::any_of(types, [&, &result = result](const auto& type) {
                return lower(result.type).starts_with(lower(type));
            });
            stages[(named ? 0 : stages.size() / 2) +
                   (std::ranges::find(families, id.family()) - families.begin())]
                .insert(id);
        }
    }
    std::erase(stages, Ids());
    return stages;
}

/// Sorts the change's lines by the counts so far.
class LineClassifier {
  public:
    LineClassifier(const ChangeText& change, fs::path source, Exercised exercised)
        : change_(change), source_(std::move(source)), exercised_(std::move(exercised)) {}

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

std::vector<ChangedFile> count_lines(const ChangeText& change, const std::vector<Ids>& stages,
                                     SourceBuilds& builds, const Revision& revision,
                                     Measurement& measured, const Rerun& rerun) {
    HeldTree held = builds.tree_at(revision);
    std::vector<std::string> paths;
    std::ranges::transform(change.files, std::back_inserter(paths), &EditedFile::path);
    const TracedBuild traced(held.tree, builds.prefix("counts"), paths);
    LineClassifier classifier(change, held.tree.source(), exercised_by(measured));
    Traces traces = traced.read();
    std::vector<ChangedFile> sorted = classifier.sort(traces);
    const auto done = [&] {
        return std::ranges::all_of(sorted, [&](const ChangedFile& file) {
            return file.not_executed.empty() || !traces.at(file.path).traceable;
        });
    };
    if (done()) {
        return sorted;
    }
    fmt::print(stderr, "building the changed files with line counts\n");
    traced.install_to(builds.prefix("traced"));
    held.folder.reset();
    WorkerOptions worker = rerun.worker;
    worker.timeout = std::max(worker.timeout, kTracedTimeLimit);
    const TestedBuild build(builds.installed("traced"), worker, rerun.cache,
                            !measured.build().target().on_cpu());
    Measurement counting(build, rerun.suite, rerun.selection, Depth::protocol, &measured.run(),
                         measured.build().capabilities().names());
    for (auto stage = stages.begin(); stage != stages.end() && !done(); ++stage) {
        counting.visit(*stage, "finding the changed lines");
        const HeldTree sources = builds.tree_at(revision);
        traces = traced.read();
        sorted = classifier.sort(traces);
    }
    return sorted;
}

}  // namespace

ChangeText read_change(const Repository& repository, const Revision& before,
                       const Revision& after) {
    ChangeText change;
    for (const FileEdit& edit : repository.edits(before, after)) {
        const bool stays = !edit.path.empty() && !is_unrelated(edit.path);
        const std::string& path = stays || edit.old_path.empty() ? edit.path : edit.old_path;
        const bool built =
            is_library_source(path) || (!edit.old_path.empty() && is_library_source(edit.old_path));
        change.touches_libraries |= built;
        const auto uncounted = [&](const char* why) {
            change.uncounted.push_back({.path = path, .uncounted = why, .built = built});
        };
        if (is_unrelated(path)) {
            change.unrelated.push_back(path);
            continue;
        }
        const Tools tools = tools_made_from(path);
        const bool compiled = built || std::ranges::any_of(tools, is_compiled);
        const size_t unrelated = change.unrelated.size();
        if (!stays) {
            uncounted("it was deleted");
        } else if (!tools.empty() && path.ends_with(".py") && !compiled) {
            const Lines lines = changed_python_lines(repository.text(before, edit.old_path),
                                                     repository.text(after, path),
                                                     repository.hunks(before, after, edit));
            if (!lines.empty()) {
                change.python[path] = lines;
            } else if (path == edit.old_path) {
                change.unrelated.push_back(path);
            } else {
                uncounted("it was moved, emptied or added with no code");
            }
        } else if (!compiled || !has_lines(path)) {
            uncounted(compiled ? "it has no lines that a case could run"
                               : "no case builds or runs it");
        } else if (EditedFile file = read_edits(path, repository.text(before, edit.old_path),
                                                repository.text(after, path),
                                                repository.hunks(before, after, edit));
                   !file.lines.empty()) {
            change.files.push_back(std::move(file));
        } else if (file.same_code && path == edit.old_path) {
            change.unrelated.push_back(path);
        } else {
            uncounted("it was moved, emptied or added with no code");
        }
        if (change.unrelated.size() == unrelated) {
            change.tools.insert(tools.begin(), tools.end());
        }
    }
    return change;
}

SourceChange trace_change(const ChangeText& change, SourceBuilds& builds, const Revision& revision,
                          Measurement& measured, const Rerun& rerun) {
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
    const std::vector<Ids> stages = stages_of(change, traced.types, measured);
    Sha256 key;
    key.add(cache_key("changed lines", builds.key_of(revision), offered.fingerprints.computing,
                      measured.build().target().threads));
    for (const EditedFile& file : change.files) {
        key.add(cache_key(file.path, file.lines, file.deleted_branches));
    }
    key.add(cache_key(stages));
    for (const Case& planned : measured.cases()) {
        key.add(planned.task.job.hash());
    }
    const std::string name = key.finish();
    std::optional<std::string> counted = builds.cache().get(name);
    if (!counted) {
        counted = wire::encode(count_lines(change, stages, builds, revision, measured, rerun));
        builds.cache().put(name, *counted);
    }
    const auto files = wire::decode<std::vector<ChangedFile>>(*counted);
    traced.files.insert(traced.files.begin(), files.begin(), files.end());
    return traced;
}

}  // namespace quantgate
