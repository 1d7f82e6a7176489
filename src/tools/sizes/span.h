// Following an axis through Reshapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "graph/dim.h"

namespace ferrule::tools {

/// Where a size lies among others in row-major order: the product of those before it, and that
/// product with it. Among the pixels of a picture, the width lies from H to H * W.
struct Span {
  int64_t first;
  int64_t last;

  /// That of an axis, if it and those before it are constant and not 0.
  static std::optional<Span> of(const ir::Dims& shape, size_t axis) {
    const ir::Dim last = ir::product(shape, 0, axis + 1);
    if (!last.is_constant() || last.is(0)) return std::nullopt;
    return Span{ir::product(shape, 0, axis).value(), last.value()};
  }

  bool holds(const Span& part) const { return part.first % first == 0 && last % part.last == 0; }

  /// Where a part of this lies among all the sizes: the inverse of within().
  Span locate(const Span& part) const { return {first * part.first, first * part.last}; }

  /// The part of this that lies in `axis`, counted from the start of that axis.
  Span within(const Span& axis) const {
    const int64_t start = std::max<int64_t>(first / axis.first, 1);
    return {start, std::max(start, std::min(last, axis.last) / axis.first)};
  }
};

}  // namespace ferrule::tools
