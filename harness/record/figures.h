#pragma once

// What each kind of case measures. A field's name is that of its column in files and reports.

#include <optional>
#include <variant>

#include "model/scoring.h"

namespace quantgate {

/// Empty if it was not measured.
using Figure = std::optional<double>;

/// A field that holds Metrics has a column FIELD_NAME for each of them. `others` has the columns
/// that are only passed on, such as percentiles.
#define QUANTGATE_FIGURES(Name, Field, ...)                  \
    struct Name {                                            \
        Field __VA_ARGS__;                                   \
        Metrics others;                                      \
        static constexpr const char* kFields = #__VA_ARGS__; \
    }

QUANTGATE_FIGURES(Counts, Figure, trials, operations);

/// As fractions of the input's size.
QUANTGATE_FIGURES(QuantizerErrors, Figure, rmse, max_error, weighted_rmse);

QUANTGATE_FIGURES(SweepCounts, Figure, calls, calls_left_out, overflows, tolerance_used);

QUANTGATE_FIGURES(Scores, Figure, ppl, ppl_error, ppl_base, ppl_base_error, ppl_ratio, kld_mean,
                  kld_mean_error, kld_p99, same_top, same_top_error, tokens, size_bytes,
                  bits_per_weight);

/// By path: its mean KLD, and the part of it from tokens that rounding sent to other experts.
QUANTGATE_FIGURES(PathLosses, Metrics, kld, rerouted_kld);

/// By path, as fractions of the logits' spread.
QUANTGATE_FIGURES(PathGaps, Metrics, gap);

/// Sums of a text's logits under fixed random signs, with an F32 cache and under flash attention.
/// They move as far as the logits do. Each is named by its text or its use, and a digit.
QUANTGATE_FIGURES(LogitSums, Metrics, exact, flash, spread);
constexpr int kSumsOfAText = 3;

/// The base and the flips are the reference's, and against it.
QUANTGATE_FIGURES(TaskScores, Figure, tasks, accuracy, accuracy_low, accuracy_high, accuracy_base,
                  flips_lost, flips_won);

/// By name: figures that should be small, those that should be large, and the standard errors of
/// both.
QUANTGATE_FIGURES(Likeness, Metrics, loss, agreement, error);

QUANTGATE_FIGURES(Rates, Figure, per_second, before_per_second, ratio, ratio_low, ratio_high);

QUANTGATE_FIGURES(FileSizes, Figure, size_bytes, static_size_bytes, overridden_size_bytes);

#undef QUANTGATE_FIGURES

using Figures = std::variant<Counts, QuantizerErrors, SweepCounts, Scores, PathLosses, PathGaps,
                             LogitSums, TaskScores, Rates, FileSizes, Likeness>;

/// With the errors that reports show: those by chunk, unless so few chunks happen to give smaller
/// ones than their tokens do.
Scores clustered(Scores scores);

Metrics columns_of(const Figures& figures);

/// Undoes that: the figures, with these columns added.
Figures with_columns(Figures figures, Metrics columns);

}  // namespace quantgate
