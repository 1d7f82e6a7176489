#include "tools/sizes/stale_positions.h"

#include <algorithm>
#include <cmath>

#include "graph/constant.h"
#include "ops/operator.h"
#include "passes/queries.h"

namespace ferrule::tools {
namespace {

/// An axis whose length follows the freed size.
struct GrowingAxis {
  /// The length at the old size.
  int64_t length;
  /// The part of the length that does not grow, such as a prompt concatenated to the input.
  int64_t fixed;

  /// Whether a slice bound is plausible at any length: it is at an end of the axis, next to an end,
  /// or at the end of the fixed part. On a short axis even 1 is suspect, as it may be length / 4.
  bool is_size_independent_bound(int64_t bound) const {
    return bound == 0 || bound == -1 || (bound == 1 && length >= 8) || bound > length ||
           bound < -length || (std::abs(bound) == fixed && 2 * fixed != length);
  }
  /// The same test for an index. The last index is suspect even if it is 0, since it may be the
  /// only iteration of an unrolled loop.
  bool is_size_independent_index(int64_t index) const {
    return index != length - 1 && is_size_independent_bound(index);
  }
};

/// Whether a tensor's values are independent of the inputs' values. It follows the producers,
/// because a large table may not have been constant-folded.
bool is_table(const ir::Variable* variable) {
  for (; variable != nullptr && !variable->fact.constant;
       variable = variable->producer()->input(0)) {
    const ir::Node* maker = variable->producer();
    if (maker == nullptr) return false;
    if (maker->is("ConstantOfShape") || maker->is("Range") || maker->is("EyeLike")) return true;
    if (!ops::has_trait(*maker, ops::kView) && !maker->is("Cast") && !maker->is("Expand") &&
        !maker->is("Tile")) {
      return false;
    }
  }
  return variable != nullptr;
}

class PositionCheck {
 public:
  PositionCheck(const ir::Node& at_old, const ir::Node& at_new, SizeChange change)
      : old_(at_old), new_(at_new), change_(change) {}

  bool is_stale() const {
    if (takes_length_from_table()) return true;
    if (old_.is("Slice")) return slices_inside();
    if (old_.is("Gather") || old_.is("GatherElements") || old_.is("ScatterElements")) {
      return picks_inside(list("indices", 1), own_axis());
    }
    if (old_.is("GatherND") || old_.is("ScatterND")) return addresses_inside();
    if (old_.is("SequenceAt")) return picks_inner_part();
    if (old_.is("Split")) return splits_into_items();
    if (old_.is("TopK")) return exceeds_one(list("k", 1), own_axis());
    if (old_.is("Trilu")) return exceeds_one(list("k", 1), -1) || exceeds_one(list("k", 1), -2);
    if (old_.is("SplitToSequence")) return exceeds_one(list("split", 1), own_axis());
    if (old_.is("Pad")) return pads_to_length();
    if (old_.is("Expand") || old_.is("Tile")) return repeats_to_length();
    if (old_.is("Add") || old_.is("Mul")) return reads_one_position();
    return (old_.is("AveragePool") || old_.is("MaxPool") || old_.is("LpPool")) &&
           pools_adaptively();
  }

 private:
  /// A list of integers at both sizes; both are empty if either is not known.
  struct ListPair {
    std::vector<int64_t> before;
    std::vector<int64_t> after;

    /// An entry that differs is computed from the size, and so follows it.
    bool is_fixed(size_t i) const { return i < before.size() && before[i] == after[i]; }
  };

  /// Reads a list that is an attribute in older opsets and an input in newer ones.
  ListPair list(const char* attribute, size_t input) const {
    if (old_.input(input) == nullptr) {
      return {old_.attributes.integers(attribute), new_.attributes.integers(attribute)};
    }
    const auto before = passes::integers_of(old_.input(input));
    const auto after = passes::integers_of(new_.input(input));
    if (!before || !after || before->size() != after->size()) return {};
    return {*before, *after};
  }

  int64_t own_axis() const { return old_.attributes.integer("axis", old_.is("TopK") ? -1 : 0); }

