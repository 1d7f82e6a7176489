#include <stdexcept>

#include "ferrule/operator.h"
#include "ops/interpreter.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

void scaling_kernel(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                    const NodeAttributes& attributes) {
  const auto factor = attributes.get<float>("factor", 1);
  for (int64_t i = 0; i < inputs[0].size(); ++i) {
    outputs[0].data<float>()[i] = factor * inputs[0].data<float>()[i];
  }
}

CustomOperator scaling_operator() {
  return {.domain = "test.custom",
          .name = "Scale",
          .shape_rule = [](auto inputs, const auto&) { return std::vector{inputs[0]}; },
          .kernel = scaling_kernel};
}

/// Registers `definition`, and runs it on {1, 2} as the node "culprit".
Tensor run_custom(const CustomOperator& definition, ir::Attributes attributes = {}) {
  register_operator(definition);
  TestGraph g;
  Variable* y = g.graph().add_variable("y");
  g.graph().add_node({definition.name, definition.domain, 1, "culprit", std::move(attributes)},
                     {g.input({2})}, {y});
  g.outputs({y});
  const std::vector<Value> inputs{Tensor::from<float>({2}, {1, 2})};
  return ops::interpret(g.graph(), inputs)[0].tensor();
}

TEST(CustomOperators, ReadAttributesOrTheirFallbacks) {
  EXPECT_TRUE(close(run_custom(scaling_operator()), Tensor::from<float>({2}, {1, 2})));
  EXPECT_TRUE(
      close(run_custom(scaling_operator(), {{"factor", 3.0F}}), Tensor::from<float>({2}, {3, 6})));
  EXPECT_THAT(error_of([] { run_custom(scaling_operator(), {{"factor", int64_t{3}}}); }),
              AllOf(HasSubstr("culprit"), HasSubstr("is an integer, but must be a float")));
}

TEST(CustomOperators, MayAssignAnOutputOfTheRightShapeOnly) {
  CustomOperator definition = scaling_operator();
  definition.kernel = [](auto inputs, auto outputs, const auto&) { outputs[0] = inputs[0]; };
  EXPECT_TRUE(close(run_custom(definition), Tensor::from<float>({2}, {1, 2})));
  definition.kernel = [](auto, auto outputs, const auto&) {
    outputs[0] = Tensor(DataType::Float32, {3});
  };
  EXPECT_THAT(error_of([&] { run_custom(definition); }), HasSubstr("its shape rule said"));
}

TEST(CustomOperators, ExceptionsNameTheNode) {
  CustomOperator definition = scaling_operator();
  definition.kernel = [](auto, auto, const auto&) { throw std::logic_error("out of cheese"); };
  EXPECT_THAT(error_of([&] { run_custom(definition); }),
              AllOf(HasSubstr("culprit"), HasSubstr("out of cheese")));
}

TEST(CustomOperators, NeedBothFunctionsAndANameOfTheirOwn) {
  CustomOperator definition = scaling_operator();
  definition.domain = "";
  definition.name = "Softmax";
  EXPECT_THAT(error_of([&] { register_operator(definition); }), HasSubstr("built-in"));
  definition.kernel = nullptr;
  EXPECT_THAT(error_of([&] { register_operator(definition); }), HasSubstr("needs both"));
}

}  // namespace
}  // namespace ferrule::testing
