// Plans that serve caches of every length, and runs that leave outputs out.
#include "runtime/cache.h"

#include "backends/cpu/backend.h"
#include "ops/interpreter.h"
#include "runtime/plan_cache.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using runtime::Demand;

enum class CacheReader : uint8_t { None, OfPast, OfPresent };

/// From a token and two pasts to a result and two presents.
void cached_layer(TestGraph& g, CacheReader reader = CacheReader::None) {
  Variable* x = g("Tanh", {g.input({1, 2, 1, 4})});
  Variable* keys = g.input({1, 2, Dim::symbol("k"), 4});
  Variable* values = g.input({1, 2, Dim::symbol("v"), 4});
  std::vector outputs =
      g.multi("Attention", {x, x, g("Neg", {x}), nullptr, keys, values}, 3, {{"is_causal", 1}});
  outputs[0] = g("Sigmoid", {outputs[0]});
  if (reader != CacheReader::None) {
    outputs[0] =
        g("Add", {outputs[0], g("ReduceSum", {reader == CacheReader::OfPast ? keys : outputs[1]})});
  }
  g.outputs(outputs);
}

runtime::Program program_of(const CompiledGraph& compiled) {
  return {compiled.graph().clone(), cpu::make_backend({}, DataType::Float32)};
}

TEST(Caches, GrowInPlaceAndMoveSeldom) {
  TestGraph g;
  cached_layer(g);
  CompiledGraph compiled(g);
  const std::array demands{Demand::Value, Demand::Cache, Demand::Cache};
  std::vector<Value> kept = g.random_inputs(0);
  std::vector<Value> plain = kept;
  int moves = 0;
  for (uint32_t token = 0; token < 400; ++token) {
    kept[0] = plain[0] = random_tensor({1, 2, 1, 4}, token);
    std::vector<Value> outputs(3);
    compiled.executor().run(kept, outputs, {.demands = demands});
    moves += outputs[1].tensor().raw_data() == kept[1].tensor().raw_data() ? 0 : 1;
    kept = outputs;
    plain = compiled.run(plain);
    ASSERT_TRUE(identical(kept[0].tensor(), plain[0].tensor())) << token;
  }
  EXPECT_EQ(moves, 4);
  EXPECT_TRUE(identical(runtime::dense_copy(kept[2].tensor()), plain[2].tensor()));
}

TEST(Caches, OnePlanServesEveryLengthAndPlacesTheRest) {
  TestGraph g;
  cached_layer(g);
  const runtime::Program program = program_of(CompiledGraph(g));
  runtime::PlanCache plans(program, 1, true);
  const auto plan_at = [&](int64_t length) {
    const std::vector<Value> inputs = g.random_inputs(length);
    return &plans.find(std::array{&inputs[0], &inputs[1], &inputs[2]}, {});
  };
  const runtime::Plan* first = plan_at(0);
  EXPECT_EQ(plan_at(1), first);
  EXPECT_EQ(plan_at(500), first);
  EXPECT_EQ(first->dynamic_slots.size(), 2);
  EXPECT_EQ(first->output_shapes[0], (Shape{1, 2, 1, 4}));
}

TEST(Caches, StayDenseIfAnOrdinaryStepReadsThem) {
  for (const CacheReader reader :
       {CacheReader::None, CacheReader::OfPast, CacheReader::OfPresent}) {
    TestGraph g;
    cached_layer(g, reader);
    const runtime::Program program = program_of(CompiledGraph(g));
    EXPECT_EQ(program.uses()[1].present.has_value(), reader == CacheReader::None);
    EXPECT_EQ(program.uses()[2].present, 2);
    expect_same_answer(g);
  }
}

TEST(Demands, LeaveOutTheStepsThatNoWantedOutputNeeds) {
  TestGraph g;
  Variable* x = g("Atan", {g.input({3})});
  g.outputs({g("Gather", {x, g("ArgMax", {g("Sinh", {x})})}), g("Cosh", {x})});
  CompiledGraph compiled(g);
  const std::vector<Value> inputs = g.random_inputs();
  std::vector<Value> outputs(2);
  std::vector<runtime::StepReport> steps;
  const std::array demands{Demand::None, Demand::Value};
  compiled.executor().run(inputs, outputs, {.demands = demands, .profile = &steps});
  EXPECT_EQ(steps.size(), 2);
  EXPECT_FALSE(outputs[0].is_tensor());
  EXPECT_TRUE(close(outputs[1].tensor(), ops::interpret(g.graph(), inputs)[1].tensor()));
  compiled.check(inputs);
}

}  // namespace
}  // namespace ferrule::testing
