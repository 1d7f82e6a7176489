// Every activation that has a SIMD kernel.
#pragma once

#include "support/compiled_graph.h"

namespace ferrule::testing {

struct ActivationCase {
  std::string op_type;
  ir::Attributes attributes;
  /// The node's other inputs.
  std::vector<double> scalars;

  Variable* operator()(TestGraph& g, Variable* x) const {
    std::vector<Variable*> inputs{x};
    for (const double scalar : scalars) inputs.push_back(g.scalar(scalar, DataType::Float32));
    return g(op_type, inputs, attributes);
  }
};

inline std::vector<ActivationCase> every_activation() {
  std::vector<ActivationCase> cases{{"Clip", {}, {-0.25, 0.5}},
                                    {"Clip", {}, {0.125}},
                                    {"Pow", {}, {2}},
                                    {"LeakyRelu", {{"alpha", 0.3F}}},
                                    {"HardSigmoid", {{"alpha", 0.7F}, {"beta", 0.4F}}},
                                    {"Elu", {{"alpha", 0.6F}}},
                                    {"Swish", {{"alpha", 1.702F}}},
                                    {"Gelu", {{"approximate", std::string("tanh")}}}};
  for (const char* op_type :
       {"Relu", "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid",    "Swish", "Tanh",
        "Gelu", "Erf",       "Exp",         "Sqrt",      "Reciprocal", "Neg",   "Abs",
        "Elu",  "Softplus",  "Mish",        "Log",       "Sin",        "Cos"}) {
    cases.push_back({op_type});
  }
  return cases;
}

/// A range for biases in which the activation does not magnify the rounding of a small sum.
inline std::pair<float, float> bias_range(const ActivationCase& activation) {
  const bool is_steep_at_zero = activation.op_type == "Sqrt" ||
                                activation.op_type == "Reciprocal" || activation.op_type == "Log";
  return is_steep_at_zero ? std::pair(4.0F, 5.0F) : std::pair(-1.0F, 1.0F);
}

}  // namespace ferrule::testing
