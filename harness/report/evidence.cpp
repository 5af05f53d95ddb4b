#include "harness/report/evidence.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "base/text.h"
#include "harness/judge/paired.h"
#include "harness/judge/source_gaps.h"
#include "harness/report/cells.h"
#include "harness/report/digest.h"

namespace quantgate {
namespace {

/// The rate after the change, and how far it moved, with its interval.
std::string speed_cell(const Rates& speed) {
    const auto percent = [](Figure ratio) { return 100 * (ratio.value_or(NAN) - 1); };
    return rate(speed.per_second) +
           (speed.ratio ? fmt::format(", {:+.1f}% ({:+.1f} to {:+.1f})", percent(speed.ratio),
                                      percent(speed.ratio_low), percent(speed.ratio_high))
                        : "");
}

/// Paired by chunk, with a 95% interval.
std::string ppl_change_cell(const JudgedCase& judged) {
    const size_t count = judged.change.chunks;
    if (count < 2 || !judged.before) {
        return "";
    }
    const Change change =
        paired_difference(judged.before->per_chunk(&ChunkRecord::nll, count),
                          judged.result.per_chunk(&ChunkRecord::nll, count), 0.025);
    return fmt::format("{:+.3f}% ({:+.3f} to {:+.3f})", 100 * std::expm1(change.estimate),
                       100 * std::expm1(change.low), 100 * std::expm1(change.high));
}

std::vector<Cells> preset_rows(const Diff& diff, const CaseId& scope) {
    std::vector<Cells> rows{{"preset", "outcome", "size, MiB", "PPL", "PPL change", "mean KLD",
                             "KLD change", "prompt tokens/s", "generated tokens/s"}};
    for (const JudgedCase* original : scored_cases(diff, scope)) {
        const Rates prompt = speed_of(diff, *original, "prompt");
        if (original->outcome == Outcome::identical && !prompt.per_second) {
            continue;
        }
        const bool paired = original->change.chunks > 0;
        const JudgedCase judged = paired ? as_paired(*original) : *original;
        const auto error = [&](Figure Scores::*field) {
            return paired ? "" : shown(clustered(judged.result.scores()).*field, " ± {:.2g}");
        };
        rows.push_back(row_start(
            judged, {figure(judged, &Scores::size_bytes, "{:.2f}", 0x1p-20),
                     figure(judged, &Scores::ppl, "{:#.6g}") + error(&Scores::ppl_error),
                     ppl_change_cell(judged),
                     figure(judged, &Scores::kld_mean, "{:#.4g}") + error(&Scores::kld_mean_error),
                     change_cells(judged.change.loss)[0], speed_cell(prompt),
                     speed_cell(speed_of(diff, judged, "generation"))}));
    }
    return rows;
}

std::vector<Cells> quantizer_rows(const Diff& diff, const SourceChange& change) {
    const bool edited = std::ranges::any_of(change.files, &ChangedFile::has_quantizers);
    std::map<std::string, const JudgedCase*> worst;
    for (const JudgedCase& judged : diff.cases) {
        if (judged.result.kind == Kind::quantizer && judged.outcome != Outcome::known &&
            judged.outcome != Outcome::skipped) {
            const JudgedCase*& own = worst.try_emplace(judged.result.type, &judged).first->second;
            if (std::tie(judged.outcome, judged.expected) < std::tie(own->outcome, own->expected)) {
                own = &judged;
            }
        }
    }
    std::vector<Cells> rows{
        {"type", "outcome", "RMSE", "weighted RMSE, with an imatrix", "weights quantized/s"}};
    for (const auto& [type, judged] : worst) {
        const auto error = [&, &type = type](const char* way, Figure QuantizerErrors::*field) {
            const JudgedCase* bulk = diff.find(CaseId(Family::quantizers, type, "bulk") / way);
            return bulk == nullptr ? "" : figure(*bulk, field, "{:#.5g}");
        };
        const JudgedCase* speed = diff.find(CaseId(Family::speed, type, "quantize"));
        if (judged->outcome != Outcome::identical || (edited && speed != nullptr)) {
            rows.push_back({type, outcome_word(*judged), error("none", &QuantizerErrors::rmse),
                            error("ordinary", &QuantizerErrors::weighted_rmse),
                            speed_cell(speed == nullptr ? Rates() : speed->result.as<Rates>())});
        }
    }
    return rows;
}

std::string named(const Commit& commit) {
    return fmt::format("{:.12} ({})", commit.id, commit.subject);
}

}  // namespace

Cells change_lines(const Diff& diff) {
    if (!diff.source_change) {
        return {};
    }
    Cells lines;
    for (const ChangedFile& file : diff.source_change->files) {
        Cells parts(file.uncounted.empty() ? 0 : 1, file.uncounted);
        const auto add = [&](const Lines& numbers, const std::string& what) {
            if (!numbers.empty()) {
                parts.push_back(fmt::format("{} {} {}", numbers.size() == 1 ? "line" : "lines",
                                            line_ranges(numbers), what));
            }
        };
        Lines here = file.executed;
        for (const auto& [cpu, numbers] : file.executed_on) {
            std::erase_if(here,
                          [&there = numbers](int n) { return std::ranges::count(there, n) > 0; });
        }
        add(here, "executed");
        for (const auto& [cpu, numbers] : file.executed_on) {
            add(numbers, "executed on " + cpu);
        }
        add(file.not_executed, "not executed");
        for (const auto& [why, numbers] : file.not_compiled) {
            add(numbers, "not compiled (" + why.text() + ")");
        }
        add(file.not_traced, "not traced");
        lines.push_back(fmt::format("{}: {}", file.path, fmt::join(parts, "; ")));
    }
    if (const std::string remedy = diff.source_change->remedy();
        !remedy.empty() && diff.obstacles().empty()) {
        lines.push_back("Not all of it ran. " + remedy);
    }
    return lines;
}

Cells bisection_lines(const Diff& diff) {
    if (!diff.bisection) {
        return {};
    }
    const Bisection& found = *diff.bisection;
    if (found.first_bad.id.empty()) {
        return !diff.passed() ? Cells()
                              : Cells{"there is no bad commit to find: the last one passes against "
                                      "the good one"};
    }
    Cells lines{fmt::format("first bad commit: {} ({}); {} of {} commits were measured",
                            found.first_bad.id, found.first_bad.subject, found.measured,
                            found.commits)};
    if (found.drift) {
        lines.emplace_back("slow drift: that commit passes against the one before it");
    }
    for (const auto& [commit, id, detail] : found.moves) {
        lines.push_back(fmt::format("{} moved {}: {}", named(commit), id, detail));
    }
    for (const Commit& commit : found.skipped) {
        lines.push_back(named(commit) + " was stepped over: it does not build or cannot be judged");
    }
    return lines;
}

std::vector<Table> evidence_tables(const Diff& diff) {
    std::vector<Table> tables;
    for (const auto& [scope, protocol] : diff.protocols) {
        add_table(tables, {scope, protocol_line(protocol), preset_rows(diff, scope)});
    }
    add_table(tables, {"quantizers", "errors as fractions of the weights' size",
                       quantizer_rows(diff, diff.source_change.value_or(SourceChange()))});
    for (const Finding& finding : findings_of(diff)) {
        if (finding.of_a_new_preset) {
            tables.push_back(new_type_tables(diff, finding.subjects.front()).front());
        }
    }
    return tables;
}

}  // namespace quantgate
