#include "harness/store/packing.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/sha256.h"
#include "base/table.h"
#include "base/text.h"

namespace quantgate {
namespace {

const std::vector<std::string> kPackedColumns = {"file", "sha256", "stretches"};
constexpr size_t kSegmentDigits = 12;
/// A shorter line would cost more to name than to store again.
constexpr size_t kShortestShared = 24;

/// With its line feed, if it has one.
std::string_view line_at(std::string_view text, size_t offset) {
    return text.substr(offset, std::min(text.find('\n', offset), text.size() - 1) + 1 - offset);
}

}  // namespace

void LinePool::read_segments() {
    std::error_code ignored;
    for (const auto& entry : fs::directory_iterator(folder_, ignored)) {
        const std::string name = entry.path().filename().string();
        if (!is_hex(name, kSegmentDigits) ||
            std::ranges::count(segments_, name, [](const auto& one) { return one.first; }) > 0) {
            continue;
        }
        const auto& segment = segments_.emplace_back(name, read_file(entry));
        const bool sound = sha256(segment.second).starts_with(name);
        for (size_t at = 0; sound && at < segment.second.size();) {
            const std::string_view line = line_at(segment.second, at);
            lines_.emplace(line, Place{&segment, at});
            at += line.size();
        }
    }
}

std::string LinePool::pack(const Fields& files) {
    read_segments();
    std::pair<std::string, std::string> fresh;
    std::map<std::string, std::vector<std::pair<Place, size_t>>> stretches;
    for (const auto& [name, text] : files) {
        auto& own = stretches[name];
        for (size_t at = 0; at < text.size();) {
            const std::string_view line = line_at(text, at);
            at += line.size();
            const auto follows = [&] {
                const auto& [place, size] = own.back();
                return std::string_view(place.segment->second)
                    .substr(place.offset + size)
                    .starts_with(line);
            };
            if (own.empty() || !follows()) {
                const auto found = line.size() < kShortestShared ? lines_.end() : lines_.find(line);
                const Place place =
                    found != lines_.end() ? found->second : Place{&fresh, fresh.second.size()};
                fresh.second += found != lines_.end() ? "" : line;
                if (own.empty() || !follows()) {
                    own.emplace_back(place, 0);
                }
            }
            own.back().second += line.size();
        }
        fresh.second += fresh.second.empty() || fresh.second.ends_with('\n') ? "" : "\n";
    }
    if (!fresh.second.empty()) {
        fresh.first = sha256(fresh.second).substr(0, kSegmentDigits);
        fs::create_directories(folder_);
        write_file(folder_ / ".gitattributes", "* -text -diff\n");
        write_file(folder_ / fresh.first, fresh.second);
    }
    std::string list = csv_line(kPackedColumns);
    for (const auto& [name, own] : stretches) {
        std::string words;
        for (const auto& [place, size] : own) {
            words += fmt::format(" {}:{}:{}", place.segment->first, place.offset, size);
        }
        list += csv_line({name, sha256(files.at(name)), words});
    }
    return list;
}

Fields LinePool::unpack(const fs::path& list) const {
    Fields files;
    std::map<std::string, MappedFile> segments;
    size_t total = 0;
    for (const Row& row : read_table(list, kPackedColumns)) {
        const auto damaged = [&] {
            return Error("{}: {} is not whole in {}. A packed run needs that folder beside it",
                         row.place, row.text("file"), folder_.string());
        };
        const fs::path name = row.text("file");
        std::string& text = files[name.generic_string()];
        for (const std::string& word : split(row.text("stretches"), ' ')) {
            const std::vector<std::string> parts = split(word, ':');
            if (parts.size() != 3 || !is_hex(parts[0], kSegmentDigits) ||
                !fs::exists(folder_ / parts[0])) {
                throw damaged();
            }
            const std::string_view bytes =
                segments.try_emplace(parts[0], folder_ / parts[0]).first->second.bytes();
            const std::string_view stretch = bytes.substr(
                std::min<size_t>(std::strtoull(parts[1].c_str(), nullptr, 10), bytes.size()),
                std::strtoull(parts[2].c_str(), nullptr, 10));
            total += stretch.size();
            if (total > 1024 * kMiB) {
                throw Error("{} lists more than 1 GiB", list.string());
            }
            text += stretch;
        }
        if (name.has_root_path() || std::ranges::count(name, "..") > 0 ||
            sha256(text) != row.sha256("sha256")) {
            throw damaged();
        }
    }
    return files;
}

Fields hashes_in(const fs::path& list) {
    Fields hashes;
    for (const Row& row : read_table(list, kPackedColumns)) {
        hashes[row.text("file")] = row.sha256("sha256");
    }
    return hashes;
}

}  // namespace quantgate
