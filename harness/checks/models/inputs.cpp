#include "harness/checks/models/inputs.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/models/uploads.h"
#include "model/chat.h"
#include "model/forward/architecture.h"

namespace quantgate {
namespace {

constexpr int kUsualContext = 512;
constexpr int kUsualTasks = 400;

/// Each K type with each V type. Several are set against F16, which then comes first.
std::vector<std::pair<std::string, std::string>> caches_of(const DecodeOptions& options) {
    std::vector<std::pair<std::string, std::string>> caches;
    if (options.key_types.size() * options.value_types.size() > 1) {
        caches.emplace_back("f16", "f16");
    }
    for (const std::string& key : options.key_types) {
        for (const std::string& value : options.value_types) {
            caches.insert(caches.end(), 1 - std::ranges::count(caches, std::pair{key, value}),
                          {key, value});
        }
    }
    return caches;
}

class ModelReader {
  public:
    ModelReader(const Suite& suite, const Target& target, const Capabilities& build,
                const Run* baseline, std::vector<std::string>& warnings)
        : suite_(suite), target_(target), build_(build), baseline_(baseline), warnings_(warnings) {}

    /// All but the texts, the imatrix and the KV cache.
    ModelInputs read(const ModelSpec& spec) {
        ModelInputs model{.scope = CaseId(Family::models, spec.name), .spec = spec};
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
        describe_mixes(model);
        choose_reference(model);
        choose_context(model);
        return model;
    }

    /// One for each imatrix and KV cache, the plain setting first.
    std::vector<ModelInputs> settings_of(const ModelInputs& common) {
        std::vector<ModelInputs> all;
        for (size_t i = 0; i <= common.spec.other_imatrices.size(); ++i) {
            ModelInputs model = common;
            if (i > 0) {
                model.spec.imatrix = common.spec.other_imatrices[i - 1];
                model.spec.no_imatrix = false;
                model.cell = kImatrixCell + id_word(model.spec.imatrix.stem().string());
            }
            read_importance(model);
            for (bool plain = true; const auto& [key, value] : caches_of(suite_.decode)) {
                ModelInputs& cell = all.emplace_back(model);
                choose_compute_path(cell, key, value);
                if (!std::exchange(plain, false)) {
                    cell.cell.insert(0,
                                     kCacheCell + replace_all(cell.protocol["kv_types"], "/", "-"));
                }
                if (!cell.cell.empty()) {
                    cell.spec.cases.paths = cell.spec.cases.kv_types =
                        cell.spec.cases.statics.emplace();
                }
            }
        }
        return all;
    }

    /// One for each corpus that is scored apart. Only the first has the tasks.
    void add_corpora(const ModelInputs& common, std::vector<ModelInputs>& models) {
        const CorpusSpec& corpus = common.spec.corpus;
        for (size_t i = 0; i < (corpus.apart ? corpus.files.size() : 1); ++i) {
            ModelInputs model = common;
            std::vector<fs::path>& files = model.spec.corpus.files;
            std::string subject = model.spec.name;
            if (corpus.apart) {
                files = {corpus.files[i]};
                subject += "-" + id_word(files.front().stem().string());
            } else if (files.empty() && model.files.uploads.empty()) {
                files = {resource_folder() / "model/reference/evaluation.txt"};
            }
            model.scope = CaseId(Family::models, subject + model.cell);
            if (std::ranges::count(models, model.scope, &ModelInputs::scope) > 0) {
                throw Error("two corpora or imatrices both give {}; each is reported under its "
                            "file's name, so rename one",
                            model.scope);
            }
            read_texts(model);
            name_for_reports(model, corpus.apart ? " on " + files.front().filename().string() : "");
            if (i == 0) {
                read_benchmarks(model);
            }
            models.push_back(std::move(model));
        }
    }

  private:
    void read_importance(ModelInputs& model) {
        const ModelSpec& spec = model.spec;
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
    }

    void read_texts(ModelInputs& model) {
        const CorpusSpec& corpus = model.spec.corpus;
        for (const fs::path& path : corpus.files) {
            model.text += (model.text.empty() ? "" : "\n\n") + read_text(path, corpus.text);
        }
        if (corpus.files.empty()) {
            return;
        }
        model.protocol["corpus"] = sha256(model.text);
        model.chat = !corpus.text.raw && is_chat(model.text);
        if (model.chat && model.files.reference.kld_base) {
            throw Error("a base file holds plain text, and {} has conversations; give --reference",
                        corpus.files.front().string());
        }
        if (model.chat) {
            const Gguf& file = *model.files.gguf;
            model.text =
                wire::encode(render_chats(model.text, file, corpus.files.front().string()));
            model.protocol["chat_template"] = sha256(file.text(kChatTemplate));
            model.spec.cases.paths.clear();
        } else if (corpus.text.parse_special) {
            model.protocol["parse_special"] = "on";
        }
    }

