#include "harness/config/catalog.h"

#include "harness/config/section.h"

namespace quantgate {
namespace {

/// Whole numbers are unsigned and of 32 bits, unless the key ends in ".i32" or ".u64".
void add_keys(const toml::table& table, const std::string& prefix, Hyperparameters& keys) {
    for (const auto& [word, node] : table) {
        const bool is_kind = word == "i32" || word == "u64";
        const std::string key = is_kind || prefix.empty()
                                    ? prefix + std::string(is_kind ? "" : word.str())
                                    : fmt::format("{}.{}", prefix, word.str());
        if (node.is_table()) {
            add_keys(*node.as_table(), key, keys);
            continue;
        }
        if (node.is_string()) {
            keys[key] = node.value_or(std::string());
            continue;
        }
        GgufNumbers& value =
            keys[key].emplace<GgufNumbers>(GgufNumbers{.is_array = node.is_array()});
        const auto add = [&, &word = word](const toml::node& item) {
            value.kind = item.is_boolean()          ? ValueKind::boolean
                         : item.is_floating_point() ? ValueKind::f32
                         : word == "i32"            ? ValueKind::i32
                         : word == "u64"            ? ValueKind::u64
                                                    : ValueKind::u32;
            value.numbers.push_back(item.is_boolean() ? item.value_or(0) : item.value_or(0.0));
        };
        if (node.is_array()) {
            std::ranges::for_each(*node.as_array(), add);
        } else {
            add(node);
        }
    }
}

void add_keys(Section& section, Hyperparameters& keys) {
    if (const toml::node* node = section.take("keys"); node != nullptr && node->is_table()) {
        add_keys(*node->as_table(), "", keys);
    }
}

std::vector<std::string> words_of(const std::string& text) {
    return split(replace_all(text, "\n", " "), ' ');
}

/// From "0-3 6"; a range may end in "/STEP".
std::vector<int> layers_of(const std::string& text) {
    std::vector<int> layers;
    for (const std::string& range : split(text, ' ')) {
        const std::vector<std::string> ends = split(replace_all(range, "/", "-"), '-');
        const int last = std::stoi(ends.at(ends.size() > 1 ? 1 : 0));
        for (int layer = std::stoi(ends[0]); layer <= last;
             layer += ends.size() > 2 ? std::max(1, std::stoi(ends[2])) : 1) {
            layers.push_back(layer);
        }
    }
    return layers;
}

/// From "attn_q 2048x4096", which a type may follow.
TensorGroup tensor_group(const std::string& text, const std::vector<int>& layers) {
    const std::vector<std::string> words = words_of(text);
    const std::string& name = words.at(0);
    const bool whole =
        name.ends_with(".bias") || name.ends_with(".scale") || name == "ssm_a" || name == "ssm_d";
    TensorGroup group{layers, whole ? name : name + ".weight"};
    for (const std::string& size : split(words.at(1), 'x')) {
        group.shape.push_back(std::stoll(size));
    }
    group.type = words.size() > 2 ? words[2] : whole || group.shape.size() == 1 ? "f32" : "bf16";
    return group;
}

/// Each table of the file, by name.
template <typename Read> void read_tables(const char* name, Read read) {
    const fs::path file = resource_folder() / "model/catalog" / name;
    for (const auto& [key, node] : toml::parse(read_file(file), file.string())) {
        Section section(node, file);
        read(std::string(key.str()), section);
        section.finish();
    }
}

/// A table of variants.toml.
struct Variation {
    std::vector<std::string> variants;
    std::vector<std::string> without;
    std::string needed_key;
    std::vector<std::string> only;
    std::vector<std::string> except;
    Hyperparameters keys;
    double noise = 1;

