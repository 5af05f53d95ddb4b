#pragma once

#include "harness/record/run.h"

namespace quantgate {

/// The fields in which two protocols differ, each with both values.
std::vector<std::string> differences(const Fields& before, const Fields& after);

/// Whether the same model cut the same text into other tokens.
bool tokenization_changed(const Fields& before, const Fields& after);

/// If runs of one build differ only in their KV cache or only in their imatrix, gives `before` the
/// other's setting, so that they can be compared, and returns both values. Otherwise nothing.
std::string adopt_setting(Run& before, const Run& after);

/// Throws unless the runs can be compared. A changed tokenization is a finding, and passes here.
void require_comparable(const Run& before, const Run& after);

/// Says so if the runs have no suite in common.
std::string why_no_overlap(const Run& before, const Run& after);

/// The baseline's release or build could not measure the selected group. ctest skips a test on
/// these words, so that a baseline goes on serving when quantgate learns to check more.
constexpr const char* kPredatesGroup =
    "nothing was judged, as the baseline predates this group; accept a run that has it";

/// What `adopt_setting` returns where overrides or mixes differ.
inline const std::string kRecipe = "another recipe";

}  // namespace quantgate
