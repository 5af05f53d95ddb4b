// The commands that look at a build or the cache.

#pragma once

#include "harness/workflow/request.h"

namespace quantgate {

struct Printed {
    enum class Status { sound, faulty, unknown };  ///< In the order of exit statuses.
    std::string text;
    Status status = Status::sound;
};

Printed list_command(const Request& request);
Printed doctor_command(const Request& request);
Printed cache_command(const Request& request);

}  // namespace quantgate