    void apply_to(TinyModels& models) const {
        for (auto& [architecture, model] : models) {
            if (std::ranges::count(except, architecture) == 0 &&
                (only.empty() || std::ranges::count(only, architecture) > 0) &&
                (needed_key.empty() || model.keys.contains(needed_key))) {
                std::ranges::for_each(
                    keys, [&own = model.keys](const auto& key) { own[key.first] = key.second; });
                std::ranges::copy(without, std::back_inserter(model.without));
                model.noise *= noise;
            }
        }
    }
};

TinyModels unvaried_models() {
    TinyModels own;
    std::map<std::string, std::vector<std::string>> likes;
    read_tables("tiny-models.toml", [&](const std::string& name, Section& section) {
        TinyModel tiny_model{.without = section.texts("without"),
                             .unchecked = section.text("unchecked")};
        add_keys(section, tiny_model.keys);
        section.flag("causal", tiny_model.causal);
        section.flag("embeddings", tiny_model.embeddings);
        section.flag("encoder", tiny_model.encoder);
        section.number("noise", tiny_model.noise, 1.0, 100.0);
        own[name] = tiny_model;
        const std::string members = section.text("for");
        for (const std::string& member : words_of(members.empty() ? name : members)) {
            likes[member].push_back(name);
        }
    });
    TinyModels all;
    for (auto& [architecture, tables] : likes) {
        // Its own table overrules its families', and those the common one.
        std::stable_partition(
            tables.begin(), tables.end(),
            [&name = architecture](const std::string& table) { return table == name; });
        tables.emplace_back("common");
        TinyModel& merged = all[architecture == "common" ? "" : architecture];
        for (const std::string& table : tables) {
            const TinyModel& part = own.at(table);
            merged.keys.insert(part.keys.begin(), part.keys.end());
            std::ranges::copy(part.without, std::back_inserter(merged.without));
            merged.causal &= part.causal;
            merged.embeddings |= part.embeddings;
            merged.noise *= part.noise;
            merged.encoder |= part.encoder;
            merged.unchecked = merged.unchecked.empty() ? part.unchecked : merged.unchecked;
        }
    }
    return all;
}

std::map<std::string, TinyModels> read_variants() {
    TinyModels unvaried = unvaried_models();
    std::vector<Variation> variations;
    read_tables("variants.toml", [&](const std::string& /*name*/, Section& section) {
        Variation& one = variations.emplace_back(
            Variation{section.texts("in"), section.texts("without"), section.text("if"),
                      words_of(section.text("for")), words_of(section.text("except"))});
        add_keys(section, one.keys);
        section.number("noise", one.noise, 1.0, 100.0);
        for (const auto& names : {one.only, one.except}) {
            std::ranges::for_each(
                names, [&](const auto& name) { unvaried.emplace(name, unvaried.at("")); });
        }
    });
    std::map<std::string, TinyModels> variants{{"", unvaried}};
    for (const Variation& one : variations) {
        for (const std::string& variant : one.variants) {
            one.apply_to(variants.try_emplace(variant, unvaried).first->second);
        }
    }
    return variants;
}

}  // namespace

std::vector<RealModel> real_models() {
    std::vector<RealModel> models;
    read_tables("real.toml", [&](const std::string& name, Section& section) {
        RealModel& model = models.emplace_back(RealModel{name, section.text("architecture")});
        add_keys(section, model.keys);
        for (const auto& [key, unused] : section.unread()) {
            for (const std::string& tensor : split(section.text(key), ',')) {
                model.tensors.push_back(tensor_group(tensor, layers_of(key == "once" ? "" : key)));
            }
        }
    });
    return models;
}

const std::map<std::string, TinyModels>& tiny_models() {
    static const auto variants = read_variants();
    return variants;
}

std::vector<std::string> checkpoints() {
    const toml::table file =
        toml::parse(read_file(resource_folder() / "model/catalog/checkpoints.toml"));
    std::vector<std::string> names;
    for (const auto& [name, entry] : *file["checkpoints"].as_table()) {
        names.emplace_back(name.str());
        for (const auto& [twin, usual] : {std::pair{"odd", true}, {"old", false}}) {
            if (entry.at_path(twin).value_or(usual)) {
                names.push_back(fmt::format("{}-{}", name.str(), twin));
            }
        }
    }
    return names;
}

std::map<std::pair<std::string, std::string>, std::string> operation_calls(
    const std::string& file) {
    std::map<std::pair<std::string, std::string>, std::string> calls;
    for (const auto& [name, entry] :
         toml::parse(read_file(resource_folder() / "model/catalog" / file))) {
        for (const auto& [variant, text] :
             entry.is_table() ? *entry.as_table() : toml::table{{"plain", entry}}) {
            calls[{std::string(name), std::string(variant)}] = text.value_or(std::string());
        }
    }
    return calls;
}

std::map<std::string, GgufValue> metadata_for(const std::string& architecture,
                                              const Hyperparameters& keys) {
    std::map<std::string, GgufValue> metadata = {{"general.architecture", architecture},
                                                 {"tokenizer.ggml.model", "none"}};
    for (const auto& [key, value] : keys) {
        const bool general = key.starts_with("xielu.") || key.starts_with("tokenizer.");
        metadata[general ? key : fmt::format("{}.{}", architecture, key)] = value;
    }
    return metadata;
}

}  // namespace quantgate
