#include "model/chat.h"

#include <nlohmann/json.hpp>

#include "base/command.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"

namespace quantgate {
namespace {

using Json = nlohmann::json;

/// The script's exit status where the template or a conversation is at fault.
constexpr int kRefused = 3;
/// And where its timer has ended it, with SIGPROF.
constexpr int kOutOfTime = 128 + 27;

/// `usual` is the id that llama.cpp takes for a SentencePiece vocabulary that names none.
std::string special_token(const Gguf& model, const char* name, int usual) {
    const std::vector<std::string> tokens = model.texts("tokenizer.ggml.tokens");
    const double id = model.number(fmt::format("tokenizer.ggml.{}_token_id", name))
                          .value_or(model.text("tokenizer.ggml.model") == "llama" ? usual : -1);
    return id >= 0 && id < static_cast<double>(tokens.size()) ? tokens[static_cast<size_t>(id)]
                                                              : "";
}

CommandResult run_template(std::string_view lines, const Gguf& model) {
    const std::string chat_template = model.text(kChatTemplate);
    CommandResult result =
        run_program({"bash", (resource_folder() / "scripts/render-chat").string(),
                     std::to_string(chat_template.size()), special_token(model, "bos", 1),
                     special_token(model, "eos", 2)},
                    Errors::apart, chat_template + std::string(lines));
    if (result.status == kOutOfTime) {
        return {kRefused, "", "the model's chat template did not end within its limit of time"};
    }
    if (result.status != 0 && result.status != kRefused) {
        throw Error("chat templates need bash, and Python with Jinja, which did not run: {}",
                    trim(result.errors));
    }
    return result;
}

}  // namespace

std::vector<Conversation> render_chats(std::string_view lines, const Gguf& model,
                                       const std::string& file) {
    if (model.text(kChatTemplate).empty()) {
        throw Error("{} holds conversations, and {} has no chat template; --raw-bytes scores it as "
                    "plain text",
                    file, model.paths().front().string());
    }
    const CommandResult result = run_template(lines, model);
    if (result.status != 0) {
        throw Error("{}: {:.500}", file, one_line(trim(result.errors)));
    }
    std::vector<Conversation> conversations;
    for (const std::string& line : split(result.output, '\n')) {
        const Json one = Json::parse(line);
        conversations.push_back({one.at("text"), one.at("answers"), one.at("lost_calls"),
                                 one.at("opening"), one.at("prompt")});
    }
    return conversations;
}

std::vector<std::string> render_prompts(const std::vector<std::string>& messages,
                                        const Gguf& model) {
    std::string lines;
    for (const std::string& list : messages) {
        Json chat{{"messages", Json::parse(list)}, {"served", true}};
        chat["messages"].push_back({{"role", "assistant"}, {"content", "Good day."}});
        lines += chat.dump() + "\n";
    }
    std::vector<std::string> prompts;
    for (Conversation& chat : render_chats(lines, model, model.paths().front().string())) {
        prompts.push_back(std::move(chat.prompt));
    }
    return prompts;
}

std::string template_difference(const Gguf& reference, const Gguf& file) {
    if (reference.text(kChatTemplate).empty() ||
        reference.text(kChatTemplate) == file.text(kChatTemplate)) {
        return "";
    }
    if (file.text(kChatTemplate).empty()) {
        return "it has no chat template";
    }
    const char* turns =
        R"({"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Good day."}, )"
        R"({"role": "user", "content": "Go on."}, {"role": "assistant", "content": "Gladly."})";
    for (const auto& [kind, start] :
         {std::pair{"without", ""}, {"with", R"({"role": "system", "content": "Be brief."}, )"}}) {
        const std::string chat = fmt::format(R"({{"messages": [{}{}]}})", start, turns);
        if (const CommandResult expected = run_template(chat, reference);
            expected.status == 0 && run_template(chat, file).output != expected.output) {
            return fmt::format(
                "its chat template writes a conversation {} a system prompt otherwise", kind);
        }
    }
    return "";
}

}  // namespace quantgate
