#include <algorithm>

#include "base/table.h"
#include "base/text.h"
#include "harness/store/import.h"

namespace quantgate {
namespace {

/// Columns by their usual headings, less case, spaces and punctuation.
const Fields kHeadings = {{"type", "type"},
                          {"preset", "type"},
                          {"quant", "type"},
                          {"quantization", "type"},
                          {"quanttype", "type"},
                          {"model", "model"},
                          {"name", "model"},
                          {"imatrix", "imatrix"},
                          {"ctx", "context"},
                          {"nctx", "context"},
                          {"context", "context"},
                          {"chunks", "chunks"},
                          {"ppl", "ppl"},
                          {"perplexity", "ppl"},
                          {"meanppl", "ppl"},
                          {"pplerror", "ppl_error"},
                          {"kld", "kld_mean"},
                          {"kldmean", "kld_mean"},
                          {"meankld", "kld_mean"},
                          {"kldivergence", "kld_mean"},
                          {"klderror", "kld_mean_error"},
                          {"kldmeanerror", "kld_mean_error"},
                          {"sametop", "same_top"},
                          {"sametopp", "same_top"},
                          {"bpw", "bits_per_weight"},
                          {"bitsperweight", "bits_per_weight"},
                          {"bitsweight", "bits_per_weight"}};

void rename_headings(std::vector<std::string>& headings) {
    for (std::string& heading : headings) {
        // Bytes past ASCII stay, so that "ΔPPL" is not "PPL".
        std::erase_if(heading, [](unsigned char c) { return c < 128 && std::isalnum(c) == 0; });
        heading = kHeadings.contains(heading) ? kHeadings.at(heading) : "";
    }
    if (std::ranges::count(headings, "ppl") + std::ranges::count(headings, "kld_mean") == 0) {
        headings.clear();  // a title
    } else if (std::ranges::count(headings, "type") == 0) {
        std::ranges::replace(headings, std::string("model"), std::string("type"));
    }
}

/// Reads "6.23", "6.23 ± 0.04" or "94.6%".
void read_figure(const Row& row, const std::string& name, Result& result) {
    const std::string text = lower(row.text(name));
    if (text.find("nan") != std::string::npos || text.find("inf") != std::string::npos) {
        result.fail({"non-finite value", fmt::format("the table's {} is {}", name, text)});
        return;
    }
    const auto parts =
        split(replace_all(replace_all(replace_all(text, "±", "|"), "+/-", "|"), "%", ""), '|');
    double factor = 1;
    for (size_t i = 0; i < parts.size() && text != "-" && text != "n/a"; ++i) {
        const double value = Row{{{name, parts[i]}}, row.place, row.decimal_comma}.number(name);
        factor = i == 0 && name == "same_top" && (value > 1 || text.find('%') != std::string::npos)
                     ? 0.01
                     : factor;
        if (i > 1 || (name == "ppl" && i == 0 && value < 1)) {
            throw Error("{}: '{}' cannot be a {}", row.place, text, name);
        }
        result.figures[i == 0 ? name : name + "_error"] = factor * value;
    }
}

}  // namespace

std::vector<Imported> read_results_table(const std::string& text, const std::string& file) {
    std::vector<Imported> found;
    for (const Row& row : parse_table(text, file, {"type"}, rename_headings)) {
        Imported& imported = found.emplace_back();
        Result& result = imported.result;
        std::string type = id_word(row.text("type"));
        std::ranges::transform(type, type.begin(), [](unsigned char c) { return std::toupper(c); });
        imported.name = result.type = type;
        imported.fallback_name = id_word(type + "-" + row.text("imatrix"));
        for (const char* name :
             {"ppl", "ppl_error", "kld_mean", "kld_mean_error", "same_top", "bits_per_weight"}) {
            read_figure(row, name, result);
        }
        if (type.empty() || (result.status == Status::ok && !result.figures.contains("ppl") &&
                             !result.figures.contains("kld_mean"))) {
            throw Error("{}: a row needs a type, and a PPL or a KLD", row.place);
        }
        for (const char* name : {"context", "chunks"}) {
            if (!row.text(name).empty()) {
                imported.protocol[name] = fmt::format("{}", row.number(name));
            }
        }
        if (!row.text("model").empty()) {
            imported.protocol["model_name"] = row.text("model");
        }
    }
    if (found.empty()) {
        throw Error("{} has no rows of results", file);
    }
    return found;
}

}  // namespace quantgate
