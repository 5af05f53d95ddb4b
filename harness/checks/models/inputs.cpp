#include "harness/checks/models/inputs.h"

#include <algorithm>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/models/grid.h"
#include "harness/checks/models/texts.h"
#include "harness/checks/models/uploads.h"
#include "model/forward/architecture.h"
#include "model/images.h"

namespace quantgate {
namespace {

constexpr int kUsualContext = 512;

class ModelReader {
  public:
    ModelReader(const Suite& suite, const Capabilities& build, const Run* baseline,
                std::vector<std::string>& warnings)
        : suite_(suite), build_(build), baseline_(baseline), warnings_(warnings) {}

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

    /// Unless the user says otherwise, a baseline's model keeps its kind of attention.
    [[nodiscard]] DecodeOptions decoding(const ModelInputs& model) const {
        DecodeOptions options = suite_.decode;
        for (const Fields& protocol : stored_protocols(model)) {
            // With a quantized V it had no choice.
            const std::string caches = field_of(protocol, "kv_types");
            const bool chosen = caches.ends_with("f16") || caches.ends_with("f32");
            const bool on = field_of(protocol, "flash_attention") == "on";
            if (!options.flash_attention && chosen && on != build_.flash_attention) {
                options.flash_attention = on;
            }
        }
        return options;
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

    /// As when the independent pass did not yet know the architecture, or disagreed with the build.
    [[nodiscard]] bool baseline_has_builds_reference(const ModelInputs& model) const {
        return (suite_.reference.source.empty() || model.files.cross_checked) &&
               std::ranges::any_of(stored_protocols(model), [](const Fields& protocol) {
                   return field_of(protocol, "reference") == "build";
               });
    }

    /// The baseline's for this model, whose name there may have a corpus's after it.
    [[nodiscard]] std::vector<Fields> stored_protocols(const ModelInputs& model) const {
        std::vector<Fields> found;
        const Run none;
        for (const auto& [scope, protocol] : (baseline_ != nullptr ? *baseline_ : none).protocols) {
            if (scope.subject().starts_with(model.spec.name) &&
                field_of(protocol, "model") == field_of(model.protocol, "model")) {
                found.push_back(protocol);
            }
        }
        return found;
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
        if (is_encoder(*model.files.gguf) && reference.is_computed()) {
            reference.from = Reference::From::build;
            model.spec.no_imatrix = model.spec.imatrix.empty();  // calibration needs logits
        }
        const std::string why = suite_.decode.changes_the_model()
                                    ? "llama.cpp's flags for the model"
                                    : unsupported(*model.files.gguf);
        model.files.cross_checked =
            model.spec.from_command_line && why.empty() &&
            reference.from == Reference::From::independent &&
            std::ranges::none_of(stored_protocols(model), [](const Fields& protocol) {
                return field_of(protocol, "reference") == "independent";
            });
        if (!why.empty() && reference.from == Reference::From::independent) {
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

    const Suite& suite_;
    const Capabilities& build_;
    const Run* baseline_;
    std::vector<std::string>& warnings_;
};

Vision vision_for(const ModelInputs& model, const Target& target) {
    const fs::path library = target.build.multimodal().first;
    if (!is_projector(*model.files.gguf) || model.spec.text_model.empty() ||
        model.spec.file.empty()) {
        throw Error("vision projectors, and only those, take 'quantgate eval --reference PROJECTOR "
                    "--quant PROJECTOR... --text-model GGUF'");
    }
    if (library.empty() || target.remote) {
        throw Error("a vision projector needs a build on this machine with libmtmd.so and mtmd.h; "
                    "build llama.cpp's target mtmd");
    }
    const fs::path file = fs::canonical(library);
    return {{{file.string()}, sha256_of_file(file)}, hashed(*open_model(model.spec.text_model))};
}

}  // namespace

std::vector<ModelInputs> read_models(const Suite& suite, const Target& target,
                                     const Capabilities& build, const Run* baseline,
                                     std::vector<std::string>& warnings) {
    ModelReader reader(suite, build, baseline, warnings);
    std::vector<ModelInputs> models;
    std::vector<std::string> misfits;
    for (const ModelSpec& spec : suite.models) {
        ModelInputs model = reader.read(spec);
        if (!model.unavailable.empty()) {
            models.push_back(model);
            continue;
        }
        if (is_projector(*model.files.gguf) || !spec.text_model.empty()) {
            model.files.vision = vision_for(model, target);
            model.protocol["images"] = std::to_string(test_images().size());
        }
        const std::vector<ModelInputs> settings =
            settings_of(model, reader.decoding(model), target, build, warnings);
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
            add_corpora(settings[i], build, models, warnings);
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
