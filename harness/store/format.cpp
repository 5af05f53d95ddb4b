#include "harness/store/format.h"

#include <algorithm>
#include <set>

#include "harness/store/names.h"

namespace quantgate {

using namespace names;

namespace {

/// The lines of a table, and their number. In a baseline, each type's stand together and end in an
/// empty line, so that git takes changes to two types for separate ones. A new type goes last:
/// anywhere else, git would take its lines to touch those of the next type.
class TableLines {
  public:
    TableLines(const Cells& columns, bool by_type)
        : header_(csv_line(columns)), by_type_(by_type) {}

    void add(const Result& owner, const Cells& cells) {
        const std::string type = by_type_ ? lower(owner.type) : "";
        blocks_[type] += csv_line(cells);
        ++counts_[type];
    }

    /// `order` has the types as they lay before.
    [[nodiscard]] std::string text(Cells order) const {
        Fields left = blocks_;
        std::ranges::transform(blocks_, std::back_inserter(order),
                               [](const auto& block) { return block.first; });
        std::string text = header_ + (by_type_ ? "\n" : "");
        for (const std::string& type : order) {
            if (const auto block = left.extract(type)) {
                text += block.mapped() + (by_type_ ? "\n" : "");
            }
        }
        return text;
    }

    [[nodiscard]] const std::map<std::string, int64_t>& counts() const { return counts_; }

