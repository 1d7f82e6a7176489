#include <numbers>

#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

constexpr double kRootTwo = std::numbers::sqrt2;
constexpr double kRootOfTwoOverPi = 0.7978845608028654;

Subject tokens() { return {{Dim::symbol("n"), 4, 4}}; }

Term erf_gate(const Term& x, double root = kRootTwo, double one = 1) {
  return (x / root).then("Erf") + one;
}

Term tanh_gelu(const Term& x, double cubic, double exponent) {
  return x * 0.5 * (((x + x.pow(exponent) * cubic) * kRootOfTwoOverPi).then("Tanh") + 1.0);
}

Term clipped_swish(const Term& x, double shift, double high) {
  return x * (x + shift).then("Clip", {x.number(0), x.number(high)}) / 6.0;
}

TEST(Recognizers, FindSwish) {
  const Subject after = tokens();
  EXPECT_EQ(after([](const Term& x) { return x.then("Sigmoid") * x; }), "Swish");
  after.expect_sealed([](const Term& x) { return x * (x * 1.702).then("Sigmoid"); }, "Sigmoid");
  EXPECT_EQ(after([](const Term& x) { return x.then("Sigmoid") * x.g.input({4}); }), "Sigmoid Mul");
  // The attribute could not hold this factor.
  EXPECT_EQ((Subject{{5}, nullptr, DataType::Float64}(
                [](const Term& x) { return x * (x * 1.702).then("Sigmoid"); })),
            "Mul Sigmoid Mul");
}

TEST(Recognizers, FindMish) {
  const Subject after = tokens();
  after.expect_sealed([](const Term& x) { return x.then("Softplus").then("Tanh") * x; }, "Tanh");
  EXPECT_EQ(after([](const Term& x) { return x * x.then("Softplus").then("Tanh"); }), "Mish");
  EXPECT_EQ(after([](const Term& x) { return x * x.then("Tanh").then("Softplus"); }),
            "Tanh Softplus Mul");
  EXPECT_EQ(after([](const Term& x) { return x.then("Softplus").then("Tanh") * x.g.input({4}); }),
            "Softplus Tanh Mul");
}

TEST(Recognizers, FindGeluHoweverItIsAssociated) {
  const Subject after = tokens();
  EXPECT_EQ(after([](const Term& x) { return x * erf_gate(x) * 0.5; }), "Gelu");
  EXPECT_EQ(after([](const Term& x) { return erf_gate(x) * (x / 2.0); }), "Gelu");
  EXPECT_EQ(after([](const Term& x) { return x * (((x * 0.7071068).then("Erf") + 1.0) * 0.5); }),
            "Gelu");
  EXPECT_EQ(after([](const Term& x) { return tanh_gelu(x, 0.044715, 3); }), "Gelu");
  EXPECT_EQ(after([](const Term& x) {
              const Term inner = x * kRootOfTwoOverPi * (x * 0.044715 * x + 1.0);
              return x * 0.5 * (inner.then("Tanh") + 1.0);
            }),
            "Gelu");
  after.expect_sealed([](const Term& x) { return x * erf_gate(x) * 0.5; }, "Erf");
  after.expect_sealed([](const Term& x) { return tanh_gelu(x, 0.044715, 3); }, "Tanh");
}

TEST(Recognizers, LeaveWhatIsNearlyGelu) {
  const Subject after = tokens();
  const auto no_gelu = Not(HasSubstr("Gelu"));
  EXPECT_THAT(after([](const Term& x) { return x * erf_gate(x, 1.4142) * 0.5; }), no_gelu);
  EXPECT_THAT(after([](const Term& x) { return x * erf_gate(x, kRootTwo, 2) * 0.5; }), no_gelu);
  EXPECT_THAT(after([](const Term& x) { return x * erf_gate(x) * 0.51; }), no_gelu);
  EXPECT_THAT(after([](const Term& x) { return x.then("Sin") * erf_gate(x) * 0.5; }), no_gelu);
  EXPECT_THAT(after([](const Term& x) { return tanh_gelu(x, 0.0447, 3); }), no_gelu);
  EXPECT_THAT(after([](const Term& x) { return tanh_gelu(x, 0.044715, 2); }), no_gelu);
  EXPECT_THAT(after([](const Term& x) {
                return x * erf_gate(x) * x.g.constant(Tensor::from<float>({1, 1, 1, 1}, {0.5F}));
              }),
              no_gelu);
}

