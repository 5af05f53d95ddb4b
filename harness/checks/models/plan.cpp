#include "harness/checks/models/plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/checks/models/benchmarks.h"
#include "harness/checks/models/encoders.h"
#include "harness/checks/models/greedy.h"
#include "harness/checks/models/paths.h"
#include "harness/checks/models/positions.h"
#include "harness/checks/models/score.h"
#include "harness/checks/models/tokenizer.h"
#include "quant/ik_llama.h"

namespace quantgate {
namespace {

/// The paths margin allows for 8-bit activations, which the unquantized model does without.
constexpr double kUnquantizedShare = 0.1;

/// One preset for each type that has another quantizer without an imatrix.
const std::vector<std::string> kUsualStatics =
    split("q4_0 q4_1 q5_0 q5_1 q2_k q3_k_m q4_k_m q5_k_m q6_k iq3_s iq4_nl iq4_xs", ' ');

void check_types(const Mix& mix, const Capabilities& build) {
    for (const std::string& type : {mix.output, mix.embedding}) {
        std::ignore = build.type(type.empty() ? "f32" : type);
    }
    for (const auto& [pattern, type] : mix.tensors) {
        std::ignore = build.type(type);
    }
}

void check_names(const ModelSpec& spec, const Suite& suite, const Capabilities& build) {
    std::vector<std::string> names = build.names();
    names.insert(names.end(), {"all", kReference});
    for (const Mix& mix : suite.mixes) {
        if (std::ranges::count(names, lower(mix.name), lower) > 0) {
            throw Error("the name '{}' of a mix is taken", mix.name);
        }
        names.push_back(mix.name);
        std::ignore = build.preset(mix.preset);
        check_types(mix, build);
    }
    check_types(spec.overrides, build);
    std::vector<std::string> used = spec.cases.statics.value_or(std::vector<std::string>());
    for (const auto& list :
         {spec.cases.presets, spec.cases.paths, spec.cases.kv_types, spec.cases.benchmarked}) {
        used.insert(used.end(), list.begin(), list.end());
    }
    for (const MarginOverrides* margins : {&spec.margins, &suite.margins}) {
        for (const auto& [name, unused] : margins->by_type) {
            used.push_back(name.substr(name.starts_with("kv-") ? 3 : 0));
        }
    }
    for (const std::string& name : used) {
        if (std::ranges::count(names, name, lower) == 0) {
            throw Error("the suite names '{}', which is no type or preset of this build{}", name,
                        suggestion(name, names));
        }
    }
}

bool listed(const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::count(names, lower(name)) + std::ranges::count(names, "all") > 0;
}

/// A file under the name that its cases have.
struct NamedFile {
    std::string name;
    std::string type;
    std::string preset;  ///< Empty for a custom mix.
    ModelFile file;
};

class ModelPlanner {
  public:
    ModelPlanner(const ModelInputs& model, const Prepared& prepared, const Suite& suite,
                 const Capabilities& build)
        : model_(model),
          prepared_(prepared),
          suite_(suite),
          build_(build),
          megaweights_(model.files.gguf ? megaweights_of(*model.files.gguf) : 0) {}

    std::vector<Case> plan() {
        const ModelSources& sources = model_.files;
        const CaseLists& lists = model_.spec.cases;
        if (sources.gguf && is_encoder(*sources.gguf)) {
            std::ranges::for_each(files(), [&](const NamedFile& file) { add_encoder(file); });
            return std::move(cases_);
        }
        const NamedFile unquantized{kReference, kReference, "", {sources.source}};
        if (sources.uploads.empty() || prepared_.disagreement > most_unquantized_kld()) {
            add_reference(unquantized);
        }
        if (sources.uploads.empty()) {
            add("tokenizer", "tokenizer", Kind::tokenizer, Job(RoundTripJob{sources.source}), 0.03);
        }
        if (sources.reference.is_computed()) {
            add_benchmarks(unquantized);
        }
        const bool has_text = sources.uploads.empty() || !model_.spec.corpus.files.empty() ||
                              sources.reference.kld_base;
        for (const NamedFile& file : files()) {
            const std::optional<double> width =
                sources.gguf ? hyperparameter(*sources.gguf, "embedding_length") : std::nullopt;
            if (const char* why = ik_llama::why_not_run(file.preset, width)) {
                add(file.name, file.type, Kind::score, Job(SkipJob{why}), 0);
                continue;
            }
            if (has_text) {
                add_score(file,
                          sources.reference.from == Reference::From::none ? Kind::perplexity
                                                                          : Kind::score,
                          scoring(file));
            }
            add_likeness(file);
            if (has_static_twin(file)) {
                NamedFile twin = file;
                twin.name = kStatic + file.name;
                twin.file.is_static = true;
                add_score(twin, Kind::score, scoring(twin)).margins = margins(file.name);
            }
            if (listed(lists.paths, file.name)) {
                const bool flash = field_of(model_.protocol, "flash_attention") == "on";
                add_check(file, "paths", Kind::paths,
                          Job(PathsJob{file.file, prepared_.text,
                                       margins(file.name).at(Margin::paths), flash}),
                          0.45);
                add_check(file, "generation", Kind::generation,
                          Job(GenerationJob{file.file, flash}), 0.1);
            }
            if (listed(lists.benchmarked, file.name)) {
                add_benchmarks(file);
            }
        }
        for (const Type& type : build_.types) {
            if (std::ranges::count(lists.kv_types, lower(type.name)) > 0) {
                add_kv(type);
            }
        }
        return std::move(cases_);
    }

