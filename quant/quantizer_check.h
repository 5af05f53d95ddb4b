#pragma once

#include <optional>

#include "base/fault.h"
#include "quant/ggml_api.h"
#include "quant/inputs.h"

namespace quantgate {

struct QuantizerFigures {
    std::vector<Fault> faults;  ///< With any, the rest is not set.
    std::string sha256;         ///< Of the quantized bytes.
    /// Errors of the decoded values, as fractions of the input's root mean square.
    double rmse = 0;
    double max_error = 0;
    double weighted_rmse = 0;  ///< Equals `rmse` if there is no importance, or it is all zero.
};

/// Quantizes the input many times over, in ways that must all give the same bytes.
QuantizerFigures check_quantizer(Ggml& ggml, const Type& type, const QuantizerInput& input,
                                 const Announce& announce);

/// Quantizes the input once, by ggml_quantize_chunk or else by the plain encoder that fills KV
/// caches.
QuantizerFigures measure_quantizer(Ggml& ggml, const Type& type, const QuantizerInput& input,
                                   bool plain);

/// Hashes the type's id, its block layout and what it decodes fixed bytes to.
std::string format_fingerprint(Ggml& ggml, const Type& any_rows);

/// Hashes which of some fixed rows ggml_validate_row_data accepts: random ones, and ones with an
/// infinity, a NaN or the largest number at each place.
std::string validation_fingerprint(Ggml& ggml, const Type& type);

}  // namespace quantgate
