// Reading the equation of an Einsum.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::ops {

/// A label for each axis: a letter, or for the axes of an ellipsis -1, -2, ... from its end.
using Labels = std::vector<int>;

struct EinsumLabels {
  std::vector<Labels> inputs;
  Labels output;
};

class EinsumEquation {
 public:
  /// Throws if the equation is malformed.
  explicit EinsumEquation(std::string_view equation);

  size_t input_count() const { return inputs_.size(); }

  /// The labels for inputs of these ranks, of which there are input_count(). Throws if they do not
  /// fit.
  EinsumLabels label(std::span<const size_t> ranks) const;

 private:
  // An ellipsis is one dot.
  std::vector<std::string> inputs_;
  std::string output_;
};

}  // namespace ferrule::ops
