#pragma once

// Finds which of llama.cpp's functions run, in the very build under test. Each gets a breakpoint on
// its first instruction, which the first call removes. Only x86-64 Linux has this.

#include "harness/worker/protocol.h"

namespace quantgate::adapter {

protocol::ListEntered::Reply serve(const protocol::ListEntered& request);

/// Has this thread's breakpoints leave its stack as it is, which may be poisoned.
void keep_watch_off_stack();

}  // namespace quantgate::adapter
