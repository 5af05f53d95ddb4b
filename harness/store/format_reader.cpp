#include <algorithm>
#include <set>

#include "harness/store/format.h"
#include "harness/store/names.h"
#include "harness/store/upgrade.h"

namespace quantgate {

using namespace names;

namespace {

/// The place of the cell's word among the names.
template <typename Enum, typename Names>
Enum one_of(const Row& row, const std::string& column, const Names& names) {
    const auto found = std::ranges::find(names, lower(row.text(column)));
    if (found == names.end()) {
        throw Error("{}: the {} '{}' is not one of {}", row.place, column, row.text(column),
                    fmt::join(names, ", "));
    }
    return static_cast<Enum>(found - names.begin());
}

CaseId id_in(const Row& row) {
    return CaseId(row.text("id"));
}

Result read_case(const Row& row) {
    Result result{.id = id_in(row),
                  .type = row.text("type"),
                  .kind = one_of<Kind>(row, kKindColumn, kKindNames),
                  .status = one_of<Status>(row, "status", kStatuses),
                  .cause = row.text("cause"),
                  .detail = row.text("detail"),
                  .reason = row.text("reason"),
                  .warning = row.text("warning"),
                  .answers = lower(row.text("answers")),
                  .mix = read_mix(row.text("mix"))};
    for (const std::string& word : shell_words(row.text("contents"))) {
        if (!word.empty()) {
            result.contents[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
        }
    }
    Metrics numbers;
    for (const auto& [column, unused] : row.cells) {
        if (column.ends_with(kHashSuffix)) {
            result.hashes[column.substr(0, column.size() - kHashSuffix.size())] =
                row.sha256(column);
        } else if (column != kKindColumn && std::ranges::count(kKeyColumns, column) +
                                                    std::ranges::count(kTextColumns, column) ==
                                                0) {
            numbers[column] = row.number(column);
        }
    }
    set_columns(result, std::move(numbers));
    for (const std::string& word : split(row.text("roundings"), ' ')) {
        const double kld = parse_number(word).value_or(NAN);
        if (!(kld > 0 && std::isfinite(kld))) {
            throw Error("{}: {} has a rounding with no KLD", row.place, result.id);
        }
        result.control.roundings.push_back(kld);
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
            const Row call{{{"call", number}}, row.place};
            faults.push_back(
                {number == "*" ? kAnyCall
                               : static_cast<int64_t>(std::clamp(call.number("call"), 0.0, 0x1p53)),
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

/// "loss not ruled out: after 8 chunks ..."
Why read_why(const std::string& text) {
    const size_t colon = text.find(": ");
    return {text.substr(0, colon), colon == std::string::npos ? "" : text.substr(colon + 2)};
}

/// A run's tables, each read once and brought to the newest format.
class Tables {
  public:
    explicit Tables(fs::path where)
        : folder(std::move(where)),
          summary(read_table(file("run"), kRunColumns)),
          upgrade(summary, folder) {}

    const std::vector<Row>& rows(const std::string& name, const Cells& columns) {
        if (!read_.contains(name)) {
            read_[name] = read_table(file(name), columns, &headers[name]);
            upgrade.table(name, headers[name], read_[name]);
        }
        return read_.at(name);
    }

    [[nodiscard]] fs::path file(const std::string& name) const { return folder / (name + ".csv"); }

    fs::path folder;
    std::vector<Row> summary;
    Upgrade upgrade;
    std::map<std::string, Cells> headers;

  private:
    std::map<std::string, std::vector<Row>> read_;
};

/// Of a baseline, the cases of one family and type. Damage from a merge stays within these.
struct CasesOfAType {
    std::string family;
    std::string type;
    std::set<std::string> ids;
};

class RunReader {
    using Rows = std::vector<std::reference_wrapper<const Row>>;

  public:
    /// With `only`, it reads no other cases.
    explicit RunReader(Tables& tables, const CasesOfAType* only = nullptr)
        : tables_(tables), only_(only) {}

    Run read_summary_alone() {
        read_summary();
        tables_.upgrade.run(run_);
        return run_;
    }

    Run read_without_cases() {
        read_summary();
        read_protocols();
        tables_.upgrade.run(run_);
        return run_;
    }

    Run read() {
        read_summary();
        read_protocols();
        for (const auto& [own, family, needs] : kFamilies) {
            for (const Row& row : table(family, kKeyColumns)) {
                if (id_in(row).family() != own ||
                    !run_.results.emplace(id_in(row), read_case(row)).second) {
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
                row.cells.contains(kSignedError) ? std::optional(row.number(kSignedError))
                                                 : std::nullopt};
        }
        require_own_protocols();
        tables_.upgrade.run(run_);
        return std::move(run_);
    }

  private:
    [[nodiscard]] bool wants(const Row& row) const {
        return only_ == nullptr || only_->ids.contains(row.text("id"));
    }

    void note_order(const std::string& table, const Row& row) {
        if (is_baseline(run_)) {
            Cells& types = run_.order[table];
            const std::string type = lower(owner(row).type);
            types.insert(types.end(), types.empty() || types.back() != type ? 1 : 0, type);
        }
    }

    void read_protocols() {
        const bool counted =
            (!is_baseline(run_) || counts_.contains("protocols")) && only_ == nullptr;
        if (counted && table("protocols", kProtocolColumns).empty()) {
            return;  // a run with no cases has no such file
        }
        for (const Row& row : tables_.rows("protocols", kProtocolColumns)) {
            const CaseId scope(row.text("scope"));
            const std::string value = row.text("value");
            if (run_.protocols[scope].emplace(row.text("field"), value).first->second != value) {
                contested_.insert(scope);
            }
        }
    }

    /// git may have joined one branch's rows to another's protocol.
    void require_own_protocols() {
        for (const auto& [id, result] : run_.results) {
            const CaseId scope = id.scope();
            const std::set<std::string>& stated = digests_[protocol_field(result)];
            if (contested_.contains(scope) ||
                (is_baseline(run_) && tables_.upgrade.had_digests() &&
                 !stated.contains(digest_of(run_.protocols[scope])))) {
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
        for (const Row& row : tables_.summary) {
            const std::string field = row.text("field");
            if (field.starts_with(kRowsOf)) {
                const std::string name = field.substr(kRowsOf.size());
                const bool wanted =
                    only_ == nullptr || name.ends_with(std::string(kFor) + only_->type);
                counts_[name.substr(0, name.find(kFor))] += wanted ? row.number("value") : 0;
            } else if (field.starts_with(kProtocolOf)) {
                digests_[field].insert(
                    lower(row.text("value")).substr(row.text("value").find(':') + 1));
            } else if (field.starts_with(kBlocked)) {
                run_.verdict.blocked[field.substr(kBlocked.size())] = read_why(row.text("value"));
            } else if (field == "shard" || field == "shards") {
                (field == "shard" ? run_.selection.shard : run_.selection.shards) =
                    static_cast<int>(std::clamp(row.number("value"), 1.0, 1e6));
            } else if (field.starts_with(kFaultsOf)) {
                fault_rows_.push_back(row);
            } else if (field.starts_with(kFailed)) {
                run_.verdict.failures[CaseId(field.substr(kFailed.size()))] = read_failure(row);
            } else if (field == "verdict") {
                run_.verdict.decision = one_of<Decision>(row, "value", kDecisionNames);
            } else if (field == kUnrecorded) {
                run_.verdict.unrecorded.emplace(row.text("value"));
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
            } else if (field != kTypeField && field != "format") {
                run_.provenance[field] = row.text("value");
            }
        }
    }

    /// A lost row would turn its case into a harmless `new` one, so rows are counted.
    Rows table(const std::string& name, const Cells& columns) {
        const std::string family = name == "chunks" || name == "tensors" ? "models" : name;
        if ((!counts_.contains(name) && !fs::exists(tables_.file(name))) ||
            (only_ != nullptr && only_->family != family)) {
            return {};
        }
        Rows rows;
        std::ranges::copy_if(tables_.rows(name, columns), std::back_inserter(rows),
                             [&](const Row& row) { return wants(row); });
        if (static_cast<double>(rows.size()) != counts_[name]) {
            throw Error("{} has {} rows, but run.csv expects {}; restore it, or accept a new run",
                        tables_.file(name).string(), rows.size(), counts_[name]);
        }
        return rows;
    }

    Result& owner(const Row& row) {
        const auto found = run_.results.find(id_in(row));
        if (found == run_.results.end()) {
            throw Error("{}: there is no case '{}'", row.place, row.text("id"));
        }
        return found->second;
    }

    void read_chunks() {
        std::multimap<double, const Row&> by_number;
        for (const Row& row : table("chunks", kChunkColumns)) {
            note_order("chunks", row);
            by_number.emplace(row.number("chunk"), row);
        }
        for (const auto& [number, row] : by_number) {
            std::vector<ChunkRecord>& chunks = owner(row).chunks;
            if (number != static_cast<double>(chunks.size())) {
                throw Error("{}: chunk {} of {} is missing or repeated", row.place, chunks.size(),
                            row.text("id"));
            }
            chunks.push_back({row.number("nll"), row.number("kld"), row.number("same_top"),
                              row.number("kld_max")});
        }
    }

    Tables& tables_;
    const CasesOfAType* only_;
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

Run without_cases_from_tables(const fs::path& folder) {
    Tables tables(folder);
    return RunReader(tables).read_without_cases();
}

Run from_tables(const fs::path& folder) {
    Tables tables(folder);
    return RunReader(tables).read();
}

Salvage salvage_tables(const fs::path& folder) {
    Tables tables(folder);
    std::map<std::string, CasesOfAType> groups;
    std::set<std::string> unreadable;
    const auto group = [&](const std::string& family, const std::string& type) -> CasesOfAType& {
        return groups.try_emplace(family + "/" + type, CasesOfAType{family, type}).first->second;
    };
    for (const auto& [own, family, needs] : kFamilies) {
        const std::string count = fmt::format("{}{}{}", kRowsOf, family, kFor);
        for (const Row& row : tables.summary) {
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
