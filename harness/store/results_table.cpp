// Tables of results, as people publish them in CSV and in Markdown.

#include <algorithm>
#include <cmath>

#include "base/table.h"
#include "base/text.h"
#include "harness/store/import.h"
#include "harness/store/log_lines.h"
#include "harness/store/table_text.h"

namespace quantgate {
namespace {

using Cells = std::vector<std::string>;

bool is_whole_number(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

class TableImport {
  public:
    TableImport(const TextTable& table, const NamedColumns& named)
        : table_(table), columns_(columns_under(table.header, named)) {
        require_clear_headings(table.header, named, table.place);
        for (const TextRow& row : table.rows) {
            for (const std::string& name : kTableFigures) {
                has_points_ |= contains(cell(row, name), ".");
            }
        }
    }

    [[nodiscard]] Cells unread() const {
        Cells headings;
        for (size_t i = 0; i < columns_.size(); ++i) {
            headings.insert(
                headings.end(), columns_[i].empty() ? 1 : 0,
                table_.header[i].empty() ? fmt::format("column {}", i + 1) : table_.header[i]);
        }
        return headings;
    }

    /// Nothing for a row with neither a PPL nor a KLD.
    [[nodiscard]] std::optional<Imported> read(const TextRow& row) const {
        Imported imported;
        Result& result = imported.result;
        std::string type = id_word(cell(row, "type"));
        std::ranges::transform(type, type.begin(), [](unsigned char c) { return std::toupper(c); });
        imported.name = result.type = type;
        imported.fallback_name = id_word(type + "-" + cell(row, "imatrix"));
        for (const std::string& name : kTableFigures) {
            read_figure(row, name, result);
        }
        if (result.status == Status::ok && !result.scores().ppl && !result.scores().kld_mean) {
            return std::nullopt;
        }
        if (type.empty()) {
            throw Error("{}: the row has no type", row.place);
        }
        for (const char* name : {"context", "chunks"}) {
            if (const std::string text = cell(row, name); !text.empty()) {
                imported.protocol[name] =
                    fmt::format("{}", Row{{{name, text}}, row.place}.number(name));
            }
        }
        for (const std::string name : {"model", "text"}) {
            if (!cell(row, name).empty()) {
                imported.protocol[name + "_name"] = cell(row, name);
            }
        }
        return imported;
    }

  private:
    [[nodiscard]] std::string cell(const TextRow& row, const std::string& name,
                                   size_t further = 0) const {
        const size_t at = std::ranges::find(columns_, name) - columns_.begin();
        return at < columns_.size() && at + further < row.cells.size() ? row.cells[at + further]
                                                                       : "";
    }

    /// Reads "6.23", "6.23 ± 0.04" or "94.6%", with an error in a column of its own or none.
    /// A remark in brackets may follow.
    void read_figure(const TextRow& row, const std::string& name, Result& result) const {
        std::string own = replace_all(lower(cell(row, name)), "+/-", "±");
        if (const size_t open = own.find('('); open != std::string::npos && own.ends_with(')')) {
            const std::string remark = own.substr(open + 1, own.size() - open - 2);
            own = trim(own.substr(0, open) +
                       (remark.starts_with("±") && !contains(remark, "%") ? " " + remark : ""));
        }
        if (own.empty() || own == "-" || own == "n/a") {
            return;
        }
        const std::string error = cell(row, name + "_error");
        const std::string text =
            own + (error.empty() || error == "-" || lower(error) == "n/a" ? "" : " ± " + error);
        const std::optional<log_lines::Figure> figure = log_lines::figure_in(text);
        const auto refuse = [&](const char* why) {
            return Error("{}: {} is '{}', {}", row.place, name, text, why);
        };
        if (!figure) {
            throw refuse("which is not a number");
        }
        if (!std::isfinite(figure->value)) {
            result.fail({"non-finite value", fmt::format("the table's {} is {}", name, text)});
            return;
        }
        if (name != "same_top" && contains(text, "%")) {
            throw refuse("which is a percentage; name the column of figures with --column");
        }
        if (contains(text, ",") && has_points_) {
            throw refuse("and other figures have a decimal point; write them all alike");
        }
        if (table_.separator == ',' && (name == "ppl" || name == "kld_mean") &&
            is_whole_number(own) && is_whole_number(cell(row, name, 1))) {
            throw refuse("and a decimal comma may have split it from the next cell; quote it");
        }
        if (!figure->error && !log_lines::number_of(trim(replace_all(text, "%", "")))) {
            throw refuse("which has lost its error, or is not a number");
        }
        const double factor =
            name == "same_top" && (figure->value > 1 || contains(text, "%")) ? 0.01 : 1;
        if ((name == "ppl" && figure->value < 1) || figure->error.value_or(0) < 0) {
            throw refuse("which it cannot be");
        }
        Metrics columns{{name, factor * figure->value}};
        if (figure->error && std::isfinite(*figure->error)) {
            columns[name + "_error"] = factor * *figure->error;
        }
        result.figures = with_columns(result.scores(), columns);
    }

    const TextTable& table_;
    Cells columns_;
    bool has_points_ = false;
};

}  // namespace

std::vector<Imported> read_results_tables(const std::string& text, const std::string& file,
                                          const NamedColumns& named,
                                          std::vector<std::string>& warnings) {
    if (const std::string_view whole = trim(without_bom(text));
        whole.starts_with('{') || (whole.starts_with('[') && whole.ends_with(']'))) {
        throw Error("{} is JSON, which is not read; save its figures as a CSV table", file);
    }
    const TextTables found = find_tables(
        text, file, [&](const Cells& headings) { return head_results(headings, named); });
    std::vector<Imported> all;
    for (const TextTable& table : found.tables) {
        const TableImport import(table, named);
        Cells bare;
        for (const TextRow& row : table.rows) {
            if (const std::optional<Imported> imported = import.read(row); !imported) {
                bare.push_back(row.place);
            } else {
                all.push_back(*imported);
                if (found.tables.size() > 1) {
                    all.back().protocol["table"] = table.title.empty() ? "untitled" : table.title;
                }
            }
        }
        if (!bare.empty()) {
            warnings.push_back("these rows have no PPL or KLD, and were left out: " +
                               first_few(bare, 20));
        }
        if (const Cells unread = import.unread(); !unread.empty()) {
            warnings.push_back(
                fmt::format("{}: these were not read: {}", table.place, first_few(unread, 40)));
        }
    }
    if (all.empty()) {
        throw Error(
            "{} is no log of llama-perplexity, and has no {} with a type and a PPL or a KLD{}",
            file, found.tables.empty() ? "header line" : "rows",
            found.other_headings.empty() || !found.tables.empty()
                ? ""
                : fmt::format(". Its headings are: {}. Name them with --column type=HEADING, and "
                              "--column ppl=HEADING or kld=HEADING",
                              first_few(found.other_headings, 40)));
    }
    if (!found.other_lines.empty()) {
        warnings.push_back(fmt::format("{}: these lines are in no table of results: {}", file,
                                       first_few(ranges_of(found.other_lines), 20)));
    }
    return all;
}

}  // namespace quantgate
