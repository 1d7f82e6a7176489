// Reading the axes, indices and lists of integers that steer data movement.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/operator.h"

namespace ferrule::ops {

/// A list of integers that was an attribute in early opsets, and is an input in later ones.
class ListArgument {
 public:
  ListArgument(const Node& node, std::string_view attribute, size_t input, int input_since);

  /// Whether the node has the list. One that it lacks reads as empty.
  bool given() const { return given_; }
  /// Throws unless given().
  void expect() const;

  /// As Inference::elements.
  std::optional<Dims> elements(Inference& rule) const;
  /// Nothing unless every element is known.
  std::optional<Ints> integers(Inference& rule) const;
  /// Valid until the kernel returns.
  std::span<const int64_t> read(Call& call) const;

 private:
  std::string_view name_;
  size_t input_;
  bool is_input_;
  bool given_;
  std::vector<int64_t> attribute_;
};

/// `axes` in [0, rank). Throws if one is out of range or comes twice.
Ints distinct_axes(std::span<const int64_t> axes, size_t rank);

/// 0, 1, ... `count` - 1.
Ints first_axes(size_t count);

/// Throws if the input is known to be of a type other than an integer. `what` names it.
void require_integer_type(const Inference& rule, size_t input, std::string_view what);

/// Throws if the input is known not to have `count` elements. `what` names it.
void require_element_count(const Inference& rule, size_t input, int64_t count,
                           std::string_view what);

/// Turns an index that may count from the end into one in [0, size), or throws.
inline int64_t normalize_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) [[unlikely]] {
    fail("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace ferrule::ops
