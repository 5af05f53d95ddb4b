#include "harness/run/model_setup.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "harness/checks/models/calibration.h"
#include "harness/checks/models/chat_tokens.h"
#include "harness/checks/models/lanes.h"
#include "harness/checks/models/tokenizer.h"
#include "harness/checks/models/uploads.h"
#include "model/chat.h"
#include "model/metadata.h"

namespace quantgate {
namespace {

constexpr int kCalibrationContext = 512;

/// A shorter corpus is tokenized whole, and its protocol has the hash of all its tokens.
constexpr size_t kLongCorpus = 2 * kMiB;

/// Where a text is cut, its last tokens may differ from the whole text's.
constexpr size_t kSpareTokens = 1024;

void note_cut_chats(const ModelInputs& model, const std::vector<Token>& tokens, Run& run) {
    const size_t context = model.settings.context;
    const size_t all = wire::decode<std::vector<Conversation>>(model.text).size();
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
                                           plain_twin_of(model.scope), all, cut, context,
                                           all - kept));
    }
}

std::string calibration_text() {
    return read_corpus(resource_folder() / "model/reference/calibration.txt").text;
}

}  // namespace

ModelSetup::ModelSetup(const TestedBuild& build, const ModelInputs& model, const Run* baseline,
                       Run& run)
    : build_(build),
      scope_(model.scope),
      files_(model.files),
      time_limit_(time_limit_for(model)),
      settings_(model.settings),
      folder_(build.scratch().path() / "model-"),
      prepared_{.text = {.context = model.settings.context,
                         .batch = model.settings.batch,
                         .chat = model.chat},
                .reference = model.files.reference} {
    prepared_.reference.folder = {folder_.path().string()};
    run.protocols[scope_] = model.protocol;
    if (auto tokenized = tokenize_enough(model, baseline)) {
        if (!files_.uploads.empty()) {
            run.protocols[scope_]["special_tokens"] = special_tokens(*tokenized);
        }
        cut_chunks(model, std::move(*tokenized), run);
    }
    for (const auto& [name, upload] : files_.uploads) {
        check_tokenizer(model, name, upload);
        check_metadata(model, name, upload, run);
    }
    const bool calibrated =
        model.imatrix.empty() && files_.uploads.empty() && !model.spec.no_imatrix;
    const Imatrix imatrix = calibrated ? calibrate(baseline, run) : model.imatrix;
    if (imatrix.empty()) {
        return;
    }
    if (hyperparameter(*files_.gguf, "nextn_predict_layers") > 0) {
        run.warnings.push_back(scope_ + ": no figure covers its MTP layers, which decoding skips; "
                                        "presets that need an imatrix give them equal importances");
    }
    prepared_.imatrix = store_input(folder_.path() / "imatrix", wire::encode(imatrix));
    if (const auto lacking = uncalibrated(imatrix, *files_.gguf);
        !lacking.empty() && !is_shipped(model.spec.imatrix)) {
        fmt::print(stderr, "{}: no calibration data for {}\n", scope_,
                   one_line(first_few(lacking, 1000)));
        run.warnings.push_back(
            fmt::format("{}: no calibration data for {}", scope_, first_few(lacking, 3)));
    }
}

template <typename T>
std::optional<typename T::Answer> ModelSetup::run_step(const T& job, const std::string& title) {
    if (fault_) {
        return std::nullopt;
    }
    const Reply reply =
        build_.run({.id = scope_, .job = Job(job), .time_limit = time_limit_}, title);
    require_unchanged();
    fault_ = reply.fault;
    return fault_ ? std::nullopt : std::optional(wire::decode<typename T::Answer>(reply.answer));
}

ModelSetup::Reading ModelSetup::reading_of(const ModelInputs& model) {
    return model.chat                             ? Reading::chat
           : model.spec.corpus.text.parse_special ? Reading::special
                                                  : Reading::plain;
}

