#include "harness/build/symbols.h"

#include <link.h>

#include <algorithm>
#include <vector>

#include "model/cursor.h"

namespace quantgate {

namespace {

class ElfFile {
  public:
    explicit ElfFile(const fs::path& path) : path_(path), file_(path) {
        if (!file_.bytes().starts_with(ELFMAG)) {
            throw Error("{} is not a Linux shared library; unpack or build it again",
                        path.string());
        }
    }

    [[nodiscard]] Cursor at(uint64_t offset) const {
        Cursor in{file_.bytes(), path_};
        in.take(offset);
        return in;
    }

  private:
    std::string path_;
    MappedFile file_;
};

}  // namespace

std::string loaded_bytes(const fs::path& library) {
    const ElfFile file(library);
    const auto header = file.at(0).read<ElfW(Ehdr)>();
    std::vector<ElfW(Phdr)> segments;
    size_t size = sizeof header;
    for (size_t i = 0; i < header.e_phnum; ++i) {
        const auto& segment = segments.emplace_back(
            file.at(header.e_phoff + i * header.e_phentsize).read<ElfW(Phdr)>());
        size = std::max<size_t>(
            size, segment.p_type == PT_LOAD ? segment.p_offset + segment.p_filesz : 0);
    }
    std::string bytes(file.at(0).take(size));
    const auto blank = [&](size_t offset, size_t count) {
        const std::span<char> rest = std::span(bytes).subspan(std::min(offset, size));
        std::ranges::fill(rest.first(std::min(count, rest.size())), 0);
    };
    blank(offsetof(ElfW(Ehdr), e_shoff), sizeof(ElfW(Off)));
    for (const auto& segment : segments) {
        blank(segment.p_offset, segment.p_type == PT_NOTE ? segment.p_filesz : 0);
    }
    return bytes;
}

Symbols symbols_of(const fs::path& library) {
    const ElfFile file(library);
    const auto header = file.at(0).read<ElfW(Ehdr)>();
    const auto section = [&](size_t index) {
        return file.at(header.e_shoff + index * header.e_shentsize).read<ElfW(Shdr)>();
    };
    Symbols symbols;
    for (size_t i = 0; i < header.e_shnum; ++i) {
        const auto table = section(i);
        Cursor in{file.at(table.sh_offset).take(table.sh_type == SHT_DYNSYM ? table.sh_size : 0),
                  library};
        while (!in.rest.empty()) {
            const auto symbol = in.read<ElfW(Sym)>();
            const std::string_view name =
                file.at(section(table.sh_link).sh_offset + symbol.st_name).rest;
            (symbol.st_shndx == SHN_UNDEF ? symbols.imported : symbols.exported)
                .emplace(name.substr(0, name.find('\0')));
        }
    }
    return symbols;
}

}  // namespace quantgate
