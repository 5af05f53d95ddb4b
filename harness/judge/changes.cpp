#include "harness/judge/changes.h"

#include <cmath>

#include <fmt/format.h>

namespace quantgate {
namespace {

Metrics interval_columns(const std::string& name, const Change& change) {
    return {{name, change.estimate},
            {name + "_error", change.error},
            {name + "_low", change.low},
            {name + "_high", change.high},
            {name + "_detectable", change.detectable}};
}

}  // namespace

std::string LossChange::text(double nats) const {
    return !kld_before            ? fmt::format("{:+.2f}%", 100 * std::expm1(nats))
           : *kld_before > margin ? fmt::format("{:+.2f}%", 100 * nats / *kld_before)
                                  : fmt::format("{:+.2g}", nats);
}

std::string LossChange::sentence(const std::string& remark) const {
    return fmt::format("{} {} ({} to {}, margin {}, {})", kld_before ? "mean KLD" : "PPL",
                       text(estimate), text(low), text(high), text(margin).substr(1), remark);
}

Metrics columns_of(const LossChange& loss) {
    Metrics columns = interval_columns(loss.kld_before ? "kld_change" : "nll_change", loss);
    columns.merge(loss.kld_before
                      ? Metrics{{"kld_before", *loss.kld_before}, {"kld_margin", loss.margin}}
                      : Metrics{{"nll_margin", loss.margin}});
    return columns;
}

Metrics columns_of(const Changes& changes) {
    Metrics columns;
    if (changes.loss) {
        columns = columns_of(*changes.loss);
        columns["chunks"] = static_cast<double>(changes.chunks);
    }
    for (const auto& [name, change] : {std::pair{"same_top_change", changes.same_top},
                                       {"nll_change", changes.own_nll},
                                       {"kld_pooled", changes.pooled},
                                       {"kld_averaged", changes.averaged}}) {
        columns.merge(change ? interval_columns(name, *change) : Metrics());
    }
    const std::optional<PooledChange>& pooled = changes.pooled;
    if (pooled) {
        columns.insert(
            {{"kld_pooled_models", pooled->models}, {"kld_pooled_text_share", pooled->text_share}});
    }
    if (changes.averaged) {
        columns["kld_averaged_roundings"] = static_cast<double>(changes.averaged->roundings);
    }
    if (const std::optional<Flips>& flips = changes.flips) {
        columns.insert(
            {{"flips_lost", flips->lost}, {"flips_won", flips->won}, {"flips_p", flips->p_value}});
    }
    for (const auto& [name, figure] :
         {std::pair{"kld_luck", changes.rounding_noise},
          {"tensor_error_change", changes.tensor_error},
          {"size_change", changes.size},
          {"accuracy_change", changes.accuracy},
          {"tensor_pooled_error", pooled ? pooled->tensor_error : Figure()}}) {
        if (figure) {
            columns[name] = *figure;
        }
    }
    return columns;
}

}  // namespace quantgate
