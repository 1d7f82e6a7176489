#include <cmath>

#include "base/convert.h"
#include "cpu/activations.h"
#include "on_gpu.h"

namespace ferrule::testing {
namespace {

Tensor whole_numbers(const Shape& shape, DataType type, uint32_t seed) {
  return converted(converted(random_tensor(shape, seed, 0, 3), DataType::Int64), type);
}

TEST(GpuFormula, HasEveryActivation) {
  for (const ActivationCase& activation : every_activation()) {
    SCOPED_TRACE(activation.op_type);
    TestGraph g;
    g.outputs({activation(g, g.input({Dim::symbol("n")}))});
    for (const int64_t count : {257, 1028}) {
      expect_on_gpu("elementwise", g, {random_tensor({count}, count, -5, 5)});
    }
    for (const float x : {NAN, INFINITY, -INFINITY, 0.0F, 1e30F, -200.0F}) {
      SCOPED_TRACE(x);
      expect_on_gpu("elementwise", g, {Tensor::from<float>({2}, {x, 1})});
    }
  }
}

TEST(GpuFormula, BroadcastsAlongEverySetOfAxes) {
  const std::array<const char*, 7> op_types{"Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu"};
  for (int axes = 0; axes < 32; ++axes) {
    const ir::Dims whole{3, 2, 5, axes < 16 ? 8 : 7};
    ir::Dims part = whole;
    for (int axis = 0; axis < 4; ++axis) {
      if ((axes >> axis & 1) != 0) part[axis] = 1;
    }
    TestGraph g;
    g.outputs({g(op_types.at(axes % 7), {g.input(whole), g.input(part)})});
    expect_on_gpu(
        "elementwise", g,
        {with_non_finite(*ir::to_shape(whole), 37), random_tensor(*ir::to_shape(part), 2, 0.5, 1)});
  }
}

TEST(GpuFormula, KeepsTermsThatAreReadLater) {
  TestGraph g;
  Variable* x = g("Tanh", {g.input({5, 8})});
  Variable* y = g("Mul", {g("Exp", {g("Add", {x, g.weights({8})})}), x});
  g.outputs({g("Sub", {g("Abs", {y}), g("Mul", {y, g.input({5, 1})})})});
  expect_on_gpu("elementwise", g);
  EXPECT_EQ(GraphOnGpu(g).steps(g.random_inputs()).size(), 1);
}

TEST(GpuExact, ComparesAndCombinesEachType) {
  for (const DataType type :
       {DataType::Float32, DataType::Int64, DataType::Int32, DataType::UInt8}) {
    SCOPED_TRACE(to_string(type));
    TestGraph g;
    Variable* a = g.input({4, 1, 9}, type);
    Variable* b = g.input({7, 1}, type);
    std::vector<Variable*> outputs;
    for (const char* op_type : {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Add",
                                "Sub", "Mul", "Min", "Max"}) {
      outputs.push_back(g(op_type, {a, b}));
    }
    for (const char* op_type : {"And", "Or", "Xor"})
      outputs.push_back(g(op_type, {outputs[2], outputs[4]}));
    outputs.push_back(g("Where", {g("Not", {outputs[0]}), a, b}));
    g.outputs(outputs);
    expect_on_gpu("exact", g, {whole_numbers({4, 1, 9}, type, 1), whole_numbers({7, 1}, type, 2)});
  }
}

TEST(GpuExact, KeepsEveryBitOfAnInteger) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  TestGraph g;
  Variable* x = g.input({2}, DataType::Int64);
  Variable* other = g.integers({kLarge, kLarge});
  g.outputs({g("Equal", {x, other}), g("Sub", {x, other})});
  expect_on_gpu("exact", g, {Tensor::from<int64_t>({2}, {kLarge, kLarge - 1})});
}

TEST(GpuExact, CastsBetweenEveryTwoTypes) {
  const std::array types{DataType::Float32, DataType::Float16, DataType::BFloat16, DataType::Int64,
                         DataType::Int32,   DataType::UInt8,   DataType::Bool};
  for (const DataType from : types) {
    SCOPED_TRACE(to_string(from));
    TestGraph g;
    Variable* x = g.input({50}, from);
    std::vector<Variable*> outputs;
    for (const DataType to : types) outputs.push_back(g.cast(x, to));
    g.outputs(outputs);
    Tensor numbers = random_tensor({50}, 1, 0, 200);
    numbers.data<float>()[0] = 0;
    numbers.data<float>()[1] = 0.5F;
    expect_on_gpu("exact", g, {converted(numbers, from)});
  }
}

TEST(GpuExact, RoundsRaisesAndFindsNaN) {
  TestGraph g;
  Variable* x = g.input({40});
  g.outputs({g("Floor", {x}), g("Ceil", {x}), g("IsNaN", {x}), g("Pow", {x, g.integers({3})})});
  expect_on_gpu("exact", g, {with_non_finite({40}, 7)});
}

}  // namespace
}  // namespace ferrule::testing
