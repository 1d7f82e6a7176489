// Walking tensors that are broadcast to one shape.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "base/function_ref.h"
#include "base/shapes.h"
#include "graph/dim.h"

namespace ferrule::ops {

/// A run of consecutive elements of a whole shape, and where it lies in each tensor that is
/// broadcast to that shape.
struct BroadcastRow {
  static constexpr size_t kMostParts = 3;

  int64_t first = 0;
  int64_t length = 1;
  std::array<int64_t, kMostParts> starts{};
  std::array<int64_t, kMostParts> steps{};  ///< 0 or 1.

  /// The offset in tensor `part` of the row's element `i`.
  int64_t at(size_t part, int64_t i) const { return starts[part] + i * steps[part]; }
};

/// Covers `whole`, in order, with the longest rows that all `parts` allow. Throws if one of them
/// does not broadcast to it.
void for_each_broadcast_row(std::span<const int64_t> whole,
                            std::initializer_list<std::span<const int64_t>> parts,
                            FunctionRef<void(BroadcastRow)> visit);

/// The broadcast of two shapes that fit.
Shape broadcast_shape(std::span<const int64_t> a, std::span<const int64_t> b);

/// Throws, naming `what`, if `part` certainly does not broadcast to `whole`.
void require_broadcasts_to(const ir::Dims& part, const ir::Dims& whole, std::string_view what);

/// A shape viewed as `outer` x `count` x `inner` around one axis. A line runs along that axis.
struct AxisLines {
  AxisLines(const Shape& shape, int64_t axis);

  int64_t lines() const { return outer * inner; }
  /// The offset of a line's first element, if the axis had size `length`.
  int64_t start(int64_t line, int64_t length) const {
    return line / inner * length * inner + line % inner;
  }
  int64_t start(int64_t line) const { return start(line, count); }

  int64_t outer;
  int64_t count;
  int64_t inner;
};

}  // namespace ferrule::ops
