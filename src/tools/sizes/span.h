// Following an axis through Reshapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "graph/dim.h"

namespace ferrule::tools {

/// The position of a size within a shape, in a way that Reshape preserves. `first` is the product
/// of the sizes before it, and `last` is that product times the size itself. In an H x W picture
/// the width spans H to H * W.
struct Span {
  int64_t first;
  int64_t last;

  /// The span of an axis, if it and the axes before it are constant and not 0.
  static std::optional<Span> of(const ir::Dims& shape, size_t axis) {
    const ir::Dim last = ir::product(shape, 0, axis + 1);
    if (!last.is_constant() || last.is(0)) return std::nullopt;
    return Span{ir::product(shape, 0, axis).value(), last.value()};
  }

  bool holds(const Span& part) const { return part.first % first == 0 && last % part.last == 0; }

  /// Converts `part` from a position within this span to a position in the whole shape. The inverse
  /// of within().
  Span locate(const Span& part) const { return {first * part.first, first * part.last}; }

  /// The part of this span that lies in `axis`, relative to the start of that axis.
  Span within(const Span& axis) const {
    const int64_t start = std::max<int64_t>(first / axis.first, 1);
    return {start, std::max(start, std::min(last, axis.last) / axis.first)};
  }
};

}  // namespace ferrule::tools
