#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/files.h"

namespace quantgate {

/// One row of a CSV file. Column names are in lower case.
struct Row {
    std::map<std::string, std::string> cells;  ///< Without the empty ones.
    std::string place;                         ///< "file:line"
    bool decimal_comma = false;

    [[nodiscard]] std::string text(const std::string& column) const;
    [[nodiscard]] double number(const std::string& column) const;
    [[nodiscard]] std::string sha256(const std::string& column) const;
};

/// Reads a table as quantgate, git on Windows or a spreadsheet saved it. The header is the first
/// line that has all of `columns`. Files may have up to 256 MiB. `header` gets all its names.
std::vector<Row> read_table(const fs::path& path, const std::vector<std::string>& columns,
                            std::vector<std::string>* header = nullptr);

/// The trimmed cells of a line, or nothing if a quotation mark is not closed. The separator is a
/// comma, a semicolon or a tab.
std::optional<std::vector<std::string>> split_cells(const std::string& line, char separator);

/// A finite number that is the whole text.
std::optional<double> parse_number(std::string_view text);

/// One CSV line. Text that a spreadsheet would run as a formula gets a leading apostrophe, which
/// `read_table` removes.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace quantgate