  private:
    std::string header_;
    bool by_type_;
    Fields blocks_;
    std::map<std::string, int64_t> counts_;
};

/// "'key=value' 'key=value'", as words of a shell. No key has an equals sign.
std::string contents_text(const Fields& contents) {
    Cells words;
    for (const auto& [name, value] : contents) {
        words.push_back(shell_word(fmt::format("{}={}", name, value)));
    }
    return fmt::to_string(fmt::join(words, " "));
}

TableLines cases_table(const Run& run, Family family) {
    std::vector<Fields> rows;
    std::set<std::string> metrics;
    std::set<std::string> hashes;
    for (const auto& [id, result] : run.results) {
        if (id.family() != family) {
            continue;
        }
        Fields& row = rows.emplace_back(
            Fields{{"id", id},
                   {"type", result.type},
                   {"status", kStatuses[static_cast<size_t>(result.status)]},
                   {kKindColumn, std::string(kKindNames.at(static_cast<size_t>(result.kind)))},
                   {"answers", result.answers},
                   {"mix", result.mix.text()},
                   {"contents", contents_text(result.contents)},
                   {"roundings", fmt::format("{:.7g}", fmt::join(result.control.roundings, " "))},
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
    columns.push_back(kKindColumn);
    columns.insert(columns.end(), metrics.begin(), metrics.end());
    columns.insert(columns.end(), hashes.begin(), hashes.end());
    std::ranges::copy_if(kTextColumns, std::back_inserter(columns), [&](const std::string& name) {
        return name == "answers" ? family == Family::models
               : name == "contents" || name == "roundings"
                   ? std::ranges::any_of(rows,
                                         [&](const Fields& row) { return !row.at(name).empty(); })
                   : name != "mix" || family == Family::files;
    });
    // A baseline keeps its columns. New ones go last, and change no row that does not fill them.
    if (const auto kept = run.order.find(columns_of_table(name_of(family)));
        kept != run.order.end()) {
        std::erase_if(columns, [&](const std::string& name) {
            return std::ranges::count(kept->second, name) > 0;
        });
        columns.insert(columns.begin(), kept->second.begin(), kept->second.end());
        std::erase(columns, "");
    }
    TableLines table(columns, is_baseline(run));
    for (Fields& row : rows) {
        Cells cells(columns.size());
        std::ranges::transform(columns, cells.begin(),
                               [&](const std::string& name) { return row[name]; });
        while (cells.back().empty() && columns[cells.size() - 1] != kTextColumns.back()) {
            cells.pop_back();
        }
        table.add(run.results.at(CaseId(row["id"])), cells);
    }
    return table;
}

/// "0 1 2: non-finite value; 4: wrong result". Any call is "*".
std::string faults_text(const std::vector<CallFault>& faults) {
    std::map<std::string, Cells> calls;
    for (const CallFault& fault : faults) {
        calls[fault.cause].push_back(fault.call == kAnyCall ? "*" : std::to_string(fault.call));
    }
    Cells parts;
    for (const auto& [cause, numbers] : calls) {
        parts.push_back(fmt::format("{}: {}", fmt::join(numbers, " "), cause));
    }
    return fmt::to_string(fmt::join(parts, "; "));
}

std::string summary_table(const Run& run, const std::map<std::string, TableLines>& tables) {
    const bool by_type = is_baseline(run);
    std::map<std::string, std::string> blocks;  // the first is for what is of no type
    blocks[""] = csv_line(kRunColumns) + csv_line({"format", std::to_string(kFormat)});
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
    add("scope", {run.selection.scopes.begin(), run.selection.scopes.end()});
    add("type", run.selection.types);
    add("filter", run.selection.filters);
    add("group", {run.selection.group});
    if (run.selection.shards > 0) {
        add("shard", {std::to_string(run.selection.shard)});
        add("shards", {std::to_string(run.selection.shards)});
    }
    add("warning", run.warnings);
    add("verdict", {run.verdict.decision ? name_of(*run.verdict.decision) : ""});
    add(std::string(kUnrecorded), {run.verdict.unrecorded.begin(), run.verdict.unrecorded.end()});
    for (const auto& [id, failure] : run.verdict.failures) {
        add(std::string(kFailed) + id.str(),
            {fmt::format("{} against {}: {}", name_of(failure.outcome), failure.against,
                         failure.detail)});
    }
    for (const auto& [id, why] : run.verdict.blocked) {
        add(std::string(kBlocked) + id, {why.text()});
    }
    add("expect", run.verdict.expected);
    for (const auto& [id, result] : run.results) {
        add(std::string(kFaultsOf) + id.str(), {faults_text(result.faults)}, lower(result.type));
    }
    std::set<std::string> stated;
    for (const auto& [id, result] : run.results) {
        if (const std::string field = protocol_field(result);
            by_type && stated.insert(field).second) {
            const auto protocol = run.protocols.find(id.scope());
            // The prefix keeps a spreadsheet from taking it for a number.
            add(field,
                {"sha256:" +
                 digest_of(protocol != run.protocols.end() ? protocol->second : Fields())},
                lower(result.type));
        }
    }
    for (const auto& [name, content] : run.attachments) {
        add("file", {name.starts_with(kShardsBaseline + "/") ? name : ""});
    }
    for (const auto& [scope, protocol] : run.protocols) {
        add("file",
            {run.attachments.contains(imatrix_attachment(scope)) ? imatrix_attachment(scope) : ""});
    }
    for (const auto& [name, table] : tables) {
        for (const auto& [type, count] : table.counts()) {
            add(fmt::format("{}{}{}{}", kRowsOf, name, type.empty() ? "" : kFor, type),
                {by_type && name == "protocols" ? "" : std::to_string(count)}, type);
        }
    }
    std::string text;
    for (const auto& [type, lines] : blocks) {
        // The first line of a type never changes, and so keeps a new type apart from it.
        text += (type.empty() ? "" : csv_line({kTypeField, type})) + lines + (by_type ? "\n" : "");
    }
    return text;
}

}  // namespace

Fields to_tables(const Run& run) {
    Cells tensor_columns = kTensorColumns;
    tensor_columns.push_back(kSignedError);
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
            tables.at("tensors").add(
                result, {id, name, tensor.type, fmt::format("{:.5g}", tensor.error), tensor.sha256,
                         tensor.signed_error ? fmt::format("{:.3f}", *tensor.signed_error) : ""});
        }
    }
    for (const FamilyEntry& entry : kFamilies) {
        tables.emplace(entry.name, cases_table(run, entry.family));
    }
    Fields files;
    for (const auto& [name, table] : tables) {
        if (!table.counts().empty()) {
            files[name + ".csv"] =
                table.text(run.order.contains(name) ? run.order.at(name) : Cells());
        }
    }
    files["run.csv"] = summary_table(run, tables);
    return files;
}

bool is_table_name(const std::string& name) {
    const auto is = [&](const std::string& table) { return name == table + ".csv"; };
    return std::ranges::any_of(kFamilies, is, &FamilyEntry::name) ||
           std::ranges::any_of(Cells{"run", "protocols", "chunks", "tensors", "packed"}, is);
}

}  // namespace quantgate
