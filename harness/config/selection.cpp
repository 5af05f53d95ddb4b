#include "harness/config/selection.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// The lower-case names that a word of --types selects. Where no preset has the word's name, as
/// with q4_K, it selects that type's S, M and L presets too.
std::vector<std::string> expand_type(const std::string& word,
                                     const std::vector<std::string>& names) {
    std::set<std::string> chosen;
    const bool is_preset = std::ranges::any_of(names, [&](const std::string& name) {
        return lower(name) == lower(word) && std::isupper(static_cast<unsigned char>(name[0])) != 0;
    });
    for (const std::string& name : names) {
        for (const char* suffix : {"", "_s", "_m", "_l"}) {
            if (lower(name) == lower(word) + suffix && (*suffix == 0 || !is_preset)) {
                chosen.insert(lower(name));
            }
        }
    }
    if (chosen.empty()) {
        throw Error("the build has no type or preset '{}'{}", word, suggestion(word, names));
    }
    return {chosen.begin(), chosen.end()};
}

}  // namespace

Selection select(const SelectionOptions& options, const std::vector<std::string>& names) {
    Selection selection{.filters = options.filters,
                        .group = options.group,
                        .shard = options.shard,
                        .shards = options.shards,
                        .cases = options.cases};
    for (const std::string& word : options.types) {
        std::ranges::copy(expand_type(word, names), std::back_inserter(selection.types));
    }
    // A timing brings along a case that shows its work to be right.
    for (const std::string& filter : speed_filters(options)) {
        std::vector<std::string> parts = split(filter, '/');
        parts.resize(3, "*");
        const auto bring = [&](bool wanted, const std::string& glob) {
            selection.filters.insert(selection.filters.end(), wanted ? 1 : 0, glob);
        };
        bring(matches_glob(parts[2], "quantize"), "quantizers/" + parts[1] + "/bulk/*");
        bring(matches_glob(parts[2], "matvec") || matches_glob(parts[2], "matmul"),
              "kernels/" + parts[1] + "/matmul/exact");
        bring(true, "models/" + parts[1] + "/" + parts[2]);
    }
    return selection;
}

std::vector<std::string> speed_filters(const SelectionOptions& options) {
    std::vector<std::string> filters = options.filters;
    std::erase_if(filters,
                  [](const std::string& glob) { return !lower(glob).starts_with("speed/"); });
    return filters;
}

void select_mixes(const std::vector<Mix>& mixes, Selection& selection) {
    const auto selected = [&](const std::string& name) {
        return std::ranges::count(selection.types, lower(name)) > 0;
    };
    for (const Mix& mix : mixes) {
        if (!selected(mix.name) &&
            (selected(mix.preset) || selected(mix.output) || selected(mix.embedding) ||
             std::ranges::any_of(mix.tensors,
                                 [&](const auto& rule) { return selected(rule.second); }))) {
            selection.types.push_back(lower(mix.name));
        }
    }
}

void require_each_selects(const SelectionOptions& options, const std::vector<std::string>& names,
                          const Fields& cases) {
    const std::vector<std::string> types = select(options, names).types;
    std::vector<std::string> ids;
    std::set<std::string> selected_types;
    for (const auto& [id, type] : cases) {
        if (types.empty() || std::ranges::count(types, lower(type)) > 0) {
            ids.push_back(id);
        }
        selected_types.insert(matches_any(options.filters, id) ? lower(type) : "");
    }
    require_each_matches(options.filters, ids);
    for (const std::string& word : options.types) {
        if (std::ranges::none_of(expand_type(word, names), [&](const std::string& type) {
                return selected_types.contains(type);
            })) {
            throw Error("no case matches --types {} in this suite{}", shell_word(word),
                        options.filters.empty() ? "" : " and these filters");
        }
    }
}

}  // namespace quantgate
