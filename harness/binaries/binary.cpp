#include "harness/binaries/binary.h"

#include <regex>

#include "base/system.h"

namespace quantgate {

std::unique_ptr<Binary> open_binary(const fs::path& path) {
    return MappedFile(path).bytes().starts_with("MZ") ? open_pe(path) : open_elf(path);
}

std::string foreign_processor_of(const fs::path& library) {
    // An archive for link-time optimisation may hold no machine code.
    if (const MappedFile file(library);
        !file.bytes().starts_with("MZ") && file.bytes().find("\177ELF") == std::string::npos) {
        return "";
    }
    const std::string name = open_binary(library)->processor();
    return name == open_binary(own_program())->processor() ? "" : name;
}

std::string library_name(const fs::path& file) {
    static const std::regex pattern(R"((?:lib)?(llama|ggml[\w.-]*?)\.(?:so[.\d]*|dll|a))");
    const std::string name = file.filename().string();
    std::smatch match;
    return !name.ends_with(".dll.a") && std::regex_match(name, match, pattern) ? match.str(1) : "";
}

}  // namespace quantgate