std::optional<Tokenized> ModelSetup::tokenize(const InputFile& file, const Text& text,
                                              bool users_own) {
    const InputFile stored = store_input(folder_.path() / "text", text.bytes);
    const TokenizeJob job{file, stored, text.reading == Reading::special};
    const ChatTokensJob of_chats{file, stored, prepared_.text.context};
    const bool chat = text.reading == Reading::chat;
    const std::string key = cache_key((chat ? Job(of_chats) : Job(job)).hash(),
                                      build_.capabilities().fingerprints.quantizing);
    if (const auto cached = build_.cache().get(key)) {
        return wire::decode<Tokenized>(*cached);
    }
    std::optional<Tokenized> tokenized =
        chat ? run_step(of_chats, "tokenizing") : run_step(job, "tokenizing");
    if (tokenized) {
        build_.cache().put(key, wire::encode(*tokenized));
    } else if (fault_ && fault_->cause == "failure" && users_own) {
        throw Error("the build cannot load {}: {}", file.location.path, fault_->detail);
    }
    return tokenized;
}

std::optional<Tokenized> ModelSetup::tokenize_enough(const ModelInputs& model,
                                                     const Run* baseline) {
    const CorpusSpec& corpus = model.spec.corpus;
    const std::optional<InputFile>& base = files_.reference.kld_base;
    const size_t needed =
        base ? KldFile(base->path()).chunks().tokens.size()
             : size_t{1} * std::max(corpus.chunks, corpus.max_chunks) * prepared_.text.context;
    const bool whole = model.chat || model.text.size() < kLongCorpus ||
                       (!base && baseline != nullptr && baseline->protocols.contains(scope_) &&
                        is_hex(field_of(baseline->protocols.at(scope_), "tokens"), 64));
    // Whether a part is taken must not depend on the tokenizer, which is under test.
    const bool in_part = !whole && 16 * (needed + kSpareTokens) < model.text.size();
    for (size_t bytes = in_part ? 6 * (needed + kSpareTokens) : model.text.size();; bytes *= 2) {
        bytes_used_ = std::min(bytes, model.text.size());
        while (bytes_used_ < model.text.size() && (model.text[bytes_used_] & 0xc0) == 0x80) {
            ++bytes_used_;
        }
        std::optional<Tokenized> made = tokenize(
            files_.source, {std::string_view(model.text).substr(0, bytes_used_), reading_of(model)},
            model.spec.from_command_line);
        if (!made || bytes_used_ == model.text.size()) {
            return made;
        }
        if (made->tokens.size() >= needed + kSpareTokens) {
            made->tokens.resize(needed);
            return made;
        }
    }
}

/// A base file brings its tokens. A corpus, if one is given too, must be the text that they spell.
std::vector<Token> ModelSetup::tokens_of_base(const ModelInputs& model, const fs::path& base,
                                              const std::vector<Token>& own) {
    std::vector<Token> stored = KldFile(base).chunks().tokens;
    const auto unlike = std::ranges::mismatch(stored, own).in1;
    if (model.spec.corpus.files.empty() || unlike == stored.end()) {
        return stored;
    }
    const fs::path& file = model.spec.corpus.files.front();
    const std::string start = model.text.substr(0, bytes_used_);
    const std::string plain = replace_all(without_bom(start), "\r", "");
    for (const auto& [text, advice] :
         {std::pair{read_corpus(file, {model.spec.corpus.text.encoding, true})
                        .text.substr(0, 2 * bytes_used_),
                    "with its byte-order mark or Windows line ends; add --raw-bytes"},
          {plain, "without its byte-order mark or Windows line ends; drop --raw-bytes"},
          {replace_all(plain, "\n", "\r\n"),
           "with Windows line ends; leave the text out, or give that copy with --raw-bytes"}}) {
        if (const auto other = tokenize(files_.source, {printable(text), reading_of(model)}, true);
            other && std::ranges::mismatch(stored, other->tokens).in1 == stored.end()) {
            throw Error("{} was made from the text of {}, but {}", base.string(), file.string(),
                        advice);
        }
    }
    throw Error("{} was made from another text or tokenizer than {}: they part at token {}",
                base.string(), file.string(), unlike - stored.begin());
}

