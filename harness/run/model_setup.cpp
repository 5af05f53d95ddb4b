#include "harness/run/model_setup.h"

#include <algorithm>

#include <utility>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/build/folders.h"
#include "model/cursor.h"
#include "model/forward/architecture.h"

namespace quantgate {
namespace {

constexpr int kUsualContext = 512;

fs::path shipped(const char* name) {
    return resource_folder() / "model/reference" / name;
}

std::vector<ModelSpec> chosen_models(const Suite& suite, const Options& options) {
    std::vector<ModelSpec> models = suite.models;
    const bool adjusted = !options.corpus.empty() || !options.imatrix.empty() ||
                          options.context > 0 || options.chunks > 0;
    if (models.empty() && (adjusted || !options.model.empty())) {
        throw Error("--model, --corpus, --imatrix, --ctx and --chunks apply to models, and the "
                    "suite '{}' has none",
                    options.suite);
    }
    if (!options.model.empty()) {
        // One name for every file, so that renaming one cannot turn its cases into new ones.
        models = {{.name = "custom", .file = options.model}};
    }
    for (ModelSpec& model : models) {
        if (!options.corpus.empty() || model.corpus.empty()) {
            model.corpus = {options.corpus.empty() ? shipped("evaluation.txt") : options.corpus};
        }
        model.imatrix = options.imatrix.empty() ? model.imatrix : options.imatrix;
        model.context = options.context > 0 ? options.context : model.context;
        if (options.chunks > 0) {
            model.chunks = model.max_chunks = options.chunks;
        }
    }
    return models;
}

void choose_context(Subject& subject, std::vector<std::string>& warnings) {
    const Gguf& file = *subject.file;
    const double trained = subject.trained_context =
        file.number(file.text("general.architecture") + ".context_length").value_or(kUsualContext);
    int& context = subject.chunks.context = subject.spec.context;
    if (context == 0) {
        context =
            trained >= 4 && trained < kUsualContext ? static_cast<int>(trained) : kUsualContext;
    } else if (context > trained && file.find("position_embd.weight") != nullptr) {
        throw Error("{} has positions for a context of {}, not {}", subject.spec.file.string(),
                    trained, context);
    } else if (context > trained) {
        warnings.push_back(fmt::format("{} was trained on a context of {}, not {}", subject.scope,
                                       trained, context));
    }
}

Subject read_subject(const ModelSpec& spec, const Options& options,
                     std::vector<std::string>& warnings) {
    Subject subject{.spec = spec,
                    .scope = "models/" + spec.name,
                    .file = std::make_shared<const Gguf>(spec.file)};
    const Gguf& file = *subject.file;
    if (file.number("split.count").value_or(1) > 1) {
        throw Error("{} is one part of a split model; join the parts with llama-gguf-split --merge",
                    spec.file.string());
    }
    subject.vocabulary =
        static_cast<size_t>(std::clamp(file.number("tokenizer.ggml.tokens").value_or(0), 0.0, 1e9));
    if (subject.vocabulary == 0 || file.tensors().empty()) {
        throw Error("{} is not a language model: it lacks a vocabulary or tensors",
                    spec.file.string());
    }
    for (const TensorInfo& tensor : file.tensors()) {
        std::ignore = file.float_data(tensor);  // refuses quantized and truncated files
        subject.megaweights += static_cast<double>(tensor.elements) / 1e6;
    }
    choose_context(subject, warnings);
    for (const fs::path& path : spec.corpus) {
        const Corpus corpus = read_corpus(path);
        subject.text += (subject.text.empty() ? "" : "\n\n") + corpus.text;
        if (corpus.cleaned) {
            warnings.push_back(fmt::format(
                "{} has a byte-order mark or Windows line ends; it is scored without them",
                path.string()));
        }
    }
    subject.protocol = {{"model", sha256_of_file(spec.file)},
                        {"corpus", sha256(subject.text)},
                        {"context", std::to_string(subject.chunks.context)},
                        {"device", options.device},
                        {"reference", options.reference},
                        {"kv_types", "f16"},
                        {"flash_attention", "off"}};
    if (const std::string why = unsupported(file); !why.empty() && options.reference != "build") {
        subject.protocol["reference"] = "build";
        warnings.push_back(fmt::format("{}: the independent forward pass does not support {}, so "
                                       "the reference is the build's own unquantized run",
                                       subject.scope, why));
    }
    if (!spec.imatrix.empty()) {
        subject.imatrix = read_imatrix(spec.imatrix);
        subject.protocol["imatrix"] = sha256(serialize(subject.imatrix));
    }
    return subject;
}

std::string gather_imatrix(Worker& worker, const Subject& subject, const std::string& text) {
    Llama& llama = worker.start().llama();
    worker.pulse().step("tokenizing the calibration text");
    const Tokenized tokenized = llama.tokenize(subject.spec.file.c_str(), text);
    Chunks chunks{{tokenized.tokens.begin(), tokenized.tokens.end()},
                  tokenized.bos,
                  std::min(subject.chunks.context, kUsualContext)};
    chunks.count = static_cast<int>(chunks.tokens.size()) / chunks.context;
    ImatrixAccumulator accumulator;
    worker.pulse().step("loading the model");
    llama.load(subject.spec.file.c_str(),
               {.context = chunks.context, .threads = worker.threads(), .observer = &accumulator});
    for (int i = 0; i < chunks.count; ++i) {
        worker.pulse().step("calibrating");
        worker.pulse().set_done(1.0 * i / chunks.count);
        llama.decode(chunks.chunk(i), 0, 0);
    }
    return serialize(accumulator.finish());
}

}  // namespace

Metrics Subject::margins(const std::string& type) const {
    const bool routed = file->number(file->text("general.architecture") + ".expert_count") > 1;
    Metrics values = routed ? routed_margins() : Metrics();
    values.insert(default_margins().begin(), default_margins().end());
    suite_margins.apply(type, values);
    spec.margins.apply(type, values);
    return values;
}

std::vector<Subject> read_subjects(const Suite& suite, const Options& options,
                                   std::vector<std::string>& warnings) {
    std::vector<Subject> subjects;
    std::vector<std::string> misfits;
    for (const ModelSpec& spec : chosen_models(suite, options)) {
        Subject subject = read_subject(spec, options, warnings);
        subject.suite_margins = suite.margins;
        if (const std::string why = misfit(subject.imatrix, *subject.file); why.empty()) {
            subjects.push_back(std::move(subject));
        } else {
            misfits.push_back(fmt::format("{} is an imatrix of another model than {}: {}",
                                          spec.imatrix.string(), spec.file.filename().string(),
                                          why));
        }
    }
    // --imatrix can fit only one of a suite's models, and so selects it.
    if (!misfits.empty() && (subjects.empty() || options.imatrix.empty())) {
        throw Error("{}", fmt::join(misfits, "\n"));
    }
    for (const std::string& why : misfits) {
        warnings.push_back(why + "; that model is left out");
    }
    return subjects;
}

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

void tokenize(const Target& target, const Options& options, Subject& subject,
              std::vector<std::string>& warnings) {
    const auto bytes = run_step(target, subject, "tokenizing", [&](Worker& worker) {
        Llama& llama = worker.start().llama();
        worker.pulse().set_time_limit(worker.pulse().time_limit() + subject.text.size() / 100'000);
        worker.pulse().step("tokenizing");
        const Tokenized tokenized = llama.tokenize(subject.spec.file.c_str(), subject.text);
        return fmt::format(
            "{}{}{}",
            as_chars(std::array{tokenized.bos, static_cast<Token>(tokenized.tokens.size())}),
            as_chars(tokenized.tokens), tokenized.warnings);
    });
    if (!bytes) {
        if (subject.fault->cause == "failure" && !options.model.empty()) {
            throw Error("the build cannot load {}: {}", options.model.string(),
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

    const auto available = static_cast<int>(chunks.tokens.size() / chunks.context);
    if (const int needed = options.chunks > 0 ? options.chunks : std::min(subject.spec.chunks, 2);
        available < needed) {
        throw Error("{} is too short: it has {} tokens, and {} chunks of {} need {}; give a longer "
                    "--corpus, or a smaller --ctx or --chunks",
                    subject.spec.corpus.front().string(), chunks.tokens.size(), needed,
                    chunks.context, int64_t{needed} * chunks.context);
    }
    chunks.count = std::min(available, subject.spec.chunks);
    subject.budget = std::clamp(subject.spec.max_chunks, chunks.count, available);
    subject.protocol["tokens"] = sha256(chunks.tokens);
    subject.protocol["bos"] = chunks.bos < 0 ? "none" : fmt::format("token {}", chunks.bos);
    subject.protocol["chunks"] = std::to_string(chunks.count);
}

std::string calibrate(const Target& target, const Run* baseline, Subject& subject) {
    const std::string attachment = imatrix_attachment(subject.scope);
    const std::string text = read_corpus(shipped("calibration.txt")).text;
    // The build is no part of the key: an imatrix that followed the build would hide its changes.
    const std::string key =
        sha256(fmt::format("{} {} {}", subject.protocol["model"],
                           std::min(subject.chunks.context, kUsualContext), text));
    fs::path file = cache_folder() / "imatrices" / (key + ".dat");
    if (baseline != nullptr && baseline->attachments.contains(attachment) &&
        baseline->protocols.contains(subject.scope) &&
        Fields(baseline->protocols.at(subject.scope))["model"] == subject.protocol["model"]) {
        file = subject.folder / "imatrix.dat";
        write_file(file, baseline->attachments.at(attachment));
    } else if (!fs::exists(file)) {
        const auto made = run_step(target, subject, "calibrating", [&](Worker& worker) {
            return gather_imatrix(worker, subject, text);
        });
        if (!made) {
            return "";
        }
        write_file(subject.folder / "imatrix.dat", *made);
        read_imatrix(subject.folder /
                     "imatrix.dat");  // keeps a broken build's NaN out of the cache
        fs::create_directories(file.parent_path());
        write_file(file, *made);
    }
    subject.imatrix = read_imatrix(file);
    std::string bytes = serialize(subject.imatrix);
    subject.protocol["imatrix"] = sha256(bytes);
    return bytes;
}

}  // namespace quantgate
