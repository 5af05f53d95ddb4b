#include "harness/cache/fingerprint.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/sha256.h"
#include "base/text.h"
#include "harness/build/symbols.h"
#include "harness/cache/cache.h"
#include "harness/run/provenance.h"

namespace quantgate {
namespace {

/// A larger library of a third party's, such as MKL, is known by its file's stamp.
constexpr size_t kLargeLibrary = 16 * kMiB;

struct Loaded {
    fs::path path;
    uintptr_t base;
    std::span<const ElfW(Phdr)> segments;
};

std::vector<Loaded> loaded_code() {
    std::vector<Loaded> all;
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* list) {
            static_cast<std::vector<Loaded>*>(list)->push_back(
                {*info->dlpi_name != 0 ? info->dlpi_name : "/proc/self/exe",
                 info->dlpi_addr,
                 {info->dlpi_phdr, info->dlpi_phnum}});
            return 0;
        },
        &all);
    std::erase_if(all,
                  [](const Loaded& code) { return !code.path.has_parent_path(); });  // the vDSO
    return all;
}

/// What is loaded from the file, less the commit id and the build id, which change with every
/// commit. Debug information is never loaded.
std::string loaded_bytes(const Loaded& code) {
    const MappedFile file(code.path);
    std::string bytes;
    for (const auto& segment : code.segments) {
        bytes.resize(std::max<size_t>(
            bytes.size(), segment.p_type == PT_LOAD ? segment.p_offset + segment.p_filesz : 0));
    }
    file.bytes().copy(bytes.data(), bytes.size());
    const auto blank = [&](size_t offset, size_t size) { bytes.replace(offset, size, size, 0); };
    blank(offsetof(ElfW(Ehdr), e_shoff), sizeof(ElfW(Off)));
    const auto commit = reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "ggml_commit"));
    for (const auto& segment : code.segments) {
        const uintptr_t place =
            commit == nullptr ? UINTPTR_MAX
                              : reinterpret_cast<uintptr_t>(commit()) - code.base - segment.p_vaddr;
        if (segment.p_type == PT_NOTE) {
            blank(segment.p_offset, segment.p_filesz);
        } else if (segment.p_type == PT_LOAD && place < segment.p_filesz) {
            blank(segment.p_offset + place, std::string_view(commit()).size());
        }
    }
    return bytes;
}

/// The settings that code with these bytes could read, and those of the usual libraries.
std::string settings_named_in(std::string_view bytes) {
    std::set<std::string> found;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string name(*entry,
                               std::min(std::string_view(*entry).find('='), std::strlen(*entry)));
        const bool usual = std::ranges::any_of(
            split("OMP_ GOMP_ KMP_ MKL_ OPENBLAS_ BLIS_ GLIBC_ MALLOC_", ' '),
            [&](const std::string& prefix) { return name.starts_with(prefix); });
        const bool of_the_shell = name == "_" || name.ends_with("PWD") || name == "SHLVL";
        if (usual || (!of_the_shell && memmem(bytes.data(), bytes.size(), name.c_str(),
                                              name.size() + 1) != nullptr)) {
            found.insert(*entry);
        }
    }
    return fmt::to_string(fmt::join(found, "\n"));
}

/// The files that libllama and libggml-base call into. A fork's might call a backend directly.
std::set<fs::path> called_by_quantizers(const Build& build) {
    std::set<fs::path> files;
    for (const char* name : {"libllama.so", "libggml-base.so"}) {
        for (const std::string& symbol :
             build.is_static() ? Symbols().imported : symbols_of(build.library(name)).imported) {
            if (Dl_info info{}; dladdr(dlsym(RTLD_DEFAULT, symbol.c_str()), &info) != 0) {
                files.insert(info.dli_fname);
            }
        }
    }
    return files;
}

/// A BLAS library may load its kernels only at its first product.
void wake_blas(Ggml& ggml) {
    const std::vector<float> values(size_t{64} * 64);
    const OperandView square{kF32, {64, 64, 1, 1}, as_chars(values)};
    std::vector<char> result(square.data.size());
    ggml.compute({.operands = std::array{square, square}}, result);
}

}  // namespace

Fingerprints take_fingerprints(Worker& worker) {
    const Target& target = worker.target();
    if (Ggml& ggml = worker.start().ggml(); target.device == "blas") {
        wake_blas(ggml);
    }
    const std::set<fs::path> called = called_by_quantizers(target.build);
    const std::string cpu = cpu_info("model name") + cpu_features();
    std::string own = cpu;
    std::string quantizing = cpu + target.adapter.sha256;
    std::string backends = target.device;
    for (const Loaded& code : loaded_code()) {
        const std::string name = code.path.filename();
        const auto is = [&](std::string_view prefixes) {
            return std::ranges::any_of(
                split(prefixes, ' '), [&](const auto& prefix) { return name.starts_with(prefix); });
        };
        const bool adapter = code.path == target.adapter.path;
        std::string hash;
        if (fs::file_size(code.path) > kLargeLibrary && !adapter &&
            !is("exe libllama libggml-base libggml-cpu")) {
            hash = stamp_of(code.path);
        } else if (!adapter || target.build.is_static()) {  // or it would tie the key to a folder
            const std::string bytes = loaded_bytes(code);
            hash = sha256(bytes) +
                   settings_named_in(is("exe ld- libc. libm. libstdc++ libgcc") ? "" : bytes);
        }
        const bool backend = is("libggml-") && !is("libggml-base") && !called.contains(code.path);
        (backend ? backends : quantizing) += cache_key({hash});
        own += is("exe libm.") ? hash : "";
    }
    return {sha256(quantizing), sha256(quantizing + backends), sha256(own)};
}

}  // namespace quantgate
