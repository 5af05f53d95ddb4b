#pragma once

// Libraries and programs of any system. A format is one file: elf.cpp, mach_o.cpp or pe.cpp.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/files.h"

namespace quantgate {

struct Symbols {
    std::set<std::string> imported;
    std::set<std::string> exported;
};

/// What a loaded library holds, by its addresses.
struct LibraryLayout {
    struct Section {
        std::string name;
        uint64_t address = 0;
        uint64_t size = 0;
        uint64_t offset = 0;  ///< In the file.
        std::string bytes;    ///< Empty if it starts as zeros.
        bool executable = false;
        bool writable = false;
    };
    struct Symbol {
        std::string name;
        uint64_t address = 0;
        uint64_t size = 0;
        bool is_function = false;
    };
    /// An address that the loader fills in.
    struct Relocation {
        std::optional<uint64_t> target;  ///< If it is one of the library's own.
        std::string meaning;             ///< Otherwise.
    };

    std::vector<Section> sections;  ///< But for the tables of the loader and the unwinder.
    std::vector<Symbol> symbols;    ///< Local ones too.
    std::map<std::string, uint64_t> exported;
    std::map<uint64_t, Relocation> relocations;
    /// By a function's address, its table of what is caught and cleaned up where.
    std::map<uint64_t, Section> handlers;
};

class Binary {
  public:
    Binary() = default;
    virtual ~Binary() = default;
    Binary(const Binary&) = delete;
    Binary& operator=(const Binary&) = delete;

    /// As uname names it.
    [[nodiscard]] virtual std::string processor() const = 0;

    /// Those by which it is linked to other libraries.
    [[nodiscard]] virtual Symbols symbols() const = 0;

    /// The name by which others ask for it, if that is not its file's.
    [[nodiscard]] virtual std::string soname() const = 0;

    /// What is loaded from the file, less what changes with every commit or link, as far as that is
    /// known.
    [[nodiscard]] virtual std::string loaded_bytes() const = 0;

    /// Empty unless it is a shared library of x86-64 Linux.
    [[nodiscard]] virtual LibraryLayout layout() const { return {}; }
};

constexpr std::string_view kMachOMagic = "\xcf\xfa\xed\xfe";

/// Throws unless it is for a 64-bit CPU. A static library's first object stands for it.
std::unique_ptr<Binary> open_binary(const fs::path& path);
std::unique_ptr<Binary> open_elf(const fs::path& path);
std::unique_ptr<Binary> open_mach_o(const fs::path& path);
std::unique_ptr<Binary> open_pe(const fs::path& path);

/// The processor that a library is for, or nothing if it is this machine's.
std::string foreign_processor_of(const fs::path& library);

/// "llama" or "ggml-cpu" for a file of one of llama.cpp's libraries, on any system. Else nothing.
std::string library_name(const fs::path& file);

}  // namespace quantgate
