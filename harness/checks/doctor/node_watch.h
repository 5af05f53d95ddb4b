#pragma once

#include <set>

#include "harness/checks/doctor/node_reference.h"

namespace quantgate {

struct Call {
    Node node;
    std::optional<Miss> miss;  ///< None if it never ended.
};

struct WrongNode {
    Call call;
    std::string when;
    std::optional<Call> alone;  ///< Outside the model's graph, if it goes wrong there too.
};

/// Holds the nodes that a worker shows to what their operands should give.
class NodeWatch {
  public:
    /// `cpu` computes the references that are not known here.
    NodeWatch(const NodeReader& reader, Worker& cpu, const Target& target)
        : reader_(reader), cpu_(cpu), target_(target) {}

    [[nodiscard]] Connection::Listener listener(const std::string& when);

    /// Computes the suspects again, each alone, and returns the first that is still wrong, or else
    /// the first. Alone, it has only a few rows of its weights, if those show the fault.
    [[nodiscard]] std::optional<WrongNode> first_wrong(Worker& device) const;

    std::optional<WrongNode> first_not_finite;  ///< Rightly or not.
    std::set<std::string> unchecked;            ///< Operations.
    int64_t checked = 0;

  private:
    [[nodiscard]] std::vector<Piece> reference_for(const Node& node) const;
    [[nodiscard]] Node with_weights(Node node) const;
    [[nodiscard]] std::optional<Call> alone(Node node, bool ended, Worker& device) const;
    void judge(WrongNode seen);

    const NodeReader& reader_;
    Worker& cpu_;
    const Target& target_;
    std::vector<WrongNode> suspects_;
    std::optional<WrongNode> running_;
};

}  // namespace quantgate
