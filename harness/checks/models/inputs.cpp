#include "harness/checks/models/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/models/uploads.h"
#include "model/forward/architecture.h"

namespace quantgate {
namespace {

constexpr int kUsualContext = 512;
constexpr int kUsualTasks = 400;

class ModelReader {
  public:
    ModelReader(const Suite& suite, const Target& target, const Capabilities& build,
                const Run* baseline, std::vector<std::string>& warnings)
        : suite_(suite), target_(target), build_(build), baseline_(baseline), warnings_(warnings) {}

    /// All but the texts.
    ModelInputs read(const ModelSpec& spec) {
        ModelInputs model{.scope = "models/" + spec.name, .spec = spec};
        if (is_missing_data(spec.file) && !spec.from_command_line) {
            model.unavailable =
                fmt::format("the suite needs {}; get it with {} {}", spec.file.string(),
                            (resource_folder() / "scripts/fetch-model").string(),
                            replace_all(spec.file.stem().string(), "-f16", ""));
            return model;
        }
        model.files = spec.uploads.empty()
                          ? read_source(spec.file)
                          : read_uploads(spec, suite_.reference, build_, warnings_);
        model.protocol = model.files.protocol;
        if (!spec.imatrix.empty()) {
            model.imatrix = read_imatrix(spec.imatrix);
            if (const auto strays = drop_strays(model.imatrix, *model.files.gguf);
                !strays.empty() && misfit(model.imatrix, *model.files.gguf).empty()) {
                warnings_.push_back(
                    fmt::format("{}: the imatrix also has {}, which the model lacks", model.scope,
                                first_few(strays, 3)));
            }
            model.protocol["imatrix"] = sha256(serialize(model.imatrix));
        } else if (spec.no_imatrix) {
            model.protocol["imatrix"] = "none";
        }
        describe_mixes(model);
        choose_reference(model);
        choose_context(model);
        choose_compute_path(model);
        return model;
    }

    /// One for each corpus that is scored apart. Only the first has the tasks.
    void add_corpora(const ModelInputs& common, std::vector<ModelInputs>& models) {
        const CorpusSpec& corpus = common.spec.corpus;
        for (size_t i = 0; i < (corpus.apart ? corpus.files.size() : 1); ++i) {
            ModelInputs model = common;
            std::vector<fs::path>& files = model.spec.corpus.files;
            if (corpus.apart) {
                files = {corpus.files[i]};
                model.scope += "-" + id_word(files.front().stem().string());
            } else if (files.empty() && model.files.uploads.empty()) {
                files = {resource_folder() / "model/reference/evaluation.txt"};
            }
            if (std::ranges::count(models, model.scope, &ModelInputs::scope) > 0) {
                throw Error("two corpora are both named {}; each is reported under its file's "
                            "name, so rename one",
                            files.front().stem().string());
            }
            for (const fs::path& path : files) {
                model.text += (model.text.empty() ? "" : "\n\n") + read_text(path, corpus.text);
            }
            if (!files.empty()) {
                model.protocol["corpus"] = sha256(model.text);
            }
            if (i == 0) {
                read_benchmarks(model);
            }
            models.push_back(std::move(model));
        }
    }

  private:
    ModelSources read_source(const fs::path& path) {
        ModelSources files{.gguf = open_model(path)};
        check_tensors(*files.gguf, build_);
        if (!is_original(*files.gguf, build_)) {
            throw Error("{} is already quantized; give an F32, F16 or BF16 file, or use "
                        "'quantgate eval'",
                        path.string());
        }
        if (has_quantized_tensors(*files.gguf)) {
            warnings_.push_back(fmt::format("{} has quantized weights; presets quantize them "
                                            "again, and losses are against them",
                                            path.filename().string()));
        }
        files.source = hashed(*files.gguf);
        files.protocol["model"] = files.source.sha256;
        files.reference.from = suite_.reference.source == "build" ? Reference::From::build
                                                                  : Reference::From::independent;
        return files;
    }

    /// As when the baseline was made before the independent pass knew the architecture.
    [[nodiscard]] bool baseline_has_builds_reference(const ModelInputs& model) const {
        return baseline_ != nullptr && suite_.reference.source.empty() &&
               std::ranges::any_of(baseline_->protocols, [&](const auto& entry) {
                   return entry.first.starts_with(model.scope) &&
                          field_of(entry.second, "model") == model.files.source.sha256 &&
                          field_of(entry.second, "reference") == "build";
               });
    }

    void describe_mixes(ModelInputs& model) {
        for (const Mix& mix : suite_.mixes) {
            model.protocol["mix " + mix.name] = mix.description();
            for (const std::string& pattern : mix.unmatched(*model.files.gguf)) {
                warnings_.push_back(fmt::format("{}: the pattern '{}' of {} matches no tensor",
                                                model.scope, pattern, mix.name));
            }
        }
    }

