#include "harness/workflow/reach.h"

#include <algorithm>

#include "base/text.h"

namespace quantgate {
namespace {

constexpr int kSearchedTrials = 400;

/// Filters for the further cases of one suite.
using Filters = std::set<std::string>;

struct Further {
    Filters searches;
    Filters architectures;
    Filters presets;
};

Further further_cases(const Evidence& quick, const std::set<CaseId>& reached) {
    // What is expected to fail would only fail again.
    std::set<std::string> failed;
    for (const JudgedCase& judged : quick.cases) {
        failed.insert(judged.fails ? judged.result.type : "");
    }
    Further further;
    for (const JudgedCase& judged : quick.cases) {
        const Result& result = judged.result;
        const CaseId& id = result.id;
        if (!reached.contains(id) || !judged.before) {
            continue;
        }
        if (id.family() == Family::graphs) {
            if (const CaseId scope(Family::architectures, id.subject());
                id.name() == "plain" && quick.cases_of(scope).empty()) {
                further.architectures.insert(scope.str() + "/*");
            }
        } else if (failed.contains(result.type)) {
            continue;
        } else if (id.family() == Family::kernels) {
            further.searches.insert(CaseId(Family::search, result.type, "kernels"));
        } else if (result.kind == Kind::quantizer) {
            further.searches.insert(CaseId(Family::search, result.type, "quantizer"));
        } else if (result.kind == Kind::score && id.name() == result.type &&
                   result.tensors == judged.before->tensors &&
                   result.hashes != judged.before->hashes) {
            // A file that is written otherwise is judged over many roundings instead.
            further.presets.insert("models/*/" + result.type);
        }
    }
    return further;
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
    const auto add = [&](const char* suite, Family family, const Filters& filters, size_t of_all) {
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
    const Further further = further_cases(quick, reached);
    add("search", Family::search, further.searches, 2 * build.types.size());
    add("architectures", Family::architectures, further.architectures, build.architectures.size());
    add("fine", Family::models, further.presets, build.presets.size());
    return parts;
}

}  // namespace quantgate
