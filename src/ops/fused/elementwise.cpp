#include "ops/fused/elementwise.h"

#include <algorithm>
#include <array>

#include "ops/composite.h"
#include "ops/fused/activation.h"

namespace ferrule::ops {
namespace {

// Indexed by BinaryOp.
constexpr std::array<std::string_view, 7> kBinaryNames{"Add", "Sub", "Mul",  "Div",
                                                       "Min", "Max", "PRelu"};

std::optional<BinaryOp> binary_named(std::string_view name) {
  const auto* found = std::find(kBinaryNames.begin(), kBinaryNames.end(), name);
  if (found == kBinaryNames.end()) return std::nullopt;
  return static_cast<BinaryOp>(found - kBinaryNames.begin());
}

// Each term has a name in "operators", and two entries in each of "operands" and "parameters".
Formula read_formula(const Node& node) {
  const std::vector<std::string>& names = node.attributes.texts("operators");
  const std::vector<int64_t>& operands = node.attributes.integers("operands");
  const std::vector<float>& parameters = node.attributes.reals("parameters");
  require(
      !names.empty() && operands.size() == 2 * names.size() && parameters.size() == operands.size(),
      "its formula is incomplete");
  Formula formula;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto operand = [&](size_t which) {
      const int64_t number = operands[2 * i + which];
      require(number < 0 ? node.input(~number) != nullptr : number < std::ssize(formula),
              "its formula reads what does not exist");
      return number;
    };
    if (const std::optional<BinaryOp> op = binary_named(names[i])) {
      formula.push_back({operand(0), operand(1), *op});
    } else {
      formula.push_back(
          {.first = operand(0),
           .activation = {activation_named(names[i]), parameters[2 * i], parameters[2 * i + 1]}});
    }
  }
  return formula;
}

class FusedElementwise final : public Composite {
 public:
  explicit FusedElementwise(const Node& node) : formula_(read_formula(node)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    Dims shape;
    for (size_t i = 0; i < rule.input_count(); ++i) shape = broadcast(shape, rule.shape(i));
    rule.set_shape(0, std::move(shape));
  }

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    std::vector<Variable*> results;
    const auto value = [&](int64_t operand) {
      return operand < 0 ? inputs[~operand] : results[operand];
    };
    for (const Term& term : formula_) {
      results.push_back(term.second ? add(kBinaryNames.at(static_cast<size_t>(term.op)),
                                          {value(term.first), value(*term.second)})
                                    : apply_activation(add, term.activation, value(term.first)));
    }
    return {results.back()};
  }

 private:
  Formula formula_;
};

const Registration kElementwiseOperator{
    {"Elementwise", make<FusedElementwise>, kNoTraits, kFusedDomain}};

}  // namespace

std::optional<Formula> formula_of(const Node& node,
                                  FunctionRef<std::optional<float>(size_t)> scalar) {
  if (node.is("Elementwise", kFusedDomain)) return read_formula(node);
  if (const std::optional<Activation> activation = activation_of(node, scalar)) {
    return Formula{{.first = ~0, .activation = *activation}};
  }
  const std::optional<BinaryOp> op = node.is("Sum") ? BinaryOp::Add : binary_named(node.op_type);
  // Before opset 7, broadcasting had other rules.
  const bool is_old = node.opset < 7 && (node.attributes.has("broadcast") || node.is("PRelu"));
  if (!op || !node.domain.empty() || node.inputs().size() != 2 || is_old) return std::nullopt;
  return Formula{{~0, ~1, *op}};
}

std::vector<std::string> elementwise_types() {
  std::vector<std::string> types = activation_types();
  types.insert(types.end(), kBinaryNames.begin(), kBinaryNames.end());
  types.emplace_back("Sum");
  return types;
}

ir::Attributes formula_attributes(const Formula& formula) {
  std::vector<std::string> names;
  std::vector<int64_t> operands;
  std::vector<float> parameters;
  for (const Term& term : formula) {
    names.emplace_back(term.second ? kBinaryNames.at(static_cast<size_t>(term.op))
                                   : name_of(term.activation.kind));
    operands.insert(operands.end(), {term.first, term.second.value_or(0)});
    parameters.insert(parameters.end(), {term.activation.alpha, term.activation.beta});
  }
  return {{"operators", names}, {"operands", operands}, {"parameters", parameters}};
}

}  // namespace ferrule::ops