  private:
    /// Uploads, or else the presets that the suite wants and its mixes.
    [[nodiscard]] std::vector<NamedFile> files() const {
        const InputFile& source = model_.files.source;
        std::vector<NamedFile> all;
        for (const auto& [name, upload] : model_.files.uploads) {
            // Without a reference, the order of the files is no part of a job.
            const bool alone = !model_.files.reference.is_computed();
            all.push_back(
                {name, upload.type, upload.type, {alone ? upload.input : source, upload.input}});
        }
        for (const auto& [preset, id] : build_.presets) {
            if (model_.files.uploads.empty() && listed(model_.spec.cases.presets, preset)) {
                Mix recipe = model_.spec.overrides;
                recipe.preset = preset;
                recipe.name = recipe.overrules() ? preset : "";
                all.push_back({preset,
                               preset,
                               recipe.overrules() ? "" : preset,
                               {source, {}, recipe, prepared_.imatrix, model_.spec.no_imatrix}});
            }
        }
        for (const Mix& mix : suite_.mixes) {
            all.push_back({mix.name,
                           mix.name,
                           "",
                           {source, {}, mix, prepared_.imatrix, model_.spec.no_imatrix}});
        }
        return all;
    }

    [[nodiscard]] bool has_static_twin(const NamedFile& file) const {
        return file.file.recipe && !file.file.is_static && !file.preset.empty() &&
               listed(model_.spec.cases.statics.value_or(kUsualStatics), file.preset);
    }

    /// The defaults, overridden by the suite's, overridden by the model's.
    [[nodiscard]] Margins margins(const std::string& name) const {
        const bool experts =
            model_.files.gguf && hyperparameter(*model_.files.gguf, "expert_count") > 1;
        Margins values;
        for (const MarginRule& rule : kMarginRules) {
            if (rule.of_models && rule.always_stored) {
                values[rule.margin] = experts ? rule.with_experts : rule.usual;
            }
        }
        suite_.margins.apply(name, values);
        model_.spec.margins.apply(name, values);
        return values;
    }

    [[nodiscard]] ScoreJob scoring(const NamedFile& file) const {
        ScoreJob job{file.file,       file.preset,           prepared_.text,  prepared_.reference,
                     model_.settings, {0, prepared_.chunks}, prepared_.budget};
        if (const auto own = prepared_.defects.find(file.name);
            own != prepared_.defects.end() && own->second.chunks > 0 &&
            job.reference.from == Reference::From::none) {
            job.text = own->second.text;
            job.range.last = job.budget = own->second.chunks;
        }
        return job;
    }

    [[nodiscard]] std::optional<Fault> defect_of(const NamedFile& file) const {
        const auto own = prepared_.defects.find(file.name);
        return own == prepared_.defects.end() ? std::nullopt : std::optional(own->second.fault);
    }

    /// `cost` is for a million weights.
    Case& add(const std::string& name, const std::string& type, Kind kind, const Job& job,
              double cost) {
        return cases_.emplace_back(Case{{.id = model_.scope / name,
                                         .job = job,
                                         .cost = cost * megaweights_,
                                         .time_limit = time_limit_for(model_)},
                                        type,
                                        kind});
    }

