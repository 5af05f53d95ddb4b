#pragma once

// What a node's result should be, computed from its own operands without the build's kernels.

#include "harness/checks/doctor/node_reader.h"

namespace quantgate {

/// Neighbouring values of a result, each with the error that rounding usually gives it. Any
/// value is right in place of one that is not finite.
struct Piece {
    RowIndex row{};
    int64_t column = 0;
    Eigen::ArrayXd values;
    Eigen::ArrayXd errors;
};

/// A piece is wrong if the root mean square of its errors, or any one of them, is so many times the
/// usual. Where the weights' rows are alike, a piece's errors are as one draw.
constexpr double kWrongOnAverage = 6;
constexpr double kWrongAlone = 16;

/// A sample of the result. Empty for an operation, or an option of one, that has no reference here.
std::vector<Piece> expected_pieces(const Node& node, const NodeReader& reader,
                                   const Target& target);

/// The same from another backend's result.
std::vector<Piece> pieces_of(const NodeTensor& result, const NodeReader& reader);

/// The piece that is furthest off, and its worst value.
struct Miss {
    Piece piece;
    int64_t place = 0;
    double value = 0;
};

/// Nothing if no piece is wrong.
std::optional<Miss> worst_miss(const std::vector<Piece>& pieces, const NodeTensor& result,
                               const NodeReader& reader);

}  // namespace quantgate
