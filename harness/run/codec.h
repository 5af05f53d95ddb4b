#pragma once

#include <string>

namespace quantgate {

/// Carry the types that codec.cpp lists between processes of one program. Not a stored
/// format.
template <typename T> std::string encode(const T& value);
template <typename T> T decode(const std::string& bytes);

}  // namespace quantgate
