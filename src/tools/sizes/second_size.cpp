#include "tools/sizes/second_size.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/check.h"
#include "ops/inference.h"
#include "passes/queries.h"
#include "tools/sizes/span.h"
#include "tools/sizes/stale_positions.h"
#include "tools/sizes/stale_scales.h"

namespace ferrule::tools {
namespace {

/// A copy of one of a node's subgraphs, with its shapes inferred. A Loop's body gets the shapes of
/// its first iteration: Operator::body_inputs() keeps only loop-invariant sizes, which may leave
/// nothing to compare.
ir::GraphPtr inferred_body(const ir::Node& node, size_t index) {
  ir::GraphPtr body = node.subgraphs()[index]->clone();
  for (size_t i = 0; i < body->inputs.size(); ++i) {
    ir::Variable* input = body->inputs[i];
    input->fact = node.is("Loop") && node.input(i) != nullptr
                      ? node.input(i)->fact.without_content()
                      : input->declared.value_or(ir::Fact());
  }
  for (size_t i = 0; i < body->captures.size(); ++i) {
    body->captures[i]->fact = node.captures()[i]->fact;
  }
  ops::infer_graph(*body, /*lenient=*/true);
  return body;
}

class StaleSizeFinder {
 public:
  StaleSizeFinder(const ir::Graph& at_old, const ir::Graph& at_new, SizeChange change)
      : old_graph_(at_old), new_graph_(at_new), change_(change), scales_(change) {}

  SizeFault find(const std::set<std::string>& keep) {
    for (const ir::Node& node : new_graph_.nodes()) {
      if (const ir::Node* old = old_node(node)) scales_.follow(*old, node);
    }
    SizeFault fault;
    for (const ir::Node& node : new_graph_.nodes()) {
      inherit_places(node);
      const ir::Node* old = old_node(node);
      if (old == nullptr) continue;
      const auto [verdict, reason] = suspicion(*old, node);
      const std::string& output = node.output()->name();
      if (verdict == Verdict::Right || keep.contains(node.name) || keep.contains(output)) continue;
      if (verdict == Verdict::Wrong) return {fmt::format("{} {}", node.describe(), reason), {}};
      if (fault.reason.empty()) fault.reason = fmt::format("{} {}", node.describe(), reason);
      fault.suspects.push_back(node.name.empty() ? output : node.name);
    }
    return fault;
  }

 private:
  enum class Verdict : uint8_t { Right, Suspect, Wrong };
  static Verdict suspect_if(bool is_suspect) {
    return is_suspect ? Verdict::Suspect : Verdict::Right;
  }

  const ir::Variable* old_variable(const ir::Variable* variable) const {
    return variable == nullptr ? nullptr : old_graph_.find(variable->name());
  }
  const ir::Node* old_node(const ir::Node& node) const {
    const ir::Variable* old = old_variable(node.output());
    return old == nullptr ? nullptr : old->producer();
  }
  ShapePair shapes_of(const ir::Variable* variable) const {
    return ShapePair::of(old_variable(variable), variable);
  }

  /// Whether the node has the old size built in, and the reason to report.
  std::pair<Verdict, std::string> suspicion(const ir::Node& old, const ir::Node& node) {
    if (has_stale_positions(old, node, change_) || scales_.is_stale(old, node)) {
      return {Verdict::Suspect, "has a constant that may have been computed from that size"};
    }
    for (size_t i = 0; i < node.subgraphs().size(); ++i) {
      const SizeFault inner =
          StaleSizeFinder(*inferred_body(old, i), *inferred_body(node, i), change_).find({});
      if (inner.reason.empty()) continue;
      return {inner.suspects.empty() ? Verdict::Wrong : Verdict::Suspect,
              "has a subgraph in which " + inner.reason};
    }
    const ShapePair from = shapes_of(node.input(0));
    const ShapePair to = shapes_of(node.output());
    if (!from.changes()) return {Verdict::Right, ""};
    const Verdict verdict = node.is("Reshape") || node.is("Flatten")
                                ? follow_reshape(node, from, to)
                                : judge_stated_size(node, from, to);
    return {verdict, fmt::format("{} that size built in: at {} it makes {} of {}",
                                 verdict == Verdict::Wrong ? "has" : "may have", change_.after,
                                 to.after, from.after)};
  }

