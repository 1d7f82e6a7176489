#include "tools/stale_positions.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "graph/constant.h"
#include "passes/queries.h"

namespace ferrule::tools {
namespace {

/// An axis whose length follows the freed size.
struct GrowingAxis {
  /// At the old size.
  int64_t length;
  /// The part of that which does not grow, such as a prompt that is joined to the input.
  int64_t fixed;

  /// Whether a boundary that is counted from the start lies in the latter half of what grows.
  bool is_near_end(int64_t boundary) const {
    return boundary >= 0 && boundary <= length && boundary - fixed > length - boundary;
  }
  /// The same for the index of an item.
  bool is_late(int64_t index) const {
    return index >= 0 && index < length && (index == length - 1 || is_near_end(index));
  }
};

class PositionCheck {
 public:
  PositionCheck(const ir::Node& at_old, const ir::Node& at_new, SizeChange change)
      : old_(at_old), new_(at_new), change_(change) {}

  bool is_stale() const {
    if (old_.is("Slice")) return slices_near_end();
    if (old_.is("Gather") || old_.is("GatherElements")) return picks_late(list("indices", 1));
    if (old_.is("SequenceAt")) return picks_late_part();
    if (old_.is("Split")) return splits_into_items();
    if (old_.is("Div")) return divides_sum_by_count();
    return (old_.is("AveragePool") || old_.is("MaxPool")) && pools_adaptively();
  }

 private:
  /// A list of integers at both sizes; both are empty if either is not known.
  struct ListPair {
    std::vector<int64_t> before;
    std::vector<int64_t> after;

    /// An entry that differs is computed from the size, and so follows it.
    bool is_fixed(size_t i) const { return i < before.size() && before[i] == after[i]; }
  };

  /// Older opsets have as an attribute what newer ones have as an input.
  ListPair list(const char* attribute, size_t input) const {
    if (old_.input(input) == nullptr) {
      return {old_.attributes.integers(attribute), new_.attributes.integers(attribute)};
    }
    const auto before = passes::integers_of(old_.input(input));
    const auto after = passes::integers_of(new_.input(input));
    if (!before || !after || before->size() != after->size()) return {};
    return {*before, *after};
  }

  /// That axis of the first input, if it changes.
  std::optional<GrowingAxis> growing(int64_t axis) const {
    const ir::Dims& before = passes::shape_of(old_.input(0));
    const ir::Dims& after = passes::shape_of(new_.input(0));
    if (axis < 0) axis += std::ssize(before);
    if (before.size() != after.size() || axis < 0 || axis >= std::ssize(before) ||
        !before[axis].is_constant() || !after[axis].is_constant() ||
        same(before[axis], after[axis])) {
      return std::nullopt;
    }
    const int64_t length = before[axis].value();
    const double slope = static_cast<double>(after[axis].value() - length) /
                         static_cast<double>(change_.after - change_.before);
    const int64_t grown = std::llround(slope * static_cast<double>(change_.before));
    return GrowingAxis{length, std::clamp<int64_t>(length - grown, 0, length)};
  }

  /// As x[:, :T-1], x[:, T-3:] and a centre crop do, but not x[:, :3], x[:, 1:] or x[:, -3:].
  bool slices_near_end() const {
    const ListPair starts = list("starts", 1);
    const ListPair ends = list("ends", 2);
    const std::vector<int64_t> axes = list("axes", 3).before;
    if (axes.empty() && old_.input(3) != nullptr) return false;
    for (size_t i = 0; i < std::max(starts.before.size(), ends.before.size()); ++i) {
      const auto axis = growing(i < axes.size() ? axes[i] : static_cast<int64_t>(i));
      if (!axis) continue;
      const auto is_tied = [&](int64_t bound) {
        // The old size itself is where the input ends, if something was joined on after it.
        return axis->is_near_end(bound) ||
               (bound == change_.before && bound > 1 && bound != axis->fixed);
      };
      if (ends.is_fixed(i) && is_tied(ends.before[i])) return true;
      if (starts.is_fixed(i) && starts.before[i] < axis->length && is_tied(starts.before[i])) {
        return true;
      }
    }
    return false;
  }

  /// As x[:, T-1] and the last turn of an unrolled loop do, but not x[:, 0] or x[:, -1].
  bool picks_late(const ListPair& indices) const {
    const auto axis = growing(old_.attributes.integer("axis", 0));
    return axis && indices.before == indices.after &&
           std::ranges::any_of(indices.before, [&](int64_t index) { return axis->is_late(index); });
  }

  /// The same where the items have been made a sequence first.
  bool picks_late_part() const {
    const ir::Node* split = old_.input(0)->producer();
    if (split == nullptr || !split->is("SplitToSequence")) return false;
    const PositionCheck parts(*split, *new_.input(0)->producer(), change_);
    const bool is_by_item =
        split->input(1) == nullptr || parts.list("split", 1).after == std::vector<int64_t>{1};
    return is_by_item && parts.picks_late(list("position", 1));
  }

  /// An unrolled loop has one output for each item. Stated lengths would not fit the new size.
  bool splits_into_items() const {
    const auto axis = growing(old_.attributes.integer("axis", 0));
    return axis && old_.input(1) == nullptr && axis->length == change_.before &&
           axis->length == std::ssize(old_.outputs());
  }

  /// Adaptive pooling is exported as a few large windows that tile the axis. Pooling that only
  /// downsamples has many small ones.
  bool pools_adaptively() const {
    const std::vector<int64_t> window = old_.attributes.integers("kernel_shape");
    const ir::Dims& result = passes::shape_of(old_.output());
    for (size_t i = 0; i < window.size() && i + 2 < result.size(); ++i) {
      const auto axis = growing(static_cast<int64_t>(i + 2));
      const ir::Dim& count = result[i + 2];
      if (axis && (count * window[i]).is(axis->length) &&
          window[i] > std::max<int64_t>(count.value(), 2)) {
        return true;
      }
    }
    return false;
  }

  /// A mean that is written as x.sum(1) / T.
  bool divides_sum_by_count() const {
    const auto is_count = [](const ir::Node& div) {
      const ir::Node* sum = div.input(0)->producer();
      const ir::ConstantPtr& divisor = div.input(1)->fact.constant;
      if (sum == nullptr || !sum->is("ReduceSum") || !divisor || divisor->size() != 1) return false;
      const auto axes = passes::reduced_axes(*sum);
      if (!axes) return false;
      ir::Dim count = 1;
      for (const int64_t axis : *axes) count = count * passes::shape_of(sum->input(0))[axis];
      return count.is_constant() &&
             static_cast<double>(count.value()) == element_as<double>(divisor->tensor());
    };
    return new_.input(1)->fact.constant && is_count(old_) && !is_count(new_);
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
