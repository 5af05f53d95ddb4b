#include "harness/store/headings.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace quantgate {
namespace {

using Cells = std::vector<std::string>;

/// Columns by their usual headings, less case, spaces and punctuation. --column takes the first.
const Fields kHeadings = {
    {"type", "type preset quant quantization quanttype file format"},
    {"model", "model name"},
    {"text", "text corpus dataset"},
    {"imatrix", "imatrix"},
    {"context", "ctx nctx context"},
    {"chunks", "chunks"},
    {"ppl", "ppl perplexity pplq meanppl pplmean meanpplq"},
    {"kld_mean", "kld kldmean meankld kldivergence meankldivergence kl klmean meankl kldiv"},
    {"same_top", "sametop sametopp"},
    {"bits_per_weight", "bpw bitsperweight bitsweight"}};
const Cells kErrorWords = split("stderr stddev uncertainty error err unc sigma std se ±", ' ');

std::string plain_heading(const std::string& heading) {
    std::string plain = lower(heading);
    for (const auto& [sign, word] :
         Fields{{"+/-", "±"}, {"μ", "mean"}, {"µ", "mean"}, {"↓", ""}, {"↑", ""}}) {
        plain = replace_all(plain, sign, word);
    }
    std::erase_if(plain, [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; });
    return plain;
}

bool has_any_of(const std::string& text, const char* words) {
    return std::ranges::any_of(split(words, ' '),
                               [&](const std::string& word) { return contains(text, word); });
}

/// Whether it is of a difference, a ratio or a percentage.
bool is_relative(const std::string& heading) {
    const std::string text = replace_all(lower(heading), "+/-", "");
    return text.starts_with('-') ||
           has_any_of(text, "+ % / − × Δ δ ∆ delta diff ratio change increase");
}

std::string usual_column(const std::string& plain) {
    const auto found = std::ranges::find_if(kHeadings, [&](const auto& entry) {
        return std::ranges::count(split(entry.second, ' '), plain) > 0;
    });
    return found == kHeadings.end() ? "" : found->first;
}

bool is_figure(const std::string& column) {
    return std::ranges::count(kTableFigures, column) > 0;
}

/// `left` is the column before it.
std::string column_under(const std::string& heading, const std::string& left) {
    const std::string plain = plain_heading(heading);
    std::string name = usual_column(plain);
    for (const std::string& word : kErrorWords) {
        const std::string owner = !plain.ends_with(word) ? ""
                                  : plain == word
                                      ? left
                                      : usual_column(plain.substr(0, plain.size() - word.size()));
        if (name.empty() && is_figure(owner)) {
            name = fmt::format("{}_error", owner);
        }
    }
    return (name.starts_with("ppl") || name.starts_with("kld")) && is_relative(heading) ? "" : name;
}

std::string flag_word(const std::string& column) {
    return column.ends_with("_error") ? flag_word(column.substr(0, column.rfind('_'))) + "_error"
                                      : split(kHeadings.at(column), ' ').front();
}

}  // namespace

NamedColumns named_columns(const Cells& words) {
    NamedColumns named;
    for (const std::string& word : words) {
        const std::string column = column_under(word.substr(0, word.find('=')), "");
        if (column.empty() || !contains(word, "=")) {
            throw Error("--column takes FIGURE=HEADING, where FIGURE is type, ppl, ppl_error, kld, "
                        "kld_error, "
                        "same_top, bpw, model, text, imatrix, ctx or chunks");
        }
        named[column] = trim(word.substr(word.find('=') + 1));
    }
    return named;
}

Cells columns_under(const Cells& headings, const NamedColumns& named) {
    Cells columns;
    for (const std::string& heading : headings) {
        const auto own = std::ranges::find_if(named, [&](const auto& entry) {
            return !heading.empty() && lower(entry.second) == lower(heading);
        });
        const std::string usual = column_under(heading, columns.empty() ? "" : columns.back());
        columns.push_back(own != named.end() ? own->first : named.contains(usual) ? "" : usual);
    }
    if (std::ranges::count(columns, "type") == 0) {
        std::ranges::replace(columns, std::string("model"), std::string("type"));
    }
    return columns;
}

bool head_results(const Cells& headings, const NamedColumns& named) {
    const auto has = [columns = columns_under(headings, named)](const char* name) {
        return std::ranges::count(columns, name) > 0;
    };
    return has("type") && (has("ppl") || has("kld_mean"));
}

void require_clear_headings(const Cells& headings, const NamedColumns& named,
                            const std::string& place) {
    const Cells columns = columns_under(headings, named);
    for (size_t i = 0; i < columns.size(); ++i) {
        if (const size_t first = std::ranges::find(columns, columns[i]) - columns.begin();
            !columns[i].empty() && first < i) {
            throw Error(
                "{0}: both '{1}' and '{2}' may be the {3}; choose with --column {3}=HEADING", place,
                headings[first], headings[i], flag_word(columns[i]));
        }
        for (const auto& [figure, signs] : {std::pair{"ppl", "ppl perplex"}, {"kld_mean", "kl"}}) {
            if (columns[i].empty() && has_any_of(lower(headings[i]), signs) &&
                !is_relative(headings[i]) && std::ranges::count(columns, figure) == 0 &&
                !named.contains(figure)) {
                throw Error(
                    "{0}: is '{1}' the mean {2}? If so, add --column {3}; if not, --column {2}=",
                    place, headings[i], flag_word(figure),
                    shell_word(flag_word(figure) + "=" + headings[i]));
            }
        }
    }
    for (const auto& [column, heading] : named) {
        if (!heading.empty() && std::ranges::count(headings, lower(heading), lower) == 0) {
            throw Error("{}: there is no column '{}'; its headings are: {}", place, heading,
                        first_few(headings, 40));
        }
    }
}

}  // namespace quantgate
