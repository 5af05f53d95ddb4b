#include "harness/build/symbols.h"

#include <link.h>

#include "model/cursor.h"

namespace quantgate {

Symbols symbols_of(const fs::path& library) {
    const MappedFile file(library);
    if (!file.bytes().starts_with(ELFMAG)) {
        throw Error("{} is not a Linux shared library; unpack or build it again", library.string());
    }
    const auto at = [&](uint64_t offset) {
        Cursor in{file.bytes(), library};
        in.take(offset);
        return in;
    };
    const auto header = at(0).read<ElfW(Ehdr)>();
    const auto section = [&](size_t index) {
        return at(header.e_shoff + index * header.e_shentsize).read<ElfW(Shdr)>();
    };
    Symbols symbols;
    for (size_t i = 0; i < header.e_shnum; ++i) {
        const auto table = section(i);
        Cursor in{at(table.sh_offset).take(table.sh_type == SHT_DYNSYM ? table.sh_size : 0),
                  library};
        while (!in.rest.empty()) {
            const auto symbol = in.read<ElfW(Sym)>();
            const std::string_view name =
                at(section(table.sh_link).sh_offset + symbol.st_name).rest;
            (symbol.st_shndx == SHN_UNDEF ? symbols.imported : symbols.exported)
                .emplace(name.substr(0, name.find('\0')));
        }
    }
    return symbols;
}

}  // namespace quantgate
