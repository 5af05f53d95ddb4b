#include "harness/run/subject.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/build/folders.h"
#include "harness/run/uploads.h"
#include "model/forward/architecture.h"

namespace quantgate {
namespace {

constexpr int kUsualContext = 512;
constexpr int kUsualTasks = 400;

void adjust(ModelSpec& model, const Options& options) {
    model.imatrix = options.imatrix.empty() ? model.imatrix : options.imatrix;
    model.context = options.context > 0 ? options.context : model.context;
    if (options.chunks != 0 || !options.uploads.empty()) {
        model.chunks = model.max_chunks = options.chunks > 0 ? options.chunks : INT_MAX;
    }
    for (const auto& [name, quiz] : options.quizzes) {
        QuizSpec& own = model.quizzes[name];
        own = {quiz.file.empty() ? own.file : quiz.file, quiz.tasks > 0 ? quiz.tasks : own.tasks};
    }
    std::erase_if(model.quizzes, [](const auto& entry) { return entry.second.file.empty(); });
}

std::vector<ModelSpec> chosen_models(const Suite& suite, const Options& options) {
    std::vector<ModelSpec> models = suite.models;
    if (!options.uploads.empty()) {
        models = {{.name = "custom", .file = options.model, .paths = {}}};
    } else if (models.empty() &&
               (!options.corpora.empty() || !options.imatrix.empty() || options.context > 0 ||
                options.chunks != 0 || !options.model.empty() || !options.quizzes.empty())) {
        throw Error("--model, --corpus, --imatrix, --ctx, --chunks and tasks apply to models, and "
                    "the suite '{}' has none",
                    options.suite);
    } else if (!options.model.empty()) {
        // One name for every file, so that renaming one cannot turn its cases into new ones.
        models = {{.name = "custom", .file = options.model}};
    }
    for (ModelSpec& model : models) {
        adjust(model, options);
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
    subject.protocol["context"] = std::to_string(context);
}

void choose_compute_path(Subject& subject, const Options& options, const Target& target,
                         const Offer& offer) {
    Settings& settings = subject.settings;
    settings.key_type = offer.type(options.key_type).id;
    settings.value_type = offer.type(options.value_type).id;
    // llama.cpp quantizes V only under flash attention.
    settings.flash_attention = options.flash_attention || offer.type(settings.value_type).block > 1;
    std::string device = target.device;
    if (options.batch > 0 && options.batch < std::min(settings.batch, subject.chunks.context)) {
        device += fmt::format(", batches of {}", settings.batch = options.batch);
    }
    const double layers =
        subject.file->number(subject.file->text("general.architecture") + ".block_count")
            .value_or(0);
    if (const int wanted = options.device_layers.value_or(-1);
        !target.on_cpu() && wanted >= 0 && wanted <= layers) {
        device += fmt::format(", {} layers", settings.device_layers = wanted);
    }
    subject.protocol["device"] = device;
    subject.protocol["flash_attention"] = settings.flash_attention ? "on" : "off";
    subject.protocol["kv_types"] =
        options.key_type + (options.key_type == options.value_type ? "" : "/" + options.value_type);
}

std::string read_text(const fs::path& path, const Options& options,
                      std::vector<std::string>& warnings) {
    // The project's own texts are UTF-8, whatever the user's are.

    Corpus corpus = read_corpus(path, is_shipped(path) ? TextOptions() : options.text);
    if (corpus.cleaned) {
        warnings.push_back(fmt::format("{} has a byte-order mark or Windows line ends; it is "
                                       "scored without them, unless --raw-bytes is given",
                                       path.string()));
    }
    return std::move(corpus.text);
}

void read_quizzes(Subject& subject, const Options& options, std::vector<std::string>& warnings) {
    for (const auto& [name, quiz] : subject.spec.quizzes) {
        std::vector<Question>& questions = subject.quizzes[name];
        if (is_missing_data(quiz.file)) {
            continue;
        }
        questions = (name == "hellaswag" ? read_hellaswag : read_winogrande)(
            read_text(quiz.file, options, warnings), quiz.file,
            quiz.tasks > 0 ? quiz.tasks : kUsualTasks);
        Sha256 hash;
        for (const Question& question : questions) {
            for (const Choice& choice : question.choices) {
                hash.add(
                    fmt::format("{} {} {}\n", question.answer, choice.stem.size(), choice.text));
            }
        }
        subject.protocol[name] = fmt::format("{} tasks, {}", questions.size(), hash.finish());
    }
}

void read_source(Subject& subject, const Options& options, std::vector<std::string>& warnings) {
    const Gguf& file = *(subject.file = open_model(subject.spec.file, subject));
    for (const TensorInfo& tensor : file.tensors()) {
        std::ignore = file.float_data(tensor);  // refuses quantized and truncated files
    }
    subject.protocol["model"] = file.sha256();
    subject.reference = options.reference == "build" ? Reference::build : Reference::independent;
    if (!subject.spec.imatrix.empty()) {
        subject.imatrix = read_imatrix(subject.spec.imatrix);
        subject.protocol["imatrix"] = sha256(serialize(subject.imatrix));
    }
    for (const Mix& mix : subject.mixes) {
        subject.protocol["mix " + mix.name] = mix.description();
        for (const std::string& pattern : mix.unmatched(file)) {
            warnings.push_back(fmt::format("{}: the pattern '{}' of {} matches no tensor",
                                           subject.scope, pattern, mix.name));
        }
    }
}

void read_model(Subject& subject, const Options& options, const Offer& offer,
                std::vector<std::string>& warnings) {
    if (options.uploads.empty()) {
        read_source(subject, options, warnings);
    } else {
        read_uploads(subject, options, offer, warnings);
    }
    if (const std::string why = unsupported(*subject.file);
        !why.empty() && subject.reference == Reference::independent) {
        subject.reference = Reference::build;
        warnings.push_back(fmt::format("{}: the independent forward pass does not support {}, so "
                                       "the reference is the build's own unquantized run",
                                       subject.scope, why));
    }
    subject.protocol.emplace("reference",
                             subject.reference == Reference::build ? "build" : "independent");
    choose_context(subject, warnings);
}

/// A subject for each corpus of the command line. Only the first has the tasks.
void add_corpora(const Subject& model, const Options& options, std::vector<Subject>& subjects,
                 std::vector<std::string>& warnings) {
    for (size_t i = 0; i < std::max<size_t>(options.corpora.size(), 1); ++i) {
        Subject subject = model;
        std::vector<fs::path>& corpus = subject.spec.corpus;
        if (!options.corpora.empty()) {
            corpus = {options.corpora[i]};
        } else if (corpus.empty() && subject.uploads.empty()) {
            corpus = {resource_folder() / "model/reference/evaluation.txt"};
        }
        subject.scope +=
            options.corpora.size() > 1 ? "-" + id_word(corpus.front().stem().string()) : "";
        if (std::ranges::count(subjects, subject.scope, &Subject::scope) > 0) {
            throw Error("two corpora are both named {}; each is reported under its file's name, so "
                        "rename one",
                        corpus.front().stem().string());
        }
        for (const fs::path& path : corpus) {
            subject.text +=
                (subject.text.empty() ? "" : "\n\n") + read_text(path, options, warnings);
        }
        if (!corpus.empty()) {
            subject.protocol["corpus"] = sha256(subject.text);
        }
        if (i == 0) {
            read_quizzes(subject, options, warnings);
        }
        subjects.push_back(std::move(subject));
    }
}

}  // namespace

Metrics Subject::margins(const std::string& type) const {
    const bool routed =
        file && file->number(file->text("general.architecture") + ".expert_count") > 1;
    Metrics values = routed ? routed_margins() : Metrics();
    values.insert(default_margins().begin(), default_margins().end());
    suite_margins.apply(type, values);
    spec.margins.apply(type, values);
    return values;
}

std::string Subject::file_sha256() const {
    const auto own =
        std::ranges::find(uploads, spec.file, [](const auto& entry) { return entry.second.path; });
    return own == uploads.end() ? protocol.at("model") : own->second.sha256;
}

const Mix* Subject::mix(const std::string& name) const {
    const auto found = std::ranges::find(mixes, name, &Mix::name);
    return found == mixes.end() ? nullptr : &*found;
}

std::vector<Subject> read_subjects(const Suite& suite, const Options& options, const Target& target,
                                   const Offer& offer, std::vector<std::string>& warnings) {
    std::vector<Subject> subjects;
    std::vector<std::string> misfits;
    for (const ModelSpec& spec : chosen_models(suite, options)) {
        Subject subject{.spec = spec,
                        .scope = "models/" + spec.name,
                        .suite_margins = suite.margins,
                        .mixes = suite.mixes,
                        .keep_logits = options.keep_logits};
        if (is_missing_data(spec.file) && options.model.empty()) {
            subject.unavailable =
                fmt::format("the suite needs {}; get it with {} {}", spec.file.string(),
                            (resource_folder() / "scripts/fetch-model").string(),
                            replace_all(spec.file.stem().string(), "-f16", ""));
            subjects.push_back(std::move(subject));
            continue;
        }
        read_model(subject, options, offer, warnings);
        choose_compute_path(subject, options, target, offer);
        if (const std::string why = misfit(subject.imatrix, *subject.file); why.empty()) {
            add_corpora(subject, options, subjects, warnings);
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

}  // namespace quantgate
