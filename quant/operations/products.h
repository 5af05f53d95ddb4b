#pragma once

#include "quant/operations/reference.h"

namespace quantgate::operations {

/// The products of a call's first two operands, as weight matrices and rows of activations. Equal
/// rows are multiplied once, so a large call with few different rows costs little.
class Products {
  public:
    Products(Ggml& ggml, const KernelCall& call, Arithmetic arithmetic);

    /// Appends one of the matrices times one row of the activations.
    void append(Expectation& to, Index matrix, Index row);

  private:
    struct Rows {
        Rows(Ggml& ggml, const Operand& operand);

        MatrixXd distinct;
        std::vector<Index> places;  ///< Of each row among those.
    };

    Index rows_;
    Rows weights_;
    Rows activations_;
    MatrixXd sizes_;
    MatrixXd slacks_;
    double walk_ = 0;  ///< The tolerance's multiple of the root of the sum of the terms' squares.
    MatrixXd products_;
    MatrixXd tolerances_;  ///< Negative until the product is known.
};

}  // namespace quantgate::operations
