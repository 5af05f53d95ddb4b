#include "base/table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include <csv.h>

#include "base/text.h"

namespace quantgate {
namespace {

using Cells = std::vector<std::string>;

class TableReader {
  public:
    explicit TableReader(const Cells& required) : required_(required) {}

    void read(const std::string& line, const std::string& place) {
        if (line.starts_with("<<<<<<<") || line.starts_with("=======") ||
            line.starts_with(">>>>>>>")) {
            throw Error("{}: a merge conflict marker; take one side, then accept a new run", place);
        }
        if (header.empty()) {
            try_header(line);
        } else if (const auto cells = split_cells(line, separator_)) {
            add_row(*cells, place);
        } else {
            throw Error("{}: a quotation mark is not closed", place);
        }
    }

    Cells header;
    std::vector<Row> rows;

  private:
    void try_header(const std::string& line) {
        for (const char separator : {',', ';', '\t'}) {
            const Cells names = split_cells(lower(line), separator).value_or(Cells());
            if (std::ranges::all_of(required_, [&](const auto& name) {
                    return std::ranges::count(names, name) == 1;
                })) {
                header = names;
                separator_ = separator;
            }
        }
    }

    void add_row(const Cells& cells, const std::string& place) {
        Row row{.place = place, .decimal_comma = separator_ != ','};
        for (size_t i = 0; i < cells.size(); ++i) {
            if (cells[i].empty()) {
                continue;
            }
            if (i >= header.size()) {
                throw Error("{}: the row has more cells than the header", place);
            }
            if (!header[i].empty()) {
                row.cells[header[i]] = cells[i].substr(cells[i].starts_with('\'') ? 1 : 0);
            }
        }
        if (!row.cells.empty()) {
            rows.push_back(std::move(row));
        }
    }

    const Cells& required_;
    char separator_ = ',';
};

}  // namespace

std::optional<Cells> split_cells(const std::string& line, char separator) {
    struct Parsed {
        Cells cells;
        bool ended = false;  ///< An open quotation mark swallows the line's end.
    } parsed;
    csv_parser parser{};
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, separator);
    csv_set_term_func(&parser, [](unsigned char c) { return c == '\n' ? 1 : 0; });
    const std::string text = line.substr(0, line.find_last_not_of('\r') + 1) + "\n";
    csv_set_blk_size(&parser, text.size());  // it would grow a long cell by 128 bytes at a time
    csv_parse(
        &parser, text.data(), text.size(),
        [](void* cell, size_t size, void* out) {
            static_cast<Parsed*>(out)->cells.emplace_back(trim({static_cast<char*>(cell), size}));
        },
        [](int, void* out) { static_cast<Parsed*>(out)->ended = true; }, &parsed);
    csv_free(&parser);
    return parsed.ended ? std::optional(std::move(parsed.cells)) : std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
    // Apple's C++ library has no from_chars for floats.
    const std::string own(text);
    char* end = nullptr;
    const double value = std::strtod(own.c_str(), &end);
    const bool plain = !own.empty() && own[0] != '+' &&
                       own.find_first_not_of("0123456789.eE+-") == std::string::npos;
    return plain && *end == 0 && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::string Row::text(const std::string& column) const {
    const auto found = cells.find(column);
    return found == cells.end() ? "" : found->second;
}

double Row::number(const std::string& column) const {
    std::string digits = text(column);
    std::ranges::replace(digits, ',', decimal_comma ? '.' : ',');
    if (const auto value = parse_number(digits)) {
        return *value;
    }
    throw Error("{}: {} is '{}', which is not a number", place, column, text(column));
}

std::string Row::sha256(const std::string& column) const {
    std::string hash = lower(text(column));
    if (!is_hex(hash, 64)) {
        throw Error(
            "{}: {} is '{}', which is not a sha256{}", place, column, text(column),
            parse_number(hash) ? "; a spreadsheet has probably turned it into a number" : "");
    }
    return hash;
}

std::vector<Row> read_table(const fs::path& path, const std::vector<std::string>& columns,
                            Cells* header) {
    std::string text = read_file(path, 256 * kMiB);
    const std::string file = path.string();
    if (text.find('\0') != std::string::npos) {
        throw Error("{} is not UTF-8 text; save it as UTF-8 CSV", file);
    }
    if (text.find("\r\n") == std::string::npos) {
        std::ranges::replace(text, '\r', '\n');  // Excel's "Macintosh" CSV
    }
    TableReader reader(columns);
    for (size_t number = 1; const std::string& line : lines_of(without_bom(text))) {
        reader.read(line, fmt::format("{}:{}", file, number++));
    }
    if (reader.header.empty()) {
        throw Error("{} has no header line with the columns {}", file, fmt::join(columns, ", "));
    }
    if (header != nullptr) {
        *header = reader.header;
    }
    return std::move(reader.rows);
}

std::string csv_line(const std::vector<std::string>& cells) {
    Cells written;
    for (const std::string& cell : cells) {
        std::string text(trim(one_line(cell)));
        if (text.find_first_of("=+-@'") == 0 && !parse_number(text)) {
            text.insert(0, 1, '\'');
        }
        if (text.find_first_of(",;\"") != std::string::npos) {
            text = fmt::format("\"{}\"", replace_all(text, "\"", "\"\""));
        }
        written.push_back(text);
    }
    return fmt::format("{}\n", fmt::join(written, ","));
}

}  // namespace quantgate
