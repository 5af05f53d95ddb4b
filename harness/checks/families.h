#pragma once

#include "harness/config/suite.h"
#include "harness/run/case.h"

namespace quantgate {

/// What a family's cases are planned from.
struct Planning {
    const Suite& suite;
    const Capabilities& build;
    const Target& target;
    /// Whether a case of that id and type is selected. Ask it of every case, selected or not.
    std::function<bool(const CaseId& id, const std::string& type)> selects;
    bool full = false;  ///< An emulated processor gets all of a sweep's calls too.
    int workers = 1;    ///< How many cases run at once.
};

/// The selected cases of one family.
struct Plan {
    std::vector<Case> cases;
    Fields protocol;
    Fields provenance;
    std::vector<std::string> subjects;  ///< The only ones that the suite takes; none means all.
};

#define QUANTGATE_ENTRY(name, needs) Plan plan_##name(const Planning& planning);
QUANTGATE_FAMILIES(QUANTGATE_ENTRY)
#undef QUANTGATE_ENTRY

}  // namespace quantgate
