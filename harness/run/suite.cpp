#include "harness/run/suite.h"

#include <algorithm>
#include <set>

#include <toml++/toml.h>

#include "base/error.h"
#include "base/text.h"
#include "harness/build/folders.h"

namespace quantgate {
namespace {

constexpr int kFormat = 1;
constexpr int kMaxNesting = 8;

/// A TOML table whose keys, in any letter case, must all be asked for by the time of `finish`.
class Section {
  public:
    Section(const toml::node& node, fs::path file) : file_(std::move(file)) {
        if (!node.is_table()) {
            throw fail(node, "expected a table");
        }
        for (const auto& [key, value] : *node.as_table()) {
            if (!unread_.emplace(lower(key.str()), &value).second) {
                throw fail(value, fmt::format("'{}' is given twice", key.str()));
            }
        }
    }

    const toml::node* take(const std::string& key) {
        known_.push_back(key);
        const auto entry = unread_.extract(key);
        return entry ? entry.mapped() : nullptr;
    }

    template <typename T> bool number(const std::string& key, T& out, T least, T most) {
        const toml::node* node = take(key);
        if (node != nullptr) {
            const auto value = node->is_number() ? node->value<T>() : std::nullopt;
            if (!value || !(*value >= least && *value <= most)) {
                throw fail(*node,
                           fmt::format("'{}' must be a number from {} to {}", key, least, most));
            }
            out = *value;
        }
        return node != nullptr;
    }

    /// A single value counts as a list of one.
    std::vector<const toml::node*> list(const std::string& key) {
        std::vector<const toml::node*> items;
        if (const toml::node* node = take(key); node != nullptr && node->is_array()) {
            std::ranges::transform(*node->as_array(), std::back_inserter(items),
                                   [](const toml::node& n) { return &n; });
        } else if (node != nullptr) {
            items.push_back(node);
        }
        return items;
    }

    std::vector<std::string> texts(const std::string& key) {
        std::vector<std::string> items;
        for (const toml::node* node : list(key)) {
            items.push_back(as_text(*node, key));
        }
        return items;
    }

    std::string text(const std::string& key) {
        const toml::node* node = take(key);
        return node == nullptr ? "" : as_text(*node, key);
    }

    /// Relative paths start at the suite's folder.
    [[nodiscard]] fs::path resolve(const std::string& path) const {
        return path.empty() ? fs::path() : (file_.parent_path() / path).lexically_normal();
    }

    [[nodiscard]] Section inner(const toml::node& node) const { return {node, file_}; }
    [[nodiscard]] std::map<std::string, const toml::node*> unread() const { return unread_; }

    void finish() const {
        if (!unread_.empty()) {
            const auto& [key, node] = *unread_.begin();
            throw fail(*node, fmt::format("unknown key '{}'{}", key, suggestion(key, known_)));
        }
    }

    [[nodiscard]] Error fail(const toml::node& node, const std::string& what) const {
        return Error("{}:{}: {}", file_.string(), node.source().begin.line, what);
    }

  private:
    [[nodiscard]] std::string as_text(const toml::node& node, const std::string& key) const {
        if (!node.is_string()) {
            throw fail(node, fmt::format("'{}' takes text in quotes", key));
        }
        return node.as_string()->get();
    }

