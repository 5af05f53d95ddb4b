#pragma once

// How large a loss must be to fail. A result carries its margins, so that two stored runs can be
// judged alone. docs/reasons/statistics.md gives the reason for each.

#include <algorithm>
#include <array>
#include <limits>
#include <map>

namespace quantgate {

enum class Margin {
    kld,
    kld_floor,
    gross,
    tail,
    same_top,
    nll,
    ppl,
    accuracy,
    paths,
    size,
    tensor_error,
    rounding_noise,
    unproven_loss,
    error,
    logits,
    speed
};

using Margins = std::map<Margin, double>;

struct MarginRule {
    Margin margin;
    const char* name;  ///< In suite files; stored runs put "margin_" before it.
    double usual;
    /// For a mixture of experts, where rounding can send one token to another expert.
    double with_experts = usual;
    bool of_models = true;      ///< Only those can be set in a suite.
    bool always_stored = true;  ///< Otherwise a result has it only where a suite sets it.
};

/// In nats, unless they say otherwise.
constexpr std::array kMarginRules = {
    MarginRule{Margin::kld, "kld", 0.02},  // a fraction of the baseline's mean KLD
    MarginRule{Margin::kld_floor, "kld_floor", 1e-6},
    MarginRule{Margin::gross, "gross", 3e-5, 0.02},  // past it, a doubled KLD needs no significance
    MarginRule{Margin::tail, "tail", 1, 20},         // on top of 4 times the baseline's worst token
    MarginRule{Margin::same_top, "same_top", 0.01},  // a fraction of all tokens
    MarginRule{Margin::nll, "nll", 0.001, 0.003},    // for the unquantized model's own ln PPL
    MarginRule{Margin::ppl, "ppl", 0.002},           // in ln PPL, where there is no KLD
    MarginRule{Margin::accuracy, "accuracy", 0.01},  // a fraction of all tasks
    MarginRule{Margin::paths, "paths", 0.2, 0.3},    // between two ways of running one file
    // A fraction of the baseline's bits per weight.
    MarginRule{.margin = Margin::size, .name = "size", .usual = 0.005, .always_stored = false},
    // Where weights moved: a fraction of their RMSE, the standard deviation that a new rounding
    // gives to the fraction by which mean KLD changes, and the rise that must be ruled out.
    MarginRule{.margin = Margin::tensor_error,
               .name = "tensor_error",
               .usual = 0.01,
               .always_stored = false},
    MarginRule{Margin::rounding_noise, "luck", 0.05, 0.08},
    MarginRule{
        .margin = Margin::unproven_loss, .name = "doubt", .usual = 0.25, .always_stored = false},
    // A fraction of the spread of a tiny model's logits.
    MarginRule{.margin = Margin::logits, .name = "logits", .usual = 0.002, .of_models = false},
    // A fraction of a quantizer's error, and one of a rate. Without its own, speed only reports.
    MarginRule{.margin = Margin::error, .name = "error", .usual = 0.02, .of_models = false},
    MarginRule{.margin = Margin::speed,
               .name = "speed",
               .usual = std::numeric_limits<double>::infinity(),
               .of_models = false},
};

inline const MarginRule& rule_of(Margin margin) {
    return *std::ranges::find(kMarginRules, margin, &MarginRule::margin);
}

}  // namespace quantgate
