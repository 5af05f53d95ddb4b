// Formats 1 and 2 differ only in how a baseline's rows are grouped and counted, which the reader
// need not know. So both take the same steps to format 3.

#include "harness/store/upgrade.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "harness/record/secrets.h"
#include "harness/store/names.h"

namespace quantgate {
namespace {

/// They stored no kinds. Whether a score had a reference is in its protocol, which `run` has.
Kind kind_in(const Row& row) {
    const CaseId id(row.text("id"));
    switch (id.family()) {
        case Family::quantizers:
            return id.name() == "format" || id.name() == "validation" ? Kind::format
                                                                      : Kind::quantizer;
        case Family::kernels:
            return id.name() == "operations" ? Kind::survey : Kind::kernel;
        case Family::files:
            return Kind::file;
        case Family::architectures:
            return Kind::tiny_model;
        case Family::search:
            return Kind::search;
        case Family::speed:
            return Kind::speed;
        default:
            return row.cells.contains("imported")    ? Kind::imported
                   : id.part() == "paths"            ? Kind::paths
                   : id.part() == "generation"       ? Kind::generation
                   : !id.part().empty()              ? Kind::benchmark
                   : row.text("type") == "tokenizer" ? Kind::tokenizer
                   : row.text("type") == kReference  ? Kind::reference
                                                     : Kind::score;
    }
}

/// A fault without a list of calls has only the first symptom of its first faulty call.
void list_calls(Result& result) {
    if (result.status == Status::fault && result.faults.empty()) {
        result.faults.push_back({kAnyCall, result.cause});
        if (result.control.trial) {
            result.faults.push_back({*result.control.trial, kAnyCause});
        }
    }
}

/// The first release said only how many parts a gate had, and only which CPU it ran on. Its
/// baselines may hold cases of several builds.
void restate_provenance(Run& run) {
    Fields& facts = run.provenance;
    if (const auto parts = facts.extract("one_of")) {
        const double count = std::max(1.0, parse_number(parts.mapped()).value_or(1));
        double scored = 0;
        double benchmarks = 0;
        for (const auto& [id, result] : run.results) {
            scored += result.chunks.empty() ? 0 : count;
            benchmarks += result.answers.empty() ? 0 : count;
        }
        facts.insert({{"scored_in_suite", fmt::to_string(scored)},
                      {"benchmarks_in_suite", fmt::to_string(benchmarks)}});
    }
    if (facts.contains("cpu") || is_baseline(run)) {
        facts.emplace("instruction_sets",
                      is_baseline(run)
                          ? kMixed
                          : std::string(trim(fmt::format("those of {} {}", facts.at("cpu"),
                                                         field_of(facts, "cpu_variant")))));
    }
}

}  // namespace

Upgrade::Upgrade(const std::vector<Row>& summary, const fs::path& folder) {
    for (const Row& row : summary) {
        format_ = row.text("field") == "format" ? row.number("value") : format_;
    }
    if (format_ != 1 && format_ != 2 && format_ != names::kFormat) {
        throw Error("{} has format {}, and this quantgate reads formats 1 to {}{}", folder.string(),
                    format_, names::kFormat, format_ > names::kFormat ? "; upgrade it" : "");
    }
}

void Upgrade::table(const std::string& name, std::vector<std::string>& header,
                    std::vector<Row>& rows) const {
    if (format_ == names::kFormat) {
        return;
    }
    header.clear();  // a baseline gets its columns anew
    for (Row& row : rows) {
        if (name == "protocols" && row.text("field") == "env") {
            row.cells["value"] = shared_variables(row.text("value"));
        } else if (row.cells.contains("status")) {
            const Kind kind = kind_in(row);
            row.cells[names::kKindColumn] = kKindNames.at(static_cast<size_t>(kind));
            if (kind == Kind::file && lower(row.text("status")) == "ok") {
                row.cells["mix"] = std::exchange(row.cells["detail"], "");
            }
        }
    }
}

void Upgrade::run(Run& run) const {
    if (format_ == names::kFormat) {
        return;
    }
    for (auto& [id, result] : run.results) {
        const auto found = run.protocols.find(id.scope());
        const Fields protocol = found != run.protocols.end() ? found->second : Fields();
        if (result.kind == Kind::score && field_of(protocol, "reference") == "no") {
            result.kind = Kind::perplexity;
        }
        list_calls(result);
        // The first release stored no verdict.
        if (!run.verdict.decision && !is_baseline(run) &&
            static_cast<double>(result.chunks.size()) >
                parse_number(field_of(protocol, "chunks")).value_or(HUGE_VAL)) {
            run.verdict.unrecorded.insert(id);
        }
    }
    restate_provenance(run);
}

}  // namespace quantgate
