#include "harness/binaries/build.h"

#include <algorithm>
#include <regex>

#include "base/error.h"
#include "base/folders.h"
#include "base/sha256.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "harness/binaries/origin.h"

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

/// Of llama.cpp's project and ggml's, in a CMake build tree: "SOURCE" or "BINARY".
std::vector<fs::path> project_folders(const fs::path& root, const char* kind) {
    std::vector<fs::path> folders;
    for (const char* project : {"ggml", "llama.cpp"}) {
        if (const std::string folder = cmake_value(root, fmt::format("{}_{}_DIR", project, kind));
            !folder.empty()) {
            folders.emplace_back(folder);
        }
    }
    return folders;
}

/// Shared libraries or, if there is no libllama.so, static ones. A tree that has been built both
/// ways is taken as it is configured now.
std::vector<fs::path> find_libraries(const fs::path& root) {
    std::vector<fs::path> folders{root / "lib",         root / "lib64",     root / "bin",
                                  root / "bin/Release", root / "build/bin", root};
    for (const fs::path& tree : project_folders(root, "BINARY")) {
        folders.push_back(tree / "src");
    }
    folders.insert(folders.end(), {root / "src", root / "ggml/src", backend_folder_of(root)});
    std::error_code ignored;
    for (const fs::path& parent : std::vector(folders)) {
        for (const auto& entry : fs::directory_iterator(parent, ignored)) {
            if (entry.path().filename().string().starts_with("ggml-") &&
                entry.is_directory(ignored)) {
                folders.push_back(entry);  // a static backend's
            }
        }
    }
    std::erase_if(folders, [&](const fs::path& f) {
        return f == root / "build/bin" && fs::exists(root / "build/CMakeCache.txt");
    });
    // A version stands before .dylib, and a backend that is loaded by its path ends in .so there
    // too.
    const auto ending_in = [&](const char* globs) {
        return files_in(folders, [&](const std::string& name) {
            return matches_one_of(globs, name) && !library_name(name).empty() &&
                   !matches_glob("*.*.dylib", name);
        });
    };
    const auto has_llama = [](const std::vector<fs::path>& files) {
        return std::ranges::count(files, "llama", library_name) > 0;
    };
    const std::vector<fs::path> shared =
        ending_in("*.so *.dylib").empty() ? ending_in("*.dll") : ending_in("*.so *.dylib");
    const std::vector<fs::path> archives = ending_in("*.a");
    const bool turned_off = cmake_value(root, "BUILD_SHARED_LIBS") == "OFF";
    return has_llama(archives) && (turned_off || !has_llama(shared)) ? archives : shared;
}

/// Struct layouts change under one SONAME, so headers of another version would run, and mislead.
void require_matching_headers(const Build& build) {
    const std::string header = read_file(build.header("llama.h"));
    const std::set<std::string> exported = open_binary(build.library("llama"))->symbols().exported;
    std::vector<std::string> strangers;
    for (const std::string& name : exported) {
        if (name.starts_with("llama_") && header.find(name + "(") == std::string::npos &&
            header.find(name + " ") == std::string::npos) {
            strangers.push_back(name);
        }
    }
    const std::regex declaration(R"(LLAMA_API [^(;\n]*\b(llama_\w+) *\()");
    for (const std::string& line : split(header, '\n')) {
        if (std::smatch match; !line.starts_with("//") &&
                               std::regex_search(line, match, declaration) &&
                               !exported.contains(match.str(1))) {
            strangers.push_back(match.str(1));
        }
    }
    if (!strangers.empty()) {
        throw Error("{} is of another version than the libraries in {}: only one of them has {}. "
                    "Give --headers the checkout of the release's own tag",
                    build.header("llama.h").string(), build.root.string(), first_few(strangers, 3));
    }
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
    if (const char* chosen = std::getenv("QUANTGATE_BUILD"); chosen != nullptr && *chosen != 0) {
        if (!fs::is_directory(chosen)) {
            throw Error("$QUANTGATE_BUILD names {}, which is not a folder", chosen);
        }
        return chosen;
    }
    fs::path root = data_folder() / "builds/current";
    if (!fs::exists(root / ".installed")) {
        throw Error("no build was given and the default one is not installed. Pass --build with a "
                    "llama.cpp build tree or install prefix, or build today's in some minutes "
                    "with: {} current",
                    shell_word((resource_folder() / "scripts/install-llama").string()));
    }
    return root;
}

}  // namespace

bool Build::mentions(const std::string& word) const {
    return contains(MappedFile(library("llama")).bytes(), word + '\0');
}

fs::path Build::header(std::string_view name) const {
    const std::vector<fs::path> all = headers();
    const auto found = std::ranges::find(all, name, &fs::path::filename);
    return found == all.end() ? fs::path() : *found;
}

fs::path Build::library(std::string_view name) const {
    const auto found = std::ranges::find(libraries, name, library_name);
    return found == libraries.end() ? fs::path() : *found;
}

std::vector<fs::path> Build::headers() const {
    return files_in(include_folders, [](const std::string& name) {
        return name.ends_with(".h") && (name.starts_with("gg") || name.starts_with("llama"));
    });
}

std::map<std::string, fs::path> Build::cpu_variants() const {
    std::map<std::string, fs::path> variants;
    for (const fs::path& file : libraries) {
        if (const std::string name = library_name(file);
            name.starts_with("ggml-cpu-") && !is_static()) {
            variants[lower(name.substr(name.find('-') + 1))] = file;
        }
    }
    return variants;
}

