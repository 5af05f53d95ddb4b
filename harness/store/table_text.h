#pragma once

// Finds CSV and Markdown tables in a text.

#include <functional>
#include <set>
#include <string>
#include <vector>

namespace quantgate {

struct TextRow {
    std::vector<std::string> cells;
    std::string place;  ///< "file:line"
};

struct TextTable {
    std::vector<std::string> header;
    std::string place;
    char separator = ',';
    std::vector<TextRow> rows;
};

struct TextTables {
    std::vector<TextTable> tables;
    std::set<int> other_lines;  ///< Those with a digit, which might have been figures.
};

/// A Markdown table whose first column has the headings is turned over.
TextTables find_tables(std::string_view text, const std::string& file,
                       const std::function<bool(const std::vector<std::string>&)>& is_header);

}  // namespace quantgate
