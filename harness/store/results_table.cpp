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

/// Columns by their usual headings, less case, spaces and punctuation.
const Fields kHeadings = {
    {"type", "type preset quant quantization quanttype file"},
    {"model", "model name"},
    {"imatrix", "imatrix"},
    {"context", "ctx nctx context"},
    {"chunks", "chunks"},
    {"ppl", "ppl perplexity meanppl pplmean meanpplq"},
    {"kld_mean", "kld kldmean meankld kldivergence meankldivergence kl klmean meankl kldiv"},
    {"same_top", "sametop sametopp"},
    {"bits_per_weight", "bpw bitsperweight bitsweight"}};
const Cells kErrorWords = split("stderr stddev uncertainty error err unc sigma std se ±", ' ');
const Cells kFigures = {"ppl", "kld_mean", "same_top", "bits_per_weight"};

std::string plain_heading(const std::string& heading) {
    std::string plain = lower(replace_all(heading, "+/-", "±"));
    // Bytes past ASCII stay, so that "ΔPPL" is not "PPL".
    std::erase_if(plain, [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; });
    return plain;
}

std::string column_of(const std::string& plain) {
    const auto found = std::ranges::find_if(kHeadings, [&](const auto& entry) {
        return std::ranges::count(split(entry.second, ' '), plain) > 0;
    });
    return found == kHeadings.end() ? "" : found->first;
}

/// Our name for each column, or nothing. An error without a figure's name is its left neighbour's.
Cells columns_of(const Cells& headings) {
    Cells columns;
    for (const std::string& heading : headings) {
        const std::string plain = plain_heading(heading);
        std::string name = column_of(plain);
        for (const std::string& word : kErrorWords) {
            const std::string owner = !plain.ends_with(word) ? ""
                                      : plain != word
                                          ? column_of(plain.substr(0, plain.size() - word.size()))
                                      : columns.empty() ? ""
                                                        : columns.back();
            if (name.empty() && std::ranges::count(kFigures, owner) > 0) {
                name = owner + "_error";
            }
        }
        columns.push_back(std::ranges::count(columns, name) > 0 ? "" : name);
    }
    if (std::ranges::count(columns, "type") == 0) {
        std::ranges::replace(columns, std::string("model"), std::string("type"));
    }
    return columns;
}

bool is_header(const Cells& headings) {
    const auto has = [columns = columns_of(headings)](const char* name) {
        return std::ranges::count(columns, name) > 0;
    };
    return has("type") && (has("ppl") || has("kld_mean"));
}

bool is_whole_number(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

class TableImport {
  public:
    explicit TableImport(const TextTable& table)
        : table_(table), columns_(columns_of(table.header)) {
        for (const TextRow& row : table.rows) {
            for (const std::string& name : kFigures) {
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

    [[nodiscard]] Imported read(const TextRow& row) const {
        Imported imported;
        Result& result = imported.result;
        std::string type = id_word(cell(row, "type"));
        std::ranges::transform(type, type.begin(), [](unsigned char c) { return std::toupper(c); });
        imported.name = result.type = type;
        imported.fallback_name = id_word(type + "-" + cell(row, "imatrix"));
        for (const std::string& name : kFigures) {
            read_figure(row, name, result);
        }
        if (type.empty() || (result.status == Status::ok && !result.figures.contains("ppl") &&
                             !result.figures.contains("kld_mean"))) {
            throw Error("{}: a row needs a type, and a PPL or a KLD", row.place);
        }
        for (const char* name : {"context", "chunks"}) {
            if (const std::string text = cell(row, name); !text.empty()) {
                imported.protocol[name] =
                    fmt::format("{}", Row{{{name, text}}, row.place}.number(name));
            }
        }
        if (!cell(row, "model").empty()) {
            imported.protocol["model_name"] = cell(row, "model");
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
    void read_figure(const TextRow& row, const std::string& name, Result& result) const {
        const std::string own = lower(cell(row, name));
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
        result.figures[name] = factor * figure->value;
        if (figure->error && std::isfinite(*figure->error)) {
            result.figures[name + "_error"] = factor * *figure->error;
        }
    }

    const TextTable& table_;
    Cells columns_;
    bool has_points_ = false;
};

}  // namespace

std::vector<Imported> read_results_tables(const std::string& text, const std::string& file,
                                          std::vector<std::string>& warnings) {
    const TextTables found = find_tables(text, file, is_header);
    std::vector<Imported> all;
    for (size_t number = 1; const TextTable& table : found.tables) {
        const TableImport import(table);
        for (const TextRow& row : table.rows) {
            Imported& imported = all.emplace_back(import.read(row));
            if (found.tables.size() > 1) {
                imported.protocol["table"] = std::to_string(number);
            }
        }
        if (const Cells unread = import.unread(); !unread.empty()) {
            warnings.push_back(
                fmt::format("{}: these were not read: {}", table.place, first_few(unread, 40)));
        }
        ++number;
    }
    if (all.empty()) {
        throw Error(
            "{} is no log of llama-perplexity, and has no {} with a type and a PPL or a KLD", file,
            found.tables.empty() ? "header line" : "rows");
    }
    if (!found.other_lines.empty()) {
        warnings.push_back(fmt::format("{}: these lines are in no table of results: {}", file,
                                       first_few(ranges_of(found.other_lines), 20)));
    }
    return all;
}

}  // namespace quantgate
