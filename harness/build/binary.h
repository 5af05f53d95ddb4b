#pragma once

// Libraries and programs of any system. A format is one file: elf.cpp or pe.cpp.

#include <memory>
#include <set>

#include "base/files.h"

namespace quantgate {

struct Symbols {
    std::set<std::string> imported;
    std::set<std::string> exported;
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
};

/// Throws unless it is for a 64-bit CPU. A static library's first object stands for it.
std::unique_ptr<Binary> open_binary(const fs::path& path);
std::unique_ptr<Binary> open_elf(const fs::path& path);
std::unique_ptr<Binary> open_pe(const fs::path& path);

/// The processor that a library is for, or nothing if it is this machine's.
std::string foreign_processor_of(const fs::path& library);

/// "llama" or "ggml-cpu" for a file of one of llama.cpp's libraries, on any system. Else nothing.
std::string library_name(const fs::path& file);

}  // namespace quantgate
