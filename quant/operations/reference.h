#pragma once

// What operations build their double-precision results and tolerances from.

#include <Eigen/Core>

#include "quant/operations/operation.h"

namespace quantgate::operations {

using Eigen::Index;
using Eigen::MatrixXd;  // a column holds one ggml row

constexpr double kSingle = 0x1p-24;  // unit round-offs
constexpr double kHalf = 0x1p-11;
constexpr double kBfloat = 0x1p-8;
constexpr double kFp8 = 0x1p-4;
constexpr double kFp4 = 0x1p-2;

MatrixXd decode(Ggml& ggml, const Operand& operand);

/// Of I32 or I64 ids.
int32_t id_at(const Operand& ids, Index index);

/// Each value replaced by the largest size in its block. Kernels add a block's scaled integers and
/// its offset separately, so their rounding follows the block's range, not each weight.
MatrixXd envelope(const MatrixXd& values, Index block);

/// The relative error of a sum of products. In single precision it is the worst case, a rounding
/// for each term and some for the scales. In half precision that would excuse anything, so the
/// roundings are taken to add up as a random walk does.
double sum_error(Index terms, Arithmetic arithmetic);

/// Whether the terms of a sum are equal, and so all round the same way.
bool are_alike(Operands operands);

/// How far each activation may move when a kernel converts it to its own format.
MatrixXd rounding_of(const MatrixXd& activations, Operands operands);

/// What each activation may add to a product's error, for a weight of size 1.
MatrixXd slack(const MatrixXd& activations, Operands operands, Arithmetic arithmetic);

/// How far a value may be off when it is only decoded and moved.
MatrixXd decoding_error(const MatrixXd& values, Index block, Arithmetic arithmetic);

/// How far a value may be off once it is stored in the type: as far as the scalar encoder puts it.
/// At a tie either neighbour is, but for the rounding of the fp16 scale.
MatrixXd encoding_error(Ggml& ggml, const Type& type, const MatrixXd& values);

void append(Expectation& to, const MatrixXd& values, const MatrixXd& tolerances);

}  // namespace quantgate::operations
