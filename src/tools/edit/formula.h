// Patterns and their replacements as text, such as "Mul(x, Sigmoid(x))".
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::tools {

/// An expression tree: a name, a number, or an operator applied to formulas. An operator's result
/// may be named too.
struct Formula {
  std::string name;
  std::optional<double> number;
  std::string op_type;
  std::vector<Formula> inputs;
  /// Whether the inputs end in "...".
  bool has_more_inputs = false;
};

/// Throws, with the position of the error, if the text is not a valid formula.
Formula parse_formula(std::string_view text);

}  // namespace ferrule::tools
