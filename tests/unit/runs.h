#pragma once

#include "harness/record/run.h"

namespace quantgate {

inline const CaseId kId = "models/m/Q4_0";

/// A run of one preset with these chunk KLDs. `letter` makes up its hashes.
inline Run run_of(const std::vector<double>& klds, char letter) {
    Result result{.id = kId,
                  .type = "Q4_0",
                  .figures = Scores{.ppl = 31.25, .others = {{"delta_p_min", -0.25}}},
                  .control = {.chunk_budget = 64}};
    result.hashes["logits"] = std::string(64, letter);
    result.tensors["output.weight"] = {"q6_K", std::string(64, 'f'), 0.125};
    for (const double kld : klds) {
        result.chunks.push_back({3.5, kld, 0.75, kld});
    }
    return {.provenance = {{"build", "b"}},
            .selection = {.scopes = {"models/m"}},
            .protocols = {{"models/m",
                           {{"model", "m"},
                            {"corpus", "c"},
                            {"tokens", "t"},
                            {"chunks", std::to_string(std::min<size_t>(klds.size(), 8))}}}},
            .results = {{kId, result}}};
}

}  // namespace quantgate
