#include "harness/checks/models/texts.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"
#include "model/chat.h"
#include "model/forward/architecture.h"
#include "model/json_corpus.h"

namespace quantgate {
namespace {

constexpr int kUsualTasks = 400;

std::string read_text(const fs::path& path, const TextOptions& options,
                      std::vector<std::string>& warnings) {
    // The project's own texts are UTF-8, whatever the user's are.
    Corpus corpus = read_corpus(path, is_shipped(path) ? TextOptions() : options);
    if (corpus.cleaned) {
        warnings.push_back(fmt::format("{} has a byte-order mark or Windows line ends; it is "
                                       "scored without them, unless --raw-bytes is given",
                                       path.string()));
    }
    if (corpus.cut) {
        warnings.push_back(path.string() + " is cut inside its last character, which is left out");
    }
    return std::move(corpus.text);
}

void read_benchmarks(ModelInputs& model, std::vector<std::string>& warnings) {
    for (const auto& [name, benchmark] : model.spec.benchmarks) {
        std::vector<Question>& questions = model.benchmarks[name];
        if (is_missing_data(benchmark.file)) {
            continue;
        }
        questions = (name == "hellaswag" ? read_hellaswag : read_winogrande)(
            read_text(benchmark.file, model.spec.corpus.text, warnings), benchmark.file.string(),
            benchmark.tasks > 0 ? benchmark.tasks : kUsualTasks);
        Sha256 hash;
        for (const Question& question : questions) {
            for (const Choice& choice : question.choices) {
                hash.add(
                    fmt::format("{} {} {}\n", question.answer, choice.stem.size(), choice.text));
            }
        }
        model.protocol[name] = fmt::format("{} tasks, {}", questions.size(), hash.finish());
    }
}

void read_texts(ModelInputs& model, std::vector<std::string>& warnings) {
    const CorpusSpec& corpus = model.spec.corpus;
    Sha256 hash;
    for (const fs::path& path : corpus.files) {
        std::string text = read_text(path, corpus.text, warnings);
        JsonCorpus json = corpus.text.raw ? JsonCorpus() : read_json_corpus(text, path.string());
        const bool chat = json.holds == JsonCorpus::Holds::conversations;
        if (std::exchange(model.chat, chat) != chat && !model.text.empty()) {
            throw Error("{} cannot be joined with the files before it: only some are conversations",
                        path.string());
        }
        if (json.holds == JsonCorpus::Holds::texts) {
            warnings.push_back(fmt::format("{} is JSON, of which the {} texts are scored",
                                           path.string(), json.records));
        }
        hash.add(std::string_view(model.text.empty() ? "" : "\n\n"));
        hash.add(json.holds == JsonCorpus::Holds::texts ? json.text : text);
        model.text += (model.text.empty() ? "" : "\n\n") + (json.records > 0 ? json.text : text);
    }
    if (corpus.files.empty()) {
        return;
    }
    model.protocol["corpus"] = hash.finish();
    if (model.chat && model.files.reference.kld_base) {
        throw Error("a base file holds plain text, and {} has conversations; give --reference",
                    corpus.files.front().string());
    }
    if (model.chat) {
        model.protocol["chat_template"] = sha256(model.files.gguf->text(kChatTemplate));
        model.spec.cases.paths.clear();
    } else if (corpus.text.parse_special) {
        model.protocol["parse_special"] = "on";
    }
}

void require_possible(const ModelInputs& model) {
    const CaseLists& lists = model.spec.cases;
    const std::string file = model.files.gguf->paths().front().string();
    const bool compares = lists.by_position || lists.generations > 0;
    if (is_encoder(*model.files.gguf)) {
        if (!model.files.reference.is_computed()) {
            throw Error("{} is an embedding model and gives no logits; name the unquantized one "
                        "with --reference to compare their embeddings",
                        file);
        }
        if (compares || model.chat || !model.spec.benchmarks.empty()) {
            throw Error("{} is an embedding model and gives no logits, so it takes only plain text",
                        file);
        }
    } else if (compares && (!model.files.reference.is_computed() || model.text.empty())) {
        throw Error("--by-position and --generate need a --reference and a --corpus");
    } else if (lists.by_position && model.chat) {
        throw Error("--by-position needs plain text, and the corpus has conversations");
    }
}

void name_for_reports(ModelInputs& model, const Capabilities& build, const std::string& corpus) {
    const auto state = [&](const char* fact, const std::string& subject, const std::string& text) {
        model.facts[fact_name(fact, subject)] = one_line(text);
    };
    const ModelSpec& spec = model.spec;
    if (!spec.other_imatrices.empty()) {
        state("imatrix", model.scope, spec.no_imatrix ? "none" : spec.imatrix.stem().string());
    }
    if (!spec.from_command_line) {
        return;
    }
    const Gguf& file = *model.files.gguf;
    const std::string name = file.text("general.name");
    state("title", model.scope,
          (name.empty() ? file.paths().front().stem().string() : name.substr(0, 200)) + corpus +
              replace_all(model.cell, "+", ", "));
    if (!spec.file.empty()) {
        double bytes = 0;
        for (const TensorInfo& tensor : file.tensors()) {
            bytes += static_cast<double>(build.type(tensor).size_of(tensor.elements));
        }
        state("reference", model.scope, spec.file.filename().string());
        state("reference's bytes", model.scope, fmt::format("{:.0f}", bytes));
        state("reference's bits", model.scope,
              fmt::format("{:.4f}", 8e-6 * bytes / megaweights_of(file)));
    }
    for (const auto& [leaf, upload] : model.files.uploads) {
        state("file", model.scope.in_plain_setting() / leaf, upload.label);
    }
}

}  // namespace

void add_corpora(const ModelInputs& common, const Capabilities& build,
                 std::vector<ModelInputs>& models, std::vector<std::string>& warnings) {
    const CorpusSpec& corpus = common.spec.corpus;
    for (size_t i = 0; i < (corpus.apart ? corpus.files.size() : 1); ++i) {
        ModelInputs model = common;
        std::vector<fs::path>& files = model.spec.corpus.files;
        std::string subject = model.spec.name;
        if (corpus.apart) {
            files = {corpus.files[i]};
            subject += "-" + id_word(files.front().stem().string());
        } else if (files.empty() && model.files.uploads.empty()) {
            files = {resource_folder() / "model/reference/evaluation.txt"};
        }
        model.scope = CaseId(Family::models, subject + model.cell);
        if (std::ranges::count(models, model.scope, &ModelInputs::scope) > 0) {
            throw Error("two corpora or imatrices both give {}; each is reported under its "
                        "file's name, so rename one",
                        model.scope);
        }
        read_texts(model, warnings);
        require_possible(model);
        name_for_reports(model, build,
                         corpus.apart ? " on " + files.front().filename().string() : "");
        if (i == 0) {
            read_benchmarks(model, warnings);
        }
        models.push_back(std::move(model));
    }
}

}  // namespace quantgate
