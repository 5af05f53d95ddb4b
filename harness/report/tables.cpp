#include "harness/report/tables.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/table.h"
#include "base/text.h"
#include "harness/judge/judge.h"
#include "harness/judge/source_gaps.h"
#include "harness/record/served.h"
#include "harness/report/card.h"
#include "harness/report/cells.h"
#include "harness/report/cpu_table.h"
#include "harness/report/digest.h"
#include "harness/report/likeness.h"

namespace quantgate {
namespace {

std::vector<Cells> model_rows(const Diff& diff, const CaseId& scope) {
    std::vector<Cells> rows{{"preset", "outcome", "bits/weight", "PPL", "mean KLD", "same top",
                             "KLD change", "detectable", "chunks"}};
    const double usual =
        parse_number(field_of(diff.protocols.at(scope), "chunks")).value_or(INFINITY);
    for (const JudgedCase* original : scored_cases(diff, scope)) {
        const auto chunks = static_cast<double>(original->change.chunks);
        const JudgedCase judged = chunks > usual ? as_paired(*original) : *original;
        const Cells change = change_cells(judged.change.loss);
        rows.push_back(row_start(
            judged,
            {figure(judged, &Scores::bits_per_weight, "{:.2f}"),
             figure(judged, &Scores::ppl, "{:#.6g}"), figure(judged, &Scores::kld_mean, "{:#.4g}"),
             figure(judged, &Scores::same_top, "{:.2f}%", 100), change[0], change[1],
             chunks > usual ? shown(chunks, "{}") : ""}));
        rows[0][6] = judged.change.loss && !judged.change.of_kld() ? "PPL change" : rows[0][6];
    }
    return rows;
}

std::string flips(Figure lost, Figure won) {
    return shown(lost, "{} lost, ") + shown(won, "{} won");
}

std::vector<Cells> benchmark_rows(const Diff& diff, const CaseId& scope) {
    std::vector<Cells> rows{{"benchmark", "outcome", "tasks", "accuracy", "95% interval",
                             "against the reference", "against the baseline"}};
    for (const JudgedCase& judged : diff.cases_of(scope)) {
        if (const auto& own = judged.result.as<TaskScores>(); own.accuracy) {
            const std::optional<Flips>& moved = judged.change.flips;
            rows.push_back(row_start(judged, {figure(judged, &TaskScores::tasks, "{}"),
                                              figure(judged, &TaskScores::accuracy, "{:.2f}%", 100),
                                              shown(own.accuracy_low, "{:.1f} to ", 100) +
                                                  shown(own.accuracy_high, "{:.1f}%", 100),
                                              flips(own.flips_lost, own.flips_won),
                                              moved ? flips(moved->lost, moved->won) : ""}));
        }
    }
    return rows;
}

/// A fault is a finding instead.
std::vector<Cells> server_rows(const Diff& diff, const CaseId& scope) {
    std::vector<Cells> rows{{"check", "result"}};
    for (const JudgedCase& judged : diff.cases_of(scope / kServer)) {
        if (const Result& own = judged.result; own.type == kServer && own.status != Status::fault) {
            rows.push_back({own.id.part(), (own.measured() ? "" : "not checked: ") + own.detail});
        }
    }
    return rows;
}

std::vector<Cells> speed_rows(const Diff& diff) {
    std::vector<Cells> rows{{"work", "outcome", "before", "now", "ratio", "interval"}};
    for (const JudgedCase& judged : diff.cases) {
        if (const auto& own = judged.result.as<Rates>(); own.per_second) {
            rows.push_back(row_start(
                judged,
                {rate(own.before_per_second), rate(own.per_second), shown(own.ratio, "{:.3f}"),
                 shown(own.ratio_low, "{:.3f} to ") + shown(own.ratio_high, "{:.3f}")}));
        }
    }
    return rows;
}

std::vector<Cells> scoreboard(const Diff& diff, const std::vector<const JudgedCase*>& cases) {
    std::vector<Cells> rows{{"measure", "build"}};
    std::ranges::transform(cases, std::back_inserter(rows[0]),
                           [](const JudgedCase* c) { return case_name(*c); });
    const auto add = [&](const std::string& label, const char* format,
                         const std::function<Figure(const JudgedCase&, bool old)>& pick,
                         double scale = 1) {
        for (const bool old : {true, false}) {
            Cells row{label, old ? "old" : "new"};
            std::ranges::transform(cases, std::back_inserter(row), [&](const JudgedCase* c) {
                return shown(pick(*c, old), format, scale);
            });
            if (std::any_of(row.begin() + 2, row.end(),
                            [](const std::string& cell) { return !cell.empty(); })) {
                rows.push_back(row);
            }
        }
    };
    const auto score = [](Figure Scores::*field) {
        return [=](const JudgedCase& c, bool old) {
            return !old       ? c.result.scores().*field
                   : c.before ? c.before->scores().*field
                              : Figure();
        };
    };
    add("PPL", "{:#.6g}", score(&Scores::ppl));
    add("mean KLD", "{:#.4g}", score(&Scores::kld_mean));
    add("size, MiB", "{:.2f}", score(&Scores::size_bytes), 0x1p-20);
    add("bits/weight", "{:.2f}", score(&Scores::bits_per_weight));
    for (const std::string kind : {"prompt", "generation", "device-prompt", "device-generation"}) {
        add(replace_all(kind.starts_with("device") ? kind : "CPU " + kind, "-", " ") + ", tokens/s",
            "{:.1f}", [&](const JudgedCase& c, bool old) {
                const Rates rates = speed_of(diff, c, kind);
                return old ? rates.before_per_second : rates.per_second;
            });
    }
    return rows;
}

std::vector<const JudgedCase*> weight_cases(const Diff& diff, const CaseId& scope) {
    std::vector<const JudgedCase*> cases = scored_cases(diff, scope);
    std::erase_if(cases, [](const JudgedCase* c) { return c->result.id.is_variation(); });
    return cases;
}

}  // namespace

bool scored(const JudgedCase& judged) {
    return judged.result.status == Status::ok &&
           (judged.result.scores().ppl || judged.result.scores().kld_mean);
}

std::string case_name(const JudgedCase& judged) {
    return judged.result.id.within_scope();
}

std::vector<const JudgedCase*> scored_cases(const Diff& diff, const CaseId& scope) {
    std::vector<const JudgedCase*> cases;
    for (const JudgedCase& judged : diff.cases_of(scope)) {
        if (scored(judged)) {
            cases.push_back(&judged);
        }
    }
    std::ranges::stable_sort(cases, {}, [](const JudgedCase* c) {
        return c->result.scores().bits_per_weight.value_or(0);
    });
    return cases;
}

Cells change_cells(const std::optional<LossChange>& loss) {
    if (!loss) {
        return {"", ""};
    }
    // A ratio of perplexities has no even interval, and KLD cannot fall below 0.
    const bool even = loss->kld_before && loss->low > -*loss->kld_before;
    return {loss->text(loss->estimate) +
                (even ? " ± " + loss->text(loss->high - loss->estimate).substr(1)
                      : fmt::format(", {} to {}", loss->text(loss->low), loss->text(loss->high))),
            loss->text(loss->detectable).substr(1)};
}

std::vector<Table> tables_of(const Diff& diff) {
    std::vector<Table> tables;
    for (const auto& [scope, protocol] : diff.protocols) {
        const CaseId plain = scope.in_plain_setting();
        const bool in_a_grid = plain != scope && diff.protocols.contains(plain);
        if (!diff.baseline_provenance.empty()) {
            add_table(tables,
                      {title_of(diff, scope), protocol_line(protocol), model_rows(diff, scope)});
        } else if (!in_a_grid) {
            add_table(tables, card_of(diff, scope));
        }
        add_table(tables,
                  {title_of(diff, scope), "checks of the server", server_rows(diff, scope)});
        add_table(tables, grid_of(diff, scope));
        std::ranges::move(likeness_tables(diff, scope), std::back_inserter(tables));
        add_table(tables, {title_of(diff, scope), "benchmarks", benchmark_rows(diff, scope)});
    }
    if (field_of(diff.provenance, "suite") != "eval" || !diff.baseline_provenance.empty()) {
        add_table(tables, {"speed",
                           "weights, multiplications or tokens a second; a ratio above 1 is faster",
                           speed_rows(diff)});
    }
    add_table(tables, cpu_table(diff));
    return tables;
}

std::vector<Table> scoreboards_of(const Diff& diff) {
    std::vector<Table> tables;
    for (const auto& [scope, protocol] : diff.protocols) {
        add_table(tables,
                  {scope, protocol_line(protocol), scoreboard(diff, weight_cases(diff, scope))});
    }
    if (tables.empty()) {
        throw Error("a scoreboard needs models, and none was scored");
    }
    return tables;
}

std::vector<Table> new_type_tables(const Diff& diff, const std::string& preset) {
    std::vector<Table> tables;
    Cells names;
    for (const auto& [scope, protocol] : diff.protocols) {
        const auto cases = weight_cases(diff, scope);
        const auto named = [&](const std::string& name) {
            return std::ranges::find(cases, lower(name),
                                     [](const JudgedCase* c) { return lower(case_name(*c)); });
        };
        const auto own = named(preset);
        const auto unquantized = named("F16") != cases.end() ? named("F16") : named("reference");
        std::vector<Cells> rows{{"preset", "role", "bits/weight", "size, MiB", "PPL", "PPL ratio",
                                 "mean KLD", "99% KLD", "same top", "prompt tokens/s",
                                 "generated tokens/s"}};
        for (auto at = cases.begin(); at != cases.end(); ++at) {
            names.push_back(case_name(**at));
            if (own != cases.end() && (std::abs(at - own) <= kNeighbours || at == unquantized)) {
                const Scores scores = clustered((*at)->result.scores());
                rows.push_back(
                    {names.back(),
                     at == own           ? "new type"
                     : at == unquantized ? "unquantized"
                     : at < own          ? "smaller"
                                         : "larger",
                     shown(scores.bits_per_weight, "{:.2f}"),
                     shown(scores.size_bytes, "{:.2f}", 0x1p-20),
                     shown(scores.ppl, "{:#.6g}") + shown(scores.ppl_error, " ± {:.2g}"),
                     shown(scores.ppl_ratio, "{:.4f}"),
                     shown(scores.kld_mean, "{:#.4g}") + shown(scores.kld_mean_error, " ± {:.2g}"),
                     shown(scores.kld_p99, "{:#.3g}"), shown(scores.same_top, "{:.2f}%", 100),
                     rate(speed_of(diff, **at, "prompt").per_second),
                     rate(speed_of(diff, **at, "generation").per_second)});
            }
        }
        add_table(tables, {scope, protocol_line(protocol), rows});
    }
    if (tables.empty()) {
        throw Error("no model was scored as '{}'{}", preset, suggestion(preset, names));
    }
    return tables;
}

}  // namespace quantgate
