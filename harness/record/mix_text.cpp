#include "harness/record/mix_text.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// More than any model has.
constexpr long kMostLayers = 4096;

std::set<int> read_ranges(std::span<const std::string> ranges) {
    std::set<int> layers;
    for (const std::string& range : ranges) {
        const long last = std::strtol(&range[range.find('-') + 1], nullptr, 10);
        for (long layer = std::max(0L, std::strtol(range.c_str(), nullptr, 10));
             layer <= std::min(last, kMostLayers); ++layer) {
            layers.insert(static_cast<int>(layer));
        }
    }
    return layers;
}

/// The clause overrules what the mix says of the same layers.
void apply_clause(const std::string& clause, TypeMix& mix) {
    const std::vector<std::string> words = split(clause, ' ');
    if (words.size() < 2 || clause == "nothing written") {
        mix = {{"", {{clause, {}}}}};
        return;
    }
    auto& types = mix[words[0]];
    const std::set<int> layers =
        read_ranges(std::span(words).subspan(std::min<size_t>(3, words.size())));
    for (auto& [type, own] : types) {
        std::erase_if(own, [&](int layer) { return layers.empty() || layers.contains(layer); });
    }
    std::erase_if(types, [](const auto& entry) { return entry.second.empty(); });
    types[words[1]].insert(layers.begin(), layers.end());
}

}  // namespace

void MixText::add(const MixWay& way, const TypeMix& mix) {
    for (const auto& [name, types] : mix) {
        for (const auto& [type, layers] : types) {
            add(way, fmt::format("{} {}{}", name, type,
                                 types.size() > 1 ? " in " + layer_ranges(layers) : ""));
        }
    }
}

void MixText::add(const MixWay& way, const std::string& clause) {
    if (*way.words == 0 ? first_.insert(clause).second : !first_.contains(clause)) {
        text_ += fmt::format("{}{}{}", text_.empty() ? "" : "; ", way.words, clause);
    }
}

TypeMix read_mix(const std::string& text, const MixWay& way) {
    TypeMix mix;
    for (const std::string& clause : split(text, ';')) {
        if (!clause.starts_with("with ")) {
            apply_clause(clause, mix);
        } else if (*way.words != 0 && clause.starts_with(way.words)) {
            apply_clause(clause.substr(std::string_view(way.words).size()), mix);
        }
    }
    return mix;
}

std::string layer_ranges(const std::set<int>& numbers) {
    return fmt::to_string(fmt::join(ranges_of(numbers), " "));
}

}  // namespace quantgate
