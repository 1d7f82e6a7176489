// Finding factors, limits and lengths that an exporter may have computed from an input's size.
#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "tools/sizes/size_change.h"

namespace ferrule::tools {

/// `at_old` and `at_new` are always the same node, with its shapes inferred at the old and the new
/// size.
class ScaleCheck {
 public:
  explicit ScaleCheck(SizeChange change) : change_(change) {}

  /// Call this for each node in topological order, before any call of is_stale().
  void follow(const ir::Node& at_old, const ir::Node& at_new);
  /// Whether the node has a small constant that may be a function of the old size.
  bool is_stale(const ir::Node& at_old, const ir::Node& at_new) const;

 private:
  void note_usual_numbers(const ir::Node& node, const ShapePair& first);
  bool may_follow_size(const ir::Node& node, double number, double tolerance) const;

  SizeChange change_;
  /// Whether any node reduces the freed axis. If none does, a first axis is a batch.
  bool is_reduced_ = false;
  /// For each tensor, the element counts that depend on the freed size, in the tensor or in those
  /// it was computed from. Examples are H, H * W and C * H * W.
  std::unordered_map<const ir::Variable*, std::set<int64_t>> counts_;
  /// Sums over the freed axis that have not been divided by a computed count.
  std::unordered_set<const ir::Variable*> sums_;
  /// Numbers that have an explanation other than the size. Initially a pixel's range and its
  /// midpoint.
  std::set<double> usual_{255, 127.5};
};

}  // namespace ferrule::tools
