// macOS's binaries, for one 64-bit CPU. Numbers are the offsets of the format's fields.

#include "harness/binaries/binary.h"
#include "model/cursor.h"

namespace quantgate {
namespace {

class MachO final : public Binary {
  public:
    explicit MachO(const fs::path& path) : path_(path.string()), file_(path) {
        if (!file_.bytes().starts_with(kMachOMagic)) {
            throw Error("{} holds code for several CPUs; build llama.cpp for this one alone",
                        path_);
        }
        uint64_t place = 32;
        for (uint32_t left = word_at(16); left > 0; --left) {
            commands_.emplace(word_at(place), place);
            place += std::max<uint32_t>(word_at(place + 4), 8);
        }
    }

    [[nodiscard]] std::string processor() const override {
        return word_at(4) == 0x100000c ? "aarch64" : "x86_64";
    }

    [[nodiscard]] Symbols symbols() const override {
        struct Entry {
            uint32_t name;
            uint8_t type, section;
            uint16_t description;
            uint64_t value;
        };
        Symbols symbols;
        const auto table = commands_.find(kSymbols);
        if (table == commands_.end()) {
            return symbols;
        }
        Cursor entries = at(word_at(table->second + 8));
        for (uint32_t left = word_at(table->second + 12); left > 0; --left) {
            // 1 marks an external symbol, and 0xe one that a section defines.
            if (const auto entry = entries.read<Entry>(); entry.type == 1 || entry.type == 0xf) {
                const std::string name =
                    text_at(uint64_t{word_at(table->second + 16)} + entry.name);
                (entry.type == 1 ? symbols.imported : symbols.exported)
                    .insert(name.substr(name.starts_with('_') ? 1 : 0));
            }
        }
        return symbols;
    }

    [[nodiscard]] std::string soname() const override {
        const auto id = commands_.find(kOwnName);
        return id == commands_.end()
                   ? ""
                   : fs::path(text_at(id->second + word_at(id->second + 8))).filename().string();
    }

    [[nodiscard]] std::string loaded_bytes() const override {
        std::string bytes(file_.bytes());
        const auto blank = [&](uint64_t from, uint64_t count) {
            at(from).take(count);
            bytes.replace(from, count, count, 0);
        };
        if (const auto id = commands_.find(kUuid); id != commands_.end()) {
            blank(id->second + 8, 16);
        }
        if (const auto signature = commands_.find(kSignature); signature != commands_.end()) {
            blank(word_at(signature->second + 8), word_at(signature->second + 12));
        }
        return bytes;
    }

  private:
    enum Command : uint32_t { kSymbols = 2, kOwnName = 0xd, kUuid = 0x1b, kSignature = 0x1d };

    [[nodiscard]] Cursor at(uint64_t offset) const {
        Cursor in{file_.bytes(), path_};
        in.take(offset);
        return in;
    }

    [[nodiscard]] uint32_t word_at(uint64_t offset) const { return at(offset).read<uint32_t>(); }

    [[nodiscard]] std::string text_at(uint64_t offset) const {
        const std::string_view text = at(offset).rest;
        return std::string(text.substr(0, text.find('\0')));
    }

    std::string path_;
    MappedFile file_;
    std::map<uint32_t, uint64_t> commands_;  ///< The place of the first of each kind.
};

}  // namespace

std::unique_ptr<Binary> open_mach_o(const fs::path& path) {
    return std::make_unique<MachO>(path);
}

}  // namespace quantgate
