#include <cfloat>
#include <cmath>
#include <numbers>
#include <numeric>

#include "activations.h"
#include "backends/cpu/backend.h"

namespace ferrule::testing {
namespace {

TEST(Activation, CoversEveryRemainder) {
  for (const ActivationCase& activation : every_activation()) {
    SCOPED_TRACE(activation.op_type);
    TestGraph g;
    g.outputs({activation(g, g.input({Dim::symbol("n")}))});
    for (const int64_t count : {1, 3, 7, 15, 16, 17, 63, 64, 85, 30001}) {
      Tensor x = random_tensor({count}, count, -5, 5);
      x.data<float>()[0] = 2;  // Gives the error bound a scale.
      expect_kernel("activation", g, {{x}, 1e-6});
    }
    expect_same_answer(g, {{random_tensor({0}, 1)}});
  }
}

TEST(Activation, TreatsExtremesAsTheReferenceDoes) {
  for (const ActivationCase& activation : every_activation()) {
    TestGraph g;
    g.outputs({activation(g, g.input({2}))});
    for (const float x : {NAN, INFINITY, -INFINITY, 0.0F, -0.0F, 1e30F, -1e30F, 200.0F, -200.0F}) {
      SCOPED_TRACE(fmt::format("{} of {}", activation.op_type, x));
      // The second element gives the error bound a scale.
      expect_kernel("activation", g, {{Tensor::from<float>({2}, {x, 1})}, 1e-6});
    }
  }
}

/// What maths.h promises: an error of at most absolute + (relative + growth * |x|) * |exact|.
struct StatedBound {
  ActivationCase activation;
  double (*exact)(double);
  float low;
  float high;
  double absolute;
  double relative;
  double growth = 0;
};

/// Points all over [low, high], more of them in [-6, 6], and some of every small magnitude.
Tensor sample_points(float low, float high) {
  constexpr int kEach = 20000;
  std::vector<float> points;
  for (int i = 0; i <= kEach; ++i) {
    const double part = static_cast<double>(i) / kEach;
    points.push_back(static_cast<float>(low + (high - low) * part));
    points.push_back(static_cast<float>(12 * part - 6));
    points.push_back(static_cast<float>(std::exp2(-100 * part) * (i % 2 == 0 ? 1 : -1)));
  }
  return Tensor::from({std::ssize(points)}, points);
}

void expect_within(const StatedBound& bound, const Tensor& x, const Tensor& y, int64_t step = 1) {
  double worst = 0;
  double worst_at = 0;
  for (int64_t i = 0; i < x.size(); i += step) {
    const double at = x.data<float>()[i];
    const double exact = bound.exact(at);
    const double allowed =
        bound.absolute + (bound.relative + bound.growth * std::abs(at)) * std::abs(exact);
    const double error = std::abs(y.data<float>()[i] - exact);
    const double share = std::isnan(error) ? INFINITY : error == 0 ? 0 : error / allowed;
    if (share > worst) {
      worst = share;
      worst_at = at;
    }
  }
  EXPECT_LE(worst, 1) << bound.activation.op_type << " passes its bound at " << worst_at;
}

double exact_sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double exact_softplus(double x) { return std::log1p(std::exp(x)); }
double exact_gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }
double exact_gelu_tanh(double x) {
  return x * exact_sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

TEST(Activation, KeepsTheStatedErrorBounds) {
  const std::vector<StatedBound> bounds{
      {{"Exp"}, [](double x) { return std::exp(x); }, -110, 88.72F, FLT_TRUE_MIN, 3e-7},
      {{"Sigmoid"}, exact_sigmoid, -87, 100, 0, 4e-7, 1e-7},
      {{"Tanh"}, [](double x) { return std::tanh(x); }, -50, 50, 0, 5e-7},
      {{"Erf"}, [](double x) { return std::erf(x); }, -10, 10, 0, 5e-7},
      {{"Gelu"}, exact_gelu, -20, 20, 1e-7, 3e-7},
      {{"Gelu", {{"approximate", std::string("tanh")}}}, exact_gelu_tanh, -20, 20, 1e-7, 5e-7},
      {{"Elu"}, [](double x) { return x < 0 ? std::expm1(x) : x; }, -100, 10, 0, 5e-7},
      {{"Softplus"}, exact_softplus, -87, 100, 0, 6e-7},
      {{"Mish"}, [](double x) { return x * std::tanh(exact_softplus(x)); }, -87, 100, 0, 6e-7},
      {{"Sin"}, [](double x) { return std::sin(x); }, -40000, 40000, 2e-7, 0},
      {{"Cos"}, [](double x) { return std::cos(x); }, -40000, 40000, 2e-7, 0},
  };
  for (const StatedBound& bound : bounds) {
    const std::vector<Value> x{sample_points(bound.low, bound.high)};
    TestGraph g;
    g.outputs({bound.activation(g, g.input({x[0].tensor().size()}))});
    for (const std::string& set : cpu::available_instruction_sets()) {
      SCOPED_TRACE(set);
      expect_within(bound, x[0].tensor(), CompiledGraph(g, set).run(x)[0].tensor());
    }
  }
}

TEST(Activation, KeepsTheStatedBoundOfTheLogarithmOverAllMagnitudes) {
  const StatedBound bound{{"Log"}, [](double x) { return std::log(x); }, 0, 0, 0, 3e-7};
  std::vector<float> points;
  for (int i = 0; i < 27700; ++i) {
    points.push_back(static_cast<float>(std::exp2(i / 100.0 - 149)));
    points.push_back(static_cast<float>(0.5 + i / 18000.0));
  }
  const std::vector<Value> x{Tensor::from({std::ssize(points)}, points)};
  TestGraph g;
  g.outputs({g("Log", {g.input({std::ssize(points)})})});
  for (const std::string& set : cpu::available_instruction_sets()) {
    SCOPED_TRACE(set);
    expect_within(bound, x[0].tensor(), CompiledGraph(g, set).run(x)[0].tensor());
  }
}

// Beside a zero, a score below -20 leaves the sum at 1, so its weight is the bare exponential.
TEST(Softmax, KeepsTheStatedBoundOfItsExponential) {
  constexpr int64_t kRows = 20000;
  const StatedBound bound{{"Softmax"}, exact_sigmoid, -87, -20, 0, 3e-7, 1e-7};
  std::vector<Value> x{random_tensor({kRows, 2}, 1, bound.low, bound.high)};
  for (int64_t row = 0; row < kRows; ++row) x[0].tensor().data<float>()[2 * row + 1] = 0;
  TestGraph g;
  g.outputs({g("Softmax", {g.input({kRows, 2})})});
  for (const std::string& set : cpu::available_instruction_sets()) {
    SCOPED_TRACE(set);
    expect_within(bound, x[0].tensor(), CompiledGraph(g, set).run(x)[0].tensor(), 2);
  }
}

TEST(Binary, CoversEveryPatternOfBroadcasting) {
  // Each axis is whole in both operands, or 1 in one of them.
  for (const Shape& whole : {Shape{2, 3, 4, 19}, Shape{3, 11, 23, 37}}) {
    for (int pattern = 0; pattern < 81; ++pattern) {
      Shape a = whole;
      Shape b = whole;
      for (int axis = 0, rest = pattern; axis < 4; ++axis, rest /= 3) {
        if (rest % 3 != 0) (rest % 3 == 1 ? a : b)[axis] = 1;
      }
      SCOPED_TRACE(fmt::format("{} less {}", a, b));
      TestGraph g;
      g.outputs({g("Sub", {g.input(ir::to_dims(a)), g.input(ir::to_dims(b))})});
      expect_kernel("binary", g, {.tolerance = 0});
    }
  }
}

TEST(Binary, IsExactForEachOperator) {
  const std::vector<std::pair<Shape, Shape>> cases{
      {{}, {}},          {{1}, {1}},    {{67}, {}},           {{211}, {211}},
      {{5, 33}, {33}},   {{5, 3}, {3}}, {{2, 5, 17}, {5, 1}}, {{2, 5, 1}, {1, 1, 1}},
      {{20001}, {20001}}};
  for (const char* op_type : {"Add", "Sum", "Sub", "Mul", "Div", "Min", "Max", "PRelu"}) {
    for (const auto& [a, b] : cases) {
      SCOPED_TRACE(fmt::format("{} of {} and {}", op_type, a, b));
      TestGraph g;
      g.outputs({g(op_type, {g.input(ir::to_dims(a)), g.input(ir::to_dims(b))})});
      expect_kernel("binary", g, {.tolerance = 0});
      expect_kernel("binary", g, {{with_non_finite(a, 2), with_non_finite(b, 5)}, 0});
    }
  }
}

TEST(Binary, LeavesOtherCasesRight) {
  TestGraph g;
  Variable* x = g.input({2, 3, 3});
  const ir::Node* old =
      g.add({"Add", "", 6, "", {{"broadcast", 1}, {"axis", 1}}}, {x, g.input({3})});
  g.outputs({old->output(), g("Max", {x}), g("Sum", {x, x, g.input({3})}),
             g("Mul", {g.input({0, 3}), g.input({3})}),
             g("Pow", {x, g.scalar(3, DataType::Float32)})});
  expect_same_answer(g);
}

TEST(FormulaStep, CoversBroadcastsBlocksAndValuesThatAreReadAgain) {
  for (const Shape& shape :
       {Shape{1, 1, 1}, Shape{2, 3, 19}, Shape{3, 700, 5}, Shape{2, 9, 2100}}) {
    for (int set = 0; set < 8; ++set) {
      Shape other = shape;
      for (int axis = 0; axis < 3; ++axis) other[axis] = (set >> axis & 1) != 0 ? shape[axis] : 1;
      SCOPED_TRACE(fmt::format("{} with {}", shape, other));
      TestGraph g;
      Variable* x = g.input(ir::to_dims(shape));
      Variable* y = g.input(ir::to_dims(other));
      Variable* a = g("Sub", {y, x});
      Variable* b = g("Tanh", {g("Mul", {a, g.weights({shape[2]})})});
      Variable* c = g("Div", {a, g("Add", {g("Abs", {b}), g.scalar(1, DataType::Float32)})});
      g.outputs({g("Sub", {g("Mul", {g("Add", {c, y}), b}), x})});
      for (const auto& [name, kernels] :
           expect_same_answer(g, {{with_non_finite(shape, 37), random_tensor(other, 2)}})) {
        EXPECT_EQ(kernels, Names{"elementwise"}) << name;
      }
    }
  }
}

TEST(FormulaStep, TakesEachActivationAndFreeSizes) {
  for (const ActivationCase& activation : every_activation()) {
    SCOPED_TRACE(activation.op_type);
    TestGraph g;
    Variable* x = g.input({Dim::symbol("n"), 21});
    g.outputs({g("Sub", {activation(g, g("Add", {x, g.weights({21})})), x})});
    expect_kernel("elementwise", g);
    expect_same_answer(g, {{random_tensor({0, 21}, 1)}});
  }
}

TEST(FormulaStep, KeepsTheAxesThatAnExponentAdds) {
  TestGraph g;
  Variable* two = g.constant(Tensor::from({1, 1, 1}, std::vector{2.0F}));
  g.outputs({g("Tanh", {g("Pow", {g.input({Dim::symbol("n")}), two})})});
  expect_same_answer(g);
}

TEST(RareActivations, RunAsCommonOnes) {
  for (const std::string type : {"Selu", "Celu", "Softsign"}) {
    TestGraph g;
    g.outputs({g(type, {g.input({7, 19})})});
    expect_kernel(type == "Celu" ? "activation" : "elementwise", g,
                  {{with_non_finite({7, 19}, 11)}});
  }
  TestGraph g;
  Variable* x = g.input({7, 19});
  g.outputs(
      {g("Celu", {x}, {{"alpha", -2.0F}}), g("Selu", {x}, {{"alpha", 2.0F}, {"gamma", -3.0F}})});
  expect_same_answer(g);
}

TEST(Cast, WidensBytes) {
  std::vector<uint8_t> bytes(70001);
  std::iota(bytes.begin(), bytes.end(), 0);
  TestGraph g;
  g.outputs({g.cast(g.input({70001}, DataType::UInt8), DataType::Float32)});
  expect_kernel("cast", g, {{Tensor::from({70001}, bytes)}, 0});
}

}  // namespace
}  // namespace ferrule::testing
