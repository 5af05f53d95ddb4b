#include <algorithm>
#include <set>

#include "harness/record/secrets.h"
#include "harness/store/format.h"
#include "harness/store/names.h"

namespace quantgate {

using namespace names;

namespace {

/// Format 1 has no column for the kind, which follows from the id. `set_column` marks an import.
Kind kind_of(const CaseId& id, const std::string& type, bool has_reference) {
    const std::string family = name_of(id.family());
    const std::string leaf = id.part().empty() ? id.name() : id.part();
    if (family != "models") {
        return family == "kernels"         ? (leaf == "operations" ? Kind::survey : Kind::kernel)
               : family == "files"         ? Kind::file
               : family == "architectures" ? Kind::tiny_model
               : family == "search"        ? Kind::search
               : family == "speed"         ? Kind::speed
               : leaf == "format" || leaf == "validation" ? Kind::format
                                                          : Kind::quantizer;
    }
    if (!id.part().empty()) {
        return leaf == "paths"        ? Kind::paths
               : leaf == "generation" ? Kind::generation
                                      : Kind::benchmark;
    }
    return type == "tokenizer"  ? Kind::tokenizer
           : type == kReference ? Kind::reference
           : has_reference      ? Kind::score
                                : Kind::perplexity;
}

CaseId id_in(const Row& row) {
    return CaseId(row.text("id"));
}

Result read_case(const Row& row, bool has_reference) {
    const auto status = std::ranges::find(kStatuses, lower(row.text("status")));
    if (status == kStatuses.end()) {
        throw Error("{}: the status '{}' is not one of {}", row.place, row.text("status"),
                    fmt::join(kStatuses, ", "));
    }
    Result result{.id = id_in(row),
                  .type = row.text("type"),
                  .kind = kind_of(id_in(row), row.text("type"), has_reference),
                  .status = static_cast<Status>(status - kStatuses.begin()),
                  .cause = row.text("cause"),
                  .detail = row.text("detail"),
                  .reason = row.text("reason"),
                  .warning = row.text("warning"),
                  .answers = lower(row.text("answers"))};
    for (const auto& [column, unused] : row.cells) {
        if (column.ends_with(kHashSuffix)) {
            result.hashes[column.substr(0, column.size() - kHashSuffix.size())] =
                row.sha256(column);
        } else if (std::ranges::count(kKeyColumns, column) +
                       std::ranges::count(kTextColumns, column) ==
                   0) {
            set_column(result, column, row.number(column));
        }
    }
    // With no hashes on either side, a case would pass as identical. Only a search and a timing
    // have none.
    if (result.status == Status::ok && result.hashes.empty() && result.kind != Kind::search &&
        result.kind != Kind::speed) {
        throw Error("{}: {} has lost its sha256 columns", row.place, result.id);
    }
    return result;
}

std::vector<CallFault> read_faults(const Row& row) {
    std::vector<CallFault> faults;
    for (const std::string& part : split(row.text("value"), ';')) {
        const size_t colon = part.find(':');
        for (const std::string& number : split(part.substr(0, colon), ' ')) {
            const double call = Row{{{"call", number}}, row.place}.number("call");
            faults.push_back({static_cast<int64_t>(std::clamp(call, 0.0, 0x1p53)),
                              std::string(trim(part.substr(colon + 1)))});
        }
    }
    return faults;
}

/// "regressed against 0123456789ab: mean KLD ..."
Failure read_failure(const Row& row) {
    const std::string text = row.text("value");
    const Cells words = split(text.substr(0, text.find(':')), ' ');
    const auto* outcome =
        words.size() == 3 ? std::ranges::find(kOutcomeNames, lower(words[0])) : kOutcomeNames.end();
    if (outcome == kOutcomeNames.end()) {
        throw Error("{}: '{:.40}' does not start with an outcome and its baseline", row.place,
                    text);
    }
    return {static_cast<Outcome>(outcome - kOutcomeNames.begin()), words[2],
            std::string(trim(text.substr(text.find(':') + 1)))};
}

/// A run's tables, each read once.
class Tables {
  public:
    explicit Tables(fs::path where) : folder(std::move(where)) {}

    const std::vector<Row>& rows(const std::string& name, const Cells& columns) {
        if (!read_.contains(name)) {
            read_[name] = read_table(file(name), columns, &headers[name]);
        }
        return read_.at(name);
    }

    [[nodiscard]] fs::path file(const std::string& name) const { return folder / (name + ".csv"); }

    fs::path folder;
    std::map<std::string, Cells> headers;

  private:
    std::map<std::string, std::vector<Row>> read_;
};

/// Of a baseline, the cases of one family and type. Damage from a merge stays within these.
struct CaseGroup {
    std::string family;
    std::string type;
    std::set<std::string> ids;
};

class RunReader {
  public:
    /// With `only`, it reads no other cases.
    explicit RunReader(Tables& tables, const CaseGroup* only = nullptr)
        : tables_(tables), only_(only) {}

