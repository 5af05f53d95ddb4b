// Windows's binaries. Numbers are the offsets of the format's fields.

#include "harness/binaries/binary.h"
#include "model/cursor.h"

namespace quantgate {
namespace {

class Pe final : public Binary {
  public:
    explicit Pe(const fs::path& path)
        : path_(path.string()), file_(path), header_(at(0x3c).read<uint32_t>()) {
        constexpr uint16_t k64Bits = 0x20b;
        if (at(header_ + 24).read<uint16_t>() != k64Bits) {
            throw Error("{} is not a library for 64-bit Windows", path_);
        }
    }

    [[nodiscard]] std::string processor() const override {
        return at(header_ + 4).read<uint16_t>() == 0xaa64 ? "aarch64" : "x86_64";
    }

    [[nodiscard]] Symbols symbols() const override {
        Symbols symbols;
        if (const uint64_t exports = at(header_ + 136).read<uint32_t>(); exports != 0) {
            Cursor names = loaded_at(word_at(exports + 32));
            for (uint32_t left = word_at(exports + 24); left > 0; --left) {
                symbols.exported.insert(text_at(names.read<uint32_t>()));
            }
        }
        for (uint64_t library = at(header_ + 144).read<uint32_t>();
             library != 0 && word_at(library) != 0; library += 20) {
            Cursor entries = loaded_at(word_at(library));
            // A negative entry is a number in place of a name.
            while (const auto entry = entries.read<int64_t>()) {
                symbols.imported.insert(entry > 0 ? text_at(uint64_t{2} + entry) : "");
            }
        }
        symbols.imported.erase("");
        return symbols;
    }

    [[nodiscard]] std::string soname() const override { return ""; }

    [[nodiscard]] std::string loaded_bytes() const override { return std::string(file_.bytes()); }

  private:
    [[nodiscard]] Cursor at(uint64_t offset) const {
        Cursor in{file_.bytes(), path_};
        in.take(offset);
        return in;
    }

    /// By an address relative to the loaded library's start.
    [[nodiscard]] Cursor loaded_at(uint64_t address) const {
        struct Section {
            uint64_t name;
            uint32_t loaded_size, address, size, offset;
            uint64_t relocations, flags;
        };
        Cursor sections = at(header_ + 24 + at(header_ + 20).read<uint16_t>());
        for (int left = at(header_ + 6).read<uint16_t>(); left > 0; --left) {
            if (const auto section = sections.read<Section>();
                address - section.address < section.size) {
                return at(address - section.address + section.offset);
            }
        }
        return {{}, path_};
    }

    [[nodiscard]] uint32_t word_at(uint64_t address) const {
        return loaded_at(address).read<uint32_t>();
    }

    [[nodiscard]] std::string text_at(uint64_t address) const {
        const std::string_view text = loaded_at(address).rest;
        return std::string(text.substr(0, text.find('\0')));
    }

    std::string path_;
    MappedFile file_;
    uint64_t header_;
};

}  // namespace

std::unique_ptr<Binary> open_pe(const fs::path& path) {
    return std::make_unique<Pe>(path);
}

}  // namespace quantgate
