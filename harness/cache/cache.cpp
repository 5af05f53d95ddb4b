#include "harness/cache/cache.h"

#include <algorithm>

#include "base/folders.h"
#include "base/sha256.h"
#include "base/system.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/cache/kept_folder.h"

namespace quantgate {
namespace {

constexpr int64_t kChecksumSize = 64;
constexpr std::string_view kPartial = "partial-";

/// Some three runs of every case, each with the code that it ran. Trimming takes longer the more
/// there are.
constexpr size_t kMostEntries = 50'000;

struct Entry {
    fs::path path;
    int64_t used;  ///< File systems differ on when they record reads, so uses are marked by hand.
    uintmax_t bytes;
    bool folder = false;
};

bool has_entry_name(const fs::path& path) {
    const std::string name = path.filename().string();
    return name.starts_with(kPartial) ? is_hex(name.substr(kPartial.size()), 16)
                                      : is_hex(name, kChecksumSize);
}

std::string last_bytes(const fs::path& file) {
    std::string checksum(kChecksumSize, 0);
    std::ifstream(file, std::ios::binary)
        .seekg(-kChecksumSize, std::ios::end)
        .read(checksum.data(), kChecksumSize);
    return checksum;
}

/// Other programs name files by their hashes too, but do not end them in one.
bool is_own(const fs::path& entry) {
    return entry.filename().string().starts_with(kPartial) ||
           is_hex(last_bytes(entry), kChecksumSize);
}

std::vector<Entry> entries_in(const fs::path& folder) {
    std::vector<Entry> entries;
    std::error_code ignored;
    for (const auto& file : fs::directory_iterator(folder, ignored)) {
        const std::optional<FileFacts> facts = has_entry_name(file) ? facts_of(file) : std::nullopt;
        if (!facts || file.is_symlink(ignored)) {
            continue;
        }
        if (file.is_regular_file(ignored)) {
            entries.push_back({file, facts->used, std::max(facts->size, facts->on_disk)});
        } else if (const auto size = KeptFolder::size_of(file)) {
            entries.push_back({file, facts->written, *size, true});
        }
    }
    return entries;
}

bool link_or_copy(const fs::path& from, const fs::path& to) {
    std::error_code failure;
    fs::create_hard_link(from, to, failure);
    return !failure || fs::copy_file(from, to, failure);
}

std::string checksum_of(const std::string& key, const std::string& content_sha256) {
    return sha256(key + content_sha256);
}

void drop(const fs::path& entry) {
    fmt::print(stderr, "dropping the damaged cache entry {}\n", entry.filename().string());
    std::error_code ignored;
    fs::remove(entry, ignored);
}

}  // namespace

bool Cache::has(const std::string& key) const {
    return fs::exists(folder_ / key);
}

std::optional<std::string> Cache::get(const std::string& key) const {
    std::ifstream in(folder_ / key, std::ios::binary | std::ios::ate);
    if (!in) {
        return std::nullopt;
    }
    std::string content(std::max<int64_t>(in.tellg(), kChecksumSize), 0);
    in.seekg(0).read(content.data(), std::ssize(content));
    const std::string checksum = content.substr(content.size() - kChecksumSize);
    content.resize(content.size() - kChecksumSize);
    if (checksum_of(key, sha256(content)) != checksum) {
        drop(folder_ / key);
        return std::nullopt;
    }
    mark_used(folder_ / key);
    return content;
}

fs::path Cache::unfinished() const {
    std::error_code ignored;
    fs::create_directories(folder_, ignored);
    return folder_ / (std::string(kPartial) + random_name());
}

void Cache::put(const std::string& key, std::string_view content) const {
    const fs::path partial = unfinished();
    std::ofstream out(partial, std::ios::binary);
    std::error_code ignored;
    if (out << content << checksum_of(key, sha256(content)) << std::flush) {
        fs::rename(partial, folder_ / key, ignored);
    }
    fs::remove(partial, ignored);
}

std::string Cache::get_or_make(const std::string& key,
                               const std::function<std::string()>& make) const {
    std::optional<std::string> content = get(key);
    if (!content) {
        put(key, content.emplace(make()));
    }
    return std::move(*content);
}

std::optional<std::string> Cache::fetch(const std::string& key, const fs::path& link) const {
    if (!link_or_copy(folder_ / key, link)) {
        return std::nullopt;
    }
    std::string content = sha256_of_file(link, fs::file_size(link) - kChecksumSize);
    if (checksum_of(key, content) != last_bytes(link)) {
        drop(folder_ / key);
        fs::remove(link);
        return std::nullopt;
    }
    mark_used(folder_ / key);
    return content;
}

std::optional<std::string> Cache::adopt(const std::string& key, const fs::path& file) const {
    if (fs::file_size(file) > budget_ / 2) {
        return std::nullopt;
    }
    std::string content = sha256_of_file(file);
    const fs::path partial = unfinished();
    std::error_code ignored;
    if (std::ofstream(file, std::ios::binary | std::ios::app)
            << checksum_of(key, content) << std::flush &&
        link_or_copy(file, partial)) {
        fs::rename(partial, folder_ / key, ignored);
    }
    fs::remove(partial, ignored);
    return content;
}

void Cache::trim() const {
    std::vector<Entry> entries = entries_in(folder_);
    std::ranges::sort(entries, std::greater(), &Entry::used);
    uintmax_t kept = 0;
    for (size_t count = 0; const Entry& entry : entries) {
        if ((kept += entry.bytes) <= budget_ && ++count <= kMostEntries) {
            continue;
        }
        if (entry.folder) {
            KeptFolder::remove(entry.path);
        } else if (std::error_code ignored; is_own(entry.path)) {
            fs::remove(entry.path, ignored);
        }
    }
}

Cache::Usage Cache::usage() const {
    Usage usage;
    for (const Entry& entry : entries_in(folder_)) {
        ++usage.entries;
        usage.bytes += entry.bytes;
    }
    return usage;
}

Cache user_cache(std::optional<double> gibibytes) {
    if (const char* text = std::getenv("QUANTGATE_DISK_BUDGET");
        !gibibytes && text != nullptr && *text != 0) {
        gibibytes = parse_number(text);
        if (!gibibytes || *gibibytes < 0 || *gibibytes > 1e6) {
            throw Error("QUANTGATE_DISK_BUDGET is '{}'; it must be a number of GiB", text);
        }
    }
    return {cache_folder() / "entries",
            static_cast<uintmax_t>(gibibytes.value_or(10) * 1024 * kMiB)};
}

std::shared_ptr<const Cache> trimmed_after_use(std::optional<double> gibibytes) {
    static std::weak_ptr<const Cache> in_use;
    std::shared_ptr<const Cache> cache = in_use.lock();
    if (!cache) {
        in_use = cache = {new Cache(user_cache(gibibytes)), [](const Cache* last) {
                              last->trim();
                              delete last;
                          }};
    }
    return cache;
}

}  // namespace quantgate
