#include "model/metadata_copy.h"

#include <algorithm>
#include <fstream>

#include "base/error.h"

namespace quantgate {
namespace {

std::string stored_text(std::string_view text) {
    return std::string(as_chars(std::array{uint64_t{text.size()}})) + std::string(text);
}

}  // namespace

MetadataCopy::MetadataCopy(const Gguf& model, const fs::path& folder, size_t room)
    : model_(model), path_(folder / model.paths().front().filename()) {
    const std::string_view data = model.raw().data;
    require_space(folder, static_cast<double>(data.size()), "make room for a copy of the file");
    // Any alignment divides a MiB.
    header_size_ = ((fs::file_size(model.paths().front()) - data.size() + room) / kMiB + 2) * kMiB;
    if (!(std::ofstream(path_, std::ios::binary) << std::string(header_size_, 0) << data).flush()) {
        throw Error("cannot write {}", path_.string());
    }
    model.release();
    for (const fs::path& part : std::span(model.paths()).subspan(1)) {
        fs::create_symlink(fs::absolute(part), folder / part.filename());
    }
}

void MetadataCopy::set(const Entries& changed) const {
    Entries entries = changed;
    entries.insert(model_.raw().entries.begin(), model_.raw().entries.end());
    std::erase_if(entries, [](const auto& entry) { return entry.second.empty(); });
    const auto tensors = std::ranges::count(model_.tensors(), 0, &TensorInfo::part);
    std::string header("GGUF\3\0\0\0", 8);
    header += as_chars(std::array<int64_t, 2>{tensors, std::ssize(entries) + 1});
    for (const auto& [key, bytes] : entries) {
        header += bytes;
    }
    header += stored_text("quantgate.padding");
    header += as_chars(std::array{ValueKind::string});
    const std::string_view table = model_.raw().table;
    header += stored_text(std::string(header_size_ - header.size() - table.size() - 8, ' '));
    if (!(std::ofstream(path_, std::ios::binary | std::ios::in) << header << table).flush()) {
        throw Error("cannot write {}", path_.string());
    }
}

}  // namespace quantgate