  /// This axis of the first input, if its length changes. If the rank is unknown, any axis is
  /// assumed to change.
  std::optional<GrowingAxis> growing(int64_t axis) const {
    if (passes::rank_of(old_.input(0)) < 0 && !change_.is_first_axis) {
      return GrowingAxis{change_.before, 0};
    }
    const auto [before, after] = ShapePair::of(old_.input(0), new_.input(0));
    if (axis < 0) axis += std::ssize(before);
    if (axis < 0 || axis >= std::ssize(before) || !before[axis].is_constant() ||
        !after[axis].is_constant() || same(before[axis], after[axis])) {
      return std::nullopt;
    }
    const int64_t length = before[axis].value();
    const double slope = static_cast<double>(after[axis].value() - length) /
                         static_cast<double>(change_.after - change_.before);
    const int64_t grown = std::llround(slope * static_cast<double>(change_.before));
    return GrowingAxis{length, std::clamp<int64_t>(length - grown, 0, length)};
  }

  /// True for x[:, :T // 2], x[:, -3:] and x[:, ::4]. False for x[:, 1:], x[:, :-1] and x[:, ::2].
  bool slices_inside() const {
    const ListPair starts = list("starts", 1);
    const ListPair ends = list("ends", 2);
    const ListPair steps = list("steps", 4);
    const std::vector<int64_t> axes = list("axes", 3).before;
    if (axes.empty() && old_.input(3) != nullptr) return false;
    for (size_t i = 0; i < std::max(starts.before.size(), ends.before.size()); ++i) {
      const auto axis = growing(i < axes.size() ? axes[i] : static_cast<int64_t>(i));
      if (!axis) continue;
      if ((starts.is_fixed(i) && !axis->is_size_independent_bound(starts.before[i])) ||
          (ends.is_fixed(i) && !axis->is_size_independent_bound(ends.before[i])) ||
          (steps.is_fixed(i) && (steps.before[i] > 2 || steps.before[i] < -2))) {
        return true;
      }
    }
    return false;
  }

  /// True for x[:, T // 2] and for an unrolled loop. False for x[:, 0] and x[:, -1].
  bool picks_inside(const ListPair& indices, int64_t along) const {
    const auto axis = growing(along);
    return axis && indices.before == indices.after &&
           !std::ranges::all_of(indices.before,
                                [&](int64_t i) { return axis->is_size_independent_index(i); });
  }

  /// Like picks_inside(), for GatherND and ScatterND, whose indices cover several axes.
  bool addresses_inside() const {
    const ListPair indices = list("indices", 1);
    if (indices.before.empty() || passes::rank_of(old_.input(1)) < 1) return false;
    std::vector<ListPair> by_axis(passes::shape_of(old_.input(1)).back().value());
    for (size_t i = 0; i < indices.before.size(); ++i) {
      by_axis[i % by_axis.size()].before.push_back(indices.before[i]);
      by_axis[i % by_axis.size()].after.push_back(indices.after[i]);
    }
    int64_t axis = old_.attributes.integer("batch_dims", 0);
    return std::ranges::any_of(by_axis, [&](const auto& at) { return picks_inside(at, axis++); });
  }

  /// Like picks_inside(), for a SequenceAt on a tensor that was split into a sequence.
  bool picks_inner_part() const {
    const ir::Node* split = old_.input(0)->producer();
    if (split == nullptr || !split->is("SplitToSequence")) return false;
    const PositionCheck parts(*split, *new_.input(0)->producer(), change_);
    const bool is_by_item =
        split->input(1) == nullptr || parts.list("split", 1).after == std::vector<int64_t>{1};
    return is_by_item && parts.picks_inside(list("position", 1), parts.own_axis());
  }

  /// Whether a fixed count of items along a growing axis is more than 1 in magnitude.
  bool exceeds_one(const ListPair& count, int64_t axis) const {
    return growing(axis) && count.is_fixed(0) && (count.before[0] > 1 || count.before[0] < -1);
  }

  /// Whether a Pad seems to pad up to a fixed length. A convolution's padding does not count: it is
  /// small, and lies on both sides or, if causal, in front.
  bool pads_to_length() const {
    const ListPair pads = list("pads", 1);
    const std::vector<int64_t> axes = list("axes", 3).before;
    const size_t count = pads.before.size() / 2;
    for (size_t i = 0; i < count; ++i) {
      const auto axis = growing(i < axes.size() ? axes[i] : static_cast<int64_t>(i));
      if (!axis || !pads.is_fixed(i) || !pads.is_fixed(count + i)) continue;
      const int64_t front = pads.before[i];
      const int64_t back = pads.before[count + i];
      if (std::min(front, back) < -1 || back - 1 > front ||
          std::max(front, back) > std::max<int64_t>(axis->length / 4 - 1, 1)) {
        return true;
      }
    }
    return false;
  }

