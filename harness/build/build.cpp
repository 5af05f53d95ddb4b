#include "harness/build/build.h"

#include <algorithm>

#include "base/error.h"
#include "base/sha256.h"
#include "base/text.h"
#include "harness/build/folders.h"

namespace quantgate {
namespace {

template <typename Predicate>
std::vector<fs::path> files_in(const std::vector<fs::path>& folders, Predicate wanted) {
    std::vector<fs::path> files;
    std::error_code ignored;
    for (const fs::path& folder : folders) {
        for (const auto& entry : fs::directory_iterator(folder, ignored)) {
            if (entry.is_regular_file(ignored) && wanted(entry.path().filename().string())) {
                files.push_back(entry.path());
            }
        }
    }
    std::ranges::stable_sort(files, {}, &fs::path::filename);
    const auto same_name = [](const auto& a, const auto& b) {
        return a.filename() == b.filename();
    };
    files.erase(std::unique(files.begin(), files.end(), same_name), files.end());
    return files;
}

fs::path named(const std::vector<fs::path>& files, std::string_view name) {
    const auto found = std::ranges::find(files, name, &fs::path::filename);
    return found == files.end() ? fs::path() : *found;
}

/// The source folders that a CMake build tree was configured from.
std::vector<fs::path> source_folders(const fs::path& root) {
    std::vector<fs::path> folders;
    if (fs::exists(root / "CMakeCache.txt")) {
        for (const std::string& line : split(read_file(root / "CMakeCache.txt"), '\n')) {
            if (line.starts_with("llama.cpp_SOURCE_DIR:") || line.starts_with("ggml_SOURCE_DIR:")) {
                folders.emplace_back(line.substr(line.find('=') + 1));
            }
        }
    }
    return folders;
}

/// An edit that was never compiled would pass as "identical".
std::string staleness(const Build& build, const std::vector<fs::path>& sources) {
    auto built = fs::file_time_type::min();
    for (const fs::path& library : build.libraries) {
        built = std::max(built, fs::last_write_time(library));
    }
    std::error_code ignored;
    for (const fs::path& source : sources) {
        for (const auto& entry : fs::recursive_directory_iterator(source / "src", ignored)) {
            if (entry.is_regular_file(ignored) && entry.last_write_time(ignored) > built &&
                !entry.path().filename().string().starts_with('.')) {
                return fmt::format(
                    "{} is newer than the build's libraries; rebuild to test that change",
                    entry.path().lexically_relative(source).string());
            }
        }
    }
    return "";
}

fs::path default_root() {
    fs::path root = data_folder() / "builds/9222";
    if (!fs::exists(root / ".installed")) {
        throw Error("no build was given and the default one is not installed. Pass --build with a "
                    "llama.cpp build tree or install prefix, or run {} 9222, which needs "
                    "micromamba, mamba or conda",
                    (resource_folder() / "scripts/install-llama").string());
    }
    return root;
}

}  // namespace

fs::path Build::header(std::string_view name) const {
    return named(headers(), name);
}

fs::path Build::library(std::string_view name) const {
    return named(libraries, name);
}

std::vector<fs::path> Build::headers() const {
    return files_in(include_folders, [](const std::string& name) {
        return name.ends_with(".h") && (name.starts_with("gg") || name.starts_with("llama"));
    });
}

std::vector<std::string> Build::ggml_flags() const {
    // An old-style rpath outranks LD_LIBRARY_PATH, which may hold another build with the same
    // SONAMEs. Naming the CPU backend makes it apply to that library too.
    std::vector<std::string> flags{
        "-Wl,--disable-new-dtags,--no-as-needed,--allow-shlib-undefined"};
    for (const fs::path& folder : include_folders) {
        flags.push_back("-I" + folder.string());
    }
    for (const char* name : {"libggml.so", "libggml-base.so", "libggml-cpu.so"}) {
        if (const fs::path path = library(name); !path.empty()) {
            flags.insert(flags.end(), {path, "-Xlinker", "-rpath=" + path.parent_path().string()});
        }
    }
    return flags;
}

Build find_build(const fs::path& folder) {
    if (!folder.empty() && !fs::is_directory(folder)) {
        throw Error("the build {} is not a folder", folder.string());
    }
    Build build;
    const fs::path& root = build.root = fs::canonical(folder.empty() ? default_root() : folder);
    const std::vector<fs::path> sources = source_folders(root);
    for (const fs::path& source : sources.empty() ? std::vector{root} : sources) {
        build.include_folders.push_back(source / "include");
    }
    build.libraries = files_in(
        {root / "lib", root / "lib64", root / "bin", root / "src", root / "ggml/src", root},
        [](const std::string& name) {
            return name == "libllama.so" || (name.starts_with("libggml") && name.ends_with(".so"));
        });
    for (const char* name : {"libllama.so", "libggml.so", "libggml-base.so"}) {
        if (build.library(name).empty()) {
            throw Error("{} has no {}. Give an install prefix or a CMake build tree of llama.cpp, "
                        "built with -DBUILD_SHARED_LIBS=ON{}",
                        root.string(), name,
                        fs::exists(root / "build/CMakeCache.txt")
                            ? "; did you mean its build folder?"
                            : "");
        }
    }
    for (const char* name : {"llama.h", "ggml.h", "ggml-backend.h"}) {
        if (build.header(name).empty()) {
            throw Error("{} has no {}; quantgate compiles against the build's own headers",
                        root.string(), name);
        }
    }

    for (const fs::path& library : build.libraries) {
        if (library.filename().string().starts_with("libggml-cpu")) {
            build.backend_folder = library.parent_path();
        }
    }
    Sha256 hash;
    for (const auto& files : {build.libraries, build.headers()}) {
        for (const fs::path& file : files) {
            hash.add(file.filename().string() + sha256_of_file(file));
        }
    }
    build.sha256 = hash.finish();
    build.warning = staleness(build, sources);
    return build;
}

}  // namespace quantgate
