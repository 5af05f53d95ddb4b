#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/judge/judge.h"
#include "harness/record/file_mix.h"

namespace quantgate {
namespace {

using LayersByType = TypeMix::mapped_type;

/// "ffn_down in layers 0-5, q6_K to q4_K" for each pair of types that a tensor went between.
void add_moves(const std::string& name, const LayersByType& before, const LayersByType& after,
               bool with_layers, std::vector<std::string>& moves) {
    for (const auto& [from, old_layers] : before) {
        for (const auto& [to, new_layers] : after) {
            std::set<int> both = old_layers.empty() ? new_layers : old_layers;
            std::erase_if(both, [&layers = new_layers](int layer) {
                return !layers.empty() && !layers.contains(layer);
            });
            if (from == to || (both.empty() && !(old_layers.empty() && new_layers.empty()))) {
                continue;
            }
            const std::string where =
                both.empty() || !with_layers
                    ? ""
                    : fmt::format(" in layer{} {}", both.size() > 1 ? "s" : "", layer_ranges(both));
            moves.push_back(fmt::format("{}{}, {} to {}", name, where, from, to));
        }
    }
}

std::vector<std::string> moves_between(const TypeMix& before, const TypeMix& after,
                                       bool with_layers) {
    const auto in_short = [](const TypeMix& mix) {
        return mix.contains("") ? mix.at("").begin()->first : "a file";
    };
    if (in_short(before) != in_short(after)) {
        return {fmt::format("{} in place of {}", in_short(after), in_short(before))};
    }
    std::vector<std::string> moves;
    TypeMix all = before;
    all.insert(after.begin(), after.end());
    for (const auto& [name, unused] : all) {
        // F32 vectors are not listed.
        const LayersByType unlisted{{"f32", {}}};
        add_moves(name, before.contains(name) ? before.at(name) : unlisted,
                  after.contains(name) ? after.at(name) : unlisted, with_layers, moves);
    }
    return moves;
}

}  // namespace

std::vector<std::string> retyped_tensors(const Result& before, const Result& after) {
    std::set<std::string> moves;
    for (const MixWay& way : kMixWays) {
        for (const std::string& move :
             moves_between(before.mix.of(way), after.mix.of(way), false)) {
            moves.insert(replace_all(move, ",", " from"));
        }
    }
    return {moves.begin(), moves.end()};
}

Judgement judge_file(const Result& before, const Result& after) {
    const auto same = [&](const char* hash) {
        return field_of(before.hashes, hash) == field_of(after.hashes, hash);
    };
    if (same("types")) {
        return {Outcome::changed,
                same("output") ? "only the build's log differs" : "other bytes, in the same types"};
    }
    Judgement judgement{Outcome::regressed,
                        after.id.subject() == kOptions
                            ? fmt::format("{} with {}:", after.type, after.id.name())
                            : fmt::format("{} of {}:", after.type, after.id.subject())};
    std::set<std::string> told;
    for (const MixWay& way : kMixWays) {
        std::vector<std::string> moves = moves_between(before.mix.of(way), after.mix.of(way), true);
        const bool first = told.empty();
        std::erase_if(moves, [&](const std::string& move) { return !told.insert(move).second; });
        if (moves.empty() || (way.overridden && !first)) {
            continue;
        }
        const size_t shown = std::min<size_t>(moves.size(), 4);
        judgement.detail +=
            fmt::format("{} {}{}{}", first ? "" : ";", way.words,
                        fmt::join(std::span(moves).first(shown), "; "),
                        shown < moves.size() ? fmt::format("; {} more", moves.size() - shown) : "");
        if (const Figure old = before.as<FileSizes>().*way.size,
            now = after.as<FileSizes>().*way.size;
            old && now) {
            const double mib = (*now - *old) * 0x1p-20;
            judgement.detail += fmt::format(", {:+.{}f} MiB", mib, std::abs(mib) < 10 ? 2 : 0);
        }
    }
    return judgement;
}

}  // namespace quantgate