  /// Propagates places from inputs to outputs. An output axis is assumed to be laid out like an
  /// input axis that has the same old and new sizes.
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

  /// Checks that the axis which grows in a Reshape's output is the one that holds the freed size. A
  /// wrong Reshape might split pixels back into rows and columns, and add rows when the picture
  /// gets wider.
  Verdict follow_reshape(const ir::Node& node, const ShapePair& from, const ShapePair& to) {
    const size_t source = from.first_change();
    const size_t target = to.first_change();
    if (target == to.before.size()) return Verdict::Right;
    const std::optional<Span> whole = Span::of(from.before, source);
    const std::optional<Span> result = Span::of(to.before, target);
    if (!whole || !result) return Verdict::Right;
    const Places& known = places_[node.input(0)];
    const auto found = known.find(key_of(from, source));
    const Place place = found == known.end() ? Place{whole->within(*whole)} : found->second;
    const Span freed = whole->locate(place.span);
    const Span& grown = *result;
    const int lost_ones =
        std::max(place.lost_ones + from.ones_before(source) - to.ones_before(target), 0);
    places_[node.output()][key_of(to, target)] = {freed.within(grown), lost_ones};

    // A positive entry that changes was computed from the size, so the model intends that axis to
    // grow.
    const auto entries = node.is("Reshape") ? passes::integers_of(node.input(1)) : std::nullopt;
    const bool is_inferred = entries && target < entries->size() && (*entries)[target] <= 0;
    if (freed.first < freed.last) {
      // If the old size is 1, a longer axis came from concatenating or tiling, so its inner order
      // is unknown.
      const bool is_before = change_.before != 1 && grown.last <= freed.first;
      // (2, -1) of 16 rows may be two halves, but (8, -1) may be pairs of rows.
      const bool is_after = grown.first > freed.first && grown.last > freed.last;
      if (is_before || (is_inferred && is_after && grown.first >= freed.last))
        return Verdict::Wrong;
      return suspect_if(is_inferred && is_after);
    }
    if (!is_inferred) return Verdict::Right;
    if (grown.first > freed.first || grown.last < freed.first) return Verdict::Wrong;
    // A size of 1 may merge with the axis on either side, unless the output has a fixed 1 exactly
    // where it was. If there are two such 1s, the first may be an earlier axis, as in a batch of
    // one with a single token.
    const bool is_doubtful = grown.first < grown.last || lost_ones > 0;
    for (size_t axis = grown.first < grown.last ? 0 : target;
         is_doubtful && axis < to.before.size(); ++axis) {
      if (to.keeps(axis) && to.before[axis].is(1) &&
          ir::product(to.before, 0, axis).is(freed.first)) {
        return Verdict::Suspect;
      }
    }
    return Verdict::Right;
  }

  /// Checks operators that can be given an explicit output size. They accept any input size, so
  /// shape inference does not expose a stale one.
  Verdict judge_stated_size(const ir::Node& node, const ShapePair& from,
                            const ShapePair& to) const {
    const bool resamples = node.is("Resize") || node.is("CenterCropPad") || node.is("GridSample");
    const bool upsamples = node.is("ConvTranspose") || node.is("MaxUnpool");
    if ((!resamples && !upsamples && !node.is("Slice")) || from.before.size() != to.before.size()) {
      return Verdict::Right;
    }
    for (size_t axis = 0; axis < to.before.size(); ++axis) {
      if (!from.changes(axis) || !to.keeps(axis)) continue;
      const ir::Dim& size = to.before[axis];
      const bool was_whole = same(size, from.before[axis]) || size.is(change_.before);
      // An explicit upsampled size fits only one input size, and no model resamples its batch.
      if (upsamples || (node.is("Resize") && was_whole && axis == 0 && to.before.size() > 2)) {
        return Verdict::Wrong;
      }
      if (resamples ? !is_chosen_size(node, from, to, axis) : was_whole && !size.is(1)) {
        return Verdict::Suspect;
      }
    }
    return Verdict::Right;
  }