    void name_for_reports(ModelInputs& model, const std::string& corpus) const {
        const auto state = [&](const char* fact, const std::string& subject,
                               const std::string& text) {
            model.facts[fact_name(fact, subject)] = one_line(text);
        };
        const ModelSpec& spec = model.spec;
        if (!spec.other_imatrices.empty()) {
            state("imatrix", model.scope, spec.no_imatrix ? "none" : spec.imatrix.stem().string());
        }
        if (!spec.from_command_line) {
            return;
        }
        const Gguf& file = *model.files.gguf;
        const std::string name = file.text("general.name");
        state("title", model.scope,
              (name.empty() ? file.paths().front().stem().string() : name.substr(0, 200)) + corpus +
                  replace_all(model.cell, "+", ", "));
        if (!spec.file.empty()) {
            double bytes = 0;
            for (const TensorInfo& tensor : file.tensors()) {
                bytes += static_cast<double>(build_.type(tensor).size_of(tensor.elements));
            }
            state("reference", model.scope, spec.file.filename().string());
            state("reference's bytes", model.scope, fmt::format("{:.0f}", bytes));
            state("reference's bits", model.scope,
                  fmt::format("{:.4f}", 8e-6 * bytes / megaweights_of(file)));
        }
        for (const auto& [leaf, upload] : model.files.uploads) {
            state("file", model.scope.in_plain_setting() / leaf, upload.label);
        }
    }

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
                   return entry.first.subject().starts_with(model.spec.name) &&
                          field_of(entry.second, "model") == model.files.source.sha256 &&
                          field_of(entry.second, "reference") == "build";
               });
    }

    void describe_mixes(ModelInputs& model) {
        if (const Mix& overrides = model.spec.overrides; overrides.overrules()) {
            model.protocol["overrides"] = trim(overrides.description());
            for (const std::string& pattern : overrides.unmatched(*model.files.gguf)) {
                warnings_.push_back(
                    fmt::format("{}: --tensor-type '{}' matches no tensor", model.scope, pattern));
            }
        }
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
            warnings_.push_back(model.scope.str() +
                                ": the reference is the build's own unquantized run, "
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

    void choose_compute_path(ModelInputs& model, const std::string& key,
                             const std::string& value) const {
        const DecodeOptions& options = suite_.decode;
        Settings& settings = model.settings;
        settings.key_type = build_.type(key).id;
        settings.value_type = build_.type(value).id;
        // llama.cpp quantizes V only under flash attention.
        settings.flash_attention =
            options.flash_attention || build_.type(settings.value_type).block > 1;
        std::string device = target_.device;
        const int batch = std::min(options.batch > 0 ? options.batch : INT_MAX,
                                   options.ubatch > 0 ? options.ubatch : settings.batch);
        if (std::min(batch, settings.context) != std::min(settings.batch, settings.context)) {
            device +=
                fmt::format(", batches of {}", settings.batch = std::min(batch, settings.context));
        }
        if (const int wanted = options.device_layers.value_or(-1);
            !target_.on_cpu() && wanted >= 0 &&
            wanted <= hyperparameter(*model.files.gguf, "block_count").value_or(0)) {
            device += fmt::format(", {} layers", settings.device_layers = wanted);
        }
        if (options.sequences > 1) {
            device += fmt::format(", {} sequences", settings.sequences = options.sequences);
        }
        model.protocol["device"] = device;
        model.protocol["flash_attention"] = settings.flash_attention ? "on" : "off";
        model.protocol["kv_types"] = key + (key == value ? "" : "/" + value);
        if (Reference& reference = model.files.reference;
            reference.from == Reference::From::build) {
            reference.settings = settings;
            reference.settings.sequences = 1;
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
        if (corpus.cut) {
            warnings_.push_back(path.string() +
                                " is cut inside its last character, which is left out");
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
            continue;
        }
        const std::vector<ModelInputs> settings = reader.settings_of(model);
        const size_t earlier = misfits.size();
        for (const ModelInputs& cell : settings) {
            if (const std::string why = misfit(cell.imatrix, *cell.files.gguf);
                !why.empty() && misfits.size() == earlier) {
                misfits.push_back(fmt::format("{} is an imatrix of another model than {}: {}",
                                              cell.spec.imatrix.string(),
                                              spec.file.filename().string(), why));
            }
        }
        for (size_t i = 0; misfits.size() == earlier && i < settings.size(); ++i) {
            reader.add_corpora(settings[i], models);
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
