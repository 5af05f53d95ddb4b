#include "harness/workflow/doctor.h"

#include <algorithm>

#include "base/folders.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/checks/doctor/diagnosis.h"
#include "harness/workflow/privacy.h"
#include "harness/workflow/steps.h"
#include "quant/reproducer.h"

namespace quantgate {
namespace {

using Texts = std::vector<std::string>;
using Culprit = Diagnosis::Culprit;

constexpr size_t kMostEvidence = 12;

std::string under(const char* topic, const Texts& lines) {
    std::string text;
    for (const std::string& line : lines) {
        text += fmt::format("{:<10}{}\n", text.empty() ? topic : "", one_line(line));
    }
    return text;
}

/// The model is to fail as it does for its user, so their variables reach the build.
WorkerOptions with_own_variables(WorkerOptions worker) {
    const std::map<std::string, std::string> own = own_environment();
    for (const std::string& name : Target().dropped_variables()) {
        worker.variables.emplace(name, own.at(name));
    }
    return worker;
}

Texts facts_of(const TestedBuild& build, const fs::path& model) {
    Texts facts;
    const Fields provenance = build.provenance();
    for (const char* name :
         {"commit", "build_number", "system", "cpu", "instruction_sets", "driver"}) {
        if (provenance.contains(name)) {
            facts.push_back(
                fmt::format("{}: {}", replace_all(name, "_", " "), provenance.at(name)));
        }
    }
    const Gguf file(model);
    facts.push_back(fmt::format("model: {} ({}), sha256 {}", model.filename().string(),
                                file.text("general.architecture"), file.sha256()));
    return facts;
}

/// What came from the model or the build stays in indented blocks, where it is plain text.
std::string bug_report(const std::string& findings, const Texts& facts, const std::string& steps) {
    const auto block = [](const std::string& text) {
        return "    " + replace_all(trim(text), "\n", "\n    ");
    };
    return fmt::format("### What goes wrong\n\n{}\n\n### Build, machine and model\n\n{}\n\n### How "
                       "to reproduce it\n\n{}\n",
                       block(findings), block(replace_all(under("", facts), "\n          ", "\n")),
                       block(steps));
}

/// Returns their paths.
Texts write_files(const Diagnosis& diagnosis, const std::string& findings, const TestedBuild& build,
                  const Request& request) {
    const fs::path& model = request.options.models.model;
    const fs::path folder = !request.out.empty() ? request.out
                                                 : cache_folder() / "reproducers" /
                                                       build.target().build.sha256.substr(0, 12);
    const std::string stem = "doctor-" + sha256(findings).substr(0, 8);
    const std::string arguments = measuring_flags(request.options, request.build);
    const Redactor redactor(Audience::anyone, arguments);
    std::string steps = redactor.command("quantgate doctor" + arguments);
    fs::create_directories(folder);
    Texts paths{(folder / (stem + ".md")).string()};
    if (!diagnosis.reproducer.empty()) {
        write_file(paths.emplace_back((folder / (stem + ".c")).string()),
                   reproducer_heading(diagnosis.headline, stem + ".c") + diagnosis.reproducer);
        steps += fmt::format("\n\n# Or with ggml alone, and no model:\ncc {}.c -I INCLUDE -L LIB "
                             "-lggml -lggml-base -lm && ./a.out",
                             stem);
    }
    write_file(paths.front(), bug_report(redactor.text(findings), facts_of(build, model), steps));
    return paths;
}

}  // namespace

Printed doctor_model_command(const Request& request) {
    require_a_named_build(request.build);
    const MeasureOptions& options = request.options;
    Fields prompts;
    for (const fs::path& file : options.models.corpora) {
        prompts[file.filename().string()] = read_corpus(file, options.models.text).text;
    }
    const TestedBuild build(find_build(request.build.folder, request.build.headers),
                            with_own_variables(options.worker), options.cache, true);
    Diagnosis diagnosis = diagnose(build, options.models.model, options.decode, prompts);
    diagnosis.evidence.resize(std::min(diagnosis.evidence.size(), kMostEvidence));
    diagnosis.evidence.insert(diagnosis.evidence.begin(), diagnosis.headline);
    const std::vector<std::string>& no_help = diagnosis.remedies.no_help;
    std::string text =
        under(diagnosis.culprit == Culprit::none ? "ok" : "fault", diagnosis.evidence) +
        under("output", diagnosis.outputs) + under("cured by", diagnosis.remedies.help) +
        under("not by", Texts(no_help.empty() ? 0 : 1, fmt::to_string(fmt::join(no_help, "; "))));
    if (request.build.folder.empty()) {
        diagnosis.notes.emplace_back(
            "this was quantgate's own build of llama.cpp; name yours with --build DIR");
    }
    text += diagnosis.culprit == Culprit::build
                ? under("note", diagnosis.notes) +
                      under("report", write_files(diagnosis, text, build, request))
                : under("note", diagnosis.notes);
    if (diagnosis.culprit == Culprit::file) {
        text +=
            under("help", {"hold its sha256 to the publisher's, and download or convert it again"});
    } else if (diagnosis.culprit == Culprit::none) {
        text += under("help", {"add the flags and the prompt (-f FILE) with which it goes wrong",
                               "a slighter loss shows only against the original: quantgate eval "
                               "--reference F16.gguf -m FILE -f TEXT"});
    }
    return {text,
            diagnosis.culprit == Culprit::none ? Printed::Status::sound : Printed::Status::faulty};
}

}  // namespace quantgate
