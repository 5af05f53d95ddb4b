// Linux's binaries, of either byte order. Other systems have no elf.h, so the layouts are here.

#include <algorithm>
#include <array>
#include <vector>

#include <boost/endian/conversion.hpp>

#include "harness/binaries/binary.h"
#include "model/cursor.h"

namespace quantgate {
namespace {

struct ElfHeader {
    std::array<char, 4> magic;
    uint8_t bits, order;
    std::array<char, 10> identification;
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments, sections;
    uint32_t flags;
    uint16_t size, segment_size, segment_count, section_size, section_count, names;
};

struct ElfSegment {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, size;
};

struct ElfSection {
    uint32_t name, type;
    uint64_t flags, address, offset, size;
    uint32_t link, info;
};

struct ElfSymbol {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, size;
};

struct ElfRelocation {
    uint64_t address;
    uint32_t type, symbol;
    uint64_t addend;
};

struct ElfDynamic {
    uint64_t tag, value;
};

constexpr const char* kHandlers = ".gcc_except_table";

/// Each function's stretch of that section. The unwinder's record of the function points at it.
std::map<uint64_t, LibraryLayout::Section> handlers_in(
    const std::vector<LibraryLayout::Section>& sections) {
    const auto frames = std::ranges::find(sections, ".eh_frame", &LibraryLayout::Section::name);
    const auto tables = std::ranges::find(sections, kHandlers, &LibraryLayout::Section::name);
    if (frames == sections.end() || tables == sections.end()) {
        return {};
    }
    const std::string& bytes = frames->bytes;
    const auto word = [&](size_t at) {
        int32_t value = 0;
        bytes.copy(reinterpret_cast<char*>(&value), sizeof value, std::min(at, bytes.size()));
        return value;
    };
    const auto place = [&](size_t at) { return frames->address + at + word(at); };
    // A record has its length, its kind, the function, its size, and the size of a table's place.
    std::map<uint64_t, uint64_t, std::greater<>> functions;
    for (size_t at = 0; word(at) > 0; at += 4 + word(at)) {
        if (word(at + 4) != 0 && word(at + 16) % 256 != 0 &&
            place(at + 17) - tables->address < tables->size) {
            functions[place(at + 17)] = place(at + 8);
        }
    }
    std::map<uint64_t, LibraryLayout::Section> handlers;
    for (uint64_t end = tables->address + tables->size; const auto& [start, function] : functions) {
        handlers[function] = {.address = start,
                              .bytes = tables->bytes.substr(start - tables->address, end - start)};
        end = start;
    }
    return handlers;
}

class Elf final : public Binary {
  public:
    explicit Elf(const fs::path& path) : path_(path.string()), file_(path), bytes_(file_.bytes()) {
        if (bytes_.starts_with("!<arch>\n")) {
            bytes_.remove_prefix(std::min(bytes_.find(kMagic), bytes_.size()));
        }
        if (!bytes_.starts_with(kMagic)) {
            throw Error("{} is not a shared library of Linux or Windows; unpack or build it again",
                        path_);
        }
        header_ = at(0).read<ElfHeader>();
        if (header_.bits != k64Bits) {
            throw Error("{} is for a 32-bit CPU, which quantgate cannot test", path_);
        }
    }

    [[nodiscard]] std::string processor() const override {
        const std::map<uint64_t, std::string> names = {{21, big_endian() ? "ppc64" : "ppc64le"},
                                                       {22, "s390x"},
                                                       {62, "x86_64"},
                                                       {183, "aarch64"},
                                                       {243, "riscv64"},
                                                       {258, "loongarch64"}};
        const uint64_t machine = value(header_.machine);
        return names.contains(machine) ? names.at(machine) : fmt::format("machine{}", machine);
    }

    [[nodiscard]] Symbols symbols() const override {
        Symbols symbols;
        for_each_entry<ElfSymbol>(kDynamicSymbols, [&](const auto& symbol, const auto& text_at) {
            (symbol.section == 0 ? symbols.imported : symbols.exported)
                .emplace(text_at(value(symbol.name)));
        });
        return symbols;
    }

    [[nodiscard]] std::string soname() const override {
        std::string name;
        for_each_entry<ElfDynamic>(kDynamic, [&](const auto& entry, const auto& text_at) {
            name = value(entry.tag) == kSoname ? text_at(value(entry.value)) : name;
        });
        return name;
    }

    /// Debug information is never loaded, and the build id is among the notes.
    [[nodiscard]] std::string loaded_bytes() const override {
        std::vector<ElfSegment> segments;
        size_t size = sizeof header_;
        for (size_t i = 0; i < value(header_.segment_count); ++i) {
            const ElfSegment& segment = segments.emplace_back(
                at(value(header_.segments) + i * value(header_.segment_size)).read<ElfSegment>());
            if (value(segment.type) == kLoaded) {
                size = std::max<uint64_t>(size, value(segment.offset) + value(segment.size));
            }
        }
        std::string bytes(at(0).take(size));
        const auto blank = [&](size_t offset, size_t count) {
            const std::span<char> rest = std::span(bytes).subspan(std::min(offset, size));
            std::ranges::fill(rest.first(std::min(count, rest.size())), 0);
        };
        blank(offsetof(ElfHeader, sections), sizeof header_.sections);
        for (const ElfSegment& segment : segments) {
            blank(value(segment.offset), value(segment.type) == kNotes ? value(segment.size) : 0);
        }
        return bytes;
    }

