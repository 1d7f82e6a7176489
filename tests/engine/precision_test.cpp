#include <cmath>

#include "engine/calibration/relative_error.h"
#include "engine/precision/narrowing.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Precision, IsCalibratedOnSamplesInMemory) {
  const TestModel model = conv_net();
  const Engine built =
      build(model.bytes(), {.threads = 1, .precision = "int8", .calibrate = {conv_net_inputs(8)}});
  const Measurement measured = built.report().measurement.value_or(Measurement());
  EXPECT_EQ(measured.samples, 8);
  EXPECT_EQ(measured.held_out_samples, 2);
  EXPECT_GT(measured.error, 0);
  EXPECT_LT(measured.error, 0.05);
  EXPECT_THAT(to_string(built.report()), HasSubstr("against fp32"));
  EXPECT_EQ(to_string(load(built.to_bytes(), {.threads = 1}).report()), to_string(built.report()));
}

TEST(Precision, HasAnErrorForEveryKindOfOutput) {
  const auto floats = [](float a, float b) { return Value(Tensor::from<float>({2}, {a, b})); };
  using engine::relative_error;
  EXPECT_DOUBLE_EQ(relative_error(floats(3, 4), floats(3, 5)), 0.2);
  EXPECT_DOUBLE_EQ(relative_error(floats(NAN, 4), floats(NAN, 5)), 0.25);
  EXPECT_EQ(relative_error(floats(-INFINITY, 0), floats(-INFINITY, 0)), 0);
  EXPECT_EQ(relative_error(floats(3, 4), floats(NAN, 4)), HUGE_VAL);
  EXPECT_EQ(relative_error(floats(INFINITY, 4), floats(3, 4)), HUGE_VAL);
  EXPECT_EQ(relative_error(floats(0, 0), floats(0, 1)), HUGE_VAL);
  EXPECT_EQ(relative_error(floats(3, 4), Tensor::from<float>({1}, {3})), HUGE_VAL);
  EXPECT_EQ(relative_error(Tensor::from<int64_t>({2}, {1, 2}), Tensor::from<int64_t>({2}, {1, 9})),
            0.5);
  EXPECT_DOUBLE_EQ(relative_error(Value::sequence({floats(1, 1), floats(3, 4)}),
                                  Value::sequence({floats(1, 1), floats(3, 5)})),
                   0.2);
}

/// Decisions as the format's first version spells them, which every release must read.
std::string decisions_with(const std::string& layer) {
  return R"({"others_are_wide": true, "later": 1, "layers": [{"name": "fc", )" + layer + "}]}";
}

TEST(Decisions, AreReadOrRefusedWithAReason) {
  const engine::Decisions decisions = engine::decisions_from_json(decisions_with(
      R"("form": "static", "scale": 0.5, "zero_point": 3, "exponents": [0, 4], "shifts": [0.25])"));
  EXPECT_TRUE(decisions.others_are_wide);
  EXPECT_EQ(decisions.layers.at(0).grid, (engine::Grid{0.5F, 3}));
  EXPECT_THAT(decisions.layers.at(0).exponents, ElementsAre(0, 4));
  EXPECT_THAT(decisions.layers.at(0).shifts, ElementsAre(0.25));

  EXPECT_THAT([] { engine::decisions_from_json(decisions_with(R"("form": "int4")")); },
              fails_with(Error::Kind::Unsupported, "\"fc\"", "later release"));
  for (const char* layer : {R"("form": "static", "scale": 0, "zero_point": 0)",
                            R"("form": "static", "scale": 1, "zero_point": 256)",
                            R"("form": "dynamic", "exponents": [9999])", R"("form": "wide")"}) {
    EXPECT_THAT([&] { engine::decisions_from_json(decisions_with(layer)); },
                fails_with(Error::Kind::InvalidModel, ""));
  }
}

TEST(Decisions, ThatFitNoLayerAreNamedAndChangeNothing) {
  TestGraph g;
  Variable* y = g("MatMul", {g.input({2, 4}), g.weights({4, 8})});
  y->producer()->name = "fc";
  g.outputs({y});
  const engine::Decisions decisions{{{.name = "fc", .shifts = {1, 2}}, {.name = "gone"}}};
  EXPECT_THAT(engine::apply_decisions(*g.shared(), {"int8"}, decisions), ElementsAre("fc", "gone"));
  EXPECT_EQ(g.shared()->nodes().size(), 1);
}

}  // namespace
}  // namespace ferrule::testing
