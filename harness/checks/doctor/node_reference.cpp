#include "harness/checks/doctor/node_reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "harness/checks/doctor/products.h"
#include "model/forward/rotary.h"

namespace quantgate {
namespace {

using Eigen::ArrayXd;

constexpr int64_t kMostRows = 128;
/// A table or a store in half precision is off by 2^-11 of a value, and BF16 by 2^-9.
constexpr double kUsualError = 0.002;
/// Of an operation that is held to the CPU's result, about which nothing more is known.
constexpr double kErrorOfAnyOperation = 0.01;
constexpr double kLargestHalf = 65504;

/// Of the finite values.
double typical(const ArrayXd& values) {
    return std::sqrt(values.isFinite().select(values, 0).square().mean());
}

double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

const std::map<std::string, double (*)(double)> kFunctions = {
    {"SILU", [](double x) { return x * sigmoid(x); }},
    {"GELU", [](double x) { return x * sigmoid(1.5957691216 * x * (1 + 0.044715 * x * x)); }},
    {"GELU_ERF", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"RELU", [](double x) { return std::max(x, 0.0); }},
    {"SIGMOID", sigmoid},
    {"TANH", [](double x) { return std::tanh(x); }},
    {"EXP", [](double x) { return std::exp(x); }},
    {"SOFTPLUS", [](double x) { return x > 30 ? x : std::log1p(std::exp(x)); }},
    {"SQR", [](double x) { return x * x; }},
    {"SQRT", [](double x) { return std::sqrt(x); }}};

const std::map<std::string, std::string> kGates = {
    {"SWIGLU", "SILU"}, {"GEGLU", "GELU"}, {"GEGLU_ERF", "GELU_ERF"}, {"REGLU", "RELU"}};

const std::map<std::string, double (*)(double, double)> kArithmetic = {
    {"ADD", [](double a, double b) { return a + b; }},
    {"SUB", [](double a, double b) { return a - b; }},
    {"MUL", [](double a, double b) { return a * b; }},
    {"DIV", [](double a, double b) { return a / b; }}};

/// One row of a node's result. Each function gives an empty one where it does not apply.
struct RowOfNode {
    const Node& node;
    const NodeReader& reader;
    RowIndex at;

    [[nodiscard]] ArrayXd in(size_t operand) const {
        return reader.row(node.operands[operand], at);
    }
    [[nodiscard]] int64_t id(size_t operand, const RowIndex& index) const {
        const NodeTensor& ids = node.operands[operand];
        return static_cast<int64_t>(reader.value(ids, index[0], {index[1], index[2], 0}));
    }
    [[nodiscard]] double real(size_t parameter) const { return real_parameter(node, parameter); }

    [[nodiscard]] ArrayXd gated() const {
        const ArrayXd x = in(0);
        const Eigen::Index half = x.size() / 2;
        const Eigen::Index gate = node.parameters[1] != 0 ? half : 0;
        const auto function = kFunctions.at(kGates.at(node.kind));
        return has_operand(node, 1)
                   ? ArrayXd(x.unaryExpr(function) * in(1))
                   : x.segment(gate, half).unaryExpr(function) * x.segment(half - gate, half);
    }

    [[nodiscard]] ArrayXd normalised() const {
        ArrayXd x = in(0);
        x -= node.kind == "NORM" ? x.mean() : 0;
        return x / std::sqrt(x.square().mean() + real(0));
    }

    [[nodiscard]] ArrayXd soft_max() const {
        ArrayXd x = in(0) * real(0);
        if (has_operand(node, 1)) {
            x += in(1);
        }
        return probabilities(
            x, has_operand(node, 2) ? reader.value(node.operands[2], at[1], {}) : -HUGE_VAL);
    }

    [[nodiscard]] ArrayXd rotated() const {
        const std::vector<int32_t>& whole = node.parameters;
        if ((whole[2] != 0 && whole[2] != 2) || (real(7) != 0 && real(7) != 1)) {
            return {};
        }
        Rotary rotary{whole[1] / 2, whole[2] == 2, real(5), 1 / real(6), {}, real(8)};
        if (real(7) != 0) {
            rotary.yarn = {static_cast<double>(whole[4]), real(9), real(10), whole[3] == 0};
            rotary.magnitude *= 1 + 0.1 * std::log(rotary.slowing);
        }
        ArrayXd x = in(0);
        for (int pair = 0; pair < rotary.pairs; ++pair) {
            const double angle =
                static_cast<double>(id(1, {at[1]})) * rotary.rate(pair) /
                (has_operand(node, 2) ? reader.value(node.operands[2], pair, {}) : 1);
            double& first = x[rotary.halves ? pair : 2 * pair];
            double& second = x[rotary.halves ? pair + rotary.pairs : 2 * pair + 1];
            const auto turned = std::complex(first, second) * std::polar(rotary.magnitude, angle);
            first = turned.real();
            second = turned.imag();
        }
        return x;
    }

    /// The two may have different shapes.
    [[nodiscard]] ArrayXd copied() const {
        const Extent& to = node.result.extent;
        const Extent& from = node.operands[0].extent;
        if (to == from || node.result.type == kI32 ||
            reader.type(node.operands[0]).is_quantized()) {
            return to == from && node.result.type != kI32 ? in(0) : ArrayXd();
        }
        return ArrayXd::NullaryExpr(to[0], [&](Eigen::Index column) {
            const int64_t place = column + to[0] * (at[0] + to[1] * (at[1] + to[2] * at[2]));
            const int64_t row = place / from[0];
            return reader.value(node.operands[0], place % from[0],
                                {row, row / from[1], row / from[1] / from[2]});
        });
    }

