#include "harness/build/symbols.h"

#include <ar.h>
#include <elf.h>

#include <algorithm>
#include <vector>

#include <boost/endian/conversion.hpp>

#include "model/cursor.h"

namespace quantgate {

namespace {

constexpr int kLoongArch = 258;  // older headers lack it

/// A 64-bit file of either byte order. An archive's first object stands for it.
class ElfFile {
  public:
    explicit ElfFile(const fs::path& path) : path_(path), file_(path), bytes_(file_.bytes()) {
        if (bytes_.starts_with(ARMAG)) {
            bytes_.remove_prefix(std::min(bytes_.find(ELFMAG), bytes_.size()));
        }
        if (!bytes_.starts_with(ELFMAG)) {
            throw Error("{} is not a Linux shared library; unpack or build it again",
                        path.string());
        }
        header = at(0).read<Elf64_Ehdr>();
        if (header.e_ident[EI_CLASS] != ELFCLASS64) {
            throw Error("{} is for a 32-bit CPU, which quantgate cannot test", path.string());
        }
    }

    [[nodiscard]] Cursor at(uint64_t offset) const {
        Cursor in{bytes_, path_};
        in.take(offset);
        return in;
    }

    [[nodiscard]] bool big_endian() const { return header.e_ident[EI_DATA] == ELFDATA2MSB; }

    /// The value of one of its fields.
    template <typename T> uint64_t operator()(T field) const {
        return big_endian() ? boost::endian::big_to_native(field)
                            : boost::endian::little_to_native(field);
    }

    Elf64_Ehdr header{};

  private:
    std::string path_;
    MappedFile file_;
    std::string_view bytes_;
};

std::string processor_of(const ElfFile& file) {
    const std::map<uint64_t, std::string> names = {
        {EM_X86_64, "x86_64"}, {EM_AARCH64, "aarch64"},
        {EM_RISCV, "riscv64"}, {EM_PPC64, file.big_endian() ? "ppc64" : "ppc64le"},
        {EM_S390, "s390x"},    {kLoongArch, "loongarch64"}};
    const uint64_t machine = file(file.header.e_machine);
    return names.contains(machine) ? names.at(machine) : fmt::format("machine{}", machine);
}

}  // namespace

std::string foreign_processor_of(const fs::path& library) {
    // An archive for link-time optimisation may hold no machine code.
    if (MappedFile(library).bytes().find(ELFMAG) == std::string::npos) {
        return "";
    }
    const std::string name = processor_of(ElfFile(library));
    return name == processor_of(ElfFile("/proc/self/exe")) ? "" : name;
}

std::string loaded_bytes(const fs::path& library) {
    const ElfFile file(library);
    const Elf64_Ehdr& header = file.header;
    std::vector<Elf64_Phdr> segments;
    size_t size = sizeof header;
    for (size_t i = 0; i < file(header.e_phnum); ++i) {
        const auto& segment = segments.emplace_back(
            file.at(file(header.e_phoff) + i * file(header.e_phentsize)).read<Elf64_Phdr>());
        if (file(segment.p_type) == PT_LOAD) {
            size = std::max(size, file(segment.p_offset) + file(segment.p_filesz));
        }
    }
    std::string bytes(file.at(0).take(size));
    const auto blank = [&](size_t offset, size_t count) {
        const std::span<char> rest = std::span(bytes).subspan(std::min(offset, size));
        std::ranges::fill(rest.first(std::min(count, rest.size())), 0);
    };
    blank(offsetof(Elf64_Ehdr, e_shoff), sizeof header.e_shoff);
    for (const auto& segment : segments) {
        blank(file(segment.p_offset), file(segment.p_type) == PT_NOTE ? file(segment.p_filesz) : 0);
    }
    return bytes;
}

Symbols symbols_of(const fs::path& library) {
    const ElfFile file(library);
    const Elf64_Ehdr& header = file.header;
    const auto section = [&](size_t index) {
        return file.at(file(header.e_shoff) + index * file(header.e_shentsize)).read<Elf64_Shdr>();
    };
    Symbols symbols;
    for (size_t i = 0; i < file(header.e_shnum); ++i) {
        const auto table = section(i);
        const uint64_t size = file(table.sh_type) == SHT_DYNSYM ? file(table.sh_size) : 0;
        Cursor in{file.at(file(table.sh_offset)).take(size), library};
        while (!in.rest.empty()) {
            const auto symbol = in.read<Elf64_Sym>();
            const std::string_view name =
                file.at(file(section(file(table.sh_link)).sh_offset) + file(symbol.st_name)).rest;
            (symbol.st_shndx == SHN_UNDEF ? symbols.imported : symbols.exported)
                .emplace(name.substr(0, name.find('\0')));
        }
    }
    return symbols;
}

}  // namespace quantgate
