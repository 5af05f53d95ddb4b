#include "harness/checks/served/prompts.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/folders.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "harness/checks/models/chat_tokens.h"
#include "harness/checks/models/tokenizer.h"
#include "model/chat.h"

namespace quantgate {
namespace {

constexpr int kUsualPrompts = 64;
constexpr int kUsualPromptTokens = 128;
/// Passages of a short corpus overlap, but start at least so many tokens apart.
constexpr size_t kLeastStride = 16;

struct PiecesJob {
    using Answer = std::vector<std::string>;
    InputFile model;
    LlamaFlags flags;
    std::string text;
};

std::vector<std::string> perform(const PiecesJob& job, Workspace& space) {
    Llama llama(space.worker);
    std::map<Token, std::string> known;
    std::vector<std::string> pieces;
    for (const Token token : llama.tokenize(job.model.path(), job.text, false, job.flags).tokens) {
        if (!known.contains(token)) {
            known[token] = llama.spell({&token, 1});
        }
        pieces.push_back(known[token]);
    }
    return pieces;
}

struct PromptTokensJob {
    using Answer = std::vector<std::vector<Token>>;
    InputFile model;
    LlamaFlags flags;
    std::vector<std::string> texts;
};

PromptTokensJob::Answer perform(const PromptTokensJob& job, Workspace& space) {
    const size_t vocabulary = vocabulary_of(Gguf(job.model.path()));
    Llama llama(space.worker);
    llama.tokenize(job.model.path(), "", false, job.flags);
    PromptTokensJob::Answer all;
    for (const std::string& text : job.texts) {
        all.push_back(served_tokens(llama, text, vocabulary));
    }
    return all;
}

/// The roles take turns, and the user's is the last.
std::string messages_with(const std::string& system, const std::vector<std::string>& turns) {
    nlohmann::json messages = nlohmann::json::array();
    if (!system.empty()) {
        messages.push_back({{"role", "system"}, {"content", system}});
    }
    for (size_t i = 0; i < turns.size(); ++i) {
        messages.push_back({{"role", i % 2 == 0 ? "user" : "assistant"}, {"content", turns[i]}});
    }
    return messages.dump();
}

}  // namespace

ServerPrompts::ServerPrompts(ModelSteps& steps, const ModelInputs& model)
    : steps_(steps), model_(model) {
    const CorpusSpec& corpus = model.spec.corpus;
    const size_t bytes = size_t{8} * (corpus.chunks_required ? corpus.chunks : kUsualPrompts) *
                         model.settings.context;
    const std::string text = model.chat
                                 ? read_file(resource_folder() / "model/reference/evaluation.txt")
                                 : printable(model.text.substr(0, bytes));
    pieces_ =
        steps.run_or_throw(PiecesJob{model.files.source, model.settings.flags, text}, "tokenizing");
}

/// It ends before a word where it can, so that the server does not go on inside a token.
std::string ServerPrompts::passage(size_t first, size_t tokens) const {
    const auto piece = [&](size_t i) -> const std::string& {
        return pieces_[(first + i) % pieces_.size()];
    };
    size_t end = tokens;
    while (end + 8 > tokens && end > tokens / 2 &&
           !(piece(end).starts_with(' ') && !trim(piece(end - 1)).empty())) {
        --end;
    }
    std::string text;
    for (size_t i = 0; i < end; ++i) {
        text += piece(i);
    }
    return std::string(trim(printable(text)));
}

Exchange ServerPrompts::asking(const std::string& text, bool chat) const {
    return {.ask = {.text = text, .messages = messages_with("", {text}), .tokens = 8},
            .chat = chat,
            .rendered = text};
}

std::vector<Exchange> ServerPrompts::tokenized(std::vector<Exchange> exchanges) {
    const Gguf& file = *model_.files.gguf;
    // A server gives a model without a template the user's text as it is.
    if (!exchanges.empty() && exchanges[0].chat && !file.text(kChatTemplate).empty()) {
        std::vector<std::string> messages;
        std::ranges::transform(exchanges, std::back_inserter(messages),
                               [](const Exchange& one) { return one.ask.messages; });
        for (size_t i = 0; std::string & prompt : render_prompts(messages, file)) {
            exchanges.at(i++).rendered = std::move(prompt);
        }
    }
    PromptTokensJob job{model_.files.source, model_.settings.flags};
    std::ranges::transform(exchanges, std::back_inserter(job.texts), &Exchange::rendered);
    for (int i = 0; std::vector<Token> & tokens : steps_.run_or_throw(job, "tokenizing")) {
        exchanges[i].tokens = std::move(tokens);
        exchanges[i].ask.seed = i + 1;
        ++i;
    }
    return exchanges;
}

std::vector<Exchange> ServerPrompts::scored(bool chat) {
    const CorpusSpec& corpus = model_.spec.corpus;
    const size_t wanted = corpus.chunks_required ? corpus.chunks : kUsualPrompts;
    const int generated = std::min(kReplyTokens, model_.settings.context / 2);
    // Two tokens are spared, as a passage may be cut otherwise when it stands alone.
    const size_t room = model_.settings.context - generated;
    const size_t length =
        std::min<size_t>(corpus.context > 0 ? SIZE_MAX : kUsualPromptTokens, room - 2);
    std::vector<Exchange> exchanges;
    if (model_.chat) {
        std::vector<std::string> lines = split(model_.text, '\n');
        lines.resize(std::min(lines.size(), 4 * wanted));
        for (const Conversation& one :
             render_chats(fmt::to_string(fmt::join(lines, "\n")), *model_.files.gguf,
                          corpus.files.front().string())) {
            exchanges.insert(exchanges.end(), one.opening.empty() ? 0 : 1,
                             {.ask = {.messages = one.opening}, .chat = true});
        }
    } else if (const size_t spare = pieces_.size() - std::min(pieces_.size(), length); spare > 0) {
        const size_t stride = std::max(kLeastStride, std::min(spare / wanted, length));
        const bool instructs = chat && !model_.files.gguf->text(kChatTemplate).empty();
        for (size_t first = 0; first < spare && exchanges.size() < wanted; first += stride) {
            exchanges.push_back(asking(
                (instructs ? "Continue this text.\n\n" : "") + passage(first, length), chat));
        }
    }
    exchanges = tokenized(std::move(exchanges));
    std::erase_if(exchanges, [&](const Exchange& one) {
        return trim(one.rendered).empty() || (model_.chat && one.tokens.size() > room);
    });
    if (const size_t needed = corpus.chunks_required ? std::max<size_t>(wanted, 2) : 8;
        exchanges.size() < needed) {
        throw Error("{} gives {} prompts of up to {} tokens, and {} are needed; give a longer "
                    "--corpus, or another --ctx or --chunks",
                    corpus.files.front().string(), exchanges.size(), model_.chat ? room : length,
                    needed);
    }
    exchanges.resize(std::min(exchanges.size(), wanted));
    std::ranges::for_each(exchanges, [&](Exchange& one) { one.ask.tokens = generated; });
    return exchanges;
}

std::vector<Exchange> ServerPrompts::probes(bool chat) {
    std::vector<Exchange> exchanges;
    for (const std::string& text :
         {test_prompts().at("English"), test_prompts().at("Chinese"), test_prompts().at("emoji"),
          std::string("It's 1234567.890, isn't it? I'LL see"), std::string("x[i] +=  1;\n\n\t  y"),
          std::string("naïve Ελλάς русский"), std::string("Here is a list of"),
          std::string("My favourite word is")}) {
        exchanges.emplace_back(asking(text, chat)).name = fmt::format("{:?}", text);
    }
    return tokenized(std::move(exchanges));
}

std::vector<Exchange> ServerPrompts::conversations() {
    std::vector<Exchange> all = probes(true);
    for (const std::string& messages : {messages_with("Be brief.", {"Name a river."}),
                                        messages_with("", {"Hello.", "Good day.", "Go on."})}) {
        try {
            all.push_back(
                tokenized({{.ask = {.messages = messages, .tokens = 8}, .chat = true}})[0]);
        } catch (const Error&) {
            stop_if_interrupted();
        }
    }
    return all;
}

Exchange ServerPrompts::of_length(int tokens, bool chat) {
    Exchange one = tokenized({asking(passage(0, tokens), chat)})[0];
    if (const auto over = std::ssize(one.tokens) - tokens; over > 0 && over < tokens) {
        one = tokenized({asking(passage(0, tokens - over), chat)})[0];
    }
    return one;
}

}  // namespace quantgate
