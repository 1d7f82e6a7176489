#include "tools/second_size.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/check.h"

namespace ferrule::tools {
namespace {

/// A tensor's shape at both sizes.
struct ShapePair {
  ir::Dims before;
  ir::Dims after;

  bool changes(size_t axis) const { return differs(before[axis], after[axis]); }
  bool keeps(size_t axis) const {
    return before[axis].is_constant() && same(before[axis], after[axis]);
  }
  /// The rank if there is none.
  size_t first_change() const {
    size_t axis = 0;
    while (axis < before.size() && !changes(axis)) ++axis;
    return axis;
  }
};

class StaleSizeFinder {
 public:
  StaleSizeFinder(const Analysis& at_old, const Analysis& at_new, int64_t old_size)
      : old_graph_(at_old.graph()), new_graph_(at_new.graph()), old_size_(old_size) {}

  std::string find() {
    for (const ir::Node& node : new_graph_.nodes()) {
      inherit_blocks(node);
      const ShapePair from = shapes_of(node.input(0));
      const ShapePair to = shapes_of(node.output());
      if (!node.domain.empty() || from.first_change() == from.before.size()) continue;
      const bool is_stale = node.is("Reshape") || node.is("Flatten")
                                ? !follow_reshape(node, from, to)
                                : holds_old_size(node, from, to);
      if (is_stale) {
        return fmt::format("{} has the old size built in, and makes {} of {}", node.describe(),
                           to.after, from.after);
      }
    }
    return "";
  }

 private:
  /// Empty where they are not known.
  ShapePair shapes_of(const ir::Variable* variable) const {
    const ir::Variable* old = variable == nullptr ? nullptr : old_graph_.find(variable->name());
    if (old == nullptr || !old->fact.shape || !variable->fact.shape ||
        old->fact.shape->size() != variable->fact.shape->size()) {
      return {};
    }
    return {*old->fact.shape, *variable->fact.shape};
  }

  /// An axis of a result is taken to be laid out as an operand's axis of the same two sizes.
  void inherit_blocks(const ir::Node& node) {
    for (const ir::Variable* input : node.inputs()) {
      const auto known = blocks_.find(input);
      if (known == blocks_.end()) continue;
      const Blocks& inherited = known->second;
      for (const ir::Variable* output : node.outputs()) {
        const ShapePair shapes = shapes_of(output);
        for (size_t axis = 0; axis < shapes.before.size(); ++axis) {
          const auto entry = inherited.find(key_of(shapes, axis));
          if (entry != inherited.end()) blocks_[output].insert(*entry);
        }
      }
    }
  }

  /// Returns false if the Reshape lets an axis grow that lies wholly before the freed size, as when
  /// it parts rows and columns again and adds rows for a wider picture.
  bool follow_reshape(const ir::Node& node, const ShapePair& from, const ShapePair& to) {
    const size_t source = from.first_change();
    const size_t target = to.first_change();
    if (target == to.before.size()) return true;
    const ir::Dim before_source = ir::product(from.before, 0, source);
    const ir::Dim before_target = ir::product(to.before, 0, target);
    if (!before_source.is_constant() || !before_target.is_constant() || before_target.is(0) ||
        !from.before[source].is_constant() || !to.before[target].is_constant()) {
      return true;
    }
    const Blocks& known = blocks_[node.input(0)];
    const auto inner = known.find(key_of(from, source));
    const int64_t blocks =
        before_source.value() * (inner == known.end() ? 1 : inner->second) / before_target.value();
    blocks_[node.output()][key_of(to, target)] = std::max<int64_t>(blocks, 1);
    // A size of 1 leaves no trace of where it lay.
    return old_size_ == 1 || from.before[source].is(1) || blocks < to.before[target].value();
  }

  /// For the operators that can be told their result's size, and so fit any input.
  bool holds_old_size(const ir::Node& node, const ShapePair& from, const ShapePair& to) const {
    const bool is_resize = node.is("Resize") || node.is("ConvTranspose") || node.is("MaxUnpool") ||
                           node.is("CenterCropPad") || node.is("GridSample");
    if ((!is_resize && !node.is("Slice")) || from.before.size() != to.before.size()) return false;
    for (size_t axis = 0; axis < to.before.size(); ++axis) {
      if (!from.changes(axis) || !to.keeps(axis)) continue;
      const ir::Dim& size = to.before[axis];
      const bool was_whole = same(size, from.before[axis]) || size.is(old_size_);
      // Slices of the first few items, and resizing to what a classifier needs, are by design.
      if (is_resize ? was_whole || reaches_an_output(node, to, axis) : was_whole && !size.is(1)) {
        return true;
      }
    }
    return false;
  }

  /// Whether an output that depends on the node keeps a size that seems to be its result's.
  bool reaches_an_output(const ir::Node& node, const ShapePair& result, size_t axis) const {
    std::unordered_set<const ir::Variable*> seen;
    for (std::vector<const ir::Variable*> stack{node.output()}; !stack.empty();) {
      const ir::Variable* at = stack.back();
      stack.pop_back();
      if (at == nullptr || !seen.insert(at).second) continue;
      for (const ir::Use& use : at->uses()) {
        stack.insert(stack.end(), use.node->outputs().begin(), use.node->outputs().end());
      }
      const ShapePair output = at->is_output() ? shapes_of(at) : ShapePair();
      if (output.first_change() < output.before.size()) continue;
      for (size_t i = 0; i < output.before.size(); ++i) {
        const bool is_same_axis = i == axis && output.before.size() == result.before.size();
        const bool is_same_size =
            output.before.size() > 2 && same(output.before[i], result.before[axis]);
        if (output.keeps(i) && !output.before[i].is(1) && (is_same_axis || is_same_size)) {
          return true;
        }
      }
    }
    return false;
  }

  static std::string key_of(const ShapePair& shapes, size_t axis) {
    return fmt::format("{} {}", shapes.before[axis], shapes.after[axis]);
  }

  /// For an axis into which the freed size was merged, by its two sizes: the product of the sizes
  /// that were merged in before it. That is the height, for the pixels of a picture of free width.
  using Blocks = std::map<std::string, int64_t>;

  const ir::Graph& old_graph_;
  const ir::Graph& new_graph_;
  int64_t old_size_;
  std::unordered_map<const ir::Variable*, Blocks> blocks_;
};

}  // namespace

std::string find_stale_size(const Analysis& at_old, const Analysis& at_new, int64_t old_size) {
  return StaleSizeFinder(at_old, at_new, old_size).find();
}

}  // namespace ferrule::tools
