#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"
#include "harness/report/digest.h"
#include "harness/report/report.h"

namespace quantgate {
namespace {

/// Keeps text from becoming markup, HTML, a mention or a table border.
std::string escape(const std::string& text) {
    std::string escaped;
    const std::string line = one_line(text);
    for (size_t i = 0; i < line.size(); ++i) {
        const auto letter = [&](size_t at) {
            return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
        };
        const char c = line[i];
        const bool inside_word = c == '_' && letter(i - 1) && letter(i + 1);
        if (c == '<' || c == '&') {
            escaped += c == '<' ? "&lt;" : "&amp;";
        } else if (c == '@' && letter(i + 1)) {
            escaped += "@&#8203;";
        } else {
            const bool special =
                !inside_word && std::string_view("\\`*_[]|~#$>").find(c) != std::string::npos;
            escaped += special ? std::string{'\\', c} : std::string{c};
        }
    }
    return escaped;
}

std::string code(const std::string& text) {
    const std::string fence(std::ranges::count(text, '`') + 1, '`');
    return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", one_line(text));
}

std::string table(const std::vector<Cells>& rows) {
    std::string text;
    for (const Cells& row : rows) {
        const bool loud = row[1] == "regressed" || row[1] == "improved";
        for (const std::string& cell : row) {
            text += fmt::format("| {0}{1}{0} ", loud && !cell.empty() ? "**" : "", escape(cell));
        }
        text += "|\n";
        for (size_t i = 0; &row == &rows.front() && i <= row.size(); ++i) {
            text += i == row.size() ? "|\n" : i < 2 ? "|---" : "|--:";
        }
    }
    return text;
}

}  // namespace

std::string markdown_report(const Diff& diff) {
    std::string text = fmt::format("**quantgate {}**\n\n{}\n\n", verdict_line(diff),
                                   escape(provenance_line(diff)));
    for (const Finding& finding : findings(diff)) {
        const JudgedCase& judged = *finding.example;
        text += fmt::format("- {0}{1}{0} {2}{3}{4}\n", judged.fails ? "**" : "",
                            name_of(judged.outcome), escape(finding.title),
                            judged.detail.empty() ? "" : ": ", escape(judged.detail));
        if (judged.fails) {
            text += fmt::format("  - replay: {}\n", code(judged.replay));
        }
    }
    for (const std::string& line :
         diff.explanation ? explanation_lines(*diff.explanation) : Cells()) {
        text += fmt::format("{}- {}\n", line.starts_with(' ') ? "  " : "",
                            escape(std::string(trim(line))));
    }
    for (const std::string& warning : all_warnings(diff)) {
        text += fmt::format("- note: {}\n", escape(warning));
    }
    for (const auto& [scope, protocol] : diff.protocols) {
        if (const auto rows = model_table(diff, scope); !rows.empty()) {
            text += fmt::format("\n**{}**: {}\n\n{}", escape(scope),
                                escape(protocol_line(protocol)), table(rows));
        }
    }
    return text;
}

}  // namespace quantgate