TEST(Recognizers, FindHardSwishOnlyWithItsOwnNumbers) {
  const Subject after = tokens();
  after.expect_sealed([](const Term& x) { return clipped_swish(x, 3, 6); }, "Clip");
  EXPECT_EQ(after([](const Term& x) {
              return x * ((x + 3.0).then_at(6, "Clip", {}, {{"min", 0.0F}, {"max", 6.0F}}) / 6.0);
            }),
            "HardSwish");
  EXPECT_EQ(
      after([](const Term& x) { return x * x.then("HardSigmoid", {}, {{"alpha", 1.0F / 6}}); }),
      "HardSwish");
  EXPECT_EQ(after([](const Term& x) { return x * x.then("HardSigmoid"); }), "HardSigmoid Mul");
  EXPECT_EQ(after([](const Term& x) { return clipped_swish(x, 3, 5); }), "Add Clip Mul Div");
  EXPECT_EQ(after([](const Term& x) { return clipped_swish(x, 2, 6); }), "Add Clip Mul Div");
}

Term mean_over(const Term& x, const Integers& axes, int keeps_axes = 1) {
  return x.then("ReduceMean", {x.g.integers(axes)}, {{"keepdims", keeps_axes}});
}

Term decomposed_norm(const Term& x, const Integers& mean_axes = {-1},
                     const Integers& variance_axes = {-1}) {
  const Term centred = x - mean_over(x, mean_axes);
  return centred / (mean_over(centred.pow(2), variance_axes) + 0.01).then("Sqrt");
}

TEST(Recognizers, FindLayerNormWithItsScaleAndShift) {
  const Subject after = tokens();
  after.expect_sealed([](const Term& x) { return decomposed_norm(x); }, "ReduceMean");
  EXPECT_EQ(after([](const Term& x) {
              return decomposed_norm(x, {2}) * x.g.weights({1, 1, 4}) + x.g.weights({4});
            }),
            "LayerNormalization");
  EXPECT_EQ(after([](const Term& x) {
              return decomposed_norm(x, {2, 1}, {-2, -1}) * x.g.weights({4, 4});
            }),
            "LayerNormalization");
  EXPECT_EQ(after([](const Term& x) {
              const Term mean = x.then_at(13, "ReduceMean", {}, {{"axes", Integers{-1}}});
              const Term centred = x - mean;
              return (x - mean) * (mean_over(centred * centred, {-1}) + 0.01).pow(-0.5);
            }),
            "LayerNormalization");
}

TEST(Recognizers, FindRmsNorm) {
  const Subject after = tokens();
  const auto deviation = [](const Term& x) { return (mean_over(x * x, {-1}) + 0.01).then("Sqrt"); };
  after.expect_sealed([&](const Term& x) { return x * deviation(x).then("Reciprocal"); },
                      "ReduceMean");
  EXPECT_EQ(after([&](const Term& x) {
              return x * x.g("Div", {x.number(1), deviation(x)}) * x.g.weights({4}) +
                     x.g.weights({4});
            }),
            "RMSNormalization Add");
}

