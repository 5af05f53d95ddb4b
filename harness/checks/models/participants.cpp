#include "harness/checks/models/participants.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

/// Whether a filter or an id has the model's name as a word, and not only a pattern that fits it.
bool is_asked_for(const ModelSpec& model, const SelectionOptions& selection) {
    const auto names_it = [&](const std::string& glob) {
        return std::ranges::count(split(replace_all(lower(glob), "*", "/"), '/'),
                                  lower(model.name)) > 0;
    };
    return model.imatrix_selects || std::ranges::any_of(selection.filters, names_it) ||
           std::ranges::any_of(selection.cases, names_it);
}

bool has_model(const Run* run, const std::string& name) {
    return run != nullptr && run->protocols.contains(CaseId(Family::models, name));
}

}  // namespace

std::vector<ModelSpec> participating_models(const std::vector<ModelSpec>& models,
                                            const SelectionOptions& selection, const Build& build,
                                            const Run* baseline, std::vector<CaseId>& predated) {
    const auto runs = [&](const ModelSpec& model) {
        return model.needs.empty() || build.mentions(model.needs);
    };
    std::vector<ModelSpec> chosen;
    for (const ModelSpec& model : models) {
        if (!runs(model)) {
            predated.emplace_back(Family::models, model.name);
        } else if (model.replaced_by.empty() || is_asked_for(model, selection) ||
                   !runs(*std::ranges::find(models, model.replaced_by, &ModelSpec::name)) ||
                   (has_model(baseline, model.name) && !has_model(baseline, model.replaced_by))) {
            chosen.push_back(model);
        }
    }
    return chosen;
}

}  // namespace quantgate
