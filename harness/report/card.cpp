#include "harness/report/card.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/table.h"
#include "base/text.h"
#include "harness/record/served.h"
#include "harness/report/cells.h"
#include "harness/report/digest.h"

namespace quantgate {
namespace {

std::string fact(const Diff& diff, const char* name, const std::string& subject) {
    return field_of(diff.provenance, fact_name(name, subject));
}

Cells figure_cells(const Scores& own, bool in_gib) {
    return {
        in_gib ? shown(own.size_bytes, "{:.2f}", 0x1p-30)
               : shown(own.size_bytes, own.size_bytes < 10 * 0x1p20 ? "{:.2f}" : "{:.1f}", 0x1p-20),
        shown(own.bits_per_weight, "{:.2f}"),
        with_error(own.ppl, own.ppl_error, own.ppl < 100 ? 4 : 0),  // files share most digits
        with_error(own.kld_mean, own.kld_mean_error),
        shown(own.kld_p99, "{:#.3g}"),
        with_error(own.same_top, own.same_top_error, 0, 100, "%")};
}

Cells file_row(const Diff& diff, const JudgedCase& judged, bool in_gib) {
    const auto found = diff.ranks.find(judged.result.id);
    const Rank* rank = found == diff.ranks.end() ? nullptr : &found->second;
    Cells row{file_name(diff, judged),
              judged.fails      ? std::string(name_of(judged.outcome))
              : rank == nullptr ? ""
                                : fmt::format("{}{}", rank->place, rank->ties.empty() ? "" : "=")};
    std::ranges::copy(figure_cells(clustered(judged.result.scores()), in_gib),
                      std::back_inserter(row));
    for (const char* kind : {"prompt", "generation", "device-prompt", "device-generation"}) {
        row.push_back(rate(speed_of(diff, judged, kind).per_second));
    }
    row.push_back(
        rank == nullptr || !rank->beaten_by ? "" : file_name(diff, *diff.find(*rank->beaten_by)));
    return row;
}

/// `eval` has no case for it, but every file's figures hold its perplexity.
Cells reference_row(const Diff& diff, const CaseId& scope, const Scores& of_a_file) {
    const std::string name = fact(diff, "reference", scope);
    Cells row{name.empty() ? kReference : name + " (reference)", ""};
    const auto number = [&](const char* field) { return parse_number(fact(diff, field, scope)); };
    std::ranges::copy(figure_cells({.ppl = of_a_file.ppl_base,
                                    .ppl_error = of_a_file.ppl_base_error,
                                    .size_bytes = number("reference's bytes"),
                                    .bits_per_weight = number("reference's bits")},
                                   is_in_gib(diff, scope)),
                      std::back_inserter(row));
    return row;
}

std::string setting_of(const Diff& diff, const CaseId& scope, bool caches, bool imatrices) {
    const Fields& protocol = diff.protocols.at(scope);
    Cells parts;
    if (caches) {
        parts.push_back("KV " + field_of(protocol, "kv_types"));
    }
    if (imatrices) {
        parts.push_back("imatrix " + fact(diff, "imatrix", scope));
    }
    return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

void add_footer(const Diff& diff, Table& table) {
    if (!diff.command.empty()) {
        table.footer = diff.provenance.contains(kServer)
                           ? fmt::format("With {}:", build_name(diff.provenance))
                           : fmt::format("With llama.cpp's {} on {}:", build_name(diff.provenance),
                                         field_of(diff.provenance, "cpu"));
        table.command = diff.command;
    }
}

std::string title_of(const Diff& diff, const CaseId& scope) {
    const std::string title = fact(diff, "title", scope);
    return title.empty() ? scope.str() : title;
}

std::string file_name(const Diff& diff, const JudgedCase& judged) {
    const CaseId& id = judged.result.id;
    const bool is_reference = judged.result.kind == Kind::reference;
    const std::string name = is_reference ? fact(diff, "reference", id.scope())
                                          : fact(diff, "file", id.in_plain_setting());
    return name.empty() ? case_name(judged) : name + (is_reference ? " (reference)" : "");
}

bool is_in_gib(const Diff& diff, const CaseId& scope) {
    return std::ranges::all_of(scored_cases(diff, scope), [](const JudgedCase* c) {
        return c->result.scores().size_bytes.value_or(INFINITY) > 0x1p29;
    });
}

Table card_of(const Diff& diff, const CaseId& scope) {
    const bool in_gib = is_in_gib(diff, scope);
    Table table{title_of(diff, scope),
                protocol_line(diff.protocols.at(scope)),
                {{"file", "rank", in_gib ? "GiB" : "MiB", "bits/weight", "PPL", "mean KLD",
                  "99% KLD", "same top", "prompt tokens/s", "generated tokens/s",
                  "GPU prompt tokens/s", "GPU generated tokens/s", "smaller and better"}}};
    if (const auto settings =
            std::ranges::count(diff.protocols, scope,
                               [](const auto& entry) { return entry.first.in_plain_setting(); });
        settings > 1) {
        table.caption += fmt::format(", which is the first of {} settings", settings);
    }
    std::vector<const JudgedCase*> cases = scored_cases(diff, scope);
    const bool has_reference =
        std::stable_partition(cases.begin(), cases.end(), [](const JudgedCase* c) {
            return c->result.kind != Kind::reference;
        }) != cases.end();
    for (const JudgedCase* judged : cases) {
        table.rows.push_back(file_row(diff, *judged, in_gib));
    }
    if (!has_reference && !cases.empty() && cases[0]->result.scores().ppl_base) {
        table.rows.emplace_back(reference_row(diff, scope, clustered(cases[0]->result.scores())))
            .resize(table.rows.front().size());
    }
    const bool by_chunk = std::ranges::all_of(cases, [](const JudgedCase* c) {
        return c->result.scores().others.contains("same_top_chunk_error") ||
               c->result.scores().others.contains("ppl_chunk_error");
    });
    Cells legend;
    if (std::ranges::any_of(table.rows, [](const Cells& row) {
            return contains(fmt::to_string(fmt::join(row, "")), "±");
        })) {
        legend.push_back(
            fmt::format("± is one standard error, {}.",
                        by_chunk ? "clustered by chunk" : "with tokens taken as independent"));
    }
    if (std::ranges::any_of(cases, [&](auto* c) { return diff.ranks.contains(c->result.id); })) {
        legend.emplace_back("Ranks are paired by chunk, and = marks a tie.");
    }
    table.legend = fmt::to_string(fmt::join(legend, " "));
    add_footer(diff, table);
    return table;
}

Table grid_of(const Diff& diff, const CaseId& scope) {
    std::vector<CaseId> scopes{scope};
    for (auto at = diff.protocols.upper_bound(scope);
         at != diff.protocols.end() && at->first.subject().starts_with(scope.subject()); ++at) {
        scopes.insert(scopes.end(), at->first.in_plain_setting() == scope ? 1 : 0, at->first);
    }
    std::set<std::string> caches;
    std::set<std::string> imatrices;
    for (const CaseId& cell : scopes) {
        caches.insert(field_of(diff.protocols.at(cell), "kv_types"));
        imatrices.insert(fact(diff, "imatrix", cell));
    }
    const bool kld = field_of(diff.protocols.at(scope), "reference") != "no";
    Table table{title_of(diff, scope),
                fmt::format("{} by setting", kld ? "mean KLD" : "PPL"),
                {{"file"}},
                "In brackets is the paired change from the first setting, with its 99% interval."};
    std::map<std::string, size_t> rows;
    for (size_t column = 1; scopes.size() > 1 && column <= scopes.size(); ++column) {
        const CaseId& cell = scopes[column - 1];
        table.rows[0].push_back(setting_of(diff, cell, caches.size() > 1, imatrices.size() > 1));
        for (const JudgedCase* judged : scored_cases(diff, cell)) {
            const auto [row, fresh] = rows.emplace(case_name(*judged), table.rows.size());
            if (fresh) {
                table.rows.emplace_back(scopes.size() + 1)[0] = file_name(diff, *judged);
            }
            const auto cost = diff.costs.find(judged->result.id);
            table.rows[row->second][column] =
                shown(kld ? judged->result.scores().kld_mean : judged->result.scores().ppl,
                      kld ? "{:#.4g}" : "{:#.6g}") +
                (cost == diff.costs.end() ? "" : " (" + change_cells(cost->second)[0] + ")");
        }
    }
    return table;
}

bool is_card(const Diff& diff) {
    return diff.passed() && diff.baseline_provenance.empty() &&
           std::ranges::any_of(diff.cases, [](const JudgedCase& c) {
               return scored(c) || c.result.kind == Kind::likeness;
           });
}

}  // namespace quantgate