    Run read_summary_alone() {
        read_summary();
        return run_;
    }

    Run read() {
        read_summary();
        read_protocols();
        for (const auto& [own, family, needs] : kFamilies) {
            for (const Row& row : table(family, kKeyColumns)) {
                if (id_in(row).family() != own ||
                    !run_.results.emplace(id_in(row), read_case(row, has_reference(row))).second) {
                    throw Error("{}: the id '{}' is repeated, or does not belong in this file",
                                row.place, row.text("id"));
                }
                note_order(family, row);
            }
            if (run_.order.contains(family)) {
                run_.order[columns_of_table(family)] = tables_.headers.at(family);
            }
        }
        for (const Row& row : fault_rows_) {
            if (const Row of{{{"id", row.text("field").substr(kFaultsOf.size())}}, row.place};
                wants(of)) {
                owner(of).faults = read_faults(row);
            }
        }
        read_chunks();
        for (const Row& row : table("tensors", kTensorColumns)) {
            note_order("tensors", row);
            owner(row).tensors[row.text("tensor")] = {
                row.text("type"), row.sha256("sha256"), row.number("error"),
                row.cells.contains(kSketch) ? std::optional(row.number(kSketch)) : std::nullopt};
        }
        require_own_protocols();
        return std::move(run_);
    }

  private:
    [[nodiscard]] bool wants(const Row& row) const {
        return only_ == nullptr || only_->ids.contains(row.text("id"));
    }

    void note_order(const std::string& table, const Row& row) {
        if (format_ >= 3) {
            Cells& types = run_.order[table];
            const std::string type = lower(owner(row).type);
            types.insert(types.end(), types.empty() || types.back() != type ? 1 : 0, type);
        }
    }

    void read_protocols() {
        for (const Row& row : format_ < 3 && only_ == nullptr
                                  ? table("protocols", kProtocolColumns)
                                  : tables_.rows("protocols", kProtocolColumns)) {
            const std::string field = row.text("field");
            const std::string value =
                field == "env" ? shared_variables(row.text("value")) : row.text("value");
            if (run_.protocols[CaseId(row.text("scope"))].emplace(field, value).first->second !=
                value) {
                contested_.insert(row.text("scope"));
            }
        }
    }

    /// git may have joined one branch's rows to another's protocol.
    void require_own_protocols() {
        for (const auto& [id, result] : run_.results) {
            const CaseId scope = id.scope();
            const std::set<std::string>& stated = digests_[protocol_field(result)];
            if (contested_.contains(scope) ||
                (format_ >= 3 && !stated.contains(digest_of(run_.protocols[scope])))) {
                throw Error("{} does not have the protocol that {} was measured under; restore it, "
                            "or accept a new run",
                            tables_.file("protocols").string(), id);
            }
        }
    }

    void read_summary() {
        const std::map<std::string, Cells*> lists = {{"type", &run_.selection.types},
                                                     {"filter", &run_.selection.filters},
                                                     {"warning", &run_.warnings},
                                                     {"expect", &run_.verdict.expected}};
        for (const Row& row : tables_.rows("run", kRunColumns)) {
            const std::string field = row.text("field");
            if (field == "format") {
                format_ = row.number("value");
            } else if (field.starts_with(kRowsOf)) {
                const std::string name = field.substr(kRowsOf.size());
                const bool wanted =
                    only_ == nullptr || name.ends_with(std::string(kFor) + only_->type);
                counts_[name.substr(0, name.find(kFor))] += wanted ? row.number("value") : 0;
            } else if (field.starts_with(kProtocolOf)) {
                digests_[field].insert(
                    lower(row.text("value")).substr(row.text("value").find(':') + 1));
            } else if (field.starts_with(kBlocked)) {
                run_.verdict.blocked[field.substr(kBlocked.size())] = row.text("value");
            } else if (field == "shard" || field == "shards") {
                (field == "shard" ? run_.selection.shard : run_.selection.shards) =
                    static_cast<int>(std::clamp(row.number("value"), 1.0, 1e6));
            } else if (field.starts_with(kFaultsOf)) {
                fault_rows_.push_back(row);
            } else if (field.starts_with(kFailed)) {
                run_.verdict.failures[CaseId(field.substr(kFailed.size()))] = read_failure(row);
            } else if (field == "verdict") {
                run_.verdict.word = lower(row.text("value"));
            } else if (field == "file") {
                run_.attachments[row.text("value")];
            } else if (field == "scope") {
                run_.selection.scopes.emplace_back(row.text("value"));
            } else if (field == "group") {
                run_.selection.group = row.text("value");
            } else if (field == "arguments") {
                run_.arguments = row.text("value");
            } else if (lists.contains(field)) {
                lists.at(field)->push_back(row.text("value"));
            } else if (field != kTypeField) {
                run_.provenance[field] = row.text("value");
            }
        }
        if (format_ != 1 && format_ != 2 && format_ != kBaselineFormat) {
            throw Error("{} has format {}, and this quantgate reads formats 1 to {}{}",
                        tables_.folder.string(), format_, kBaselineFormat,
                        format_ > kBaselineFormat ? "; upgrade it" : "");
        }
    }

