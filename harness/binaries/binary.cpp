#include "harness/binaries/binary.h"

#include <regex>

#include "base/system.h"

namespace quantgate {

namespace {

bool is_of_macos(std::string_view bytes) {
    return bytes.starts_with(kMachOMagic) || bytes.starts_with("\xca\xfe\xba\xbe");
}

}  // namespace

std::unique_ptr<Binary> open_binary(const fs::path& path) {
    const MappedFile file(path);
    return file.bytes().starts_with("MZ") ? open_pe(path)
           : is_of_macos(file.bytes())    ? open_mach_o(path)
                                          : open_elf(path);
}

std::string foreign_processor_of(const fs::path& library) {
    // An archive for link-time optimisation may hold no machine code.
    if (const MappedFile file(library); !file.bytes().starts_with("MZ") &&
                                        !is_of_macos(file.bytes()) &&
                                        file.bytes().find("\177ELF") == std::string::npos) {
        return "";
    }
    const std::string name = open_binary(library)->processor();
    return name == open_binary(own_program())->processor() ? "" : name;
}

std::string library_name(const fs::path& file) {
    static const std::regex pattern(
        R"((?:lib)?(llama|ggml[\w.-]*?)\.(?:so[.\d]*|[.\d]*dylib|dll|a))");
    const std::string name = file.filename().string();
    std::smatch match;
    return !name.ends_with(".dll.a") && std::regex_match(name, match, pattern) ? match.str(1) : "";
}

}  // namespace quantgate
