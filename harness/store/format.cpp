#include "harness/store/format.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/table.h"
#include "base/text.h"

namespace quantgate {
namespace {

using Cells = std::vector<std::string>;

/// A baseline's differs in that it keeps each type's lines, and its counts of rows, apart.
constexpr int kRunFormat = 1;
constexpr int kBaselineFormat = 2;
constexpr std::string_view kRowsOf = "rows of ";
constexpr std::string_view kFor = " for ";
constexpr std::string_view kHashSuffix = "_sha256";
constexpr std::string_view kFaultsOf = "faults of ";
constexpr std::string_view kFailed = "failed ";
const Cells kFamilies = {"architectures", "files",  "kernels", "models",
                         "quantizers",    "search", "speed"};
const Cells kStatuses = {"ok", "fault", "skipped", "absent"};
const Cells kKeyColumns = {"id", "type", "status"};
/// Only models have the first.
const Cells kTextColumns = {"answers", "cause", "detail", "reason", "warning"};
const Cells kRunColumns = {"field", "value"};
const Cells kProtocolColumns = {"scope", "field", "value"};
const Cells kChunkColumns = {"id", "chunk", "nll", "kld", "same_top", "kld_max"};
const Cells kTensorColumns = {"id", "tensor", "type", "error", "sha256"};
/// A last column of the tensors, which the first release's runs lack.
const std::string kSketch = "sketch";

/// The lines of a table, and their number. In a baseline, an empty line parts one type's from the
/// next one's, so that git takes changes to the two for separate ones.
class TableLines {
  public:
    TableLines(const Cells& columns, bool by_type) : text_(csv_line(columns)), by_type_(by_type) {}

    void add(const Result& owner, const Cells& cells) {
        const std::string type = by_type_ ? lower(owner.type) : "";
        text_ += (by_type_ && last_ != type ? "\n" : "") + csv_line(cells);
        ++counts_[*(last_ = type)];
    }

    [[nodiscard]] const std::string& text() const { return text_; }
    [[nodiscard]] const std::map<std::string, int64_t>& counts() const { return counts_; }