    /// A lost row would turn its case into a harmless `new` one, so rows are counted.
    std::vector<Row> table(const std::string& name, const Cells& columns) {
        const std::string family = name == "chunks" || name == "tensors" ? "models" : name;
        if ((!counts_.contains(name) && !fs::exists(tables_.file(name))) ||
            (only_ != nullptr && only_->family != family)) {
            return {};
        }
        std::vector<Row> rows;
        std::ranges::copy_if(tables_.rows(name, columns), std::back_inserter(rows),
                             [&](const Row& row) { return wants(row); });
        if (static_cast<double>(rows.size()) != counts_[name]) {
            throw Error("{} has {} rows, but run.csv expects {}; restore it, or accept a new run",
                        tables_.file(name).string(), rows.size(), counts_[name]);
        }
        return rows;
    }

    [[nodiscard]] bool has_reference(const Row& row) const {
        const auto protocol = run_.protocols.find(CaseId(row.text("id")).scope());
        return protocol == run_.protocols.end() || !protocol->second.contains("reference") ||
               protocol->second.at("reference") != "no";
    }

    Result& owner(const Row& row) {
        const auto found = run_.results.find(id_in(row));
        if (found == run_.results.end()) {
            throw Error("{}: there is no case '{}'", row.place, row.text("id"));
        }
        return found->second;
    }

    void read_chunks() {
        std::vector<Row> rows = table("chunks", kChunkColumns);
        std::ranges::for_each(rows, [&](const Row& row) { note_order("chunks", row); });
        std::ranges::stable_sort(rows, {}, [](const Row& row) { return row.number("chunk"); });
        for (const Row& row : rows) {
            std::vector<ChunkRecord>& chunks = owner(row).chunks;
            if (row.number("chunk") != static_cast<double>(chunks.size())) {
                throw Error("{}: chunk {} of {} is missing or repeated", row.place, chunks.size(),
                            row.text("id"));
            }
            chunks.push_back({row.number("nll"), row.number("kld"), row.number("same_top"),
                              row.number("kld_max")});
        }
    }

    Tables& tables_;
    const CaseGroup* only_;
    double format_ = 0;
    std::map<std::string, std::set<std::string>> digests_;
    std::set<std::string> contested_;  ///< Scopes with two values for a field.
    Run run_;
    Metrics counts_;
    std::vector<Row> fault_rows_;
};

}  // namespace

Fields provenance_from_tables(const fs::path& folder) {
    Tables tables(folder);
    return RunReader(tables).read_summary_alone().provenance;
}

Run from_tables(const fs::path& folder) {
    Tables tables(folder);
    return RunReader(tables).read();
}

Salvage salvage_tables(const fs::path& folder) {
    Tables tables(folder);
    std::map<std::string, CaseGroup> groups;
    std::set<std::string> unreadable;
    const auto group = [&](const std::string& family, const std::string& type) -> CaseGroup& {
        return groups.try_emplace(family + "/" + type, CaseGroup{family, type}).first->second;
    };
    for (const auto& [own, family, needs] : kFamilies) {
        const std::string count = fmt::format("{}{}{}", kRowsOf, family, kFor);
        for (const Row& row : tables.rows("run", kRunColumns)) {
            if (row.text("field").starts_with(count)) {
                group(family, row.text("field").substr(count.size()));
            }
        }
        try {
            for (const Row& row : tables.rows(family, kKeyColumns)) {
                if (id_in(row).family() == own) {
                    group(family, lower(row.text("type"))).ids.insert(row.text("id"));
                } else {
                    unreadable.insert(family);  // a second header, so no column is sure
                }
            }
        } catch (const Error&) {
            unreadable.insert(family);
        }
    }
    Salvage salvage{RunReader(tables).read_summary_alone()};
    for (const auto& [name, cases] : groups) {
        if (unreadable.contains(cases.family)) {
            salvage.damaged[name] = cases.ids;
            continue;
        }
        try {
            Run part = RunReader(tables, &cases).read();
            for (const auto& [id, result] : part.results) {
                salvage.sound.protocols[id.scope()] = part.protocols[id.scope()];
            }
            salvage.sound.results.merge(part.results);
        } catch (const Error&) {
            salvage.damaged[name] = cases.ids;
        }
    }
    return salvage;
}

}  // namespace quantgate
