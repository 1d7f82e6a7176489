// The arithmetic for which WGSL promises too little, checked element by element.
#include <bit>
#include <cmath>
#include <random>

#include "base/convert.h"
#include "base/tensors.h"
#include "on_gpu.h"

namespace ferrule::testing {
namespace {

/// Zeros, infinities and NaN, and then numbers of both signs from 2^`low` to 2^`high`.
Tensor of_every_size(float low, float high) {
  Tensor x = random_tensor({4096}, 1, low, high);
  auto* at = x.data<float>();
  for (int64_t i = 0; i < x.size(); ++i) at[i] = std::exp2(at[i]) * (i % 2 == 0 ? 1.0F : -1.0F);
  std::ranges::copy(std::array{0.0F, -0.0F, INFINITY, -INFINITY, NAN, 1.0F, -1.0F, 2.0F}, at);
  return x;
}

Tensor on_gpu(std::string_view op_type, const std::vector<Value>& inputs,
              const ir::Attributes& attributes = {}) {
  TestGraph g;
  std::vector<Variable*> variables;
  for (const Value& input : inputs) {
    variables.push_back(g.input(ir::to_dims(input.tensor().shape()), input.tensor().type()));
  }
  g.outputs({g(op_type, variables, attributes)});
  GraphOnGpu graph(g);
  EXPECT_THAT(graph.steps(inputs), ::testing::Each(::testing::Not(::testing::StartsWith("cpu"))));
  return graph.run(inputs)[0].tensor();
}

void expect_each_near(std::string_view op_type, const std::vector<Value>& inputs, double relative) {
  const Tensor found = on_gpu(op_type, inputs);
  const Tensor wanted = run_operator(op_type, inputs)[0].tensor();
  for (int64_t i = 0; i < found.size(); ++i) {
    const double a = found.data<float>()[i];
    const double b = wanted.data<float>()[i];
    // A GPU may flush subnormal numbers to zero.
    const bool is_near = std::abs(a - b) <= relative * std::abs(b) + 0x1p-126;
    ASSERT_TRUE(a == b || (std::isfinite(b) && is_near) || (std::isnan(a) && std::isnan(b)))
        << op_type << " of " << inputs[0].tensor().data<float>()[i] << " and "
        << inputs.back().tensor().data<float>()[i] << " is " << a << ", not " << b;
  }
}

TEST(WebGpuFunctions, HaveSmallRelativeErrors) {
  for (const char* op_type : {"Sin", "Cos", "Log", "Sqrt", "Reciprocal", "Tanh", "Erf", "Elu"}) {
    expect_each_near(op_type, {of_every_size(-100, 100)}, 2e-6);
    expect_each_near(op_type, {of_every_size(-3, 3)}, 2e-6);
  }
  // The rounding of a large argument alone moves these by so much.
  for (const char* op_type : {"Exp", "Sigmoid", "Softplus"}) {
    expect_each_near(op_type, {of_every_size(-20, 6.4F)}, 2e-5);
  }
}

TEST(WebGpuFunctions, RaiseAsTheCLibraryDoes) {
  const std::vector<float> numbers{0,  -0.0F, 1,  -1,  2,        -2,        0.5F, -0.5F, 3,
                                   -3, 2.5F,  65, -67, INFINITY, -INFINITY, NAN,  1.01F, -1.01F};
  const int64_t count = std::ssize(numbers);
  Tensor bases(DataType::Float32, {count * count});
  Tensor exponents(DataType::Float32, {count * count});
  for (int64_t i = 0; i < count * count; ++i) {
    bases.data<float>()[i] = numbers[i / count];
    exponents.data<float>()[i] = numbers[i % count];
  }
  expect_each_near("Pow", {bases, exponents}, 2e-5);
}

TEST(WebGpuFunctions, DivideAndTakeRootsExactlyWhereTheResultIsWhole) {
  const auto whole = [](uint32_t seed) {
    return run_operator("Floor", {random_tensor({4096}, seed, 1, 4000)})[0].tensor();
  };
  const Tensor a = whole(1);
  const Tensor b = whole(2);
  EXPECT_TRUE(identical(on_gpu("Div", {run_operator("Mul", {a, b})[0], b}), a));
  EXPECT_TRUE(identical(on_gpu("Sqrt", {run_operator("Mul", {a, a})[0]}), a));
}

TEST(WebGpuFunctions, RoundCastsAsTheCpuDoes) {
  const auto expect_same = [](const Tensor& x, DataType to) {
    const ir::Attributes attributes{{"to", static_cast<int64_t>(to)}};
    const Tensor wanted = run_operator("Cast", {x}, attributes)[0].tensor();
    const Tensor found = on_gpu("Cast", {x}, attributes);
    for (int64_t i = 0; i < x.size(); ++i) {
      const auto a = element_as<double>(found, i);
      const auto b = element_as<double>(wanted, i);
      ASSERT_TRUE(a == b || (std::isnan(a) && std::isnan(b)))
          << element_as<double>(x, i) << " as " << to_string(to) << " is " << a << ", not " << b;
    }
  };
  Tensor floats = of_every_size(-27, 17);
  // Half of them lie midway between two 16-bit numbers, or on one.
  for (float& x : std::span(floats.data<float>(), floats.size()).last(2048)) {
    x = std::bit_cast<float>(std::bit_cast<uint32_t>(x) & ~0xfffU);
  }
  for (const DataType type : {DataType::Float16, DataType::BFloat16}) {
    expect_same(floats, type);
    expect_same(converted(floats, type), DataType::Float32);
  }

  std::mt19937_64 random(1);
  Tensor integers(DataType::Int64, {4096});
  for (int64_t& x : std::span(integers.data<int64_t>(), integers.size())) {
    x = static_cast<int64_t>(random()) >> (1 + random() % 63);
  }
  expect_same(integers, DataType::Float32);
  expect_same(converted(integers, DataType::Float32), DataType::Int64);
  const Tensor squares = run_operator("Mul", {integers, integers})[0].tensor();
  EXPECT_TRUE(identical(on_gpu("Mul", {integers, integers}), squares));
}

}  // namespace
}  // namespace ferrule::testing