  private:
    std::string text_;
    bool by_type_;
    std::optional<std::string> last_;
    std::map<std::string, int64_t> counts_;
};

TableLines cases_table(const Run& run, const std::string& family) {
    std::vector<Fields> rows;
    std::set<std::string> metrics;
    if (is_baseline(run) && family == "kernels") {
        metrics.insert("trial");  // or a first fault would change every line
    }
    std::set<std::string> hashes;
    for (const auto& [id, result] : run.results) {
        if (family_of(id) != family) {
            continue;
        }
        Fields& row =
            rows.emplace_back(Fields{{"id", id},
                                     {"type", result.type},
                                     {"status", kStatuses[static_cast<size_t>(result.status)]},
                                     {"answers", result.answers},
                                     {"cause", result.cause},
                                     {"detail", result.detail},
                                     {"reason", result.reason},
                                     {"warning", result.warning}});
        for (const auto& [name, value] : columns_of(result)) {
            row[*metrics.insert(name).first] = fmt::format("{:.12g}", value);
        }
        for (const auto& [name, value] : result.hashes) {
            row[*hashes.insert(name + std::string(kHashSuffix)).first] = value;
        }
    }
    Cells columns = kKeyColumns;
    columns.insert(columns.end(), metrics.begin(), metrics.end());
    columns.insert(columns.end(), hashes.begin(), hashes.end());
    columns.insert(columns.end(), kTextColumns.begin() + (family == "models" ? 0 : 1),
                   kTextColumns.end());
    TableLines table(columns, is_baseline(run));
    for (Fields& row : rows) {
        Cells cells(columns.size());
        std::ranges::transform(columns, cells.begin(),
                               [&](const std::string& name) { return row[name]; });
        table.add(run.results.at(row["id"]), cells);
    }
    return table;
}

/// Format 1 has no column for the kind, which follows from the id. `set_column` marks an import.
Kind kind_of(const std::string& id, const std::string& type, bool has_reference) {
    const std::string family = family_of(id);
    const std::string leaf = leaf_of(id);
    if (family != "models") {
        return family == "kernels"         ? (leaf == "operations" ? Kind::survey : Kind::kernel)
               : family == "files"         ? Kind::file
               : family == "architectures" ? Kind::miniature
               : family == "search"        ? Kind::search
               : family == "speed"         ? Kind::speed
               : leaf == "format" || leaf == "validation" ? Kind::format
                                                          : Kind::quantizer;
    }
    if (std::ranges::count(id, '/') > 2) {
        return leaf == "paths"        ? Kind::paths
               : leaf == "generation" ? Kind::generation
                                      : Kind::benchmark;
    }
    return type == "tokenizer"  ? Kind::tokenizer
           : type == kReference ? Kind::reference
           : has_reference      ? Kind::score
                                : Kind::perplexity;
}

Result read_case(const Row& row, bool has_reference) {
    const auto status = std::ranges::find(kStatuses, lower(row.text("status")));
    if (status == kStatuses.end()) {
        throw Error("{}: the status '{}' is not one of {}", row.place, row.text("status"),
                    fmt::join(kStatuses, ", "));
    }
    Result result{.id = row.text("id"),
                  .type = row.text("type"),
                  .kind = kind_of(row.text("id"), row.text("type"), has_reference),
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

/// "0 1 2: non-finite value; 4: wrong result"
std::string faults_text(const std::vector<CallFault>& faults) {
    std::map<std::string, std::vector<int64_t>> calls;
    for (const CallFault& fault : faults) {
        calls[fault.cause].push_back(fault.call);
    }
    Cells parts;
    for (const auto& [cause, numbers] : calls) {
        parts.push_back(fmt::format("{}: {}", fmt::join(numbers, " "), cause));
    }
    return fmt::to_string(fmt::join(parts, "; "));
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

class RunReader {
  public:
    explicit RunReader(fs::path folder) : folder_(std::move(folder)) {}

    Fields read_provenance() {
        read_summary();
        return run_.provenance;
    }

    Run read() {
        read_summary();
        for (const Row& row : table("protocols", kProtocolColumns)) {
            run_.protocols[row.text("scope")][row.text("field")] = row.text("value");
        }
        for (const std::string& family : kFamilies) {
            for (const Row& row : table(family, kKeyColumns)) {
                if (family_of(row.text("id")) != family ||
                    !run_.results.emplace(row.text("id"), read_case(row, has_reference(row)))
                         .second) {
                    throw Error("{}: the id '{}' is repeated, or does not belong in this file",
                                row.place, row.text("id"));
                }
            }
        }
        for (const Row& row : fault_rows_) {
            owner({{{"id", row.text("field").substr(kFaultsOf.size())}}, row.place}).faults =
                read_faults(row);
        }
        read_chunks();
        for (const Row& row : table("tensors", kTensorColumns)) {
            owner(row).tensors[row.text("tensor")] = {
                row.text("type"), row.sha256("sha256"), row.number("error"),
                row.cells.contains(kSketch) ? std::optional(row.number(kSketch)) : std::nullopt};
        }
        return std::move(run_);
    }

  private:
    void read_summary() {
        const std::map<std::string, Cells*> lists = {{"scope", &run_.selection.scopes},
                                                     {"type", &run_.selection.types},
                                                     {"filter", &run_.selection.filters},
                                                     {"warning", &run_.warnings}};
        double format = 0;
        for (const Row& row : read_table(folder_ / "run.csv", kRunColumns)) {
            const std::string field = row.text("field");
            if (field == "format") {
                format = row.number("value");
            } else if (field.starts_with(kRowsOf)) {
                const std::string name = field.substr(kRowsOf.size());
                counts_[name.substr(0, name.find(kFor))] += row.number("value");
            } else if (field == "shard" || field == "shards") {
                (field == "shard" ? run_.selection.shard : run_.selection.shards) =
                    static_cast<int>(std::clamp(row.number("value"), 1.0, 1e6));
            } else if (field.starts_with(kFaultsOf)) {
                fault_rows_.push_back(row);
            } else if (field.starts_with(kFailed)) {
                run_.verdict.failures[field.substr(kFailed.size())] = read_failure(row);
            } else if (field == "verdict") {
                run_.verdict.word = lower(row.text("value"));
            } else if (field == "file") {
                run_.attachments[row.text("value")];
            } else if (field == "group") {
                run_.selection.group = row.text("value");
            } else if (field == "arguments") {
                run_.arguments = row.text("value");
            } else if (lists.contains(field)) {
                lists.at(field)->push_back(row.text("value"));
            } else {
                run_.provenance[field] = row.text("value");
            }
        }
        if (format != kRunFormat && format != kBaselineFormat) {
            throw Error("{} has format {}, and this quantgate reads formats {} and {}{}",
                        folder_.string(), format, kRunFormat, kBaselineFormat,
                        format > kBaselineFormat ? "; upgrade it" : "");
        }
    }

    /// A lost row would turn its case into a harmless `new` one, so rows are counted.
    std::vector<Row> table(const std::string& name, const Cells& columns) {
        const fs::path file = folder_ / (name + ".csv");
        if (!counts_.contains(name) && !fs::exists(file)) {
            return {};
        }
        std::vector<Row> rows = read_table(file, columns);
        if (static_cast<double>(rows.size()) != counts_[name]) {
            throw Error("{} has {} rows, but run.csv expects {}; restore it, or accept a new run",
                        file.string(), rows.size(), counts_[name]);
        }
        return rows;
    }

    [[nodiscard]] bool has_reference(const Row& row) const {
        const auto protocol = run_.protocols.find(scope_of(row.text("id")));
        return protocol == run_.protocols.end() || !protocol->second.contains("reference") ||
               protocol->second.at("reference") != "no";
    }

    Result& owner(const Row& row) {
        const auto found = run_.results.find(row.text("id"));
        if (found == run_.results.end()) {
            throw Error("{}: there is no case '{}'", row.place, row.text("id"));
        }
        return found->second;
    }

    void read_chunks() {
        std::vector<Row> rows = table("chunks", kChunkColumns);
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

    fs::path folder_;
    Run run_;
    Metrics counts_;
    std::vector<Row> fault_rows_;
};

std::string summary_table(const Run& run, const std::map<std::string, TableLines>& tables) {
    const bool by_type = is_baseline(run);
    std::map<std::string, std::string> blocks;  // the first is for what is of no type
    blocks[""] = csv_line(kRunColumns) +
                 csv_line({"format", std::to_string(by_type ? kBaselineFormat : kRunFormat)});
    const auto add = [&](const std::string& field, const Cells& values,
                         const std::string& type = "") {
        for (const std::string& value : values) {
            blocks[by_type ? type : ""] += value.empty() ? "" : csv_line({field, value});
        }
    };
    const std::string origin = fact_name("origin", "");
    for (const auto& [field, value] : run.provenance) {
        add(field, {value}, field.starts_with(origin) ? field.substr(origin.size()) : "");
    }
    add("arguments", {run.arguments});
    add("scope", run.selection.scopes);
    add("type", run.selection.types);
    add("filter", run.selection.filters);
    add("group", {run.selection.group});
    if (run.selection.shards > 0) {
        add("shard", {std::to_string(run.selection.shard)});
        add("shards", {std::to_string(run.selection.shards)});
    }
    add("warning", run.warnings);
    add("verdict", {run.verdict.word});
    for (const auto& [id, failure] : run.verdict.failures) {
        add(std::string(kFailed) + id, {fmt::format("{} against {}: {}", name_of(failure.outcome),
                                                    failure.against, failure.detail)});
    }
    for (const auto& [id, result] : run.results) {
        add(std::string(kFaultsOf) + id, {faults_text(result.faults)}, lower(result.type));
    }
    for (const auto& [scope, protocol] : run.protocols) {
        add("file",
            {run.attachments.contains(imatrix_attachment(scope)) ? imatrix_attachment(scope) : ""});
    }
    for (const auto& [name, table] : tables) {
        for (const auto& [type, count] : table.counts()) {
            add(fmt::format("{}{}{}{}", kRowsOf, name, type.empty() ? "" : kFor, type),
                {std::to_string(count)}, type);
        }
    }
    std::string text;
    for (const auto& [type, lines] : blocks) {
        text += (type.empty() ? "" : "\n") + lines;
    }
    return text;
}

}  // namespace

Fields to_tables(const Run& run) {
    const bool sketched = std::ranges::any_of(run.results, [](const auto& entry) {
        return std::ranges::any_of(entry.second.tensors, [](const auto& tensor) {
            return tensor.second.sketch.has_value();
        });
    });
    Cells tensor_columns = kTensorColumns;
    tensor_columns.resize(tensor_columns.size() + (sketched ? 1 : 0), kSketch);
    std::map<std::string, TableLines> tables{{"protocols", {kProtocolColumns, false}},
                                             {"chunks", {kChunkColumns, is_baseline(run)}},
                                             {"tensors", {tensor_columns, is_baseline(run)}}};
    for (const auto& [scope, protocol] : run.protocols) {
        for (const auto& [field, value] : protocol) {
            tables.at("protocols").add({}, {scope, field, value});
        }
    }
    for (const auto& [id, result] : run.results) {
        const auto brief = [](double value) { return fmt::format("{:.7g}", value); };
        for (size_t i = 0; const ChunkRecord& c : result.chunks) {
            tables.at("chunks").add(result, {id, std::to_string(i++), brief(c.nll), brief(c.kld),
                                             brief(c.same_top), brief(c.kld_max)});
        }
        for (const auto& [name, tensor] : result.tensors) {
            Cells cells = {id, name, tensor.type, fmt::format("{:.5g}", tensor.error),
                           tensor.sha256};
            cells.resize(tensor_columns.size(),
                         tensor.sketch ? fmt::format("{:.3f}", *tensor.sketch) : "");
            tables.at("tensors").add(result, cells);
        }
    }
    for (const std::string& family : kFamilies) {
        tables.emplace(family, cases_table(run, family));
    }
    Fields files;
    for (const auto& [name, table] : tables) {
        if (!table.counts().empty()) {
            files[name + ".csv"] = table.text();
        }
    }
    files["run.csv"] = summary_table(run, tables);
    return files;
}

Fields provenance_from_tables(const fs::path& folder) {
    return RunReader(folder).read_provenance();
}

Run from_tables(const fs::path& folder) {
    return RunReader(folder).read();
}

bool is_table_name(const std::string& name) {
    const auto is = [&](const std::string& table) { return name == table + ".csv"; };
    return std::ranges::any_of(kFamilies, is) ||
           std::ranges::any_of(Cells{"run", "protocols", "chunks", "tensors"}, is);
}

}  // namespace quantgate
