#pragma once

#include "harness/checks/measurement.h"

namespace quantgate {

/// Adds the speed cases to `after`'s run, once everything else has been measured. With `before`,
/// the two builds take turns and each case gets a ratio. A `margin`, as a fraction, makes them
/// gate. No filters select them all.
void measure_speed(Measurement* before, Measurement& after, std::optional<double> margin,
                   const std::vector<std::string>& filters);

}  // namespace quantgate
