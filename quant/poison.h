#pragma once

#include <cstdint>

namespace quantgate {

/// Fills the stack below the caller, where the next call's local variables will lie.
void poison_stack(uint8_t byte);

/// Makes malloc hand out memory filled with `byte`, from now on.
void poison_heap(uint8_t byte);

}  // namespace quantgate
