#include "harness/store/import.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/machine.h"
#include "base/sha256.h"
#include "base/text.h"

namespace quantgate {
namespace {

std::vector<Imported> read_source(const fs::path& path, const TextOptions& options, bool alone,
                                  const NamedColumns& columns, std::vector<std::string>& warnings) {
    const std::string bytes = read_text_bytes(path, options);
    if (!is_log(bytes)) {
        return read_results_tables(printable(bytes), path.filename().string(), columns, warnings);
    }
    std::vector<Imported> runs = read_log(bytes, path.string());
    const std::string stem = id_word(path.stem().string());
    std::map<std::string, size_t> uses;
    std::map<std::string, size_t> presets;
    for (const Imported& run : runs) {
        ++presets[run.name + "/" + run.benchmark];
        ++uses[run.fallback_name];
    }
    for (int number = 1; Imported & run : runs) {
        const bool named = !run.fallback_name.empty() && uses[run.fallback_name] == 1;
        // A number is no name: in another file, it may be another preset's.
        if (runs.size() > 1 && !named && presets[run.name + "/" + run.benchmark] > 1) {
            run.protocol["the file whose runs have only numbers"] = sha256(bytes).substr(0, 12);
        }
        run.fallback_name = runs.size() == 1 ? stem
                            : named          ? run.fallback_name
                                             : fmt::format("{}-run{}", stem, number);
        // Any two runs of one log each can then be paired, whatever their presets.
        run.name = alone && runs.size() == 1 ? "log" : run.name;
        ++number;
    }
    return runs;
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

/// Gives figures one scope if their protocols agree as far as both are stated. Only a log with KLD
/// names a reference.
class Scopes {
  public:
    Scopes(Protocols& protocols, std::string first)
        : protocols_(protocols), first_(std::move(first)) {}

    std::string join(const Fields& protocol) {
        const std::string model = field_of(protocol, "model_name");
        std::string scope = find(by_model_[model], protocol);
        scope = scope.empty() ? find(model.empty() ? all_ : by_model_[""], protocol) : scope;
        if (scope.empty()) {
            scope = all_.emplace_back(
                all_.empty() ? first_ : fmt::format("models/imported-{}", all_.size() + 1));
            by_model_[model].push_back(scope);
        }
        protocols_[CaseId(scope)].insert(protocol.begin(), protocol.end());
        return scope;
    }

  private:
    [[nodiscard]] std::string find(const std::vector<std::string>& scopes,
                                   const Fields& protocol) const {
        const auto found = std::ranges::find_if(scopes, [&](const std::string& scope) {
            const Fields& other = protocols_.at(CaseId(scope));
            return other.contains("scoring") == protocol.contains("scoring") &&
                   std::ranges::all_of(protocol, [&](const auto& field) {
                       return !other.contains(field.first) || other.at(field.first) == field.second;
                   });
        });
        return found == scopes.end() ? "" : *found;
    }

    Protocols& protocols_;
    std::string first_;
    std::vector<std::string> all_;
    std::map<std::string, std::vector<std::string>> by_model_;
};

std::string hash_figures(const Result& result) {
    return Sha256()
        .add(fmt::format("{}", columns_of(result)))
        .add(result.chunks)
        .add(result.answers)
        .finish();
}

}  // namespace

Run import_files(const std::vector<fs::path>& files, const TextOptions& options,
                 const Fields& stated, const std::string& name, const NamedColumns& named) {
    Run run{.provenance = {
                {"suite", "import"}, {"quantgate", QUANTGATE_VERSION}, {"date", timestamp()}}};
    std::map<std::string, std::vector<Imported>> by_scope;
    size_t count = 0;
    const size_t slash = name.find('/');
    const std::string first_scope =
        "models/" + (slash == std::string::npos ? "imported" : id_word(name.substr(0, slash)));
    Scopes scopes(run.protocols, first_scope);
    for (const fs::path& path : files) {
        for (Imported& source :
             read_source(path, options, files.size() == 1, named, run.warnings)) {
            complete_protocol(source, stated);
            by_scope[scopes.join(source.protocol)].push_back(std::move(source));
            ++count;
        }
    }
    const std::string case_name = name.substr(slash + 1);
    if (!case_name.empty() && count > 1) {
        throw Error("--name names one case, and there are {}; MODEL/ names their model alone",
                    count);
    }
    for (auto& [scope, sources] : by_scope) {
        run.selection.scopes.emplace_back(scope);
        std::map<std::string, int> uses;
        std::ranges::for_each(
            sources, [&](const Imported& source) { ++uses[source.name + "/" + source.benchmark]; });
        for (Imported& source : sources) {
            Result& result = source.result;
            result.id = CaseId(scope) /
                        (!case_name.empty()                               ? id_word(case_name)
                         : uses[source.name + "/" + source.benchmark] > 1 ? source.fallback_name
                                                                          : source.name) /
                        source.benchmark;
            result.kind = source.benchmark.empty() ? Kind::imported : Kind::benchmark;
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