/// Users get an upload's own tokenizer, so one that differs from the source's is a fault of that
/// file.
void ModelSetup::check_tokenizer(const ModelInputs& model, const std::string& name,
                                 const Upload& upload) {
    const Gguf file(upload.input.path());
    if (same_tokenizer(*files_.gguf, file)) {
        return;
    }
    // The corpus may be absent, or too plain to show a difference.
    std::string probe = calibration_text();
    for (const auto& [language, prompt] : test_prompts()) {
        probe += "\n" + prompt;
    }
    const std::string other = fs::path(files_.source.location.path).filename().string();
    const std::string retyped = retyped_tokens(*files_.gguf, file);
    const std::array<Text, 4> texts{
        {{std::string_view(model.text).substr(0, bytes_used_), reading_of(model)},
         {probe, Reading::plain},
         {retyped, Reading::special},
         {retyped, Reading::plain}}};
    for (const Text& text : texts) {
        const std::optional<Tokenized> expected = tokenize(files_.source, text, true);
        const std::optional<Tokenized> own = tokenize(upload.input, text, true);
        if (!expected || !own) {
            return;
        }
        if (const std::string why = tokenizer_difference(*own, *expected); !why.empty()) {
            Defect& found = prepared_.defects[name] = {
                {"tokenizer", fmt::format("it does not tokenize as {} does: {}", other, why)},
                prepared_.text};
            if (&text == texts.data() && !model.chat &&
                !has_foreign_token(*own, vocabulary_of(*files_.gguf))) {
                found.text.tokens =
                    store_input(folder_.path() / fmt::format("tokens-{}", prepared_.defects.size()),
                                as_chars(own->tokens));
                found.text.bos = own->bos;
                found.chunks = std::min(prepared_.chunks,
                                        static_cast<int>(own->tokens.size() / found.text.context));
            }
            return;
        }
    }
}

void ModelSetup::check_metadata(const ModelInputs& model, const std::string& name,
                                const Upload& upload, Run& run) {
    const Gguf file(upload.input.path());
    std::vector<std::string> failing;
    std::vector<std::string> others;
    for (const auto& [key, text, changes_results] : metadata_differences(*files_.gguf, file)) {
        const std::string as_served =
            key == kChatTemplate ? template_difference(*files_.gguf, file) : "";
        (changes_results || !as_served.empty() ? failing : others)
            .push_back(as_served.empty() ? text : as_served);
    }
    const std::string other = fs::path(files_.source.location.path).filename().string();
    if (!failing.empty()) {
        const std::string why = fmt::format("unlike {}, {}", other, fmt::join(failing, "; "));
        const auto [found, fresh] = prepared_.defects.emplace(name, Defect{{"metadata", why}});
        found->second.fault.detail += fresh ? "" : "; " + why;
    }
    if (!others.empty() && model.cell.empty()) {
        run.warnings.push_back(fmt::format("{}/{}: its metadata {}differs from that of {}: {}",
                                           scope_, name, failing.empty() ? "" : "also ", other,
                                           fmt::join(others, "; ")));
    }
}

void ModelSetup::require_unchanged() const {
    quantgate::require_unchanged(files_.source.location.stamps);
    for (const auto& [name, upload] : files_.uploads) {
        quantgate::require_unchanged(upload.input.location.stamps);
    }
    quantgate::require_unchanged(files_.reference.kld_base.value_or(InputFile()).location.stamps);
}

