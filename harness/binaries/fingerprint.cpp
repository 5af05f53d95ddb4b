#include "harness/binaries/fingerprint.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/machine.h"
#include "base/sha256.h"
#include "base/system.h"
#include "base/text.h"
#include "base/wire.h"
#include "harness/binaries/code_map.h"
#include "harness/binaries/instructions.h"

namespace quantgate {
namespace {

/// A larger library of a third party's, such as MKL, is known by its file's stamp.
constexpr size_t kLargeLibrary = 16 * kMiB;

bool starts_with_any(std::string_view name, std::string_view prefixes) {
    return std::ranges::any_of(split(prefixes, ' '),
                               [&](const auto& prefix) { return name.starts_with(prefix); });
}

/// Those of the names that end one of the strings in the bytes, found in one pass.
std::set<std::string> strings_among(const std::vector<std::string>& names, std::string_view bytes) {
    std::array<std::vector<std::string>, 256> by_last_byte;
    for (const std::string& name : names) {
        by_last_byte.at(static_cast<uint8_t>(name.back())).push_back(name);
    }
    std::set<std::string> found;
    for (size_t end = 1; end < bytes.size(); ++end) {
        if (bytes[end] != 0) {
            continue;
        }
        for (const std::string& name : by_last_byte[static_cast<uint8_t>(bytes[end - 1])]) {
            if (bytes.substr(0, end).ends_with(name)) {
                found.insert(name);
            }
        }
    }
    return found;
}

/// The settings that code with these bytes could read, and those of the usual libraries.
std::set<std::string> settings_named_in(std::string_view bytes,
                                        const std::vector<std::string>& environment) {
    const auto name_in = [](const std::string& entry) { return entry.substr(0, entry.find('=')); };
    std::vector<std::string> names;
    std::ranges::transform(environment, std::back_inserter(names), name_in);
    // These are the shell's. PATH would always be found, at the end of GGML_BACKEND_PATH.
    std::erase_if(names, [](const std::string& name) {
        return name.empty() || name == "_" || name.ends_with("PWD") || name == "SHLVL" ||
               name == "PATH";
    });
    const std::set<std::string> named = strings_among(names, bytes);
    std::set<std::string> found;
    for (const std::string& entry : environment) {
        if (starts_with_any(entry, "OMP_ GOMP_ KMP_ MKL_ OPENBLAS_ BLIS_ GLIBC_ MALLOC_") ||
            named.contains(name_in(entry))) {
            found.insert(entry);
        }
    }
    return found;
}

std::string hash_code(const fs::path& path, const LoadedCode& code,
                      const std::vector<std::string>& environment) {
    const std::string name = library_name(path);
    if (!fs::exists(path)) {
        // Only the runner sees it, so nothing is known to be as it was in any other run.
        return random_name();
    }
    if (!code.path.empty() && fs::file_size(path) > kLargeLibrary && name != "ggml" &&
        !starts_with_any(name, "llama ggml-base ggml-cpu ggml-vulkan")) {
        return stamp_of(path);
    }
    std::string bytes = open_binary(path)->loaded_bytes();
    bytes.replace(code.commit_offset, code.commit_size, code.commit_size, 0);
    const bool of_the_system =
        starts_with_any(path.filename().string(), "ld- libc. libm. libstdc++ libgcc") ||
        (path.extension() == ".dll" && name.empty());
    return fmt::format("{} {}", sha256(bytes),
                       settings_named_in(of_the_system ? "" : bytes, environment));
}

std::optional<CodeMap> map_of(const LoadedCode& code, const std::vector<std::string>& environment) {
    const std::unique_ptr<Binary> library = open_binary(code.path);
    LibraryLayout layout = library->layout();
    for (LibraryLayout::Section& section : layout.sections) {
        if (const uint64_t at = code.commit_offset - section.offset; at < section.bytes.size()) {
            section.bytes.replace(at, code.commit_size, code.commit_size, 0);
        }
    }
    std::optional<CodeMap> map = map_code(layout);
    if (map) {
        map->rest += fmt::to_string(settings_named_in(library->loaded_bytes(), environment));
    }
    return map;
}

/// A fork's libllama or libggml-base might call a backend directly. Functions of the C++ library
/// do not count: any library may hold a copy.
bool called_by_quantizers(const Build& build, const fs::path& backend) {
    const std::set<std::string> offered = open_binary(backend)->symbols().exported;
    return std::ranges::any_of(std::array{"llama", "ggml-base"}, [&](const char* name) {
        return !build.library(name).empty() &&
               std::ranges::any_of(open_binary(build.library(name))->symbols().imported,
                                   [&](const std::string& symbol) {
                                       return offered.contains(symbol) &&
                                              !starts_with_any(symbol, "_ZNSt _ZSt _ZNKSt");
                                   });
    });
}

std::string own_fingerprint() {
    return sha256(cpu_model() + cpu_features() + sha256_of_file(own_program()) +
                  sha256_of_file(own_math_library()));
}

}  // namespace

bool is_watchable(const Build& build) {
    // A sanitizer's runtime is not yet ready when the watch begins.
    return !kOnWindows && !build.is_for_macos() && can_read_instructions() && !build.is_static() &&
           !build.is_for_windows() && build.cross.processor.empty() &&
           !build.library("ggml-base").empty() &&
           std::ranges::none_of(open_binary(build.library("ggml-base"))->symbols().imported,
                                [](const std::string& name) { return contains(name, "san_"); });
}

Fingerprints take_fingerprints(const Build& build, const WorkerProcess& worker,
                               const Keeper& keep) {
    const std::string own = own_fingerprint();
    std::string quantizing = fmt::format("{} {} {}", own, worker.program.sha256, worker.variables);
    quantizing += worker.is_remote ? random_name() : "";
    for (const std::string& word : worker.runner) {
        quantizing +=
            fmt::format("{:?} {}\n", word, fs::is_regular_file(word) ? stamp_of(word) : "");
    }
    std::string backends = worker.device;
    Fingerprints made{.of_ggml = quantizing + backends,
                      .own = own,
                      .quantizing_parts = {quantizing + worker.types},
                      .computing_parts = {backends + worker.features},
                      .llama_parts = {worker.of_llama}};
    for (const LoadedCode& code : worker.code) {
        if (code.path.empty() && !build.is_static()) {
            continue;  // its bytes would tie the key to the build's folder
        }
        const fs::path& path = code.path.empty() ? worker.program.path : code.path;
        const std::string name = library_name(path);
        const bool backend = name.starts_with("ggml-") && name != "ggml-base" &&
                             !build.is_static() && !called_by_quantizers(build, path);
        const std::string whole = sha256(hash_code(path, code, worker.environment));
        (backend ? backends : quantizing) += whole;
        made.of_ggml += name == "llama" ? "" : whole;
        const auto watched = std::ranges::find_if(worker.watched, [&](const auto& entry) {
            std::error_code ignored;
            return fs::equivalent(entry.first, path, ignored);  // the loader knows it by a link
        });
        std::optional<CodeMap> map;
        if (watched != worker.watched.end()) {
            map = wire::decode<std::optional<CodeMap>>(
                keep(sha256(own + whole + sha256_of_file(path)),
                     [&] { return wire::encode(map_of(code, worker.environment)); }));
        }
        Fingerprints::Parts& parts = name == "llama" ? made.llama_parts
                                     : backend       ? made.computing_parts
                                                     : made.quantizing_parts;
        parts.rest += map ? map->rest : whole;
        // Libraries have functions of one name and body, which call different others.
        const uint64_t salt = std::hash<std::string>()(name);
        for (const auto& [address, digest] : map.value_or(CodeMap()).functions) {
            if (std::ranges::binary_search(watched->second, address)) {
                made.mapped[watched->first][address] = parts.functions.emplace_back(digest + salt);
            } else {
                parts.rest += std::to_string(digest);
            }
        }
    }
    made.quantizing = sha256(quantizing);
    made.computing = sha256(quantizing + backends);
    made.computing_parts.rest += made.quantizing_parts.rest;
    std::ranges::copy(made.llama_parts.functions,
                      std::back_inserter(made.quantizing_parts.functions));
    std::ranges::copy(made.quantizing_parts.functions,
                      std::back_inserter(made.computing_parts.functions));
    for (Fingerprints::Parts* parts :
         {&made.quantizing_parts, &made.computing_parts, &made.llama_parts}) {
        parts->rest = sha256(parts->rest);
        std::ranges::sort(parts->functions);
    }
    return made;
}

}  // namespace quantgate
