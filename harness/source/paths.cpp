#include "harness/source/paths.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kUnrelatedFolders =
    "app benches ci docs examples github-data grammars media models pocs prompts scripts skills "
    "tests tools ui ";

bool is_among(const std::string& word, const Words& words) {
    return std::ranges::count(words, word) > 0;
}

std::string top_of(const std::string& path) {
    return path.substr(0, path.find('/'));
}

}  // namespace

const Words& folders_without_libraries() {
    static const Words folders =
        split(kUnrelatedFolders + std::string("conversion gguf-py requirements"), ' ');
    return folders;
}

bool is_unrelated(const std::string& path) {
    static const Words unrelated =
        split(kUnrelatedFolders + std::string(".clang-format .clang-tidy .devops .dockerignore "
                                              ".ecrc .editorconfig .flake8 .github .gitignore "
                                              ".pre-commit-config.yaml AUTHORS CODEOWNERS LICENSE "
                                              "Makefile build-xcframework.sh flake.nix "
                                              "licenses mypy.ini pyrightconfig.json ty.toml"),
              ' ');
    const bool makes_files = std::ranges::any_of(
        split("tools/quantize/ tools/imatrix/ examples/quantize/ examples/imatrix/", ' '),
        [&](const std::string& tool) { return path.starts_with(tool); });
    return path.ends_with(".md") || (!makes_files && is_among(top_of(path), unrelated));
}

bool is_library_source(const std::string& path) {
    const std::string top = top_of(path);
    return !is_unrelated(path) && !is_among(top, folders_without_libraries()) && top != "common" &&
           !top.ends_with(".py") && top != "requirements.txt" && top != "pyproject.toml";
}

}  // namespace quantgate
