#include "harness/config/suite.h"

#include <algorithm>
#include <set>
#include <span>

#include "harness/config/section.h"
#include "harness/store/upgrade.h"

namespace quantgate {
namespace {

constexpr int kSuiteFormat = 1;
constexpr int kMaxNesting = 8;

void read_margin_values(Section& section, Margins& out) {
    for (const MarginRule& rule : kMarginRules) {
        if (double value = 0; rule.of_models && section.number(rule.name, value, 0.0, 100.0)) {
            out[rule.margin] = value;
        }
    }
}

void read_margins(Section& parent, MarginOverrides& margins) {
    const toml::node* node = parent.take("margins");
    if (node == nullptr) {
        return;
    }
    Section section = parent.inner(*node);
    read_margin_values(section, margins.all);
    for (const auto& [type, child] : section.unread()) {
        if (child->is_table()) {
            Section inner = section.inner(*section.take(type));
            read_margin_values(inner, margins.by_type[type]);
            inner.finish();
        }
    }
    section.finish();
}

bool is_plain_name(const std::string& name) {
    return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
    });
}

Mix read_mix_spec(const Section& parent, const toml::node& node) {
    Section section = parent.inner(node);
    Mix mix{.name = section.text("name"),
            .preset = section.text("preset"),
            .output = section.text("output"),
            .embedding = section.text("embedding")};
    section.flag("pure", mix.pure);
    for (const std::string& rule : section.texts("tensors")) {
        const size_t equals = rule.rfind('=');
        if (equals == std::string::npos || equals == 0 || rule.size() > 1000) {
            throw section.fail(
                node, fmt::format("'{:.60}' is not PATTERN=TYPE, of up to 1000 letters", rule));
        }
        mix.tensors.emplace_back(trim(rule.substr(0, equals)), trim(rule.substr(equals + 1)));
    }
    section.finish();
    if (!is_plain_name(mix.name) || mix.preset.empty()) {
        throw section.fail(
            node, "a mix needs a 'preset', and a 'name' of letters, digits, '.', '-' and '_'");
    }
    if (mix.pure && !mix.tensors.empty()) {
        throw section.fail(node,
                           "llama.cpp ignores 'tensors' in a pure mix; give only one of the two");
    }
    return mix;
}

ModelSpec read_model_spec(const Section& parent, const toml::node& node) {
    Section section = parent.inner(node);
    ModelSpec model{.name = section.text("name"),
                    .file = section.resolve(section.text("file")),
                    .needs = section.text("needs"),
                    .replaced_by = section.text("replaced_by"),
                    .imatrix = section.resolve(section.text("imatrix"))};
    for (const std::string& path : section.texts("corpus")) {
        model.corpus.files.push_back(section.resolve(path));
    }
    section.number("ctx", model.corpus.context, 4, 1 << 20);
    section.number("chunks", model.corpus.chunks, 1, 1 << 20);
    section.number("max_chunks", model.corpus.max_chunks, 1, 1 << 20);
    const auto read_names = [&](const char* key, auto& names) {
        if (section.unread().contains(key)) {
            std::vector<std::string> words = section.texts(key);
            std::ranges::transform(words, words.begin(), lower);
            names = words;
        }
        section.take(key);
    };
    read_names("presets", model.cases.presets);
    read_names("static_presets", model.cases.statics);
    read_names("paths", model.cases.paths);
    read_names("kv_types", model.cases.kv_types);
    read_names("task_presets", model.cases.benchmarked);
    for (const std::string benchmark : {"hellaswag", "winogrande"}) {
        model.benchmarks[benchmark].file = section.resolve(section.text(benchmark));
        section.number(benchmark + "_tasks", model.benchmarks[benchmark].tasks, 1, 1 << 20);
    }
    read_margins(section, model.margins);
    section.finish();
    if (model.file.empty() || !is_plain_name(model.name)) {
        throw section.fail(
            node, "a model needs a 'file', and a 'name' of letters, digits, '.', '-' and '_'");
    }
    return model;
}

/// A bare name is a shipped suite's, even if the folder has a file of that name.
fs::path locate(const std::string& name, const fs::path& folder) {
    const std::vector<std::string> shipped = shipped_suites();
    if (std::ranges::count(shipped, lower(name)) > 0) {
        return resource_folder() / "suites" / (lower(name) + ".toml");
    }
    if (!fs::exists(folder / name)) {
        throw Error("'{}' is neither a file nor one of the suites {}{}", name,
                    fmt::join(shipped, ", "), suggestion(name, shipped));
    }
    return folder / name;
}

