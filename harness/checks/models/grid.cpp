#include "harness/checks/models/grid.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/text.h"
#include "model/forward/architecture.h"

namespace quantgate {
namespace {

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

void read_importance(ModelInputs& model, std::vector<std::string>& warnings) {
    const ModelSpec& spec = model.spec;
    if (!spec.imatrix.empty()) {
        model.imatrix = read_imatrix(spec.imatrix);
        if (const auto strays = drop_strays(model.imatrix, *model.files.gguf);
            !strays.empty() && misfit(model.imatrix, *model.files.gguf).empty()) {
            warnings.push_back(fmt::format("{}: the imatrix also has {}, which the model lacks",
                                           model.scope, first_few(strays, 3)));
        }
        model.protocol["imatrix"] = sha256(serialize(model.imatrix));
    } else if (spec.no_imatrix) {
        model.protocol["imatrix"] = "none";
    }
}

void choose_compute_path(ModelInputs& model, const std::string& key, const std::string& value,
                         const DecodeOptions& options, const Target& target,
                         const Capabilities& build) {
    Settings& settings = model.settings;
    settings.key_type = build.type(key).id;
    settings.value_type = build.type(value).id;
    // llama.cpp quantizes V only under flash attention.
    settings.flash_attention =
        build.type(settings.value_type).block > 1 ? true : options.flash_attention;
    std::string device = target.device;
    const int batch = std::min(options.batch > 0 ? options.batch : INT_MAX,
                               options.ubatch > 0 ? options.ubatch : settings.batch);
    if (std::min(batch, settings.context) != std::min(settings.batch, settings.context)) {
        device +=
            fmt::format(", batches of {}", settings.batch = std::min(batch, settings.context));
    }
    if (const int wanted = options.device_layers.value_or(-1);
        !target.on_cpu() && wanted >= 0 &&
        wanted <= hyperparameter(*model.files.gguf, "block_count").value_or(0)) {
        device += fmt::format(", {} layers", settings.device_layers = wanted);
    }
    if (options.sequences > 1) {
        device += fmt::format(", {} sequences", settings.sequences = options.sequences);
    }
    for (const auto& [name, value] : settings.flags = options.flags) {
        // An adapter goes by its scale and its hash.
        const std::string words = name == "sha256" ? value.substr(0, 12)
                                  : name == "lora-scaled"
                                      ? "--lora-scaled " + value.substr(value.rfind(':') + 1) + " x"
                                      : std::string(trim(fmt::format("--{} {}", name, value)));
        if (changes_the_model(name)) {
            model.protocol["flags"] = trim(model.protocol["flags"] + " " + one_line(words));
        } else {
            device += ", " + one_line(words);
        }
    }
    model.protocol["device"] = device;
    model.protocol["flash_attention"] =
        settings.flash_attention.value_or(build.flash_attention) ? "on" : "off";
    model.protocol["kv_types"] = key + (key == value ? "" : "/" + value);
    if (Reference& reference = model.files.reference; reference.from == Reference::From::build) {
        reference.settings = for_the_reference(settings);
    }
}

}  // namespace

std::vector<ModelInputs> settings_of(const ModelInputs& common, const DecodeOptions& decode,
                                     const Target& target, const Capabilities& build,
                                     std::vector<std::string>& warnings) {
    std::vector<ModelInputs> all;
    for (size_t i = 0; i <= common.spec.other_imatrices.size(); ++i) {
        ModelInputs model = common;
        if (i > 0) {
            model.spec.imatrix = common.spec.other_imatrices[i - 1];
            model.spec.no_imatrix = false;
            model.cell = kImatrixCell + id_word(model.spec.imatrix.stem().string());
        }
        read_importance(model, warnings);
        for (bool plain = true; const auto& [key, value] : caches_of(decode)) {
            ModelInputs& cell = all.emplace_back(model);
            choose_compute_path(cell, key, value, decode, target, build);
            if (!std::exchange(plain, false)) {
                cell.cell.insert(0, kCacheCell + replace_all(cell.protocol["kv_types"], "/", "-"));
            }
            if (!cell.cell.empty()) {
                cell.spec.cases.paths = cell.spec.cases.kv_types =
                    cell.spec.cases.statics.emplace();
            }
        }
    }
    return all;
}

}  // namespace quantgate
