// The build's limits on shapes and memory.
#include "support/models.h"

namespace ferrule::testing {
namespace {

void expect_outside_limits(const Engine& engine, int64_t batch, int64_t side) {
  EXPECT_THAT([&] { engine.run(conv_net_inputs(batch, side)); },
              fails_with(Error::Kind::InvalidArgument, "\"x0\"", "was built for", "other limits"));
}

size_t workspace_for(const TestModel& model, const Shape& shape) {
  const Engine engine = build(model.bytes(), {.threads = 2, .opt_shapes = {{"x0", shape}}});
  return engine.report().workspace_bytes.value_or(0);
}

TEST(Limits, WithoutAnyEveryShapeRuns) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes());
  // More shapes than a context keeps plans for.
  for (int64_t side = 2; side < 40; ++side) {
    EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(side % 3, side))) << side;
  }
  const Report report = engine.report();
  EXPECT_EQ(report.workspace_bytes, std::nullopt);
  EXPECT_LT(report.layers_after, report.layers_before);
  EXPECT_EQ(to_string(report.outputs.at(0).type), "float32[Nx10]");
}

TEST(Limits, MinAndMaxShapesAreInclusive) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes(), {.min_shapes = {{"x0", {2, 3, 8, 8}}},
                                              .opt_shapes = {{"x0", {3, 3, 10, 10}}},
                                              .max_shapes = {{"x0", {4, 3, 12, 12}}}});
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(2, 8)));
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(4, 12)));
  expect_outside_limits(engine, 1, 8);
  expect_outside_limits(engine, 2, 7);
  expect_outside_limits(engine, 5, 12);
  expect_outside_limits(engine, 4, 13);
  EXPECT_EQ(engine.report().workspace_shapes, (Shapes{{"x0", {4, 3, 12, 12}}}));
}

TEST(Limits, OneShapeFixesTheOutputs) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes(), {.shapes = {{"x0", {2, 3, 8, 8}}}});
  EXPECT_EQ(to_string(engine.outputs().at(0).type), "float32[2x10]");
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(2, 8)));
  expect_outside_limits(engine, 1, 8);
}

TEST(Limits, OptShapesAreOnlyAHint) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes(), {.opt_shapes = {{"x0", {2, 3, 8, 8}}}});
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(1, 4)));
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(3, 20)));
  EXPECT_EQ(engine.report().workspace_shapes, (Shapes{{"x0", {2, 3, 8, 8}}}));
}

TEST(Limits, AMaxBatchLeavesOtherAxesFree) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes(), {.max_batch = 3});
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(3, 21)));
  expect_outside_limits(engine, 4, 8);
}

TEST(Limits, AnEngineIsBuiltAgainWithOthers) {
  const TestModel model = conv_net();
  const std::vector<std::byte> file =
      build(model.bytes(), {.shapes = {{"x0", {1, 3, 8, 8}}}}).to_bytes();
  expect_outside_limits(build(file), 2, 8);
  EXPECT_TRUE(model.runs_on(build(file, {.max_batch = 2}), conv_net_inputs(2, 10)));
}

TEST(Limits, ThoseThatContradictTheModelOrEachOtherAreRefused) {
  const TestModel model = conv_net();
  const Shapes small{{"x0", {1, 3, 8, 8}}};
  const Shapes large{{"x0", {2, 3, 8, 8}}};
  const std::pair<BuildOptions, const char*> cases[] = {
      {{.shapes = {{"x", {1, 3, 8, 8}}}}, "no input named \"x\""},
      {{.shapes = {{"x0", {1, 4, 8, 8}}}}, "is 1x4x8x8"},
      {{.max_shapes = {{"x0", {1, 3, -1, 8}}}}, "maximum shape of input \"x0\""},
      {{.min_shapes = large, .max_shapes = small}, "minimum shape of input \"x0\""},
      {{.opt_shapes = large, .max_shapes = small}, "(opt) shape of input \"x0\""},
      {{.max_shapes = large, .max_batch = 1}, "at most 1"},
      {{.max_batch = 0}, "at least 1"},
  };
  for (const auto& [options, cause] : cases) {
    EXPECT_THAT([&] { build(model.bytes(), options); },
                fails_with(Error::Kind::InvalidArgument, cause));
  }
}

TEST(Limits, TheWorkspaceThatARefusalNamesIsEnough) {
  const TestModel model = conv_net();
  const Shape largest{2, 3, 32, 32};
  const size_t needed = workspace_for(model, largest);
  BuildOptions options{.threads = 2, .max_shapes = {{"x0", largest}}, .workspace = needed - 1};
  EXPECT_THAT([&] { build(model.bytes(), options); },
              fails_with(Error::Kind::Limit, std::to_string(needed) + " bytes", "x0:2x3x32x32"));
  options.workspace = needed;
  EXPECT_TRUE(model.runs_on(build(model.bytes(), options), conv_net_inputs(2, 32)));
}

TEST(Limits, OptShapesBeyondTheWorkspaceAreRefusedAtBuild) {
  EXPECT_THAT(
      [] { build(conv_net().bytes(), {.opt_shapes = {{"x0", {1, 3, 64, 64}}}, .workspace = 64}); },
      fails_with(Error::Kind::Limit, "x0:1x3x64x64", "Raise the limit"));
}

TEST(Limits, ARunBeyondTheWorkspaceIsRefusedWithTheAmount) {
  const TestModel model = conv_net();
  const size_t limit = workspace_for(model, {1, 3, 16, 16});
  const Engine built = build(model.bytes(), {.threads = 2, .workspace = limit});
  const Values large = conv_net_inputs(4, 64);
  // An engine that is built for the large shape fuses other layers, so it cannot tell the amount.
  size_t amount = 0;
  try {
    built.run(large);
  } catch (const Error& error) {
    const std::string message = error.what();
    amount = std::stoull(message.substr(message.find_first_of("0123456789")));
  }
  ASSERT_GT(amount, limit);
  EXPECT_TRUE(model.runs_on(build(model.bytes(), {.threads = 2, .workspace = amount}), large));
  const Engine too_small = build(model.bytes(), {.threads = 2, .workspace = amount - 1});
  for (const Engine& engine : {built, load(built.to_bytes(), {.threads = 2}), too_small}) {
    EXPECT_THAT([&] { engine.run(large); }, fails_with(Error::Kind::Limit, std::to_string(amount)));
    EXPECT_TRUE(model.runs_on(engine, conv_net_inputs(1, 16)));
  }
}

}  // namespace
}  // namespace ferrule::testing