  /// Whether the graph shows that an axis is deliberately resampled to a fixed size, whatever the
  /// input size.
  bool is_chosen_size(const ir::Node& node, const ShapePair& from, const ShapePair& to,
                      size_t axis) const {
    if (!from.before[axis].is_constant()) return false;
    const int64_t length = from.before[axis].value();
    const int64_t size = to.before[axis].value();
    // A model may bring its input to the size that it needs, but no model resamples its batch.
    if (size == length && (axis == 0 || size == 1)) return false;
    const Reach reach = reach_of(node, to, axis);
    if (reach.is_dense && !reach.is_pooled && !reach.is_output) return true;
    if (length != change_.before || length == 0 || size == 0) return false;
    // No single scale factor turns a rectangle into a square, so the size was chosen.
    for (size_t other = 0; other < to.before.size(); ++other) {
      const ir::Dim& side = from.before[other];
      if (size != length && to.before[other].is(size) && !side.is(size) && !side.is(length)) {
        return true;
      }
    }
    if (reach.is_output && std::max(size, length) % std::min(size, length) == 0) return false;
    constexpr std::pair<int64_t, int64_t> kUsualFactors[] = {
        {1, 8}, {1, 4}, {1, 3}, {1, 2}, {2, 3}, {3, 4}, {3, 2}, {2, 1}, {3, 1}, {4, 1}};
    return std::ranges::none_of(kUsualFactors, [&](const auto& factor) {
      return (ir::Dim(length) * factor.first).value() / factor.second == size;
    });
  }

  /// How later nodes use an axis of a node's result.
  struct Reach {
    /// A graph output has a fixed size that seems to come from this axis.
    bool is_output = false;
    /// A later reduction, which accepts any size, may remove the axis.
    bool is_pooled = false;
    /// A dense layer follows, and its weights fit only one size.
    bool is_dense = false;
  };

  Reach reach_of(const ir::Node& node, const ShapePair& result, size_t axis) const {
    Reach reach;
    std::unordered_set<const ir::Variable*> seen;
    for (std::vector<const ir::Variable*> stack{node.output()}; !stack.empty();) {
      const ir::Variable* at = stack.back();
      stack.pop_back();
      if (at == nullptr || !seen.insert(at).second) continue;
      for (const ir::Use& use : at->uses()) {
        const std::string& type = use.node->op_type;
        reach.is_pooled |= type.starts_with("Global") || type.starts_with("Reduce");
        if ((type == "Gemm" || type == "MatMul") && passes::rank_of(at) == 2) {
          reach.is_dense = true;
          continue;
        }
        stack.insert(stack.end(), use.node->outputs().begin(), use.node->outputs().end());
      }
      const ShapePair output = at->is_output() ? shapes_of(at) : ShapePair();
      if (output.changes()) continue;
      for (size_t i = 0; i < output.before.size(); ++i) {
        const bool is_same_axis = i == axis && output.before.size() == result.before.size();
        // The last axis of a matrix is more likely to count classes.
        const bool is_same_size =
            (same(output.before[i], result.before[axis]) &&
             (output.before.size() > 2 || output.before[i].is(change_.before))) ||
            (output.before.size() > 2 && same(output.before[i], ir::product(result.before, 2)));
        reach.is_output |=
            output.keeps(i) && !output.before[i].is(1) && (is_same_axis || is_same_size);
      }
    }
    return reach;
  }

  static std::string key_of(const ShapePair& shapes, size_t axis) {
    return fmt::format("{} {}", shapes.before[axis], shapes.after[axis]);
  }

  /// Where the freed size lies within an axis that it was merged into.
  struct Place {
    Span span;
    /// The number of size-1 axes that came just before the freed size and were merged too.
    int lost_ones = 0;
  };
  /// Keyed by the axis's old and new sizes.
  using Places = std::map<std::string, Place>;

  const ir::Graph& old_graph_;
  const ir::Graph& new_graph_;
  SizeChange change_;
  ScaleCheck scales_;
  std::unordered_map<const ir::Variable*, Places> places_;
};

}  // namespace

SizeFault find_stale_size(const Analysis& at_old, const Analysis& at_new, SizeChange change,
                          const std::set<std::string>& keep) {
  return StaleSizeFinder(at_old.graph(), at_new.graph(), change).find(keep);
}

}  // namespace ferrule::tools
