// The commands that look at a build or the cache.

#pragma once

#include "harness/workflow/request.h"

namespace quantgate {

struct Printed {
    std::string text;
    bool sound = true;
};

Printed list_command(const Request& request);
Printed doctor_command(const Request& request);
Printed cache_command(const Request& request);

}  // namespace quantgate
