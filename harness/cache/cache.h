#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "base/files.h"
#include "base/sha256.h"
#include "base/wire.h"

namespace quantgate {

/// The key of an entry that depends on exactly these values.
template <typename... Values> std::string cache_key(const Values&... values) {
    Sha256 hash;
    const auto add = [&](const std::string& bytes) {
        hash.add(std::array{bytes.size()}).add(bytes);
    };
    (add(wire::encode(values, /*for_key=*/true)), ...);
    return hash.finish();
}

/// A bounded, content-addressed store that any number of processes may share. Each entry ends in
/// the sha256 of its key and content; one that does not match is dropped. Storing is best effort.
class Cache {
  public:
    Cache(fs::path folder, uintmax_t budget) : folder_(std::move(folder)), budget_(budget) {}

    [[nodiscard]] uintmax_t budget() const { return budget_; }
    /// A hint for planning: the entry may yet be dropped.
    [[nodiscard]] bool has(const std::string& key) const;

    [[nodiscard]] std::optional<std::string> get(const std::string& key) const;
    void put(const std::string& key, std::string_view content) const;
    [[nodiscard]] std::string get_or_make(const std::string& key,
                                          const std::function<std::string()>& make) const;

    /// Makes `link` a name of the entry, which then outlasts eviction. Returns its content's
    /// sha256, or nothing if there is no sound entry. Readers must ignore the checksum at the
    /// file's end.
    std::optional<std::string> fetch(const std::string& key, const fs::path& link) const;
    /// Makes a finished file an entry, unless it would take over half of the budget. Returns as
    /// `fetch` does.
    std::optional<std::string> adopt(const std::string& key, const fs::path& file) const;

    /// Where a KeptFolder of that key lies.
    [[nodiscard]] fs::path path_of(const std::string& key) const { return folder_ / key; }

    /// Evicts the least recently used entries until the rest fit the budget.
    void trim() const;

    struct Usage {
        size_t entries = 0;
        uintmax_t bytes = 0;
    };
    [[nodiscard]] Usage usage() const;

  private:
    [[nodiscard]] fs::path unfinished() const;

    fs::path folder_;
    uintmax_t budget_;
};

/// The user's cache. `gibibytes` is its budget; without it, $QUANTGATE_DISK_BUDGET or 10.
Cache user_cache(std::optional<double> gibibytes);

/// The user's cache is trimmed when the last of these in the process is gone.
std::shared_ptr<const Cache> trimmed_after_use(std::optional<double> gibibytes);

}  // namespace quantgate
