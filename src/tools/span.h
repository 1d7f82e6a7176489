// Following an axis through Reshapes.
#pragma once

#include <algorithm>
#include <cstdint>

namespace ferrule::tools {

/// Where a size lies among others in row-major order: the product of those before it, and that
/// product with it. Among the pixels of a picture, the width lies from H to H * W.
struct Span {
  int64_t first;
  int64_t last;

  /// The part of this that lies in `axis`, counted from the start of that axis.
  Span within(const Span& axis) const {
    const int64_t start = std::max<int64_t>(first / axis.first, 1);
    return {start, std::max(start, std::min(last, axis.last) / axis.first)};
  }
};

}  // namespace ferrule::tools
