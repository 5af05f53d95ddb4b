#pragma once

// Finds which of ggml's functions run, in the very build under test. Each gets a breakpoint on its
// first instruction, which the first call removes. Only x86-64 Linux has this.

namespace quantgate::adapter {

/// The watch is on while the libraries load. Switch it off only where no later job can depend on
/// what runs.
void watch_entries(bool on);

/// Has this thread's breakpoints leave its stack as it is, which may be poisoned.
void keep_watch_off_stack();

}  // namespace quantgate::adapter