    [[nodiscard]] LibraryLayout layout() const override {
        if (processor() != "x86_64" || header_.type != kShared) {
            return {};
        }
        LibraryLayout found{loaded_sections()};
        found.handlers = handlers_in(found.sections);
        std::erase_if(found.sections, [](const LibraryLayout::Section& one) {
            return one.name.starts_with(".eh_frame") || one.name == kHandlers;
        });
        for_each_entry<ElfSymbol>(kAllSymbols, [&](const auto& symbol, const auto& text_at) {
            if (is_placed(symbol)) {
                found.symbols.push_back({text_at(symbol.name), symbol.value, symbol.size,
                                         symbol.info % 16 == kFunction});
            }
        });
        std::vector<std::string> names;
        for_each_entry<ElfSymbol>(kDynamicSymbols, [&](const auto& symbol, const auto& text_at) {
            names.push_back(text_at(symbol.name));
            if (is_placed(symbol)) {
                found.exported[names.back()] = symbol.value;
            }
        });
        for_each_entry<ElfRelocation>(kRelocations, [&](const auto& entry, const auto& /*text*/) {
            found.relocations[entry.address] =
                entry.type == kRelative
                    ? LibraryLayout::Relocation{entry.addend}
                    : LibraryLayout::Relocation{
                          std::nullopt, fmt::format("{} {}+{}", entry.type, names.at(entry.symbol),
                                                    entry.addend)};
        });
        return found;
    }

  private:
    static constexpr std::string_view kMagic = "\177ELF";
    static constexpr uint64_t k64Bits = 2, kBigEndian = 2;
    static constexpr uint64_t kLoaded = 1, kNotes = 4;
    static constexpr uint64_t kDynamic = 6, kDynamicSymbols = 11, kSoname = 14;
    static constexpr uint64_t kShared = 3, kAllSymbols = 2, kRelocations = 4, kRelative = 8;
    static constexpr uint64_t kObject = 1, kFunction = 2, kAbsolute = 0xfff1;

    static bool is_placed(const ElfSymbol& symbol) {
        return symbol.section != 0 && symbol.section != kAbsolute &&
               (symbol.info % 16 == kObject || symbol.info % 16 == kFunction);
    }

    [[nodiscard]] std::vector<LibraryLayout::Section> loaded_sections() const {
        constexpr uint64_t kWritable = 1, kAllocated = 2, kExecutable = 4, kPerThread = 0x400;
        constexpr uint32_t kZeros = 8;
        // Plain contents, zeros, the lists of constructors and destructors, and the unwinder's.
        const std::set<uint32_t> kinds{1, kZeros, 14, 15, 16, 0x70000001};
        std::vector<LibraryLayout::Section> sections;
        for (size_t i = 0; i < header_.section_count; ++i) {
            const ElfSection one = section(i);
            const std::string_view text = at(section(header_.names).offset + one.name).rest;
            const std::string name(text.substr(0, text.find('\0')));
            const bool zeros = one.type == kZeros;
            if ((one.flags & kAllocated) != 0 && kinds.contains(one.type) &&
                !(zeros && (one.flags & kPerThread) != 0)) {
                sections.push_back({name, one.address, one.size, one.offset,
                                    std::string(zeros ? "" : at(one.offset).take(one.size)),
                                    (one.flags & kExecutable) != 0, (one.flags & kWritable) != 0});
            }
        }
        return sections;
    }

    [[nodiscard]] Cursor at(uint64_t offset) const {
        Cursor in{bytes_, path_};
        in.take(offset);
        return in;
    }

    [[nodiscard]] bool big_endian() const { return header_.order == kBigEndian; }

    template <typename T> [[nodiscard]] uint64_t value(T field) const {
        return big_endian() ? boost::endian::big_to_native(field)
                            : boost::endian::little_to_native(field);
    }

    [[nodiscard]] ElfSection section(size_t index) const {
        return at(value(header_.sections) + index * value(header_.section_size)).read<ElfSection>();
    }

    /// Visits the entries of the sections of that type, with a reader of their strings.
    template <typename Entry, typename Visit>
    void for_each_entry(uint64_t type, Visit visit) const {
        for (size_t i = 0; i < value(header_.section_count); ++i) {
            const ElfSection table = section(i);
            const auto text_at = [&](uint64_t offset) {
                const std::string_view text =
                    at(value(section(value(table.link)).offset) + offset).rest;
                return std::string(text.substr(0, text.find('\0')));
            };
            const uint64_t size = value(table.type) == type ? value(table.size) : 0;
            for (Cursor in{at(value(table.offset)).take(size), path_}; !in.rest.empty();) {
                visit(in.read<Entry>(), text_at);
            }
        }
    }

    std::string path_;
    MappedFile file_;
    std::string_view bytes_;
    ElfHeader header_{};
};

}  // namespace

std::unique_ptr<Binary> open_elf(const fs::path& path) {
    return std::make_unique<Elf>(path);
}

}  // namespace quantgate