    fs::path file_;
    std::map<std::string, const toml::node*> unread_;
    std::vector<std::string> known_;
};

void read_margin_values(Section& section, Metrics& out) {
    for (const auto& [name, unused] : default_margins()) {
        if (double value = 0; section.number(name.substr(name.find('_') + 1), value, 0.0, 100.0)) {
            out[name] = value;
        }
    }
}

void read_margins(Section& parent, Margins& margins) {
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

ModelSpec read_model(const Section& parent, const toml::node& node) {
    Section section = parent.inner(node);
    ModelSpec model{.name = section.text("name"),
                    .file = section.resolve(section.text("file")),
                    .imatrix = section.resolve(section.text("imatrix"))};
    for (const std::string& path : section.texts("corpus")) {
        model.corpus.push_back(section.resolve(path));
    }
    section.number("ctx", model.context, 4, 1 << 20);
    section.number("chunks", model.chunks, 1, 1 << 20);
    section.number("max_chunks", model.max_chunks, 1, 1 << 20);
    for (auto [key, names] : {std::pair{"paths", &model.paths}, {"kv_types", &model.kv_types}}) {
        if (section.unread().contains(key)) {
            *names = section.texts(key);
            std::ranges::transform(*names, names->begin(), lower);
        }
        section.take(key);
    }
    read_margins(section, model.margins);
    section.finish();
    const auto plain = [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
    };
    if (model.file.empty() || model.name.empty() || !std::ranges::all_of(model.name, plain)) {
        throw section.fail(
            node, "a model needs a 'file', and a 'name' of letters, digits, '.', '-' and '_'");
    }
    return model;
}

/// A bare name is a shipped suite's, even if the folder has a file of that name.
fs::path locate(const std::string& name, const fs::path& folder) {
    std::vector<std::string> shipped;
    for (const auto& entry : fs::directory_iterator(resource_folder() / "suites")) {
        if (shipped.emplace_back(entry.path().stem()) == lower(name)) {
            return entry.path();
        }
    }
    if (!fs::exists(folder / name)) {
        std::ranges::sort(shipped);
        throw Error("'{}' is neither a file nor one of the suites {}{}", name,
                    fmt::join(shipped, ", "), suggestion(name, shipped));
    }
    return folder / name;
}

void read_suite(const fs::path& file, Suite& suite, std::set<fs::path>& seen, int depth) {
    if (depth > kMaxNesting) {
        throw Error("{}: suites may include each other only {} deep", file.string(), kMaxNesting);
    }
    if (!seen.insert(fs::canonical(file)).second) {
        return;
    }
    toml::table table;
    try {
        table = toml::parse(read_file(file, kMiB));
    } catch (const toml::parse_error& error) {
        throw Error("{}:{}: {}", file.string(), error.source().begin.line, error.description());
    }
    Section section(table, file);
    int format = kFormat;
    section.number("format", format, 1, kFormat);
    for (const std::string& name : section.texts("include")) {
        read_suite(locate(name, file.parent_path()), suite, seen, depth + 1);
    }
    for (auto [key, enabled] :
         {std::pair{"quantizers", &suite.quantizers}, {"kernels", &suite.kernels}}) {
        if (const toml::node* node = section.take(key)) {
            section.inner(*node).finish();
            *enabled = true;
        }
    }
    if (const toml::node* node = section.take("search")) {
        Section inner = section.inner(*node);
        SearchSpec& search = suite.search.emplace();
        inner.number("seconds", search.seconds, 0.0, 1e6);
        inner.number("seed", search.seed, int64_t{0}, int64_t{1} << 32);
        inner.finish();
    }
    for (const toml::node* node : section.list("models")) {
        ModelSpec model = read_model(section, *node);
        if (std::ranges::count(suite.models, model.name, &ModelSpec::name) > 0) {
            throw section.fail(*node,
                               fmt::format("there is already a model named '{}'", model.name));
        }
        suite.models.push_back(std::move(model));
    }
    read_margins(section, suite.margins);
    section.finish();
}

}  // namespace

const Metrics& default_margins() {
    // docs/statistics.md gives the reason for each.
    static const Metrics margins = {
        {"margin_kld", 0.02},        // a fraction of the baseline's mean KLD
        {"margin_kld_floor", 1e-6},  // nats, as are all below but same_top
        {"margin_gross", 3e-5},      // past this, a doubled mean KLD needs no significance
        {"margin_tail", 1},          // for the worst token, on top of 4 times the baseline's worst
        {"margin_same_top", 0.01},   // a fraction of all tokens
        {"margin_nll", 0.001},       // for the unquantized model's own ln PPL
        {"margin_paths", 0.2},       // mean KLD between two ways of running one file
    };
    return margins;
}

const Metrics& routed_margins() {
    static const Metrics margins = {
        {"margin_gross", 0.02}, {"margin_tail", 20}, {"margin_nll", 0.003}, {"margin_paths", 0.3}};
    return margins;
}

void Margins::apply(const std::string& type, Metrics& metrics) const {
    const auto own = by_type.find(lower(type));
    for (const Metrics& layer : {all, own == by_type.end() ? Metrics() : own->second}) {
        for (const auto& [name, value] : layer) {
            metrics[name] = value;
        }
    }
}

Suite load_suite(const std::string& name_or_path) {
    Suite suite;
    std::set<fs::path> seen;
    read_suite(locate(name_or_path, ""), suite, seen, 0);
    return suite;
}

}  // namespace quantgate
