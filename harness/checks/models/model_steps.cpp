#include "harness/checks/models/model_steps.h"

#include "base/error.h"
#include "harness/checks/models/chat_tokens.h"
#include "harness/checks/models/plan.h"
#include "harness/checks/models/tokenizer.h"
#include "model/chat.h"

namespace quantgate {

TextToRead TextToRead::start_of(const ModelInputs& model, size_t bytes) {
    const CorpusSpec& corpus = model.spec.corpus;
    const std::string start = model.text.substr(0, bytes);
    return {model.chat ? wire::encode(
                             render_chats(start, *model.files.gguf, corpus.files.front().string()))
                       : start,
            model.chat                  ? Reading::chat
            : corpus.text.parse_special ? Reading::special
                                        : Reading::plain,
            bytes < model.text.size()};
}

ModelSteps::ModelSteps(const TestedBuild& build, const ModelInputs& model)
    : build_(build),
      scope_(model.scope),
      files_(model.files),
      settings_(model.settings),
      time_limit_(time_limit_for(model)),
      folder_(build.scratch().path() / "model-") {}

void ModelSteps::require_unchanged() const {
    quantgate::require_unchanged(files_.source.location.stamps);
    for (const auto& [name, upload] : files_.uploads) {
        quantgate::require_unchanged(upload.input.location.stamps);
    }
    quantgate::require_unchanged(files_.reference.kld_base.value_or(InputFile()).location.stamps);
}

std::optional<Tokenized> ModelSteps::tokenize(const InputFile& file, const TextToRead& text,
                                              bool users_own) {
    const InputFile stored = store_input(folder_.path() / "text", text.bytes);
    const TokenizeJob job{file, stored, text.reading == TextToRead::Reading::special,
                          settings_.flags};
    const ChatTokensJob of_chats{file, stored, settings_.context, settings_.flags};
    const bool chat = text.reading == TextToRead::Reading::chat;
    const std::string key = cache_key((chat ? Job(of_chats) : Job(job)).hash(),
                                      build_.capabilities().fingerprints.quantizing);
    if (const auto cached = build_.cache().get(key)) {
        return wire::decode<Tokenized>(*cached);
    }
    std::optional<Tokenized> tokenized =
        chat ? run(of_chats, "tokenizing") : run(job, "tokenizing");
    if (tokenized && !chat) {  // tokens spell a conversation out
        build_.cache().put(key, wire::encode(*tokenized));
    } else if (!tokenized && fault_ && fault_->cause == kGaveUp && users_own) {
        throw Error("the build cannot load {}: {}", file.location.path, fault_->detail);
    }
    return tokenized;
}

}  // namespace quantgate
