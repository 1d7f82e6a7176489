#include "base/tensors.h"
#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

/// Channels, height and width are equal, so that a wrong axis still broadcasts.
Subject cube() { return {{2, 4, 4, 4}}; }

Term pointwise(const Term& x, bool has_bias = false) {
  return x.then("Conv", {x.g.weights({4, 4, 1, 1}), has_bias ? x.g.weights({4}) : nullptr});
}

Term batch_norm(const Term& x) {
  TestGraph& g = x.g;
  return x.then("BatchNormalization",
                {g.weights({4}), g.weights({4}), g.weights({4}), g.weights({4}, 0.5F, 2)},
                {{"epsilon", 0.1F}});
}

TEST(WeightFolding, FoldsBatchNormsScalesAndShifts) {
  for (const bool has_bias : {false, true}) {
    EXPECT_EQ(cube()([&](const Term& x) { return batch_norm(pointwise(x, has_bias)); }), "Conv");
    for (const Shape& shape : {Shape{}, Shape{1}, Shape{4, 1, 1}, Shape{1, 4, 1, 1}}) {
      EXPECT_EQ(cube()([&](const Term& x) {
                  const auto c = [&] { return Term{x.g, x.g.weights(shape, 1, 2)}; };
                  return c() + c() * ((pointwise(x, has_bias) - c()) / c());
                }),
                "Conv");
    }
  }
  cube().expect_sealed([](const Term& x) { return pointwise(x) * 3.0; }, "Mul");
}

TEST(WeightFolding, LeavesWhatIsNotOneFiniteNumberForEachChannel) {
  for (const Shape& shape :
       {Shape{4}, Shape{4, 1}, Shape{2, 4, 1, 1}, Shape{4, 4, 4}, Shape{1, 1, 4, 1, 1}}) {
    EXPECT_EQ(cube()([&](const Term& x) { return pointwise(x) * x.g.weights(shape); }), "Conv Mul");
  }
  for (const std::string op_type : {"Sub", "Div"}) {
    EXPECT_EQ(cube()([&](const Term& x) { return x.g(op_type, {x.number(2), pointwise(x)}); }),
              "Conv " + op_type);
  }
  EXPECT_EQ(cube()([](const Term& x) { return pointwise(x) / 0.0; }), "Conv Div");
  EXPECT_EQ(cube()([](const Term& x) { return x.then("Conv", {x.g.input({4, 4, 1, 1})}) * 2.0; }),
            "Conv Mul");
  EXPECT_EQ(cube()([](const Term& x) {
              return x.then("Conv", {x.g.weights({4, 4, 1, 1}), x.g.input({4})}) * 2.0;
            }),
            "Conv Mul");
  EXPECT_EQ(cube()([](const Term& x) {
              return x.then("Conv", {x.g.weights({1, 4, 1, 1})}) * x.g.weights({4, 1, 1});
            }),
            "Conv Mul");
}

TEST(WeightFolding, CopiesSharedWeights) {
  EXPECT_EQ(cube()([](const Term& x) {
              const std::vector<Variable*> shared{x.g.weights({4, 4, 1, 1}), x.g.weights({4})};
              x.g.outputs({x.then("Conv", shared), x.then("Conv", shared) * 3.0, shared[0]});
              return batch_norm(x.then("Conv", shared));
            }),
            "Conv Conv Conv");
}

TEST(WeightFolding, DecomposesALoneBatchNormUnlessItTrains) {
  const auto alone = [](const Term& x) { return batch_norm(x); };
  EXPECT_EQ(cube()(alone), "Sub Mul Add");
  EXPECT_EQ((Subject{{3, 4}}(alone)), "Sub Mul Add");
  EXPECT_EQ(cube()([](const Term& x) {
              Variable* c = x.g.weights({4}, 1, 2);
              return x.g.multi("BatchNormalization", {pointwise(x), c, c, c, c}, 3,
                               {{"training_mode", 1}})[0];
            }),
            "Conv BatchNormalization");
}

Term padded_conv(const Term& x, const Integers& pads, double fill, const std::string& mode,
                 const ir::Attributes& attributes = {}) {
  return x.then("Pad", {x.g.integers(pads), x.number(fill)}, {{"mode", mode}})
      .then("Conv", {x.g.weights({3, 4, 3, 3})}, attributes);
}

TEST(WeightFolding, FoldsZeroPadding) {
  const Integers pads{0, 0, 1, 2, 0, 0, 3, 0};
  cube().expect_sealed([&](const Term& x) { return padded_conv(x, pads, 0, "constant"); }, "Pad");
  EXPECT_EQ(cube()([&](const Term& x) {
              return padded_conv(x, pads, 0, "constant", {{"pads", Integers{1, 0, 0, 2}}});
            }),
            "Conv");
  EXPECT_EQ(
      cube()([&](const Term& x) { return pointwise(x.then_at(2, "Pad", {}, {{"pads", pads}})); }),
      "Conv");
}

TEST(WeightFolding, LeavesOtherPadding) {
  const auto after = [](const Integers& pads, double fill, const std::string& mode,
                        const ir::Attributes& attributes = {}) {
    return cube()([&](const Term& x) { return padded_conv(x, pads, fill, mode, attributes); });
  };
  const Integers pads{0, 0, 1, 1, 0, 0, 1, 1};
  EXPECT_EQ(after(pads, 1, "constant"), "Pad Conv");
  EXPECT_EQ(after(pads, 0, "reflect"), "Pad Conv");
  EXPECT_EQ(after(pads, 0, "constant", {{"auto_pad", std::string("SAME_UPPER")}}), "Pad Conv");
  EXPECT_EQ(after({0, 0, -1, 1, 0, 0, 1, 1}, 0, "constant"), "Pad Conv");
  EXPECT_EQ(after({1, 0, 1, 1, 0, 0, 1, 1}, 0, "constant"), "Pad Conv");
  EXPECT_EQ(
      cube()([&](const Term& x) {
        return pointwise(x.then("Pad", {x.g.integers(pads), nullptr, x.g.integers({2, 1, 0, 3})}));
      }),
      "Pad Conv");
}

}  // namespace
}  // namespace ferrule::testing
