// Plans the quantizers, kernels and search suites.
#pragma once

#include "harness/run/case.h"
#include "harness/run/offer.h"
#include "harness/run/suite.h"

namespace quantgate {

struct Plan {
    std::vector<Case> cases;
    Fields protocol;
};

Plan plan_quantizers(const Offer& offer);
Plan plan_kernels(const Offer& offer, const std::string& device);

/// Each case searches for `spec->seconds`; trial n draws everything from the seed n.
Plan plan_search(const Offer& offer, const std::string& device,
                 const std::shared_ptr<const SearchSpec>& spec);

}  // namespace quantgate