TEST(Recognizers, LeaveWhatIsNearlyANorm) {
  const Subject after = tokens();
  const auto no_norm = Not(HasSubstr("Normalization"));
  EXPECT_THAT(after([](const Term& x) { return decomposed_norm(x, {1}, {1}); }), no_norm);
  EXPECT_THAT(after([](const Term& x) { return decomposed_norm(x, {1, 2}, {2}); }),
              Not(HasSubstr("LayerNormalization")));
  EXPECT_THAT(
      after([](const Term& x) { return x / (mean_over(x.pow(4), {-1}) + 0.01).then("Sqrt"); }),
      no_norm);
  EXPECT_THAT((Subject{{4, 4}}([](const Term& x) {
                return x / (mean_over(x * x, {-1}, 0) + 0.01).then("Sqrt");
              })),
              no_norm);
  const auto plain = [](const Term& x) { return decomposed_norm(x); };
  EXPECT_THAT((Subject{{2, Dim::symbol("n")}}(plain)), no_norm);
  EXPECT_THAT((Subject{{2, 4}, nullptr, DataType::Float64, 1e-14}(plain)), no_norm);
}

TEST(Recognizers, AbsorbOnlyAScaleAndThenAShiftOfTheNormsOwnShape) {
  const Subject after = tokens();
  for (const Shape& shape : {Shape{4, 1}, Shape{4, 4}, Shape{1, 1, 1, 4}}) {
    EXPECT_EQ(after([&](const Term& x) { return decomposed_norm(x) * x.g.weights(shape); }),
              "LayerNormalization Mul");
    EXPECT_EQ(after([&](const Term& x) { return decomposed_norm(x) + x.g.weights(shape); }),
              "LayerNormalization Add");
  }
  EXPECT_EQ(after([](const Term& x) {
              return (decomposed_norm(x) + x.g.weights({4})) * x.g.weights({4});
            }),
            "LayerNormalization Mul");
  EXPECT_EQ(
      after([](const Term& x) { return decomposed_norm(x) * x.g.weights({4}) * x.g.weights({4}); }),
      "LayerNormalization Mul");
}

TEST(Recognizers, FindGroupNormOnlyWhereGroupsAreOfChannels) {
  const Subject after{{2, 6, 4, 5}};
  const auto through = [&](const Integers& groups, const Integers& result) {
    return after([&](const Term& x) {
      return x.reshaped(groups)
          .then("InstanceNormalization", {x.g.weights({groups[1]}), x.g.weights({groups[1]})},
                {{"epsilon", 0.1F}})
          .reshaped(result);
    });
  };
  EXPECT_EQ(through({0, 3, -1}, {2, 6, 4, 5}), "GroupNormalization");
  EXPECT_THAT(through({0, 4, -1}, {2, 6, 4, 5}), HasSubstr("InstanceNormalization"));
  EXPECT_THAT(through({1, 3, -1}, {2, 6, 4, 5}), HasSubstr("InstanceNormalization"));
  EXPECT_THAT(through({0, 3, -1}, {2, 6, 5, 4}), HasSubstr("InstanceNormalization"));
}

TEST(Recognizers, FindSoftmaxOnlyAlongOneKeptAxis) {
  const Subject after{{4, 4, 4}};
  const auto decomposed = [&](const Integers& largest, const Integers& total, bool is_log,
                              int keeps = 1) {
    return after([&](const Term& x) {
      const Term shifted = x - x.then("ReduceMax", {x.g.integers(largest)}, {{"keepdims", keeps}});
      const Term weight = shifted.then("Exp");
      const Term sum = weight.then("ReduceSum", {x.g.integers(total)}, {{"keepdims", keeps}});
      return is_log ? shifted - sum.then("Log") : weight / sum;
    });
  };
  for (const bool is_log : {false, true}) {
    EXPECT_EQ(decomposed({1}, {-2}, is_log), is_log ? "LogSoftmax" : "Softmax");
    EXPECT_THAT(decomposed({1}, {2}, is_log), HasSubstr("Exp"));
    EXPECT_THAT(decomposed({1, 2}, {1, 2}, is_log), HasSubstr("Exp"));
    EXPECT_THAT(decomposed({1}, {1}, is_log, 0), HasSubstr("Exp"));
  }
}

}  // namespace
}  // namespace ferrule::testing
