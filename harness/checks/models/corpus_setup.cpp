#include "harness/checks/models/corpus_setup.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/models/encoders.h"
#include "harness/checks/models/tokenizer.h"
#include "model/chat.h"

namespace quantgate {
namespace {

/// A shorter corpus is tokenized whole, and its protocol has the hash of all its tokens.
constexpr size_t kLongCorpus = 2 * kMiB;

constexpr size_t kUsualPassages = 512;
/// Each is set against all the others.
constexpr size_t kMostPassages = 10000;
/// For KLD by position, unless that leaves fewer than two chunks.
constexpr int kLongTokens = 16384;

/// Where a text is cut, its last tokens may differ from the whole text's.
constexpr size_t kSpareTokens = 1024;

void note_cut_chats(const ModelInputs& model, const TextToRead& read,
                    const std::vector<Token>& tokens, Run& run) {
    const size_t context = model.settings.context;
    const auto chats = wire::decode<std::vector<Conversation>>(read.bytes);
    const size_t all = chats.size();
    int lost = 0;
    std::ranges::for_each(chats, [&](const Conversation& chat) { lost += chat.lost_calls; });
    if (lost > 0) {
        run.warnings.push_back(fmt::format("{}: the tool calls of {} turns are not scored, as the "
                                           "chat template does not write them",
                                           model.scope.in_plain_setting(), lost));
    }
    const size_t kept = tokens.size() / context;
    if (const size_t needed = model.spec.corpus.chunks_required ? model.spec.corpus.chunks : 2;
        kept < needed) {
        throw Error("{} has {} conversations with an answer in their first {} tokens, and {} are "
                    "needed; give more, a larger --ctx or fewer --chunks",
                    model.spec.corpus.files.front().string(), kept, context, needed);
    }
    size_t cut = 0;
    for (size_t end = context; end <= tokens.size(); end += context) {
        cut += tokens[end - 1] != Chunks::kPadding ? 1 : 0;
    }
    if (cut > 0 || kept < all) {
        run.warnings.push_back(fmt::format("{}: of {} conversations, {} are cut at {} tokens, and "
                                           "{} are left out for having no answer there",
                                           model.scope.in_plain_setting(), all, cut, context,
                                           all - kept));
    }
}

/// Renders no more than it takes for so many to have an answer within the context.
std::optional<Tokenized> tokenize_chats(ModelSteps& steps, const ModelInputs& model, size_t needed,
                                        TextToRead& read) {
    for (size_t end = 0, lacking = needed;;) {
        for (; lacking > 0 && end < model.text.size(); --lacking) {
            end = std::min(model.text.find('\n', model.text.find_first_not_of('\n', end)),
                           model.text.size() - 1) +
                  1;
        }
        read = TextToRead::start_of(model, end);
        std::optional<Tokenized> made =
            steps.tokenize(model.files.source, read, model.spec.from_command_line);
        const size_t kept = made ? made->tokens.size() / model.settings.context : needed;
        if (kept >= needed || !read.is_part) {
            return made;
        }
        // Each round starts anew, so a later one takes a good deal more.
        lacking =
            std::max(needed - kept,
                     static_cast<size_t>(std::count(&model.text[0], &model.text[end], '\n')) / 4);
    }
}

/// Leaves what it has tokenized in `read`.
std::optional<Tokenized> tokenize_enough(ModelSteps& steps, const ModelInputs& model,
                                         const Run* baseline, TextToRead& read) {
    const CorpusSpec& corpus = model.spec.corpus;
    const std::optional<InputFile>& base = model.files.reference.kld_base;
    const size_t needed =
        base ? KldFile(base->path()).chunks().tokens.size()
             : size_t{1} *
                   std::max({corpus.chunks, corpus.max_chunks, model.spec.cases.generations}) *
                   model.settings.context;
    const bool had_all = !base && baseline != nullptr &&
                         baseline->protocols.contains(model.scope) &&
                         is_hex(field_of(baseline->protocols.at(model.scope), "tokens"), 64);
    if (model.chat) {
        return tokenize_chats(steps, model, had_all ? SIZE_MAX : needed / model.settings.context,
                              read);
    }
    const bool whole = had_all || model.text.size() < kLongCorpus;
    // Whether a part is taken must not depend on the tokenizer, which is under test.
    const bool in_part = !whole && 16 * (needed + kSpareTokens) < model.text.size();
    for (size_t bytes = in_part ? 6 * (needed + kSpareTokens) : model.text.size();; bytes *= 2) {
        size_t end = bytes;
        while (end < model.text.size() && (model.text[end] & 0xc0) == 0x80) {
            ++end;
        }
        read = TextToRead::start_of(model, end);
        std::optional<Tokenized> made =
            steps.tokenize(model.files.source, read, model.spec.from_command_line);
        if (!made || end >= model.text.size()) {
            return made;
        }
        if (made->tokens.size() >= needed + kSpareTokens) {
            made->tokens.resize(needed);
            return made;
        }
    }
}

/// A base file brings its tokens. A corpus, if one is given too, must be the text that they spell.
std::vector<Token> tokens_of_base(ModelSteps& steps, const ModelInputs& model, const fs::path& base,
                                  const TextToRead& read, const std::vector<Token>& own) {
    std::vector<Token> stored = KldFile(base).chunks().tokens;
    const auto unlike = std::ranges::mismatch(stored, own).in1;
    if (model.spec.corpus.files.empty() || unlike == stored.end()) {
        return stored;
    }
    const fs::path& file = model.spec.corpus.files.front();
    const std::string start(read.bytes);
    const std::string plain = replace_all(without_bom(start), "\r", "");
    for (const auto& [text, advice] :
         {std::pair{read_corpus(file, {model.spec.corpus.text.encoding, true})
                        .text.substr(0, 2 * read.bytes.size()),
                    "with its byte-order mark or Windows line ends; add --raw-bytes"},
          {plain, "without its byte-order mark or Windows line ends; drop --raw-bytes"},
          {replace_all(plain, "\n", "\r\n"),
           "with Windows line ends; leave the text out, or give that copy with --raw-bytes"}}) {
        if (const auto other =
                steps.tokenize(model.files.source, {printable(text), read.reading}, true);
            other && std::ranges::mismatch(stored, other->tokens).in1 == stored.end()) {
            throw Error("{} was made from the text of {}, but {}", base.string(), file.string(),
                        advice);
        }
    }
    throw Error("{} was made from another text or tokenizer than {}: they part at token {}",
                base.string(), file.string(), unlike - stored.begin());
}

void cut_chunks(ModelSteps& steps, const ModelInputs& model, const TextToRead& read,
                Tokenized tokenized, Prepared& prepared, Run& run) {
    std::vector<Token>& tokens = tokenized.tokens;
    if (!model.chat && has_foreign_token(tokenized, vocabulary_of(*model.files.gguf))) {
        steps.fail(Fault{"wrong result", "the tokenizer returned an id outside the vocabulary"});
        return;
    }
    // No vocabulary spells the project's own prose in words of twenty bytes.
    if (!model.spec.corpus.files.empty() &&
        std::ranges::all_of(model.spec.corpus.files, is_shipped) &&
        20 * tokens.size() < model.text.size()) {
        steps.fail(
            Fault{"wrong result", fmt::format("the tokenizer made only {} tokens of {} bytes",
                                              tokens.size(), model.text.size())});
        return;
    }
    for (const std::string& line : split(tokenized.warnings, '\n')) {
        if (!line.ends_with(':') && !line.ends_with('*')) {  // not a banner's frame
            run.warnings.push_back(fmt::format("{}: the build warns: {}", model.scope, line));
        }
    }
    const CorpusSpec& corpus = model.spec.corpus;
    const std::optional<InputFile>& base = model.files.reference.kld_base;
    Fields& protocol = run.protocols[model.scope];
    if (base) {
        tokens = tokens_of_base(steps, model, base->path(), read, tokens);
        protocol["corpus"] = sha256(tokens);
    } else if (corpus.files.empty()) {
        return;  // there are only tasks to score
    }

    const int context = prepared.text.context;
    const auto available = static_cast<int>(tokens.size() / context);
    if (model.chat) {
        note_cut_chats(model, read, tokens, run);
    }
    if (const int needed =
            corpus.chunks_required ? corpus.chunks : std::min(corpus.chunks, base ? 1 : 2);
        available < needed) {
        throw Error("{} is too short: it has {} tokens, and {} chunks of {} need {}; give a longer "
                    "--corpus, or a smaller --ctx or --chunks",
                    (base ? base->path() : corpus.files.front()).string(), tokens.size(), needed,
                    context, int64_t{needed} * context);
    }
    prepared.text.tokens = store_input(steps.folder() / "tokens", as_chars(tokens));
    prepared.text.bos = model.chat ? -1 : tokenized.bos;
    prepared.chunks = std::min(available, corpus.chunks);
    prepared.budget = std::clamp(corpus.max_chunks, prepared.chunks, available);
    prepared.prompts = std::min(available, model.spec.cases.generations);
    protocol[read.is_part && !base ? fmt::format("tokens to {}", tokens.size()) : "tokens"] =
        prepared.text.tokens.sha256;
    protocol["bos"] = tokenized.bos < 0 ? "none" : fmt::format("token {}", tokenized.bos);
    protocol["chunks"] = std::to_string(prepared.chunks);
}

TextToRead cut_passages(ModelSteps& steps, const ModelInputs& model, Prepared& prepared, Run& run) {
    const CorpusSpec& corpus = model.spec.corpus;
    const std::vector<std::string> passages = passages_of(
        model.text, corpus.chunks_required ? std::min(corpus.chunks * kLeastPassages, kMostPassages)
                                           : kUsualPassages);
    if (passages.size() < kLeastPassages) {
        throw Error(
            "an embedding model needs {} passages, each a line of the corpus with 30 bytes or "
            "more, and there are {}",
            kLeastPassages, passages.size());
    }
    if (const Gguf& file = *model.files.gguf; file.text("general.architecture") == "bert" &&
                                              file.find("cls.output.weight") != nullptr &&
                                              file.find("cls.weight") == nullptr) {
        run.warnings.push_back(
            model.scope.str() +
            ": the reference has a classifier without BERT's "
            "pooler, which the converter drops, so its scores are not the original model's");
    }
    prepared.text.tokens = store_input(steps.folder() / "passages", wire::encode(passages));
    run.protocols[model.scope]["passages"] = std::to_string(passages.size());
    return {fmt::to_string(fmt::join(passages, "\n")), TextToRead::Reading::plain};
}

void cut_long_chunks(ModelSteps& steps, const ModelInputs& model, Prepared& prepared, Run& run) {
    const int asked = model.spec.corpus.context;
    const int wanted =
        asked > 0 ? asked
                  : static_cast<int>(std::min(trained_context_of(*model.files.gguf), 0x1p20));
    const int chunks = std::clamp(kLongTokens / wanted, 2, 32);
    TextToRead start = TextToRead::start_of(model, size_t{8} * wanted * chunks);
    start.bytes = printable(start.bytes);
    const std::optional<Tokenized> made = steps.tokenize(model.files.source, start, true);
    if (!made) {
        return;
    }
    const int context = std::min(wanted, static_cast<int>(made->tokens.size()));
    prepared.long_chunks = std::min(chunks, static_cast<int>(made->tokens.size()) / context);
    const auto tokens = std::span(made->tokens).first(size_t{1} * context * prepared.long_chunks);
    prepared.long_text = {store_input(steps.folder() / "long", as_chars(tokens)), made->bos,
                          context, prepared.text.batch};
    if (context < wanted) {
        run.warnings.push_back(
            fmt::format("{}: KLD by position ends with the corpus, at {} of {} tokens",
                        model.scope.in_plain_setting(), context, wanted));
    }
}

}  // namespace

TextToRead set_up_corpus(ModelSteps& steps, const ModelInputs& model, const Run* baseline,
                         Prepared& prepared, Run& run) {
    if (is_encoder(*model.files.gguf)) {
        return model.files.vision ? TextToRead() : cut_passages(steps, model, prepared, run);
    }
    TextToRead read{};
    if (auto tokenized = tokenize_enough(steps, model, baseline, read)) {
        if (!model.files.uploads.empty()) {
            run.protocols[model.scope]["special_tokens"] = special_tokens(*tokenized);
        }
        cut_chunks(steps, model, read, std::move(*tokenized), prepared, run);
    }
    if (model.spec.cases.by_position) {
        cut_long_chunks(steps, model, prepared, run);
    }
    return read;
}

}  // namespace quantgate
