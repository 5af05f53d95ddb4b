#pragma once

#include "harness/judge/findings/finding.h"
#include "harness/report/tables.h"

namespace quantgate {

/// What the text and Markdown reports show.
struct View {
    std::vector<Table> tables;
    bool by_case = true;  ///< The tables are those of `tables_of`.
    bool colour = false;
    bool verbose = false;
    bool signature = false;  ///< The text has it even if it is not verbose.
    bool timings = false;    ///< Likewise their table.
};

std::string text_report(const Diff& diff, const View& view);
/// Fits a GitHub comment.
std::string markdown_report(const Diff& diff, const View& view);
std::string json_report(const Diff& diff);
/// The timings, as Google Benchmark's JSON.
std::string benchmark_report(const Diff& diff);
std::string csv_report(const Diff& diff);
std::string junit_report(const Diff& diff);
std::string html_report(const Diff& diff);
/// Each model's mean KLD against size.
std::string svg_report(const Diff& diff);

/// The reports of a command that could not judge.
std::string json_error(const std::string& message);
std::string junit_error(const std::string& message);
std::string html_error(const std::string& message);

/// Rows as aligned columns.
std::string aligned(const std::vector<Cells>& rows);
/// Keeps text from becoming markup, HTML, a mention or a table border.
std::string markdown_escape(const std::string& text);
std::string markdown_code(const std::string& text);
/// Each as an item of a list.
std::string markdown_fact(const Fact& fact);
std::string html_fact(const Fact& fact);

/// Each is empty if it has no content.
std::string html_items(const std::string& label, const Cells& lines);
std::string html_fold(const std::string& title, const std::string& content);

}  // namespace quantgate
