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
    std::string title;  ///< The last heading or other text above it.
};

struct TextTables {
    std::vector<TextTable> tables;
    std::set<int> other_lines;  ///< Those with a digit, which might have been figures.
    std::vector<std::string>
        other_headings;  ///< Of what looks like a table, and is not one of those.
};

/// A Markdown table whose first column has the headings is turned over.
TextTables find_tables(std::string_view text, const std::string& file,
                       const std::function<bool(const std::vector<std::string>&)>& is_header);

}  // namespace quantgate
