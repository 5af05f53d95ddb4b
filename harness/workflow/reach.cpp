#include "harness/workflow/reach.h"

#include <algorithm>

#include "base/text.h"
#include "harness/source/paths.h"

namespace quantgate {
namespace {

constexpr int kSearchedTrials = 400;

/// The architectures whose graphs it reaches, and that the quick suite does not quantize.
std::set<std::string> architectures_among(const std::set<CaseId>& reached, const Evidence& quick) {
    std::set<std::string> filters;
    for (const CaseId& id : reached) {
        if (const CaseId scope(Family::architectures, id.subject());
            id.family() == Family::graphs && id.name() == "plain" &&
            quick.cases_of(scope).empty()) {
            filters.insert(scope.str() + "/*");
        }
    }
    return filters;
}

std::set<std::string> searches_among(const std::set<CaseId>& reached, const Evidence& quick) {
    std::set<std::string> filters;
    for (const JudgedCase& judged : quick.cases) {
        if (const Result& result = judged.result;
            reached.contains(result.id) &&
            (result.id.family() == Family::kernels || result.kind == Kind::quantizer)) {
            filters.insert(CaseId(Family::search, result.type,
                                  result.kind == Kind::quantizer ? "quantizer" : "kernels"));
        }
    }
    return filters;
}

/// The presets whose files give other logits. Other files are judged over many roundings instead.
std::set<std::string> presets_among(const Evidence& quick) {
    std::set<std::string> filters;
    for (const JudgedCase& judged : quick.cases) {
        if (const Result& result = judged.result;
            result.kind == Kind::score && judged.before && result.id.name() == result.type &&
            result.tensors == judged.before->tensors && result.hashes != judged.before->hashes) {
            filters.insert("models/*/" + result.type);
        }
    }
    return filters;
}

}  // namespace

std::set<Family> out_of_reach(const ChangeText& change, const Sides& sides) {
    const Fingerprints& before = sides.before.capabilities().fingerprints;
    const Fingerprints& after = sides.after.capabilities().fingerprints;
    const auto all_files = [&](auto are) {
        return std::ranges::all_of(change.files, are, &EditedFile::path);
    };
    if (before.of_ggml == after.of_ggml &&
        all_files([](const std::string& path) { return !path.starts_with("ggml/"); })) {
        return {Family::quantizers, Family::kernels, Family::operations};
    }
    if (before.quantizing == after.quantizing && all_files([](const std::string& path) {
            return matches_glob("ggml/src/ggml-*/*", path);
        })) {
        return {Family::files, Family::vocabularies};
    }
    return {};
}

std::vector<MeasureOptions> nightly_parts(const Evidence& quick, const std::set<CaseId>& reached,
                                          const MeasureOptions& options, const Sides& sides) {
    std::vector<MeasureOptions> parts;
    // What reaches a quarter of a suite is common code, which the quick suite runs in every way.
    const auto add = [&](const char* suite, Family family, const std::set<std::string>& filters,
                         size_t of_all) {
        if (!filters.empty() && 4 * filters.size() < of_all) {
            parts.push_back(
                {.suite = suite,
                 .selection = {.filters = {filters.begin(), filters.end()}},
                 .decode = {.device_layers = options.decode.device_layers},
                 .search = family == Family::search
                               ? SearchOptions{.seconds = 0, .least_trials = kSearchedTrials}
                               : SearchOptions(),
                 .worker = options.worker,
                 .cache = options.cache,
                 .valgrind = options.valgrind,
                 .families = {family}});
        }
    };
    const Capabilities& build = sides.after.capabilities();
    add("search", Family::search, searches_among(reached, quick), 2 * build.types.size());
    add("architectures", Family::architectures, architectures_among(reached, quick),
        build.architectures.size());
    add("fine", Family::models, presets_among(quick), build.presets.size());
    return parts;
}

}  // namespace quantgate
