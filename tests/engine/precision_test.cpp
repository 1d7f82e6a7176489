#include <chrono>
#include <cmath>
#include <thread>

#include "backends/cpu/backend.h"
#include "engine/file/decisions_json.h"
#include "quantization/calibration/calibrate.h"
#include "quantization/calibration/relative_error.h"
#include "quantization/policy/policy.h"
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
  using quantization::relative_error;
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

/// The CPU, on which the layer "slow" takes far longer in fp16, and the others do in float32.
class HamperedBackend final : public runtime::Backend {
 public:
  explicit HamperedBackend(std::shared_ptr<const runtime::Backend> cpu) : cpu_(std::move(cpu)) {}

  std::string target() const override { return cpu_->target(); }
  void lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const override {
    cpu_->lower(graph, team, options);
  }
  std::unique_ptr<runtime::Step> bind(const runtime::Binding& binding) const override {
    std::unique_ptr<runtime::Step> step = cpu_->bind(binding);
    if (!step || step->kernel.starts_with("fp16") != binding.node.name.starts_with("slow"))
      return step;
    return std::make_unique<Delayed>(std::move(step));
  }

 private:
  struct Delayed final : runtime::Step {
    explicit Delayed(std::unique_ptr<Step> step) : Step(*step), inner(std::move(step)) {}
    void run(const runtime::Launch& launch) const override {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      inner->run(launch);
    }
    std::unique_ptr<Step> inner;
  };

  std::shared_ptr<const runtime::Backend> cpu_;
};

TEST(Precision, LeavesInFloat32WhatIsFasterSo) {
  TestGraph g;
  Variable* x = g.input({1, 16});
  const std::string input = x->name();
  for (const char* name : {"first", "slow", "last"}) {
    x = g("MatMul", {x, g.weights({16, 16})});
    x->producer()->name = name;
  }
  g.outputs({x});
  const BuildOptions options{
      .calibrate = {{{input, Tensor::from({1, 16}, std::vector<float>(16, 1))}}},
      .max_error = 0.1,
      .callbacks = {[](const std::string&) {}}};
  const quantization::Policy half{Precision::Fp16};
  ThreadPool pool(1);
  const quantization::Decisions decisions = quantization::calibrate(
      {*g.shared(),
       options,
       half,
       std::make_shared<HamperedBackend>(cpu::make_backend({}, DataType::Float16)),
       std::make_shared<HamperedBackend>(cpu::make_backend()),
       {},
       pool,
       options.calibrate},
      quantization::default_decisions(*g.shared(), half));
  EXPECT_EQ(decisions.layers.at(1).fp32_reason, "speed");
  EXPECT_EQ(decisions.fp32_layers().size(), 1);
}

/// Decisions as the format's first version writes them, which every release must read.
std::string decisions_with(const std::string& layer) {
  return R"({"others_are_wide": true, "later": 1, "layers": [{"name": "fc", )" + layer + "}]}";
}

TEST(Decisions, AreReadOrRefusedWithAReason) {
  const quantization::Decisions decisions = engine::decisions_from_json(decisions_with(
      R"("form": "static", "scale": 0.5, "zero_point": 3, "exponents": [0, 4], "shifts": [0.25])"));
  EXPECT_TRUE(decisions.others_are_fp32);
  EXPECT_EQ(decisions.layers.at(0).input_params, (QuantParams{0.5F, 3}));
  EXPECT_THAT(decisions.layers.at(0).smoothing, ElementsAre(0, 4));
  EXPECT_THAT(decisions.layers.at(0).bias_correction, ElementsAre(0.25));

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
  const quantization::Decisions decisions{
      {{.name = "fc", .bias_correction = {1, 2}}, {.name = "gone"}}};
  EXPECT_THAT(quantization::apply_decisions(*g.shared(), {Precision::Int8}, decisions),
              ElementsAre("fc", "gone"));
  EXPECT_EQ(g.shared()->nodes().size(), 1);
}

}  // namespace
}  // namespace ferrule::testing
