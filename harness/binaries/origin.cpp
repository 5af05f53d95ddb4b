#include "harness/binaries/origin.h"

#include <regex>

#include <fmt/ranges.h>

#include "base/text.h"

namespace quantgate {
namespace {

/// Two groups of each line that matches.
std::map<std::string, std::string> pairs_in(const fs::path& file, const char* pattern) {
    const std::regex line_pattern(pattern);
    std::map<std::string, std::string> found;
    for (const std::string& line : split(fs::is_regular_file(file) ? read_file(file) : "", '\n')) {
        if (std::smatch match; line.size() < 500 && std::regex_match(line, match, line_pattern)) {
            found[match[1]] = match[2];
        }
    }
    return found;
}

/// The build type, and those of ggml's switches that are on.
std::string options_of(const fs::path& root) {
    auto values = pairs_in(root / "CMakeCache.txt",
                           R"((CMAKE_BUILD_TYPE|GGML_\w+):(?:BOOL|STRING|UNINITIALIZED)=(\w+))");
    for (const char* folder : {"lib", "lib64"}) {
        values.merge(pairs_in(root / folder / "cmake/ggml/ggml-config.cmake",
                              R"re(set\((GGML_\w+) "(\w+)"\))re"));
    }
    std::vector<std::string> words;
    for (const auto& [name, value] : values) {
        if (name == "CMAKE_BUILD_TYPE" || lower(value) == "on" || value == "1") {
            words.push_back(fmt::format("-D{}={}", name, value));
        }
    }
    return fmt::to_string(fmt::join(words, " "));
}

}  // namespace

std::string cmake_value(const fs::path& tree, const std::string& name) {
    const fs::path cache = tree / "CMakeCache.txt";
    for (const std::string& line : split(fs::exists(cache) ? read_file(cache) : "", '\n')) {
        if (line.starts_with(name + ":")) {
            return line.substr(line.find('=') + 1);
        }
    }
    return "";
}

fs::path backend_folder_of(const fs::path& root) {
    std::map<std::string, std::string> values;
    for (const char* folder : {"lib", "lib64"}) {
        values.merge(pairs_in(root / folder / "cmake/ggml/ggml-config.cmake",
                              R"re(set\((GGML_BACKEND_DIR) "(.+)"\))re"));
    }
    const fs::path stated = values["GGML_BACKEND_DIR"];
    std::error_code ignored;
    for (fs::path rest = stated.relative_path(); !rest.empty() && rest != ".";
         rest = rest.lexically_relative(*rest.begin())) {
        if (fs::is_directory(root / rest, ignored)) {
            return root / rest;
        }
    }
    return stated.is_absolute() ? stated : fs::path();
}

std::map<std::string, std::string> origin_of(const fs::path& root) {
    std::map<std::string, std::string> stated;
    for (const char* folder : {".", "lib/cmake/llama", "lib64/cmake/llama"}) {
        stated.merge(pairs_in(root / folder / "llama-config.cmake",
                              R"(set\(LLAMA_BUILD_(COMMIT|NUMBER) +([0-9a-f]+)\))"));
    }
    // The number counts commits, so a shallow clone's is 1.
    std::map<std::string, std::string> origin{
        {"commit", stated["COMMIT"].size() >= 7 ? stated["COMMIT"] : ""},
        {"build_number", stated["NUMBER"].size() > 1 ? stated["NUMBER"] : ""},
        {"cmake", options_of(root)}};
    std::erase_if(origin, [](const auto& field) { return field.second.empty(); });
    return origin;
}

}  // namespace quantgate
