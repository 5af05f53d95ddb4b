#include "harness/source/source_builds.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

/// Stored runs are shared, so an argument with a path keeps only its name.
std::string without_paths(const std::vector<std::string>& arguments) {
    std::vector<std::string> words;
    for (const std::string& word : arguments) {
        const size_t slash = word.find('/');
        words.push_back(slash == std::string::npos
                            ? shell_word(word)
                            : word.substr(0, std::min(slash, word.find('=') + 1)) + "...");
    }
    return one_line(fmt::to_string(fmt::join(words, " ")));
}

}  // namespace

SourceBuilds::SourceBuilds(const SourceOptions& source, const CacheOptions& cache)
    : users_cache_(trimmed_after_use(cache.disk_budget)),
      cache_(cache.disabled ? Cache(scratch_.path() / "entries", UINTMAX_MAX) : *users_cache_),
      repository_(std::make_shared<Repository>(
          source.repository.empty() ? fs::current_path() : source.repository,
          scratch_.path() / "git")),
      cmake_arguments_(source.cmake_arguments),
      toolchain_(toolchain_hash(cmake_arguments_)) {}

SourceBuilds::SourceBuilds(const SourceBuilds& native, const Cpu& cpu, bool with_llama)
    : cache_(native.cache_),
      repository_(native.repository_),
      cmake_arguments_(native.cmake_arguments_),
      target_(with_llama ? "llama" : "ggml"),
      tools_(cpu.tools) {
    std::ranges::copy(cpu.cmake_arguments, std::back_inserter(cmake_arguments_));
    toolchain_ = toolchain_hash(cmake_arguments_) + target_;
}

SourceBuilds::SourceBuilds(const SourceBuilds& native, const std::vector<std::string>& arguments,
                           std::string target)
    : cache_(native.cache_),
      repository_(native.repository_),
      cmake_arguments_(native.cmake_arguments_),
      target_(std::move(target)) {
    prepend(arguments);
}

fs::path SourceBuilds::prefix(const std::string& role) {
    if (!installed_) {
        scratch_.require_space(500.0 * kMiB);
        installed_.emplace(
            KeptFolder::FirstFree{cache_.path_of(cache_key("installed", toolchain_))});
    }
    return installed_->path() / role;
}

Build SourceBuilds::installed(const std::string& role) {
    Build build = find_build(prefix(role));
    build.vocabularies = repository_->root() / "models";
    if (!tools_.compiler.empty()) {
        build.cross = tools_;
    }
    return build;
}

std::string SourceBuilds::binary_key(const Revision& revision) const {
    return cache_key("libraries", toolchain_, repository_->hashes(revision, compiles_tools()).all);
}

std::vector<InstalledFile> SourceBuilds::python_files(const Revision& revision) const {
    std::vector<InstalledFile> files;
    if (!std::ranges::all_of(included_, is_compiled)) {
        for (const std::string& path : repository_->python_paths(revision)) {
            files.push_back({path, repository_->text(revision, path)});
        }
    }
    return files;
}

std::string SourceBuilds::key_of(const Revision& revision) const {
    return cache_key(binary_key(revision), python_files(revision));
}

HeldTree SourceBuilds::tree_at(const Revision& revision) {
    const fs::path path = cache_.path_of(cache_key("build tree", toolchain_));
    HeldTree held{
        std::make_unique<KeptFolder>(path, fmt::format("builds {} of {}", revision.name(),
                                                       repository_->root().filename().string())),
        {path, cmake_arguments_, target_, compiles_tools()}};
    const std::string key = binary_key(revision) + path.string();
    if (const fs::path made = path / "made"; !fs::exists(made) || read_file(made) != key) {
        fs::remove(made);
        held.tree.make(*repository_, revision);
        write_file(made, key);
    }
    return held;
}

Build SourceBuilds::build(const Revision& revision, const std::string& role) {
    const fs::path place = prefix(role);
    const std::string files = cache_.get_or_make(
        binary_key(revision), [&] { return wire::encode(tree_at(revision).tree.files()); });
    std::vector<InstalledFile> all = python_files(revision);
    std::ranges::move(wire::decode<std::vector<InstalledFile>>(files), std::back_inserter(all));
    install(all, place);
    Build build = installed(role);
    build.origin = {{"commit", revision.commit.id + (revision.edited ? "-dirty" : "")},
                    {"build_number", repository_->build_number(revision)},
                    {"cmake", without_paths(cmake_arguments_)}};
    std::erase_if(build.origin, [](const auto& field) { return field.second.empty(); });
    return build;
}

}  // namespace quantgate