    void choose_reference(ModelInputs& model) {
        Reference& reference = model.files.reference;
        reference.keep_logits = suite_.reference.keep_logits;
        reference.quantized = has_quantized_tensors(*model.files.gguf);
        if (const std::string why = unsupported(*model.files.gguf);
            !why.empty() && reference.from == Reference::From::independent) {
            reference.from = Reference::From::build;
            warnings_.push_back(
                fmt::format("{}: the independent forward pass does not support {}, so "
                            "the reference is the build's own unquantized run",
                            model.scope, why));
        } else if (reference.from == Reference::From::independent &&
                   baseline_has_builds_reference(model)) {
            reference.from = Reference::From::build;
            warnings_.push_back(model.scope + ": the reference is the build's own unquantized run, "
                                              "as it is in the baseline");
        }
        model.protocol.emplace("reference",
                               reference.from == Reference::From::build ? "build" : "independent");
    }

    void choose_context(ModelInputs& model) {
        const Gguf& file = *model.files.gguf;
        const double trained = trained_context_of(file);
        const std::optional<InputFile>& base = model.files.reference.kld_base;
        int& context = model.settings.context =
            base ? KldFile(base->path()).chunks().context : model.spec.corpus.context;
        if (context == 0) {
            context =
                trained >= 4 && trained < kUsualContext ? static_cast<int>(trained) : kUsualContext;
        } else if (context > trained && has_learned_positions(file)) {
            throw Error("{} has positions for a context of {}, not {}",
                        file.paths().front().string(), trained, context);
        } else if (context > trained) {
            warnings_.push_back(fmt::format("{} was trained on a context of {}, not {}",
                                            model.scope, trained, context));
        }
        model.protocol["context"] = std::to_string(context);
    }

    void choose_compute_path(ModelInputs& model) const {
        const DecodeOptions& options = suite_.decode;
        Settings& settings = model.settings;
        settings.key_type = build_.type(options.key_type).id;
        settings.value_type = build_.type(options.value_type).id;
        // llama.cpp quantizes V only under flash attention.
        settings.flash_attention =
            options.flash_attention || build_.type(settings.value_type).block > 1;
        std::string device = target_.device;
        if (options.batch > 0 && options.batch < std::min(settings.batch, settings.context)) {
            device += fmt::format(", batches of {}", settings.batch = options.batch);
        }
        if (const int wanted = options.device_layers.value_or(-1);
            !target_.on_cpu() && wanted >= 0 &&
            wanted <= hyperparameter(*model.files.gguf, "block_count").value_or(0)) {
            device += fmt::format(", {} layers", settings.device_layers = wanted);
        }
        model.protocol["device"] = device;
        model.protocol["flash_attention"] = settings.flash_attention ? "on" : "off";
        model.protocol["kv_types"] =
            options.key_type +
            (options.key_type == options.value_type ? "" : "/" + options.value_type);
        if (Reference& reference = model.files.reference;
            reference.from == Reference::From::build) {
            reference.settings = settings;
            reference.settings.key_type = reference.settings.value_type = kF16;
        }
    }

    std::string read_text(const fs::path& path, const TextOptions& options) {
        // The project's own texts are UTF-8, whatever the user's are.
        Corpus corpus = read_corpus(path, is_shipped(path) ? TextOptions() : options);
        if (corpus.cleaned) {
            warnings_.push_back(fmt::format("{} has a byte-order mark or Windows line ends; it is "
                                            "scored without them, unless --raw-bytes is given",
                                            path.string()));
        }
        return std::move(corpus.text);
    }

    void read_benchmarks(ModelInputs& model) {
        for (const auto& [name, benchmark] : model.spec.benchmarks) {
            std::vector<Question>& questions = model.benchmarks[name];
            if (is_missing_data(benchmark.file)) {
                continue;
            }
            questions = (name == "hellaswag" ? read_hellaswag : read_winogrande)(
                read_text(benchmark.file, model.spec.corpus.text), benchmark.file.string(),
                benchmark.tasks > 0 ? benchmark.tasks : kUsualTasks);
            Sha256 hash;
            for (const Question& question : questions) {
                for (const Choice& choice : question.choices) {
                    hash.add(fmt::format("{} {} {}\n", question.answer, choice.stem.size(),
                                         choice.text));
                }
            }
            model.protocol[name] = fmt::format("{} tasks, {}", questions.size(), hash.finish());
        }
    }

    const Suite& suite_;
    const Target& target_;
    const Capabilities& build_;
    const Run* baseline_;
    std::vector<std::string>& warnings_;
};

}  // namespace

std::vector<ModelInputs> read_models(const Suite& suite, const Target& target,
                                     const Capabilities& build, const Run* baseline,
                                     std::vector<std::string>& warnings) {
    ModelReader reader(suite, target, build, baseline, warnings);
    std::vector<ModelInputs> models;
    std::vector<std::string> misfits;
    for (const ModelSpec& spec : suite.models) {
        const ModelInputs model = reader.read(spec);
        if (!model.unavailable.empty()) {
            models.push_back(model);
        } else if (const std::string why = misfit(model.imatrix, *model.files.gguf); why.empty()) {
            reader.add_corpora(model, models);
        } else {
            misfits.push_back(fmt::format("{} is an imatrix of another model than {}: {}",
                                          spec.imatrix.string(), spec.file.filename().string(),
                                          why));
        }
    }
    if (!misfits.empty() && (models.empty() || !suite.models.front().imatrix_selects)) {
        throw Error("{}", fmt::join(misfits, "\n"));
    }
    for (const std::string& why : misfits) {
        warnings.push_back(why + "; that model is left out");
    }
    return models;
}

}  // namespace quantgate
