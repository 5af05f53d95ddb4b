#pragma once

namespace quantgate {

/// Makes SIGINT, SIGTERM and SIGHUP end any wait for a process with an Error, so that clean-up
/// runs.
void catch_interrupts();

/// The signal that arrived, or 0.
int interrupt_signal();

/// Throws Error if one has.
void stop_if_interrupted();

}  // namespace quantgate