    Case& add_score(const NamedFile& file, Kind kind, const ScoreJob& job) {
        Case& added = add(file.name, file.type, kind, Job(job), 1);
        added.margins = margins(file.name);
        added.scoring = added.task.job;
        added.defect = defect_of(file);
        return added;
    }

    Case& add_check(const NamedFile& file, const std::string& name, Kind kind, const Job& job,
                    double cost) {
        Case& added = add(file.name + "/" + name, file.type, kind, job, cost);
        added.scoring = Job(scoring(file));
        added.defect = defect_of(file);
        return added;
    }

    [[nodiscard]] static Pairing pairing(const NamedFile& file, const Settings& settings) {
        return {file.file, settings, for_the_reference(settings)};
    }

    void add_encoder(const NamedFile& file) {
        Settings settings = model_.settings;
        settings.embeddings = true;
        settings.pooling = pooling_of(*model_.files.gguf);
        settings.batch = settings.context;  // each token attends to all
        Case& added =
            add(file.name, file.type, Kind::likeness,
                model_.files.vision
                    ? Job(ProjectorJob{file.file, *model_.files.vision})
                    : Job(EncoderJob{pairing(file, settings), file.preset, prepared_.text.tokens}),
                0.3);
        added.margins = margins(file.name);
        added.defect = defect_of(file);
    }

    void add_likeness(const NamedFile& file) {
        Settings settings = model_.settings;
        if (model_.spec.cases.generations > 0) {
            add_check(file, "greedy", Kind::likeness,
                      Job(GreedyJob{pairing(file, settings), prepared_.text, prepared_.prompts}),
                      0.01 * prepared_.prompts)
                .margins = margins(file.name);
        }
        if (model_.spec.cases.by_position) {
            settings.context = prepared_.long_text.context;
            settings.sequences = 1;
            Case& added = add_check(file, "positions", Kind::likeness,
                                    Job(PositionsJob{pairing(file, settings), prepared_.long_text,
                                                     prepared_.long_chunks}),
                                    1e-4 * settings.context * prepared_.long_chunks);
            added.margins = margins(file.name);
        }
    }

    [[nodiscard]] double most_unquantized_kld() const {
        return margins(kReference).at(Margin::paths) * kUnquantizedShare;
    }

    void add_reference(const NamedFile& file) {
        ScoreJob job = scoring(file);
        if (job.settings.key_type == kF16 && job.settings.value_type == kF16) {
            job.most_kld = most_unquantized_kld();
        }
        Case& added = add_score(file, Kind::reference, job);
        if (job.most_kld && prepared_.disagreement > *job.most_kld) {
            added.defect = disagreement(prepared_.disagreement, *job.most_kld);
        }
    }

    /// The unquantized model with K and V caches of this type.
    void add_kv(const Type& type) {
        const NamedFile file{kCacheCase + type.name, type.name, "", {model_.files.source}};
        ScoreJob job = scoring(file);
        // llama.cpp quantizes V only under flash attention.
        job.settings = {.context = job.settings.context,
                        .key_type = type.id,
                        .value_type = type.id,
                        .flash_attention = true};
        add_score(file, Kind::score, job);
    }

    void add_benchmarks(const NamedFile& file) {
        for (const auto& [name, questions] : model_.benchmarks) {
            const Job job =
                !questions.empty()
                    ? Job(BenchmarkJob{file.file, model_.settings, questions})
                    : Job(SkipJob{
                          model_.spec.benchmarks.at(name).file.filename().string() +
                          " is not in quantgate's data folder; scripts/fetch-hellaswag gets it"});
            add_check(file, name, Kind::benchmark, job,
                      0.03 * static_cast<double>(questions.size()))
                .margins = {{Margin::accuracy, margins(file.name).at(Margin::accuracy)}};
        }
    }

    const ModelInputs& model_;
    const Prepared& prepared_;
    const Suite& suite_;
    const Capabilities& build_;
    double megaweights_;
    std::vector<Case> cases_;
};

}  // namespace

unsigned time_limit_for(const ModelInputs& model) {
    return 60 + static_cast<unsigned>(model.files.gguf ? 5 * megaweights_of(*model.files.gguf) : 0);
}

std::vector<Case> plan_model(const ModelInputs& model, const Prepared& prepared, const Suite& suite,
                             const Capabilities& build) {
    check_names(model.spec, suite, build);
    return ModelPlanner(model, prepared, suite, build).plan();
}

}  // namespace quantgate