std::pair<fs::path, fs::path> Build::multimodal() const {
    const fs::path own =
        library("llama").parent_path() / (is_for_macos() ? "libmtmd.dylib" : "libmtmd.so");
    for (const fs::path& file :
         {header("llama.h").parent_path() / "mtmd.h", source() / "tools/mtmd/mtmd.h"}) {
        if (has_llama() && !is_ik_llama && fs::exists(own) && fs::exists(file) &&
            contains(read_file(file), "mtmd_encode_chunk")) {
            return {own, fs::absolute(file)};
        }
    }
    return {};
}

std::vector<std::string> Build::link_flags(std::string_view name) const {
    const fs::path path = library(name);
    if (path.empty() || is_static()) {
        return {};
    }
    return is_for_windows() ? std::vector{path.string()}
                            : std::vector<std::string>{path.string(), "-Xlinker", "-rpath",
                                                       "-Xlinker", path.parent_path().string()};
}

std::vector<std::string> Build::ggml_flags() const {
    // An old-style rpath outranks LD_LIBRARY_PATH, which may hold another build with the same
    // SONAMEs. Naming the CPU backend makes it apply to that library too. A worker that is sent to
    // another machine has the libraries beside it.
    std::vector<std::string> flags;
    if (is_for_macos()) {
        flags = {"-Wl,-rpath,@loader_path"};
    } else if (!is_for_windows()) {
        flags = {"-Wl,--disable-new-dtags,--no-as-needed,--allow-shlib-undefined,-rpath=$ORIGIN"};
    }
    for (const fs::path& folder : include_folders) {
        flags.push_back("-I" + folder.string());
    }
    if (is_static()) {
        flags.emplace_back("-Wl,--start-group");
        for (const fs::path& archive : libraries) {
            flags.push_back(archive.string());
        }
        flags.insert(flags.end(), {"-Wl,--end-group", "-fopenmp", "-lstdc++", "-lm"});
        flags.insert(flags.end(), system_libraries.begin(), system_libraries.end());
    }
    for (const char* name : {"ggml", "ggml-base", "ggml-cpu"}) {
        std::ranges::copy(link_flags(name), std::back_inserter(flags));
    }
    return flags;
}

Build find_build(const fs::path& folder, const fs::path& headers) {
    if (!folder.empty() && !fs::is_directory(folder)) {
        throw Error("the build {} is not a folder", folder.string());
    }
    Build build;
    const fs::path& root = build.root = fs::canonical(folder.empty() ? default_root() : folder);
    const std::vector<fs::path> sources = project_folders(root, "SOURCE");
    for (const fs::path& source : sources.empty() ? std::vector{root} : sources) {
        build.include_folders.push_back(source / "include");
    }
    build.libraries = find_libraries(root);
    const bool borrowed = !headers.empty() && build.header("llama.h").empty();
    if (borrowed) {
        const fs::path from = fs::absolute(headers);
        build.include_folders = {from / "include", from / "ggml/include", from};
    }
    build.is_ik_llama =
        !build.header("ggml.h").empty() &&
        read_file(build.header("ggml.h")).find("row_meta_size") != std::string::npos;
    for (const std::string name : {"ggml", "ggml-base"}) {
        if (build.library(name).empty() && !(build.is_ik_llama && name == "ggml-base")) {
            throw Error(
                "{0} has no lib{1}.so, lib{1}.a or {1}.dll. Give an install prefix, a CMake "
                "build tree that has been built, or an unpacked release of llama.cpp{2}",
                root.string(), name,
                fs::exists(root / "build/CMakeCache.txt") ? "; did you mean its build folder?"
                                                          : "");
        }
    }
    if (build.is_static() && (kOnMac || build.library("ggml").filename() == "ggml.a")) {
        throw Error(
            "{} is a static build for Windows or macOS; configure it with -DBUILD_SHARED_LIBS=ON",
            root.string());
    }
    for (const char* name : {"llama.h", "ggml.h", "ggml-backend.h"}) {
        if (build.header(name).empty()) {
            throw Error("{} has no {}; quantgate compiles against the build's own headers. For a "
                        "release archive, give --headers a checkout of its tag",
                        (borrowed ? headers : root).string(), name);
        }
    }
    build.vocabularies = build.source() / "models";
    build.cross = cross_tools_of(root, build.library("ggml"));
    if (borrowed && !build.is_static() && build.has_llama()) {
        require_matching_headers(build);
    }
    if (const char* extra = std::getenv("QUANTGATE_LDFLAGS")) {
        build.system_libraries = split(extra, ' ');
    }
    for (const fs::path& library : build.libraries) {
        build.stamps[library.string()] = stamp_of(library);
        if (library_name(library).starts_with("ggml-cpu")) {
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
    build.api_sha256 =
        sha256(replace_all(read_file(build.header("llama.h")) + read_file(build.header("ggml.h")),
                           "\r", ""))
            .substr(0, 12);
    build.origin = origin_of(root);
    if (folder.empty() && fs::exists(root / ".installed")) {
        build.origin["bundled"] = root.filename() == "current" && build.origin.contains("commit")
                                      ? build.origin["commit"]
                                      : root.filename().string();
    }
    build.warning = staleness(build, sources);
    return build;
}

}  // namespace quantgate
