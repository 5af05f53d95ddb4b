#pragma once

#include <algorithm>

#include <toml++/toml.h>

#include "base/error.h"
#include "base/folders.h"
#include "base/text.h"

namespace quantgate {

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

    void flag(const std::string& key, bool& out) {
        const toml::node* node = take(key);
        if (node != nullptr && !node->is_boolean()) {
            throw fail(*node, fmt::format("'{}' must be true or false", key));
        }
        out = node != nullptr ? node->as_boolean()->get() : out;
    }

    /// Relative paths start at the suite's folder, and $DATA/ stands for quantgate's data folder.
    [[nodiscard]] fs::path resolve(const std::string& path) const {
        if (path.starts_with("$DATA/")) {
            return data_folder() / path.substr(path.find('/') + 1);
        }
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

}  // namespace quantgate
