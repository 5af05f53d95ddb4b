#include "harness/run/reuse.h"

#include <algorithm>

namespace quantgate {
namespace {

/// Of one subject, the newest first. Those of a few builds are kept.
struct Version {
    std::string key;
    FunctionsRun functions_run;
};
constexpr size_t kMostVersions = 8;

std::vector<Version> versions_in(const Cache& cache, const std::string& index) {
    const auto bytes = cache.get(index);
    return bytes ? wire::decode<std::vector<Version>>(*bytes) : std::vector<Version>();
}

const std::vector<uint64_t>& functions_of(const Fingerprints& code, const Subject& subject) {
    return (subject.code == Subject::Code::computing ? code.computing_parts : code.quantizing_parts)
        .functions;
}

}  // namespace

void FunctionsRun::add(const FunctionsRun& other) {
    std::vector<uint64_t> both;
    std::ranges::set_union(digests, other.digests, std::back_inserter(both));
    digests = std::move(both);
}

FunctionsRun functions_run_of(const Fingerprints& code,
                              const protocol::ListEntered::Reply& entered) {
    FunctionsRun functions_run;
    for (const auto& [library, functions] : code.mapped) {
        const auto seen = entered.find(library);
        if (seen == entered.end()) {
            for (const auto& [address, digest] : functions) {
                functions_run.digests.push_back(digest);
            }
            continue;
        }
        for (const uint32_t address : seen->second) {
            // The linker's stubs are watched too.
            if (const auto function = functions.find(address); function != functions.end()) {
                functions_run.digests.push_back(function->second);
            }
        }
    }
    std::ranges::sort(functions_run.digests);
    return functions_run;
}

std::string Reuse::key(const Subject& subject) const {
    const Fingerprints& code = build_.fingerprints;
    return cache_key(subject, subject.code == Subject::Code::own          ? code.own
                              : subject.code == Subject::Code::quantizing ? code.quantizing
                                                                          : code.computing);
}

bool Reuse::is_mapped(const Subject& subject) const {
    return subject.code != Subject::Code::own &&
           !functions_of(build_.fingerprints, subject).empty();
}

std::string Reuse::index_key(const Subject& subject) const {
    const Fingerprints& code = build_.fingerprints;
    return cache_key(
        "versions", subject, subject.by_llama ? code.llama_parts.rest : "",
        (subject.code == Subject::Code::computing ? code.computing_parts : code.quantizing_parts)
            .rest);
}

std::optional<std::string> Reuse::find(const Subject& subject, FunctionsRun& rests_on) const {
    if (!is_mapped(subject)) {
        const std::string own = key(subject);
        return cache_.has(own) ? std::optional(own) : std::nullopt;
    }
    for (const auto& [key, functions_run] : versions_in(cache_, index_key(subject))) {
        if (std::ranges::includes(functions_of(build_.fingerprints, subject),
                                  functions_run.digests) &&
            cache_.has(key)) {
            rests_on.add(functions_run);
            return key;
        }
    }
    return std::nullopt;
}

std::optional<std::string> Reuse::get(const Subject& subject, FunctionsRun& rests_on) const {
    const std::optional<std::string> found = find(subject, rests_on);
    return found ? cache_.get(*found) : std::nullopt;
}

std::optional<std::string> Reuse::fetch(const Subject& subject, const fs::path& link,
                                        FunctionsRun& rests_on) const {
    const std::optional<std::string> found = find(subject, rests_on);
    return found ? cache_.fetch(*found, link) : std::nullopt;
}

void Reuse::put(const Subject& subject, std::string_view content, FunctionsRun rests_on) const {
    cache_.put(key(subject), content);
    note(subject, std::move(rests_on));
}

std::optional<std::string> Reuse::adopt(const Subject& subject, const fs::path& file,
                                        FunctionsRun rests_on) const {
    std::optional<std::string> content_sha256 = cache_.adopt(key(subject), file);
    note(subject, std::move(rests_on));
    return content_sha256;
}

void Reuse::note(const Subject& subject, FunctionsRun functions_run) const {
    if (!is_mapped(subject)) {
        return;
    }
    // A backend that was started beside the quantizers is no part of what they wrote.
    std::erase_if(functions_run.digests, [&](uint64_t digest) {
        const Fingerprints& code = build_.fingerprints;
        return !std::ranges::binary_search(functions_of(code, subject), digest) ||
               (!subject.by_llama &&
                std::ranges::binary_search(code.llama_parts.functions, digest));
    });
    const std::string index = index_key(subject);
    const std::string own = key(subject);
    std::vector<Version> versions = versions_in(cache_, index);
    std::erase_if(versions, [&](const Version& version) { return version.key == own; });
    versions.insert(versions.begin(), {own, std::move(functions_run)});
    versions.resize(std::min(versions.size(), kMostVersions));
    cache_.put(index, wire::encode(versions));
}

}  // namespace quantgate