/// toml++ 3.3 has undefined behaviour if it meets a letter such as é where it looks for white
/// space. A first pass, with those letters masked, shows that they stand only in strings and
/// comments. There it looks for white space only after a backslash that ends a line.
toml::table parse_toml(const fs::path& file) {
    const std::string text(without_bom(read_file(file, kMiB)));
    const auto is_ascii = [](unsigned char c) { return c < 128; };
    std::string masked = text;
    std::ranges::replace_if(
        masked, [&](char c) { return !is_ascii(c); }, '?');
    try {
        std::ignore = toml::parse(masked);
        for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) {
            const size_t next = text.find_first_not_of(" \t\r\n", at + 1);
            if (next != std::string::npos && !is_ascii(text[next]) &&
                std::count(&text[at], &text[next], '\n') > 0) {
                throw Error("{}:{}: join this line to the next, which starts outside ASCII",
                            file.string(), 1 + std::count(text.data(), &text[at], '\n'));
            }
        }
        return toml::parse(text);
    } catch (const toml::parse_error& error) {
        throw Error("{}:{}: {}", file.string(), error.source().begin.line, error.description());
    }
}

void read_family(Family family, Section section, Suite& suite) {
    suite.families.insert(family);
    if (family == Family::architectures) {
        std::vector<std::string> names = section.texts("names");
        names.resize(std::max<size_t>(names.size(), 1), "all");
        std::ranges::transform(names, std::back_inserter(suite.architectures), lower);
    } else if (family == Family::tools) {
        bool only_changed = false;
        section.flag("only_changed", only_changed);
        suite.tools = only_changed ? suite.tools : kAllTools;
    } else if (family == Family::search) {
        suite.search = {};
        section.number("seconds", suite.search.seconds, 0.0, 1e6);
        section.number("seed", suite.search.seed, int64_t{0}, int64_t{1} << 32);
    }
    section.finish();
}

void read_suite(const fs::path& file, Suite& suite, std::set<fs::path>& seen, int depth) {
    if (depth > kMaxNesting) {
        throw Error("{}: suites may include each other only {} deep", file.string(), kMaxNesting);
    }
    if (!seen.insert(fs::canonical(file)).second) {
        return;
    }
    const toml::table table = parse_toml(file);
    Section section(table, file);
    int format = kSuiteFormat;
    section.number("format", format, 1, kSuiteFormat);
    for (const std::string& name : section.texts("include")) {
        read_suite(locate(name, file.parent_path()), suite, seen, depth + 1);
    }
    for (const FamilyEntry& entry :
         std::span(kFamilies).first(static_cast<size_t>(Family::models))) {
        if (const toml::node* node = section.take(entry.name)) {
            read_family(entry.family, section.inner(*node), suite);
        }
    }
    for (const toml::node* node : section.list("models")) {
        ModelSpec model = read_model_spec(section, *node);
        if (std::ranges::count(suite.models, model.name, &ModelSpec::name) > 0) {
            throw section.fail(*node,
                               fmt::format("there is already a model named '{}'", model.name));
        }
        suite.models.push_back(std::move(model));
    }
    for (const toml::node* node : section.list("mixes")) {
        suite.mixes.push_back(read_mix_spec(section, *node));
    }
    for (const char* key : kRetiredSuiteKeys) {
        section.take(key);
    }
    read_margins(section, suite.margins);
    section.finish();
}

}  // namespace

void MarginOverrides::apply(const std::string& type, Margins& margins) const {
    const auto own = by_type.find(lower(type));
    for (const Margins& layer : {all, own == by_type.end() ? Margins() : own->second}) {
        for (const auto& [margin, value] : layer) {
            margins[margin] = value;
        }
    }
}

std::vector<std::string> shipped_suites() {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(resource_folder() / "suites")) {
        names.insert(entry.path().stem().string());
    }
    return {names.begin(), names.end()};
}

Suite load_suite(const std::string& name_or_path) {
    Suite suite{.name = fs::path(name_or_path).stem().string()};
    std::set<fs::path> seen;
    read_suite(locate(name_or_path, ""), suite, seen, 0);
    for (const ModelSpec& model : suite.models) {
        const auto other = std::ranges::find(suite.models, model.replaced_by, &ModelSpec::name);
        if (!model.replaced_by.empty() &&
            (other == suite.models.end() || !other->replaced_by.empty())) {
            throw Error("{}: the model '{}' is replaced by '{}', which must be in the suite and "
                        "not be replaced itself",
                        name_or_path, model.name, model.replaced_by);
        }
    }
    return suite;
}

}  // namespace quantgate
