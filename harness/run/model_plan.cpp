#include "harness/run/model_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "harness/run/path_cases.h"
#include "harness/run/quiz_cases.h"

namespace quantgate {
namespace {

void check_names(const Subject& subject, const Offer& offer) {
    const ModelSpec& spec = subject.spec;
    std::vector<std::string> names = offer.names();
    names.insert(names.end(), {"all", kReference});
    for (const Mix& mix : subject.mixes) {
        if (std::ranges::count(names, lower(mix.name), lower) > 0) {
            throw Error("the name '{}' of a mix is taken", mix.name);
        }
        names.push_back(mix.name);
        std::ignore = offer.preset(mix.preset);
        for (const std::string& type : {mix.output, mix.embedding}) {
            std::ignore = offer.type(type.empty() ? "f32" : type);
        }
        for (const auto& [pattern, type] : mix.tensors) {
            std::ignore = offer.type(type);
        }
    }
    std::vector<std::string> used;
    for (const auto& list : {spec.presets, spec.paths, spec.kv_types, spec.quizzed}) {
        used.insert(used.end(), list.begin(), list.end());
    }
    for (const Margins* margins : {&spec.margins, &subject.suite_margins}) {
        for (const auto& [name, unused] : margins->by_type) {
            used.push_back(name.substr(name.starts_with("kv-") ? 3 : 0));
        }
    }
    for (const std::string& name : used) {
        if (std::ranges::count(names, name, lower) == 0) {
            throw Error("the suite names '{}', which is no type or preset of this build{}", name,
                        suggestion(name, names));
        }
    }
}

bool listed(const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::count(names, lower(name)) + std::ranges::count(names, "all") > 0;
}

/// Uploads, or else the presets that the suite wants and its mixes.
std::vector<std::string> files_of(const Subject& subject, const Offer& offer) {
    std::vector<std::string> names;
    for (const auto& [name, upload] : subject.uploads) {
        names.push_back(name);
    }
    for (const auto& [preset, id] : offer.presets) {
        if (subject.uploads.empty() && listed(subject.spec.presets, preset)) {
            names.push_back(preset);
        }
    }
    std::ranges::transform(subject.mixes, std::back_inserter(names), &Mix::name);
    return names;
}

}  // namespace

std::vector<Case> plan_model(const Subject& subject, const Rig& rig) {
    const Offer& offer = rig.offer;
    check_names(subject, offer);
    std::vector<Case> cases;
    const auto add_quizzes = [&](const std::string& name) {
        for (const auto& [quiz, questions] : subject.quizzes) {
            cases.push_back(quiz_case(subject, offer, name, quiz));
        }
    };
    if (subject.uploads.empty()) {
        cases = {preset_case(subject, rig, kReference), tokenizer_case(subject)};
    }
    if (subject.reference == Reference::independent || subject.reference == Reference::build) {
        add_quizzes(kReference);
    }
    const bool scored =
        subject.uploads.empty() || !subject.spec.corpus.empty() || !subject.kld_base.empty();
    for (const std::string& name : files_of(subject, offer)) {
        if (scored) {
            cases.push_back(preset_case(subject, rig, name));
        }
        if (listed(subject.spec.paths, name)) {
            cases.push_back(paths_case(subject, offer, name));
            cases.push_back(generation_case(subject, offer, name));
        }
        if (listed(subject.spec.quizzed, name)) {
            add_quizzes(name);
        }
    }
    for (const Type& type : offer.types) {
        if (std::ranges::count(subject.spec.kv_types, lower(type.name())) > 0) {
            cases.push_back(kv_case(subject, rig, type));
        }
    }
    return cases;
}

}  // namespace quantgate
