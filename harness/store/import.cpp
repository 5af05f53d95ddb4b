#include "harness/store/import.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/sha256.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::vector<Imported> read_source(const fs::path& path, const TextOptions& options, bool alone) {
    const std::string text = read_corpus(path, options).text;
    if (!is_log(text)) {
        return read_results_table(text, path.string());
    }
    Imported log = read_log(text, path.string());
    log.fallback_name = id_word(path.stem().string());
    // Any two runs of one log each can then be paired, whatever their presets.
    log.name = alone ? "log" : log.name;
    return {log};
}

void complete_protocol(Imported& source, const Fields& stated) {
    for (const auto& [field, value] : stated) {
        if (const std::string& own = source.protocol.emplace(field, value).first->second;
            own != value) {
            throw Error("{} states that {} is {}, not {}", source.fallback_name, field, own, value);
        }
    }
    for (const char* field : {"model", "corpus", "tokens", "imatrix", "context", "chunks", "bos",
                              "reference", "device"}) {
        source.protocol.emplace(field, kUnverified);
    }
}

/// Whether figures of these protocols belong in one table. Only a log with KLD names a reference.
bool agree(const Fields& a, const Fields& b) {
    return std::ranges::all_of(a, [&](const auto& field) {
        return !b.contains(field.first) || b.at(field.first) == field.second;
    });
}

std::string hash_figures(const Result& result) {
    return Sha256().add(fmt::format("{}", columns_of(result))).add(result.chunks).finish();
}

}  // namespace

Run import_files(const std::vector<fs::path>& files, const TextOptions& options,
                 const Fields& stated, const std::string& name) {
    Run run{.provenance = {
                {"suite", "import"}, {"quantgate", QUANTGATE_VERSION}, {"date", timestamp()}}};
    std::map<std::string, std::vector<Imported>> by_scope;
    size_t count = 0;
    const size_t slash = name.find('/');
    const std::string first_scope =
        "models/" + (slash == std::string::npos ? "imported" : id_word(name.substr(0, slash)));
    for (const fs::path& path : files) {
        for (Imported& source : read_source(path, options, files.size() == 1)) {
            complete_protocol(source, stated);
            const auto home = std::ranges::find_if(run.protocols, [&](const auto& entry) {
                return agree(entry.second, source.protocol);
            });
            const std::string scope =
                home != run.protocols.end() ? home->first
                : run.protocols.empty()
                    ? first_scope
                    : fmt::format("models/imported-{}", run.protocols.size() + 1);
            run.protocols[scope].merge(source.protocol);
            by_scope[scope].push_back(std::move(source));
            ++count;
        }
    }
    const std::string case_name = name.substr(slash + 1);
    if (!case_name.empty() && count > 1) {
        throw Error("--name names one case, and there are {}; MODEL/ names their model alone",
                    count);
    }
    for (auto& [scope, sources] : by_scope) {
        run.selection.scopes.push_back(scope);
        std::map<std::string, int> uses;
        std::ranges::for_each(sources, [&](const Imported& source) { ++uses[source.name]; });
        for (Imported& source : sources) {
            Result& result = source.result;
            result.id = scope + "/" +
                        (!case_name.empty()      ? id_word(case_name)
                         : uses[source.name] > 1 ? source.fallback_name
                                                 : source.name);
            result.kind = Kind::imported;
            result.hashes["output"] = hash_figures(result);
            if (!run.results.emplace(result.id, result).second) {
                throw Error("two results are both {}; give their rows or files different names",
                            source.name);
            }
        }
    }
    return run;
}

}  // namespace quantgate
