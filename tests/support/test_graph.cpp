#include "support/test_graph.h"

#include <cmath>
#include <random>

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/interpreter.h"
#include "ops/operator.h"

namespace ferrule::testing {

Tensor random_tensor(const Shape& shape, uint32_t seed, float low, float high) {
  Tensor tensor(DataType::Float32, shape);
  std::minstd_rand random(seed * 7919 + 1);
  std::uniform_real_distribution<float> uniform(low, high);
  auto* elements = tensor.data<float>();
  for (int64_t i = 0; i < tensor.size(); ++i) elements[i] = uniform(random);
  return tensor;
}

::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << fmt::format("got {} {}, expected {} {}", actual.type(), actual.shape(),
                          expected.type(), expected.shape());
  }
  if (identical(actual, expected)) return ::testing::AssertionSuccess();
  if (!is_floating(expected.type())) return ::testing::AssertionFailure() << "elements differ";
  const Tensor actual_doubles = converted(actual, DataType::Float64);
  const Tensor expected_doubles = converted(expected, DataType::Float64);
  const auto* a = actual_doubles.data<double>();
  const auto* e = expected_doubles.data<double>();
  double largest = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::isfinite(e[i])) largest = std::max(largest, std::abs(e[i]));
  }
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i]))) continue;
    if (!(std::abs(a[i] - e[i]) <= tolerance * largest)) {
      return ::testing::AssertionFailure()
             << fmt::format("element {} of {} is {}, expected {} (the largest is {})", i,
                            expected.shape(), a[i], e[i], largest);
    }
  }
  return ::testing::AssertionSuccess();
}

std::string error_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

std::vector<Value> run_operator(std::string_view op_type, const std::vector<Value>& inputs,
                                ir::Attributes attributes, size_t output_count, int opset) {
  ir::NodeInfo info{.op_type = std::string(op_type), .opset = ops::kNewestOpset};
  if (const size_t split = op_type.find("::"); split != std::string_view::npos) {
    info = {std::string(op_type.substr(split + 2)), std::string(op_type.substr(0, split)), 1};
  }
  if (opset != 0) info.opset = opset;
  info.attributes = std::move(attributes);

  ir::Graph graph;
  std::vector<Variable*> variables;
  std::vector<const Value*> operands;
  for (const Value& input : inputs) {
    const bool omitted = input.kind() == Value::Kind::None;
    variables.push_back(omitted ? nullptr : graph.add_variable("x"));
    operands.push_back(omitted ? nullptr : &input);
  }
  std::vector<Variable*> outputs(output_count);
  for (Variable*& output : outputs) output = graph.add_variable("y");
  return ops::evaluate(*graph.add_node(std::move(info), variables, outputs), operands);
}

Variable* TestGraph::input(ir::Dims shape, DataType type) {
  Variable* variable = graph().add_variable(fmt::format("x{}", graph().inputs.size()));
  variable->declared = variable->fact = ir::Fact::tensor(type, std::move(shape));
  graph().inputs.push_back(variable);
  return variable;
}

Variable* TestGraph::weights(const Shape& shape, float low, float high) {
  return constant(random_tensor(shape, ++seed_, low, high));
}

std::vector<Value> TestGraph::random_inputs(int64_t symbol_size) const {
  std::vector<Value> values;
  for (const Variable* input : shared()->inputs) {
    Shape shape;
    for (const Dim& size : input->fact.shape.value_or(ir::Dims())) {
      shape.push_back(size.is_constant() ? size.value() : symbol_size);
    }
    values.emplace_back(random_tensor(shape, values.size() + 1));
  }
  return values;
}

std::vector<std::string> op_types(const ir::Graph& graph) {
  std::vector<std::string> types;
  for (const ir::Node& node : graph.nodes()) types.push_back(node.op_type);
  return types;
}

}  // namespace ferrule::testing
