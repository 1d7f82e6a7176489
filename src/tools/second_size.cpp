#include "tools/second_size.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/check.h"
#include "passes/queries.h"
#include "tools/span.h"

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
  /// How many axes of size 1 come just before this one.
  int ones_before(size_t axis) const {
    int count = 0;
    for (; axis > 0 && before[axis - 1].is(1); --axis) ++count;
    return count;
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
  StaleSizeFinder(const Analysis& at_old, const Analysis& at_new, SizeChange change)
      : old_graph_(at_old.graph()), new_graph_(at_new.graph()), change_(change) {}

  std::string find() {
    for (const ir::Node& node : new_graph_.nodes()) {
      inherit_places(node);
      const ir::Variable* old =
          node.output() == nullptr ? nullptr : old_graph_.find(node.output()->name());
      if (old != nullptr && old->producer() != nullptr &&
          has_stale_positions(*old->producer(), node, change_)) {
        return fmt::format("{} has a constant that fits only a size of {}", node.describe(),
                           change_.before);
      }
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
  void inherit_places(const ir::Node& node) {
    for (const ir::Variable* input : node.inputs()) {
      const auto known = places_.find(input);
      if (known == places_.end()) continue;
      const Places& inherited = known->second;
      for (const ir::Variable* output : node.outputs()) {
        const ShapePair shapes = shapes_of(output);
        for (size_t axis = 0; axis < shapes.before.size(); ++axis) {
          const auto entry = inherited.find(key_of(shapes, axis));
          if (entry != inherited.end()) places_[output].insert(*entry);
        }
      }
    }
  }

  /// Returns false if the Reshape lets another axis grow than the one that the freed size falls in,
  /// as when it parts rows and columns again and adds rows for a wider picture.
  bool follow_reshape(const ir::Node& node, const ShapePair& from, const ShapePair& to) {
    const size_t source = from.first_change();
    const size_t target = to.first_change();
    if (target == to.before.size()) return true;
    const ir::Dim before_source = ir::product(from.before, 0, source);
    const ir::Dim before_target = ir::product(to.before, 0, target);
    if (!before_source.is_constant() || !before_target.is_constant() || before_target.is(0) ||
        !from.before[source].is_constant() || !to.before[target].is_constant() ||
        before_source.is(0) || from.before[source].is(0)) {
      return true;
    }
    const Places& known = places_[node.input(0)];
    const auto found = known.find(key_of(from, source));
    const Place place =
        found == known.end() ? Place{{1, from.before[source].value()}} : found->second;
    const Span& within = place.span;
    const Span freed{before_source.value() * within.first, before_source.value() * within.last};
    const Span grown{before_target.value(), before_target.value() * to.before[target].value()};
    const int lost_ones =
        std::max(place.lost_ones + from.ones_before(source) - to.ones_before(target), 0);
    places_[node.output()][key_of(to, target)] = {freed.within(grown), lost_ones};

    // A positive entry that changes was computed from the size, so the model means it to grow.
    const auto entries = node.is("Reshape") ? passes::integers_of(node.input(1)) : std::nullopt;
    const bool is_inferred = entries && target < entries->size() && (*entries)[target] <= 0;
    if (freed.first < freed.last) {
      // With a size of 1, a longer axis was joined or tiled, which leaves no trace of the order.
      const bool is_before = change_.before != 1 && grown.last <= freed.first;
      return !is_before && !(is_inferred && grown.first >= freed.last);
    }
    if (!is_inferred) return true;
    if (grown.first > freed.first || grown.last < freed.first) return false;
    // A size of 1 may join the axis on either side, unless a fixed 1 stands just where it lay.
    // Of two such 1s, the first may be one that lay before it, as in a batch of one single token.
    const bool is_doubtful = grown.first < grown.last || lost_ones > 0;
    for (size_t axis = grown.first < grown.last ? 0 : target;
         is_doubtful && axis < to.before.size(); ++axis) {
      if (to.keeps(axis) && to.before[axis].is(1) &&
          ir::product(to.before, 0, axis).is(freed.first)) {
        return false;
      }
    }
    return true;
  }

  /// For the operators that can be told their result's size, and so fit any input.
  bool holds_old_size(const ir::Node& node, const ShapePair& from, const ShapePair& to) const {
    const bool resamples = node.is("Resize") || node.is("CenterCropPad") || node.is("GridSample");
    const bool upsamples = node.is("ConvTranspose") || node.is("MaxUnpool");
    if ((!resamples && !upsamples && !node.is("Slice")) || from.before.size() != to.before.size()) {
      return false;
    }
    for (size_t axis = 0; axis < to.before.size(); ++axis) {
      if (!from.changes(axis) || !to.keeps(axis)) continue;
      const ir::Dim& size = to.before[axis];
      const bool was_whole = same(size, from.before[axis]) || size.is(change_.before);
      if (resamples) {
        // A model may bring its input to the size that it needs, but no model resamples its batch.
        if (was_whole && (axis == 0 || size.is(1))) return true;
        if (!is_own_input_size(from.before[axis], size.value()) &&
            reaches_an_output(node, to, axis))
          return true;
      } else if (upsamples ? was_whole || reaches_an_output(node, to, axis)
                           : was_whole && !size.is(1)) {
        return true;
      }
    }
    return false;
  }

  /// Whether the input's size is resampled to one that is no multiple or whole fraction of it.
  bool is_own_input_size(const ir::Dim& from, int64_t to) const {
    const auto [less, more] = std::minmax(to, change_.before);
    return from.is(change_.before) && less > 0 && more % less != 0;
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
        // The last axis of a matrix is more likely to count classes.
        const bool is_same_size =
            (same(output.before[i], result.before[axis]) &&
             (output.before.size() > 2 || output.before[i].is(change_.before))) ||
            (output.before.size() > 2 && same(output.before[i], ir::product(result.before, 2)));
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

  /// Where the freed size lies within an axis that it was merged into.
  struct Place {
    Span span;
    /// The axes of size 1 that came just before it, and were merged too.
    int lost_ones = 0;
  };
  /// By the axis's two sizes.
  using Places = std::map<std::string, Place>;

  const ir::Graph& old_graph_;
  const ir::Graph& new_graph_;
  SizeChange change_;
  std::unordered_map<const ir::Variable*, Places> places_;
};

}  // namespace

std::string find_stale_size(const Analysis& at_old, const Analysis& at_new, SizeChange change) {
  return StaleSizeFinder(at_old, at_new, change).find();
}

}  // namespace ferrule::tools