void ModelSetup::cut_chunks(const ModelInputs& model, Tokenized tokenized, Run& run) {
    std::vector<Token>& tokens = tokenized.tokens;
    if (!model.chat && has_foreign_token(tokenized, vocabulary_of(*files_.gguf))) {
        fault_ = {"wrong result", "the tokenizer returned an id outside the vocabulary"};
        return;
    }
    // No vocabulary spells the project's own prose in words of twenty bytes.
    if (!model.spec.corpus.files.empty() &&
        std::ranges::all_of(model.spec.corpus.files, is_shipped) &&
        20 * tokens.size() < model.text.size()) {
        fault_ = {"wrong result", fmt::format("the tokenizer made only {} tokens of {} bytes",
                                              tokens.size(), model.text.size())};
        return;
    }
    for (const std::string& line : split(tokenized.warnings, '\n')) {
        if (!line.ends_with(':') && !line.ends_with('*')) {  // not a banner's frame
            run.warnings.push_back(fmt::format("{}: the build warns: {}", scope_, line));
        }
    }
    const CorpusSpec& corpus = model.spec.corpus;
    const std::optional<InputFile>& base = files_.reference.kld_base;
    Fields& protocol = run.protocols[scope_];
    if (base) {
        tokens = tokens_of_base(model, base->path(), tokens);
        protocol["corpus"] = sha256(tokens);
    } else if (corpus.files.empty()) {
        return;  // there are only tasks to score
    }

    const int context = prepared_.text.context;
    const auto available = static_cast<int>(tokens.size() / context);
    if (model.chat) {
        note_cut_chats(model, tokens, run);
    }
    if (const int needed =
            corpus.chunks_required ? corpus.chunks : std::min(corpus.chunks, base ? 1 : 2);
        available < needed) {
        throw Error("{} is too short: it has {} tokens, and {} chunks of {} need {}; give a longer "
                    "--corpus, or a smaller --ctx or --chunks",
                    (base ? base->path() : corpus.files.front()).string(), tokens.size(), needed,
                    context, int64_t{needed} * context);
    }
    prepared_.text.tokens = store_input(folder_.path() / "tokens", as_chars(tokens));
    prepared_.text.bos = model.chat ? -1 : tokenized.bos;
    prepared_.chunks = std::min(available, corpus.chunks);
    prepared_.budget = std::clamp(corpus.max_chunks, prepared_.chunks, available);
    protocol[bytes_used_ < model.text.size() && !base ? fmt::format("tokens to {}", tokens.size())
                                                      : "tokens"] = prepared_.text.tokens.sha256;
    protocol["bos"] = tokenized.bos < 0 ? "none" : fmt::format("token {}", tokenized.bos);
    protocol["chunks"] = std::to_string(prepared_.chunks);
}

Imatrix ModelSetup::calibrate(const Run* baseline, Run& run) {
    const CalibrationJob job{files_.source, calibration_text(),
                             std::min(prepared_.text.context, kCalibrationContext)};
    // The build is no part of the key, and --no-cache does not apply: an imatrix that followed the
    // build would hide its changes.
    const Cache cache = user_cache(0);
    const std::string key = cache_key("imatrix", job);
    const std::string attachment = imatrix_attachment(scope_);
    const bool inherited = baseline != nullptr && baseline->attachments.contains(attachment) &&
                           baseline->protocols.contains(scope_) &&
                           Fields(baseline->protocols.at(scope_))["model"] == files_.source.sha256;
    std::optional<std::string> made =
        inherited ? baseline->attachments.at(attachment) : cache.get(key);
    if (!made) {
        made = run_step(job, "calibrating");
    }
    if (!made) {
        return {};
    }
    const fs::path file = store_input(folder_.path() / "imatrix.dat", *made).path();
    Imatrix imatrix;
    try {
        imatrix = read_imatrix(file);
    } catch (const Error&) {
        fault_ = {"non-finite value",
                  "the activations gathered for the imatrix are not all finite"};
        return {};
    }
    if (!inherited) {
        cache.put(key, *made);
    }
    run.protocols[scope_]["imatrix"] = sha256(run.attachments[attachment] = serialize(imatrix));
    return imatrix;
}

