#include "harness/checks/doctor/node_watch.h"

#include <algorithm>

namespace quantgate {
namespace {

constexpr int64_t kRowsKept = 128;  // the largest tile
constexpr int64_t kMostWeightBytes = int64_t{1} << 29;
/// Of one operation and type. An operand that was read before its copy had arrived makes a suspect.
constexpr int64_t kMostAlike = 2;

/// A product with only the weights' rows around the one that went wrong.
Node cut_down(Node node, int64_t row, const NodeReader& reader) {
    NodeTensor& weights = node.operands[0];
    const int64_t first = row / kRowsKept * kRowsKept;
    const int64_t rows = std::min(kRowsKept, weights.extent[1] - first);
    std::string kept;
    for (const RowIndex& matrix :
         some_rows({1, 1, weights.extent[2], weights.extent[3]}, INT64_MAX)) {
        kept += reader.bytes(weights).substr(offset_of(weights, {first, matrix[1], matrix[2]}),
                                             rows * weights.strides[1]);
    }
    weights.bytes = kept;
    weights.extent[1] = node.result.extent[0] = rows;
    for (NodeTensor* tensor : {&weights, &node.result}) {
        for (int axis = tensor == &weights ? 2 : 1; axis < 4; ++axis) {
            tensor->strides.at(axis) = tensor->strides.at(axis - 1) * tensor->extent.at(axis - 1);
        }
        tensor->size = tensor->strides[3] * tensor->extent[3];
    }
    return node;
}

/// Minus infinity is how a mask hides a token.
bool has_overflow(const NodeTensor& result, const NodeReader& reader) {
    return std::ranges::any_of(some_rows(result.extent, 64), [&](const RowIndex& at) {
        return !(reader.row(result, at) < INFINITY).all();
    });
}

}  // namespace

Connection::Listener NodeWatch::listener(const std::string& when) {
    return [this, when](uint32_t message, std::string_view body) {
        if (message == protocol::Callbacks::number_of<protocol::NodeBegins>()) {
            running_ = {{wire::decode<protocol::NodeBegins>(body).node}, when};
        } else if (running_) {
            running_->call.node.result.bytes = wire::decode<protocol::NodeEnds>(body).result;
            judge(*std::exchange(running_, std::nullopt));
        }
        return wire::encode(protocol::Done());
    };
}

Node NodeWatch::with_weights(Node node) const {
    for (NodeTensor& operand : node.operands) {
        operand.bytes = std::string(reader_.bytes(operand));
    }
    return node;
}

std::vector<Piece> NodeWatch::reference_for(const Node& node) const try {
    std::vector<Piece> pieces = expected_pieces(node, reader_, target_);
    if (!pieces.empty() || node.on_cpu || node.result.type == kI32) {  // ties may go either way
        return pieces;
    }
    Node on_cpu = with_weights(node);
    on_cpu.on_cpu = true;
    const Computed computed = cpu_.call(protocol::Replay{on_cpu, target_.threads});
    on_cpu.result.bytes.assign(computed.result.begin(), computed.result.end());
    return computed.supported ? pieces_of(on_cpu.result, reader_) : pieces;
} catch (const BuildFailure&) {
    cpu_.end_session();
    return {};
}

void NodeWatch::judge(WrongNode seen) {
    const Node& node = seen.call.node;
    const bool readable = reader_.can_read(node);
    if (readable && !first_not_finite && has_overflow(node.result, reader_)) {
        first_not_finite = seen;
    }
    if (std::ranges::count_if(suspects_, [&](const WrongNode& other) {
            return other.call.node.kind == node.kind &&
                   other.call.node.operands[0].type == node.operands[0].type;
        }) >= kMostAlike) {
        return;
    }
    const std::vector<Piece> pieces = readable ? reference_for(node) : std::vector<Piece>();
    if (pieces.empty()) {
        unchecked.insert(node.kind);
        return;
    }
    ++checked;
    seen.call.miss = worst_miss(pieces, node.result, reader_);
    if (seen.call.miss) {
        suspects_.push_back(std::move(seen));
    }
}

std::optional<Call> NodeWatch::alone(Node node, bool ended, Worker& device) const {
    if (!reader_.can_read(node) || node.operands[0].size > kMostWeightBytes) {
        return std::nullopt;
    }
    Call again{with_weights(std::move(node))};
    try {
        device.step("computing " + again.node.kind + " alone");
        const Computed computed = device.call(protocol::Replay{again.node, target_.threads});
        if (!computed.supported) {
            return std::nullopt;
        }
        again.node.result.bytes.assign(computed.result.begin(), computed.result.end());
    } catch (const BuildFailure&) {
        device.end_session();
        return ended ? std::nullopt : std::optional(again);
    }
    again.miss = worst_miss(reference_for(again.node), again.node.result, reader_);
    return again.miss && ended ? std::optional(again) : std::nullopt;
}

std::optional<WrongNode> NodeWatch::first_wrong(Worker& device) const {
    std::vector<WrongNode> all = suspects_;
    if (running_) {
        all.push_back(*running_);
    }
    for (WrongNode& suspect : all) {
        const auto& [node, miss] = suspect.call;
        const NodeTensor& weights = node.operands[0];
        if (node.kind.starts_with("MUL_MAT") && weights.offset >= 0 && reader_.can_read(node) &&
            weights.strides[2] == weights.strides[1] * weights.extent[1]) {
            suspect.alone = alone(cut_down(node, miss ? miss->piece.column : 0, reader_),
                                  miss.has_value(), device);
        }
        suspect.alone = suspect.alone ? suspect.alone : alone(node, miss.has_value(), device);
        if (suspect.alone) {
            return suspect;
        }
    }
    return all.empty() ? std::nullopt : std::optional(all.front());
}

}  // namespace quantgate
