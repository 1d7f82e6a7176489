// Patterns and their replacements as text, such as "Mul(x, Sigmoid(x))".
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule::tools {

/// A name, a number, or an operator on formulas, whose result may have a name too.
struct Formula {
  std::string name;
  std::optional<double> number;
  std::string op_type;
  std::vector<Formula> inputs;
  /// Whether the inputs end in "...".
  bool has_more_inputs = false;
};

/// Throws, with the place, if the text is no formula.
Formula parse_formula(std::string_view text);

}  // namespace ferrule::tools