double ModelSetup::most_workers() const {
    return most_copies(*files_.gguf, settings_);
}

Task ModelSetup::ready(const Case& planned, int workers) {
    const double megaweights = megaweights_of(*files_.gguf);
    const std::string& type = planned.type;
    if (files_.uploads.empty() && type != kReference && planned.kind != Kind::tokenizer) {
        // Quantized files have under 9 bits a weight.
        build_.scratch().require_space(workers * 1e6 * megaweights *
                                       (type == "F32"           ? 4
                                        : type.ends_with("F16") ? 2
                                                                : 1.1));
    }
    Task task = planned.task;
    if (const auto job = task.job.as<ScoreJob>()) {
        extend_reference(job->range.last);
        // Seconds for a million weights, roughly: types with grids are the slow ones to quantize.
        task.cost = 5e-4 * megaweights * job->text.context * (job->range.last - job->range.first);
        if (Footprint unused;
            job->file.recipe &&
            !build_.reuse().find(file_subject(job->file, build_.target()), unused)) {
            task.grids = build_.capabilities().grids_for(job->file.recipe->preset);
            task.cost += megaweights * (type.starts_with("IQ") ? 0.8 : 0.2);
        }
    }
    return task;
}

void ModelSetup::extend_reference(int count) {
    const Reference& reference = prepared_.reference;
    if (fault_ || !reference.is_computed() || count <= reference_chunks_) {
        return;
    }
    ReferenceJob job{files_.source, prepared_.text, reference};
    const Chunks chunks = read_chunks(job.text, count);
    for (int& index = reference_chunks_; index < count; ++index) {
        if (const auto key = build_.reuse().find(chunk_subject(job, chunks, index, build_.target()),
                                                 reference_footprint_);
            !key || !build_.cache().fetch(*key, reference.chunk_file(index))) {
            job.chunks.push_back(index);
        }
    }
    if (!job.chunks.empty()) {
        build_.scratch().require_space(
            4.0 * chunks.scored(job.chunks.front()) *
            static_cast<double>(job.chunks.size() * reference.width(*files_.gguf)));
        compute_reference(job);
    }
}

/// Chunks on threads of their own lose no time in waiting for each other.
void ModelSetup::compute_reference(const ReferenceJob& job) {
    const Target& target = build_.target();
    const int workers = copies_for(target.on_cpu() ? most_workers() : 1, target.threads);
    std::vector<Task> tasks;
    for (int worker = 0; worker < workers && worker < std::ssize(job.chunks); ++worker) {
        ReferenceJob share = job;
        share.chunks.clear();
        for (size_t i = worker; i < job.chunks.size(); i += workers) {
            share.chunks.push_back(job.chunks[i]);
        }
        tasks.push_back(
            {.id = scope_, .job = Job(share), .time_limit = time_limit_, .watched = true});
    }
    build_.run(tasks, workers, "reference logits", [&](size_t /*task*/, const Reply& reply) {
        fault_ = fault_ ? fault_ : reply.fault;
        reference_footprint_.add(reply.footprint);
    });
    require_unchanged();
}

void ModelSetup::write_kld_base(const fs::path& path) {
    if (prepared_.text.chat) {
        throw Error("llama-perplexity's base file holds plain text, and not conversations");
    }
    const TemporaryFolder staging(fs::absolute(path).parent_path() / ".quantgate-");
    const fs::path partial = staging.path() / path.filename();
    require_space(staging.path(),
                  1.0 * prepared_.chunks * Chunks{.context = prepared_.text.context}.scored() *
                      static_cast<double>(kld_row_size(vocabulary_of(*files_.gguf))),
                  "make room, or ask for fewer --chunks");
    extend_reference(prepared_.chunks);
    if (run_step(BaseFileJob{files_.source,
                             prepared_.text,
                             prepared_.reference,
                             prepared_.chunks,
                             {partial.string()}},
                 "writing the base file")) {
        fs::rename(partial, path);
    }
}

}  // namespace quantgate
