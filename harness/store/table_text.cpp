#include "harness/store/table_text.h"

#include <algorithm>

#include "base/table.h"
#include "base/text.h"

namespace quantgate {
namespace {

using Cells = std::vector<std::string>;
using HeaderTest = std::function<bool(const Cells&)>;

constexpr size_t kMostColumns = 1000;

/// Without emphasis, code marks and the targets of links.
Cells markdown_cells(std::string_view line) {
    line = trim(line);
    line.remove_prefix(line.starts_with('|') ? 1 : 0);
    line.remove_suffix(line.ends_with('|') ? 1 : 0);
    Cells cells = lines_of(replace_all(replace_all(line, "\\|", "/"), "|", "\n"));
    for (std::string& cell : cells) {
        std::erase_if(cell, [](char c) { return c == '*' || c == '`' || c == '\\'; });
        cell = trim(cell);
        cell = cell.starts_with('[') && (contains(cell, "](") || contains(cell, "]["))
                   ? cell.substr(1, cell.find(']') - 1)
                   : cell;
    }
    return cells;
}

bool is_rule(std::string_view line) {
    return contains(line, "|") && contains(line, "-") &&
           line.find_first_not_of("|+-: \t") == std::string_view::npos;
}

TextTable turned(const TextTable& table) {
    TextTable other{{"type"}, table.place, '|'};
    for (size_t column = 1; column < table.header.size(); ++column) {
        other.rows.push_back({{table.header[column]}, table.place});
    }
    for (const TextRow& row : table.rows) {
        other.header.push_back(row.cells[0]);
        for (size_t column = 1; column < table.header.size(); ++column) {
            other.rows[column - 1].cells.push_back(column < row.cells.size() ? row.cells[column]
                                                                             : "");
        }
    }
    return other;
}

class TableFinder {
  public:
    TableFinder(std::string_view text, const std::string& file, const HeaderTest& is_header)
        : lines_(lines_of(replace_all(replace_all(without_bom(text), "\r\n", "\n"), "\r", "\n"))),
          file_(file),
          is_header_([&is_header](const Cells& cells) {
              return cells.size() <= kMostColumns && is_header(cells);
          }) {}

    TextTables find() {
        while (at_ < lines_.size()) {
            if (at_ + 1 < lines_.size() && contains(lines_[at_], "|") && is_rule(lines_[at_ + 1])) {
                read_markdown();
            } else {
                read_csv_line();
            }
        }
        return std::move(found_);
    }

  private:
    [[nodiscard]] std::string place() const { return fmt::format("{}:{}", file_, at_ + 1); }

    void pass_over(size_t line) {
        if (lines_[line].find_first_of("0123456789") != std::string::npos) {
            found_.other_lines.insert(static_cast<int>(line) + 1);
        }
    }

    void add_row(TextTable& table, Cells cells) const {
        while (!cells.empty() && cells.back().empty()) {
            cells.pop_back();
        }
        if (cells.size() > table.header.size()) {
            throw Error("{}: the row has more cells than the header{}", place(),
                        table.separator == ',' ? "; quote a figure that has a decimal comma" : "");
        }
        if (!cells.empty()) {
            table.rows.push_back({std::move(cells), place()});
        }
    }

    void read_markdown() {
        const size_t first = at_;
        TextTable table{markdown_cells(lines_[at_]), place(), '|'};
        for (at_ += 2; at_ < lines_.size() && contains(lines_[at_], "|"); ++at_) {
            add_row(table, markdown_cells(lines_[at_]));
        }
        const Cells headings = table.header;
        if (!is_header_(table.header) &&
            std::max(table.header.size(), table.rows.size()) <= kMostColumns) {
            table = turned(table);
        }
        in_csv_ = false;
        if (is_header_(table.header)) {
            table.title = title_;
            found_.tables.push_back(std::move(table));
            return;
        }
        std::ranges::copy(headings, std::back_inserter(found_.other_headings));
        for (size_t line = first; line < at_; ++line) {
            pass_over(line);
        }
    }

    void read_csv_line() {
        const std::string& line = lines_[at_];
        for (const char separator : {',', ';', '\t'}) {
            // A header has no figures, which spares the rows this test.
            const Cells cells = split_cells(line, separator).value_or(Cells());
            if (cells.size() < 2 || std::ranges::any_of(cells, parse_number_in)) {
                continue;
            }
            if (is_header_(cells)) {
                // A title amid CSV lines has been taken for a row of one cell.
                if (in_csv_ && !found_.tables.back().rows.empty() &&
                    found_.tables.back().rows.back().cells.size() == 1) {
                    title_ = found_.tables.back().rows.back().cells.front();
                    found_.tables.back().rows.pop_back();
                }
                found_.tables.push_back({cells, place(), separator, {}, title_});
                in_csv_ = true;
                ++at_;
                return;
            }
            found_.other_headings = found_.other_headings.empty() ? cells : found_.other_headings;
        }
        if (!in_csv_) {
            if (!trim(line).empty() && (line.starts_with('#') || !title_.starts_with('#'))) {
                title_ = trim(line).substr(0, 200);
            }
            pass_over(at_);
        } else if (const auto cells = split_cells(line, found_.tables.back().separator)) {
            add_row(found_.tables.back(), *cells);
        } else {
            throw Error("{}: a quotation mark is not closed", place());
        }
        ++at_;
    }

    static bool parse_number_in(const std::string& cell) { return parse_number(cell).has_value(); }

    Cells lines_;
    const std::string& file_;
    HeaderTest is_header_;
    size_t at_ = 0;
    bool in_csv_ = false;
    std::string title_;
    TextTables found_;
};

}  // namespace

TextTables find_tables(std::string_view text, const std::string& file,
                       const HeaderTest& is_header) {
    return TableFinder(text, file, is_header).find();
}

}  // namespace quantgate
