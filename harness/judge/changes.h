#pragma once

// The statistics behind a judgement.

#include "harness/judge/paired.h"
#include "harness/record/figures.h"
#include "harness/record/flips.h"

namespace quantgate {

/// A change in mean KLD or, where there is none, in ln PPL. All is in nats.
struct LossChange : Change {
    Figure kld_before;  ///< Empty for ln PPL.
    double margin = 0;

    /// As a percentage, unless the KLD before is too near 0 for one.
    [[nodiscard]] std::string text(double nats) const;
    /// "mean KLD +1.00% (-2.00% to +4.00%, margin 2.00%, REMARK)"
    [[nodiscard]] std::string sentence(const std::string& remark) const;
};

/// A change in mean KLD over several models, as a fraction of it.
struct PooledChange : Change {
    size_t models = 1;
    double text_share = 0;  ///< Of the variance. The rest is rounding noise, which no text removes.
    Figure tensor_error;
};

/// A change in mean KLD over many roundings of one model, as a fraction of it. Its interval is that
/// of a report, and not the wider one of a gate.
struct AveragedChange : Change {
    size_t roundings = 0;
    /// It and the tensors' error fell, but the file itself lost. A small model cannot settle that.
    bool disputed = false;
};

struct Changes {
    size_t chunks = 0;  ///< That were paired.
    std::optional<LossChange> loss;
    std::optional<Change> same_top;
    std::optional<Change> own_nll;  ///< Of the unquantized model.
    /// Where weights moved: the standard deviation that a new rounding gives to mean KLD, in nats.
    Figure rounding_noise;
    Figure tensor_error;  ///< A fraction, as are the next two.
    Figure size;
    Figure accuracy;
    std::optional<Flips> flips;
    std::optional<PooledChange> pooled;
    std::optional<AveragedChange> averaged;

    [[nodiscard]] bool of_kld() const { return loss && loss->kld_before; }
    [[nodiscard]] double kld_in_margins() const {
        return of_kld() ? loss->estimate / loss->margin : 0;
    }
};

/// Under the names that reports give them.
Metrics columns_of(const LossChange& loss);
Metrics columns_of(const Changes& changes);

}  // namespace quantgate
