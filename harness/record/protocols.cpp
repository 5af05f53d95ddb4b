#include "harness/record/protocols.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace quantgate {
namespace {

std::string value_of(const Fields& protocol, const std::string& field) {
    const auto found = protocol.find(field);
    return found == protocol.end() || found->second == kUnverified ? "" : found->second;
}

/// Of a long corpus, the protocol has "tokens to N".
bool is_of_tokens(const std::string& field) {
    return field.starts_with("tokens") || field == "bos" || field == "special_tokens";
}

/// The models that a run measured, each with its hash.
std::vector<std::string> models_of(const Run& run) {
    std::vector<std::string> models;
    for (const auto& [scope, protocol] : run.protocols) {
        if (scope.family() == Family::models) {
            models.push_back(fmt::format("{} ({})", scope, value_of(protocol, "model")));
        }
    }
    return models;
}

}  // namespace

std::vector<std::string> differences(const Fields& before, const Fields& after) {
    Fields all = before;
    all.insert(after.begin(), after.end());
    std::vector<std::string> found;
    // What a measured run had if it does not state the field.
    static const Fields usual = {{"byte_order", "little"}, {"chat_template", "none"},
                                 {"env", "unset"},         {"flags", "none"},
                                 {"overrides", "none"},    {"parse_special", "off"},
                                 {"scoring", "by chunks"}};
    const auto stated = [&](const Fields& protocol, const std::string& field) {
        return protocol.contains(field) ||
                       (field_of(protocol, "model") == kUnverified && field != "scoring")
                   ? value_of(protocol, field)
                   : field_of(usual, field);
    };
    for (const auto& [field, unused] : all) {
        const std::string old_value = stated(before, field);
        const std::string new_value = stated(after, field);
        // A field is left out where a fault, or an imported source, kept it from being known.
        if (old_value != new_value && !old_value.empty() && !new_value.empty()) {
            found.push_back(
                fmt::format("{} is {} in the baseline and {} here", field, old_value, new_value));
        }
    }
    return found;
}

bool tokenization_changed(const Fields& before, const Fields& after) {
    const auto same = [&](const char* field) {
        return value_of(before, field) == value_of(after, field);
    };
    const auto differs = [&](const char* field) {
        return !same(field) && !value_of(before, field).empty() && !value_of(after, field).empty();
    };
    return same("model") && same("corpus") && std::ranges::any_of(after, [&](const auto& field) {
               return is_of_tokens(field.first) && differs(field.first.c_str());
           });
}

std::string adopt_setting(Run& before, const Run& after) {
    const std::string build = field_of(before.provenance, "build");
    if (build.empty() || build != field_of(after.provenance, "build")) {
        return "";
    }
    const bool same_files = std::ranges::all_of(after.results, [&](const auto& entry) {
        const auto old = before.results.find(entry.first);
        return old == before.results.end() || old->second.tensors == entry.second.tensors;
    });
    std::set<std::string> recipe{"overrides"};
    for (const auto& [scope, protocol] : after.protocols) {
        for (const auto& [field, value] : protocol) {
            recipe.insert(field.starts_with("mix ") || field == "imatrix" ? field : "overrides");
        }
    }
    // Quantizing V switches flash attention on.
    for (const std::vector<std::string>& fields :
         {same_files ? std::vector<std::string>{"kv_types", "flash_attention"}
                     : std::vector<std::string>(),
          {"imatrix"},
          {recipe.begin(), recipe.end()}}) {
        Protocols adopted = before.protocols;
        std::string setting;
        bool alike = true;
        for (auto& [scope, protocol] : adopted) {
            const Fields& other =
                after.protocols.contains(scope) ? after.protocols.at(scope) : protocol;
            for (const std::string& field : fields) {
                if (field_of(protocol, field) != field_of(other, field)) {
                    setting = fields.back() == "overrides" ? kRecipe
                              : field != fields.front()
                                  ? setting
                                  : fmt::format("{} {:.16} in place of {:.16}", field,
                                                field_of(other, field), field_of(protocol, field));
                    protocol[field] = field_of(other, field);
                }
            }
            alike &= differences(protocol, other).empty();
        }
        if (alike && !setting.empty()) {
            before.protocols = adopted;
            return setting;
        }
    }
    return "";
}

void require_comparable(const Run& before, const Run& after) {
    std::vector<std::string> problems;
    std::set<Family> shared_families;
    for (const auto& [scope, protocol] : after.protocols) {
        const auto old = before.protocols.find(scope);
        if (old == before.protocols.end()) {
            continue;
        }
        shared_families.insert(scope.family());
        Fields comparable = protocol;
        if (tokenization_changed(old->second, protocol)) {
            std::erase_if(comparable, [](const auto& field) {
                return is_of_tokens(field.first) || field.first == "chunks";
            });
        }
        for (const std::string& difference : differences(old->second, comparable)) {
            problems.push_back(fmt::format("{}: {}", scope, difference));
        }
    }
    if (!shared_families.contains(Family::models) && !models_of(before).empty() &&
        !models_of(after).empty()) {
        problems.push_back(fmt::format("model is {} in the baseline and {} here",
                                       fmt::join(models_of(before), ", "),
                                       fmt::join(models_of(after), ", ")));
    }
    if (!problems.empty()) {
        throw Error(
            "unlike protocols, so the figures cannot be compared:\n  {}\nMeasure both sides alike: "
            "use 'quantgate compare', or make a baseline with 'quantgate run' and these options",
            fmt::join(problems, "\n  "));
    }
}

std::string why_no_overlap(const Run& before, const Run& after) {
    const auto in_before = [&](const CaseId& scope) { return before.protocols.contains(scope); };
    if (std::ranges::any_of(after.protocols, in_before,
                            [](const auto& entry) { return entry.first; })) {
        return "";
    }
    const Family family = CaseId(after.selection.group).family();
    if (family != Family::none && family != Family::models && needs_llama(family) &&
        std::ranges::any_of(after.selection.scopes, in_before)) {
        return kPredatesGroup;
    }
    // A search needs no baseline.
    return after.protocols.size() > after.protocols.count("search")
               ? "the baseline has none of the selected suites, so there is nothing to judge "
                 "against"
               : "";
}

}  // namespace quantgate
