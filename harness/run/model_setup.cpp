#include "harness/run/model_setup.h"

#include <algorithm>

#include <utility>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/worker/pool.h"
#include "harness/worker/timesheet.h"
#include "model/cursor.h"
#include "model/kld_file.h"

namespace quantgate {
namespace {

constexpr int kCalibrationContext = 512;

std::string gather_imatrix(Worker& worker, const Subject& subject, const std::string& text) {
    Llama& llama = worker.start().llama();
    worker.pulse().step("tokenizing the calibration text");
    const Tokenized tokenized = llama.tokenize(subject.spec.file.c_str(), text);
    Chunks chunks{{tokenized.tokens.begin(), tokenized.tokens.end()},
                  tokenized.bos,
                  std::min(subject.chunks.context, kCalibrationContext)};
    chunks.count = static_cast<int>(chunks.tokens.size()) / chunks.context;
    ImatrixAccumulator accumulator;
    worker.pulse().step("loading the model");
    llama.load(subject.spec.file.c_str(),
               {.context = chunks.context, .threads = worker.threads(), .observer = &accumulator});
    for (int i = 0; i < chunks.count; ++i) {
        worker.pulse().step("calibrating");
        worker.pulse().set_done(1.0 * i / chunks.count);
        const BuildTime booked;
        llama.decode(chunks.chunk(i), 0, 0);
    }
    return serialize(accumulator.finish());
}

/// The BOS token, the count of tokens, the tokens and the build's warnings.
std::optional<std::string> run_tokenizer(const Rig& rig, Subject& subject) {
    const std::string key = cache_key(
        {"tokens", rig.offer.fingerprints.quantizing, subject.file_sha256(), subject.text});
    if (auto cached = rig.cache.get(key)) {
        return cached;
    }
    return run_step(rig.target, subject, "tokenizing", [&](Worker& worker) {
        Llama& llama = worker.start().llama();
        worker.pulse().set_time_limit(worker.pulse().time_limit() + subject.text.size() / 100'000);
        worker.pulse().step("tokenizing");
        const BuildTime booked;
        const Tokenized tokenized = llama.tokenize(subject.spec.file.c_str(), subject.text);
        std::string bytes = fmt::format(
            "{}{}{}",
            as_chars(std::array{tokenized.bos, static_cast<Token>(tokenized.tokens.size())}),
            as_chars(tokenized.tokens), tokenized.warnings);
        rig.cache.put(key, bytes);
        return bytes;
    });
}

/// A base file brings its tokens. A corpus, if one is given too, must be the text that they spell.
void take_tokens_from_base(Subject& subject) {
    const std::vector<Token> stored = KldFile(subject.kld_base).chunks().tokens;
    const auto parting = std::ranges::mismatch(stored, subject.chunks.tokens).in1;
    if (!subject.spec.corpus.empty() && parting != stored.end()) {
        throw Error("{} was made from another text or tokenizer than {}: they part at token {}",
                    subject.kld_base.string(), subject.spec.corpus.front().string(),
                    parting - stored.begin());
    }
    subject.chunks.tokens = stored;
    subject.protocol["corpus"] = sha256(stored);
}

}  // namespace

std::optional<std::string> run_step(const Target& target, Subject& subject,
                                    const std::string& title,
                                    const std::function<std::string(Worker&)>& body) {
    if (subject.fault) {
        return std::nullopt;
    }
    const Task task{.id = subject.scope, .time_limit = subject.time_limit(), .body = body};
    const Isolated answer = run_tasks(target, {task}, 1, title).front();
    subject.fault = answer.fault;
    return answer.fault ? std::nullopt : std::optional(answer.payload);
}

void tokenize(const Rig& rig, const Options& options, Subject& subject,
              std::vector<std::string>& warnings) {
    const auto bytes = run_tokenizer(rig, subject);
    if (!bytes) {
        if (subject.fault->cause == "failure" &&
            !(options.model.empty() && options.uploads.empty())) {
            throw Error("the build cannot load {}: {}", subject.spec.file.string(),
                        subject.fault->detail);
        }
        return;
    }
    Chunks& chunks = subject.chunks;
    Cursor in{*bytes, "the tokenizer's answer"};
    chunks.bos = in.read<Token>();
    chunks.tokens.resize(in.read<Token>());
    std::ranges::generate(chunks.tokens, [&] { return in.read<Token>(); });
    const auto foreign = [&](Token t) {
        return t < 0 || std::cmp_greater_equal(t, subject.vocabulary);
    };
    if (std::ranges::any_of(chunks.tokens, foreign) || foreign(std::max(chunks.bos, 0))) {
        subject.fault = {"wrong result", "the tokenizer returned an id outside the vocabulary"};
        return;
    }
    for (const std::string& line : split(in.rest, '\n')) {
        if (!line.ends_with(':') && !line.ends_with('*')) {  // not a banner's frame
            warnings.push_back(fmt::format("{}: the build warns: {}", subject.scope, line));
        }
    }

    if (!subject.kld_base.empty()) {
        take_tokens_from_base(subject);
    } else if (subject.spec.corpus.empty()) {
        return;  // there are only tasks to score
    }
    const auto available = static_cast<int>(chunks.tokens.size() / chunks.context);
    if (const int needed = options.chunks > 0
                               ? options.chunks
                               : std::min(subject.spec.chunks, subject.kld_base.empty() ? 2 : 1);
        available < needed) {
        throw Error(
            "{} is too short: it has {} tokens, and {} chunks of {} need {}; give a longer "
            "--corpus, or a smaller --ctx or --chunks",
            (subject.kld_base.empty() ? subject.spec.corpus.front() : subject.kld_base).string(),
            chunks.tokens.size(), needed, chunks.context, int64_t{needed} * chunks.context);
    }
    chunks.count = std::min(available, subject.spec.chunks);
    subject.budget = std::clamp(subject.spec.max_chunks, chunks.count, available);
    subject.protocol["tokens"] = sha256(chunks.tokens);
    subject.protocol["bos"] = chunks.bos < 0 ? "none" : fmt::format("token {}", chunks.bos);
    subject.protocol["chunks"] = std::to_string(chunks.count);
}

std::string calibrate(const Target& target, const Options& options, const Run* baseline,
                      Subject& subject) {
    const std::string attachment = imatrix_attachment(subject.scope);
    const std::string text =
        read_corpus(resource_folder() / "model/reference/calibration.txt").text;
    // The build is no part of the key, and --no-cache does not apply: an imatrix that followed the
    // build would hide its changes.
    const Cache cache = user_cache(options.disk_budget);
    const std::string key =
        cache_key({"imatrix", subject.protocol["model"],
                   std::to_string(std::min(subject.chunks.context, kCalibrationContext)), text});
    const bool inherited =
        baseline != nullptr && baseline->attachments.contains(attachment) &&
        baseline->protocols.contains(subject.scope) &&
        Fields(baseline->protocols.at(subject.scope))["model"] == subject.protocol["model"];
    std::optional<std::string> made =
        inherited ? baseline->attachments.at(attachment) : cache.get(key);
    if (!made) {
        made = run_step(target, subject, "calibrating",
                        [&](Worker& worker) { return gather_imatrix(worker, subject, text); });
    }
    if (!made) {
        return "";
    }
    const fs::path file = subject.folder / "imatrix.dat";
    write_file(file, *made);
    subject.imatrix = read_imatrix(file);  // keeps a broken build's NaN out of the cache
    if (!inherited) {
        cache.put(key, *made);
    }
    std::string bytes = serialize(subject.imatrix);
    subject.protocol["imatrix"] = sha256(bytes);
    return bytes;
}

}  // namespace quantgate
