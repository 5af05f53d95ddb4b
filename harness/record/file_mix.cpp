#include "harness/record/file_mix.h"

#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// More than any model has.
constexpr long kMostLayers = 4096;

std::vector<int> read_ranges(std::span<const std::string> ranges) {
    std::set<int> layers;
    for (const std::string& range : ranges) {
        const long last = std::strtol(&range[range.find('-') + 1], nullptr, 10);
        for (long layer = std::max(0L, std::strtol(range.c_str(), nullptr, 10));
             layer <= std::min(last, kMostLayers); ++layer) {
            layers.insert(static_cast<int>(layer));
        }
    }
    return {layers.begin(), layers.end()};
}

size_t index_of(const MixWay& way) {
    return &way - kMixWays.data();
}

}  // namespace

void FileMix::add(const MixWay& way, const TypeMix& mix) {
    for (const auto& [name, types] : mix) {
        for (const auto& [type, layers] : types) {
            MixClause clause{0, name, type};
            clause.layers.assign(layers.begin(), types.size() > 1 ? layers.end() : layers.begin());
            if (std::ranges::count(clauses, clause) == 0) {
                clauses.emplace_back(clause).way = index_of(way);
            }
        }
    }
}

TypeMix FileMix::of(const MixWay& way) const {
    TypeMix mix;
    for (const MixClause& clause : clauses) {
        if (clause.way != 0 && clause.way != index_of(way)) {
            continue;
        }
        if (clause.tensor.empty()) {
            mix = no_file(clause.type);
            continue;
        }
        // A clause overrules what the mix says of the same layers.
        auto& types = mix[clause.tensor];
        for (auto& [type, own] : types) {
            std::erase_if(own, [&](int layer) {
                return clause.layers.empty() || std::ranges::binary_search(clause.layers, layer);
            });
        }
        std::erase_if(types, [](const auto& entry) { return entry.second.empty(); });
        types[clause.type].insert(clause.layers.begin(), clause.layers.end());
    }
    return mix;
}

std::string FileMix::text() const {
    std::vector<std::string> parts;
    for (const auto& [way, tensor, type, layers] : clauses) {
        parts.push_back(fmt::format("{}{}{}{}{}{}", kMixWays.at(way).words, tensor,
                                    tensor.empty() ? "" : " ", type, layers.empty() ? "" : " in ",
                                    layer_ranges({layers.begin(), layers.end()})));
    }
    return fmt::to_string(fmt::join(parts, "; "));
}

FileMix read_mix(const std::string& text) {
    FileMix mix;
    for (std::string clause : split(text, ';')) {
        size_t way = kMixWays.size() - 1;
        while (!clause.starts_with(kMixWays.at(way).words)) {
            --way;
        }
        clause.erase(0, std::string_view(kMixWays.at(way).words).size());
        const std::vector<std::string> words = split(clause, ' ');
        mix.clauses.push_back(words.size() < 2 || clause == kNothingWritten
                                  ? MixClause{way, "", clause}
                                  : MixClause{way, words[0], words[1],
                                              read_ranges(std::span(words).subspan(
                                                  std::min<size_t>(3, words.size())))});
    }
    return mix;
}

std::string layer_ranges(const std::set<int>& numbers) {
    return fmt::to_string(fmt::join(ranges_of(numbers), " "));
}

}  // namespace quantgate
