#include "harness/checks/models/upload_audit.h"

#include <algorithm>

#include "base/text.h"
#include "harness/checks/models/calibration.h"
#include "harness/checks/models/key_trial.h"
#include "harness/checks/models/tokenizer.h"
#include "harness/checks/models/uploads.h"
#include "model/chat.h"
#include "model/metadata.h"

namespace quantgate {
namespace {

/// Users get an upload's own tokenizer, so one that differs from the source's is a fault of that
/// file.
void check_tokenizer(ModelSteps& steps, const ModelInputs& model, const TextToRead& corpus,
                     const std::string& name, const Gguf& file, Prepared& prepared) {
    if (same_tokenizer(*model.files.gguf, file)) {
        return;
    }
    // The corpus may be absent, or too plain to show a difference.
    std::string probe = calibration_text();
    for (const auto& [language, prompt] : test_prompts()) {
        probe += "\n" + prompt;
    }
    const std::string other = fs::path(model.files.source.location.path).filename().string();
    const std::string retyped = retyped_tokens(*model.files.gguf, file);
    const std::array<TextToRead, 4> texts{{corpus,
                                           {probe, TextToRead::Reading::plain},
                                           {retyped, TextToRead::Reading::special},
                                           {retyped, TextToRead::Reading::plain}}};
    for (const TextToRead& text : texts) {
        const std::optional<Tokenized> expected = steps.tokenize(model.files.source, text, true);
        const std::optional<Tokenized> own =
            steps.tokenize(model.files.uploads.at(name).input, text, true);
        if (!expected || !own) {
            return;
        }
        if (const std::string why = tokenizer_difference(*own, *expected); !why.empty()) {
            Defect& found = prepared.defects[name] = {
                {"tokenizer", fmt::format("it does not tokenize as {} does: {}", other, why)},
                prepared.text};
            if (&text == texts.data() && !model.chat &&
                !has_foreign_token(*own, vocabulary_of(*model.files.gguf))) {
                found.text.tokens =
                    store_input(steps.folder() / fmt::format("tokens-{}", prepared.defects.size()),
                                as_chars(own->tokens));
                found.text.bos = own->bos;
                found.chunks = std::min(prepared.chunks,
                                        static_cast<int>(own->tokens.size() / found.text.context));
            }
            return;
        }
    }
}

void check_metadata(ModelSteps& steps, const ModelInputs& model, const std::string& name,
                    const Gguf& file, Prepared& prepared, Run& run) {
    const std::vector<MetadataDifference> all = metadata_differences(*model.files.gguf, file);
    KeyTrialJob trial{model.files.uploads.at(name).input,
                      model.files.source,
                      {},
                      model.settings.device_layers,
                      model.files.vision};
    for (const MetadataDifference& difference : all) {
        trial.keys.insert(trial.keys.end(), difference.is_hyperparameter ? 1 : 0, difference.key);
    }
    const std::vector<std::string> telling =
        trial.keys.empty() ? trial.keys : steps.kept(trial, "trying metadata").value_or(trial.keys);
    std::vector<std::string> failing;
    std::vector<std::string> others;
    for (const auto& [key, text, tried] : all) {
        const std::string as_served =
            key == kChatTemplate ? template_difference(*model.files.gguf, file) : "";
        if (!as_served.empty() || std::ranges::count(telling, key) > 0) {
            failing.push_back(as_served.empty() ? text + ", which changes its results" : as_served);
        } else {
            others.push_back(tried ? text + ", to no effect" : text);
        }
    }
    const std::string other = fs::path(model.files.source.location.path).filename().string();
    if (!failing.empty()) {
        const std::string why = fmt::format("unlike {}, {}", other, fmt::join(failing, "; "));
        const auto [found, fresh] = prepared.defects.emplace(name, Defect{{"metadata", why}});
        found->second.fault.detail += fresh ? "" : "; " + why;
    }
    if (!others.empty() && model.cell.empty()) {
        run.warnings.push_back(fmt::format("{}/{}: its metadata {}differs from that of {}: {}",
                                           model.scope, name, failing.empty() ? "" : "also ", other,
                                           fmt::join(others, "; ")));
    }
}

}  // namespace

void audit_uploads(ModelSteps& steps, const ModelInputs& model, const TextToRead& corpus,
                   Prepared& prepared, Run& run) {
    for (const auto& [name, upload] : model.files.uploads) {
        const Gguf file(upload.input.path());
        check_tokenizer(steps, model, corpus, name, file, prepared);
        check_metadata(steps, model, name, file, prepared, run);
    }
}

}  // namespace quantgate
