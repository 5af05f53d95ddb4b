#include "harness/source/paths.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kUnrelatedFolders =
    "app benches ci docs examples github-data grammars media models pocs prompts scripts skills "
    "tests tools ui ";

/// Of common/ and gguf-py/, what makes no file.
constexpr const char* kUnrelatedParts =
    "common/chat common/console. common/jinja/ common/json-schema common/llguidance. common/ngram- "
    "common/parsers/ common/peg-parser. common/reasoning-budget. common/sampling. "
    "common/speculative. gguf-py/examples/ gguf-py/tests/";

bool is_among(const std::string& word, const Words& words) {
    return std::ranges::count(words, word) > 0;
}

std::string top_of(const std::string& path) {
    return path.substr(0, path.find('/'));
}

bool starts_with_any(const std::string& path, const char* starts) {
    return std::ranges::any_of(split(starts, ' '),
                               [&](const std::string& start) { return path.starts_with(start); });
}

}  // namespace

Words unbuilt_folders(bool with_tools) {
    Words folders = split(kUnrelatedFolders + std::string("conversion gguf-py requirements"), ' ');
    std::erase_if(folders, [&](const std::string& name) {
        return with_tools && is_among(name, {"examples", "pocs", "tools"});
    });
    return folders;
}

Tools tools_made_from(const std::string& path) {
    using enum Tool;
    if (path.ends_with(".md") || starts_with_any(path, kUnrelatedParts)) {
        return {};
    }
    // Only the quantizers of gguf-py can be checked without PyTorch.
    for (const auto& [starts, tools] : std::initializer_list<std::pair<const char*, Tools>>{
             {"tools/quantize/ examples/quantize/", {quantize}},
             {"tools/imatrix/ examples/imatrix/", {imatrix}},
             {"common/", {quantize, imatrix}},
             {"gguf-py/gguf/quants.py", {gguf_py}},
             {"gguf-py/gguf/", {gguf_py, converter}},
             {"conversion/ convert_hf_to_gguf.py convert_lora_ convert_llama_ggml_ "
              "examples/convert_legacy_llama.py",
              {converter}}}) {
        if (starts_with_any(path, starts)) {
            return tools;
        }
    }
    return {};
}

bool is_unrelated(const std::string& path) {
    static const Words unrelated =
        split(kUnrelatedFolders + std::string(".clang-format .clang-tidy .devops .dockerignore "
                                              ".ecrc .editorconfig .flake8 .github .gitignore "
                                              ".pre-commit-config.yaml AUTHORS CODEOWNERS LICENSE "
                                              "Makefile build-xcframework.sh flake.nix "
                                              "licenses mypy.ini pyrightconfig.json ty.toml"),
              ' ');
    return path.ends_with(".md") || starts_with_any(path, kUnrelatedParts) ||
           (tools_made_from(path).empty() && is_among(top_of(path), unrelated));
}

bool is_library_source(const std::string& path) {
    const std::string top = top_of(path);
    static const Words unbuilt = unbuilt_folders(false);
    return !is_among(top, unbuilt) && !is_unrelated(path) && top != "common" &&
           !top.ends_with(".py") && top != "requirements.txt" && top != "pyproject.toml";
}

}  // namespace quantgate