  /// True for x.mean(1, keepdim=True).expand(-1, T, -1) with a constant T.
  bool repeats_to_length() const {
    const ir::Dims& from = passes::shape_of(old_.input(0));
    const ShapePair to = ShapePair::of(old_.output(), new_.output());
    for (size_t i = 0; i < to.before.size() && from.size() == to.before.size(); ++i) {
      if (from[i].is(1) && to.keeps(i) && to.before[i].is(change_.before)) {
        return change_.before > 1 && !old_.input(0)->fact.constant;
      }
    }
    return false;
  }

  /// Whether the input is a table (see is_table) whose axis equals the old size and does not follow
  /// the new one.
  bool is_old_length(size_t input, int64_t axis) const {
    const ShapePair shapes = ShapePair::of(old_.input(input), new_.input(input));
    if (axis < 0) axis += std::ssize(shapes.before);
    return axis >= 0 && axis < std::ssize(shapes.before) && shapes.keeps(axis) &&
           shapes.before[axis].is(change_.before) && is_table(old_.input(input));
  }

  /// True if a table such as zeros(B, T, C) is concatenated to the data, scattered into, broadcast
  /// against the data's mean, or returned. None of those fails at another size, so shape inference
  /// cannot catch them.
  bool takes_length_from_table() const {
    if (change_.before <= 1 || old_.output() == nullptr) return false;
    const ShapePair result = ShapePair::of(old_.output(), new_.output());
    const bool is_fixed = is_table(old_.output());
    if (is_fixed && !old_.output()->is_output()) return false;
    const bool broadcasts = ops::has_trait(old_, ops::kElementwise);
    const int64_t rank = std::ssize(result.before);
    for (int64_t axis = -rank; axis < 0; ++axis) {
      if (is_fixed && result.keeps(rank + axis) && result.before[rank + axis].is(change_.before)) {
        return true;
      }
      const bool is_own_axis = own_axis() == axis || own_axis() == rank + axis;
      bool is_in_table = false;
      bool is_in_data = false;
      for (size_t i = 0; i < old_.inputs().size(); ++i) {
        const ir::Dims& shape = passes::shape_of(old_.input(i));
        is_in_table |= is_old_length(i, axis);
        is_in_data |= !is_table(old_.input(i)) && std::ssize(shape) >= -axis &&
                      !shape[std::ssize(shape) + axis].is(1);
      }
      if ((old_.is("Concat") && is_own_axis && is_in_table) ||
          (old_.op_type.starts_with("Scatter") && is_old_length(0, axis)) ||
          (broadcasts && is_in_table && !is_in_data)) {
        return true;
      }
    }
    return false;
  }

  /// Detects position embeddings that were cut to a length of 1, and so broadcast to any length.
  /// Unlike a bias, such a table still has the length axis.
  bool reads_one_position() const {
    const ShapePair result = ShapePair::of(old_.output(), new_.output());
    if (change_.before != 1 || change_.is_first_axis || !result.changes()) return false;
    return std::ranges::any_of(old_.inputs(), [&](const ir::Variable* table) {
      return table->fact.constant && table->fact.constant->size() > 1 &&
             result.first_change() + passes::shape_of(table).size() >= result.before.size() &&
             new_.input(table == old_.input(0) ? 0 : 1)->fact.constant;
    });
  }

  /// Detects an unrolled loop: a Split with one output for each item. A Split with explicit lengths
  /// needs no check, because shape inference rejects it at the new size.
  bool splits_into_items() const {
    const auto axis = growing(own_axis());
    return axis && old_.input(1) == nullptr && axis->length == change_.before &&
           axis->length == std::ssize(old_.outputs());
  }

  /// Adaptive pooling is exported as windows that tile the axis exactly. Windows of 2 are ordinary
  /// downsampling and do not count, unless one window covers the whole axis, as in global pooling.
  bool pools_adaptively() const {
    const std::vector<int64_t> window = old_.attributes.integers("kernel_shape");
    const ir::Dims& result = passes::shape_of(old_.output());
    for (size_t i = 0; i < window.size() && i + 2 < result.size(); ++i) {
      const auto axis = growing(static_cast<int64_t>(i + 2));
      const ir::Dim& count = result[i + 2];
      if (axis && (count * window[i]).is(axis->length) && (window[i] > 2 || count.is(1)))
        return true;
    }
    return false;
  }

  const ir::Node& old_;
  const ir::Node& new_;
  SizeChange change_;
};

}  // namespace

bool has_stale_positions(const ir::Node& at_old, const ir::Node& at_new, SizeChange change) {
  return PositionCheck(at_old, at_new, change).is_stale();
}

}  // namespace ferrule::tools