    /// Equal values may come in any order.
    [[nodiscard]] ArrayXd order() const {
        const ArrayXd x = in(0) * (node.parameters[0] == 0 ? 1 : -1);
        ArrayXd places = ArrayXd::Constant(x.size(), NAN);
        for (Eigen::Index i = 0; i < x.size() && x.size() <= 1024; ++i) {
            if ((x == x[i]).count() == 1) {
                places[(x < x[i]).count()] = static_cast<double>(i);
            }
        }
        return places;
    }

    [[nodiscard]] ArrayXd values() const {
        const auto is = [&](const char* kind, size_t operands, size_t parameters) {
            return node.kind == kind && is_known(node, operands, parameters);
        };
        if (kFunctions.contains(node.kind) && is_known(node, 1, 1)) {
            return in(0).unaryExpr(kFunctions.at(node.kind));
        }
        if (kArithmetic.contains(node.kind) && is_known(node, 2, 0)) {
            const int64_t repeats = node.result.extent[0] / node.operands[1].extent[0];
            return in(0).binaryExpr(in(1).replicate(repeats, 1), kArithmetic.at(node.kind));
        }
        return kGates.contains(node.kind) && is_known(node, 2, 2) ? gated()
               : is("RMS_NORM", 1, 1) || is("NORM", 1, 1)         ? normalised()
               : is("SOFT_MAX", 3, 1)                             ? soft_max()
               : is("ROPE", 3, 11)                                ? rotated()
               : is("CPY", 2, 0) || is("CONT", 1, 0)              ? copied()
               : is("ARGSORT", 1, 1)                              ? order()
               : is("SCALE", 1, 2)                                ? in(0) * real(0) + real(1)
               : is("SUM_ROWS", 1, 0) && (in(0) >= 0).all() ? ArrayXd::Constant(1, in(0).sum())
               : is("GET_ROWS", 2, 0) ? reader.row(node.operands[0], {id(1, at), at[1], at[2]})
               : is("SET_ROWS", 3, 0) ? in(0)
                                      : ArrayXd();
    }
};

}  // namespace

std::vector<Piece> expected_pieces(const Node& node, const NodeReader& reader,
                                   const Target& target) {
    if (std::vector<Piece> pieces = product_pieces(node, reader, target); !pieces.empty()) {
        return pieces;
    }
    const bool scatters = node.kind == "SET_ROWS";
    const Type type = reader.type(node.result);
    std::vector<Piece> pieces;
    for (const RowIndex& at :
         some_rows((scatters ? node.operands[0] : node.result).extent, kMostRows)) {
        const RowOfNode row{node, reader, at};
        Piece piece{.row = {scatters ? row.id(1, at) : at[0], at[1], at[2]},
                    .values = row.values()};
        if (piece.values.size() == 0) {
            return {};
        }
        const ArrayXd sizes = piece.values.abs();
        // A block has up to 4 bytes of scales, and a value in it is off by a step at most.
        const double bits =
            8 * static_cast<double>(type.bytes - 4) / static_cast<double>(type.block);
        const double step = type.is_quantized() ? sizes.maxCoeff() / std::exp2(bits - 1) : 0;
        piece.errors = kUsualError * (type.id == kI32 ? 0 : 1) * (sizes + typical(piece.values)) +
                       step / 12 + 1e-6;
        if (type.id == kF16) {
            piece.values = (sizes > kLargestHalf).select(NAN, piece.values);
        }
        pieces.push_back(std::move(piece));
    }
    return pieces;
}

std::vector<Piece> pieces_of(const NodeTensor& result, const NodeReader& reader) {
    std::vector<Piece> pieces;
    ArrayXd sizes(kMostRows);
    for (const RowIndex& at : some_rows(result.extent, kMostRows)) {
        pieces.push_back({.row = at, .values = reader.row(result, at)});
        sizes[std::ssize(pieces) - 1] = typical(pieces.back().values);
    }
    const double overall = typical(sizes.head(std::ssize(pieces)));
    for (Piece& piece : pieces) {
        piece.errors =
            kErrorOfAnyOperation * (piece.values.abs() + typical(piece.values) + overall) + 1e-6;
    }
    return pieces;
}

std::optional<Miss> worst_miss(const std::vector<Piece>& pieces, const NodeTensor& result,
                               const NodeReader& reader) {
    std::optional<Miss> worst;
    double furthest = 1;
    std::map<RowIndex, ArrayXd> rows;
    for (const Piece& piece : pieces) {
        if (!rows.contains(piece.row)) {
            rows[piece.row] = reader.row(result, piece.row);
        }
        const ArrayXd values = rows[piece.row].segment(piece.column, piece.values.size());
        const ArrayXd gaps = ((values - piece.values) / piece.errors).abs();
        const ArrayXd off = (piece.values.abs() < 1e38 && piece.errors.isFinite())
                                .select(gaps.isNaN().select(INFINITY, gaps), 0);
        Eigen::Index place = 0;
        const double far = std::max(off.maxCoeff(&place) / kWrongAlone,
                                    std::sqrt(off.square().mean()) / kWrongOnAverage);
        if (far > furthest) {
            furthest = far;
            worst = {piece, place, values[place]};
        }
    }
    return worst;
}

}  // namespace quantgate
