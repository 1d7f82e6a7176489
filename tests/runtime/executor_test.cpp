// What an executor promises its caller about outputs, memory and errors.
#include <cstring>

#include "base/tensors.h"
#include "ops/interpreter.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::vector<Value> floats_of(const Shape& shape, uint32_t seed = 1) {
  return {random_tensor(shape, seed)};
}

/// A free number of floats, which take as many again in the arena.
void add_two_steps(TestGraph& g) {
  g.outputs({g("Sinh", {g("Atan", {g.input({Dim::symbol("n")})})})});
}

/// The same, where the floats in between are dynamic.
void add_dynamic_steps(TestGraph& g) {
  Variable* expanded = g("Expand", {g.input({1}), g.input({1}, DataType::Int64)});
  g.outputs({g("ReduceMax", {g("Neg", {expanded})})});
}

std::vector<Value> dynamic_inputs(int64_t count) {
  return {random_tensor({1}, 1), Tensor::from<int64_t>({1}, {count})};
}

TEST(Executor, GivesOutputsThatShareMemoryWithNothing) {
  TestGraph g;
  Variable* x = g.input({100, 100});
  Variable* y = g("Atan", {x});
  Variable* dynamic = g("NonZero", {x});
  g.outputs({x, g.reshape(x, {-1}), y, y, g.reshape(y, {-1}), g.weights({3}), g("Shape", {x}),
             dynamic, dynamic, g.reshape(dynamic, {-1})});
  CompiledGraph compiled(g);
  const std::vector<Value> inputs = floats_of({100, 100});
  const std::vector<Value> expected =
      deep_copy(Value::sequence(ops::interpret(g.graph(), inputs))).items();
  for (int round = 0; round < 2; ++round) {
    std::vector<Value> outputs = compiled.run(inputs);
    compiled.run(floats_of({100, 100}, 2));
    // Spoiling each in turn must harm neither the rest nor the next round.
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& output = outputs[i].tensor();
      EXPECT_TRUE(identical(output, expected[i].tensor())) << "round " << round << ", output " << i;
      std::memset(output.raw_data(), 0x55, output.byte_size());
    }
  }
  compiled.check(inputs, expected);
}

TEST(Executor, CopiesTheItemsOfASequenceAndPassesStrings) {
  TestGraph g;
  Variable* x = g.input({4});
  g.outputs({g("SequenceConstruct", {x, g("Neg", {x})}),
             g.reshape(g.input({2}, DataType::String), {2, 1})});
  CompiledGraph compiled(g);
  const Tensor words = Tensor::from<std::string>({2}, {"a", "b"});
  const std::vector<Value> inputs{random_tensor({4}, 1), words};
  const std::vector<Value> outputs = compiled.run(inputs);
  compiled.run(std::vector<Value>{random_tensor({4}, 2), words});
  const std::vector<Value>& items = outputs[0].items();
  EXPECT_NE(items[0].tensor().raw_data(), inputs[0].tensor().raw_data());
  EXPECT_TRUE(identical(items[0].tensor(), inputs[0].tensor()));
  EXPECT_TRUE(identical(items[1].tensor(), run_operator("Neg", {inputs[0]})[0].tensor()));
  EXPECT_NE(outputs[1].tensor().raw_data(), words.raw_data());
  EXPECT_TRUE(identical(outputs[1].tensor(), words.reshaped({2, 1})));
}

TEST(Executor, WritesIntoTheCallersBufferAndNamesOneThatDoesNotFit) {
  TestGraph g;
  add_two_steps(g);
  g.graph().rename(g.graph().outputs()[0], "scores");
  CompiledGraph compiled(g);
  const std::vector<Value> inputs = floats_of({5});
  for (const Tensor& wrong : {Tensor(DataType::Float32, {4}), Tensor(DataType::Int32, {5})}) {
    std::vector<Value> outputs{wrong};
    EXPECT_THAT(error_of([&] { compiled.executor().run(inputs, outputs); }),
                HasSubstr("\"scores\""));
  }
  const Tensor buffer(DataType::Float32, {5});
  std::vector<Value> outputs{buffer};
  compiled.executor().run(inputs, outputs);
  EXPECT_TRUE(identical(buffer, ops::interpret(g.graph(), inputs)[0].tensor()));
  EXPECT_THAT(error_of([&] { compiled.executor().run(inputs, {}); }), HasSubstr("1 outputs"));
  EXPECT_THAT(error_of([&] { compiled.run({}); }), HasSubstr("1 inputs"));
}

TEST(Executor, PointsOldPlansAtAnArenaThatHasGrown) {
  TestGraph g;
  add_two_steps(g);
  CompiledGraph compiled(g);
  for (const int64_t size : {16, 0, 1024, 16, 1 << 20, 1024, 16}) compiled.check(floats_of({size}));
  EXPECT_EQ(compiled.executor().held_bytes(), sizeof(float) << 20);
}

TEST(Executor, KeepsToItsWorkspaceLimit) {
  TestGraph g;
  add_two_steps(g);
  CompiledGraph compiled(g, {}, 1, 4096);
  compiled.check(floats_of({1024}));
  try {
    compiled.run(floats_of({2048}));
    ADD_FAILURE() << "no error was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Limit);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("8192"), HasSubstr("4096")));
  }
  const std::vector<ir::Fact> large{ir::Fact::tensor(DataType::Float32, ir::Dims{2048})};
  EXPECT_EQ(compiled.executor().plan(large).workspace_bytes, 8192);
  compiled.check(floats_of({1024}));
}

TEST(Executor, CountsDynamicTensorsAgainstTheLimitBeforeAllocating) {
  TestGraph g;
  add_dynamic_steps(g);
  CompiledGraph compiled(g, {}, 1, 100'000);
  for (int round = 0; round < 3; ++round) {
    compiled.check(dynamic_inputs(12'000));
    for (const int64_t count : {int64_t{13'000}, int64_t{1} << 40}) {
      EXPECT_THAT(error_of([&] { compiled.run(dynamic_inputs(count)); }), HasSubstr("100000"));
    }
  }
}

TEST(Executor, HoldsLittleMoreThanTheLastRunsNeeded) {
  TestGraph g;
  add_dynamic_steps(g);
  CompiledGraph compiled(g);
  for (int64_t count = 10'000; count < 200'000; count += count / 5)
    compiled.run(dynamic_inputs(count));
  EXPECT_LE(compiled.executor().held_bytes(), 2 * sizeof(float) * 200'000);
  compiled.run(dynamic_inputs(1));
  EXPECT_LT(compiled.executor().held_bytes(), 1000);
}

TEST(Executor, ReleasesItsMemoryAndRunsAgain) {
  for (const bool is_dynamic : {false, true}) {
    TestGraph g;
    (is_dynamic ? add_dynamic_steps : add_two_steps)(g);
    const std::vector<Value> inputs = is_dynamic ? dynamic_inputs(50'000) : floats_of({50'000});
    CompiledGraph compiled(g);
    EXPECT_EQ(compiled.executor().held_bytes(), 0);
    const std::vector<Value> before = compiled.run(inputs);
    EXPECT_GE(compiled.executor().held_bytes(), 200'000);
    compiled.executor().release_memory();
    EXPECT_EQ(compiled.executor().held_bytes(), 0);
    compiled.check(inputs, before, 0);
  }
}

TEST(Executor, StaysUsableAfterAnErrorAtBindOrInAStep) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("n")});
  Variable* indices = g.input({1}, DataType::Int64);
  g.outputs({g("Gather", {g("Add", {x, g.weights({4})}), indices})});
  CompiledGraph compiled(g, {}, 3);
  const auto inputs = [](int64_t size, int64_t index) {
    return std::vector<Value>{random_tensor({size}, 1), Tensor::from<int64_t>({1}, {index})};
  };
  for (int round = 0; round < 2; ++round) {
    std::vector<Value> outputs(1);
    EXPECT_THAT(error_of([&] { compiled.executor().profile(inputs(3, 0), outputs); }),
                HasSubstr("Add"));
    EXPECT_THAT(error_of([&] { compiled.executor().run(inputs(4, 9), outputs); }),
                HasSubstr("Gather"));
    EXPECT_EQ(outputs[0].kind(), Value::Kind::None);
    compiled.check(inputs(4, 2));
  }
}

// Left in `outputs`, an alias of the input would be taken for a buffer in the next run.
TEST(Executor, LeavesNoOutputBehindWhenCopyingOneFails) {
  TestGraph g;
  g.outputs({g.input({Dim::symbol("n")})});
  CompiledGraph compiled(g);
  const auto element = std::make_shared<float>();
  const std::vector<Value> inputs{
      Tensor::view(DataType::Float32, {int64_t{1} << 46}, element.get(), element)};
  std::vector<Value> outputs(1);
  EXPECT_THAT(error_of([&] { compiled.executor().run(inputs, outputs); }), HasSubstr("memory"));
  EXPECT_EQ(outputs[0].kind(), Value::Kind::None);
}

TEST(Executor, ProfilesEachStepWithItsShapesAndWork) {
  TestGraph g;
  g.outputs({g("Atan", {g("MatMul", {g.input({3, 4}), g.weights({4, 5})})})});
  CompiledGraph compiled(g);
  std::vector<Value> outputs(1);
  const auto steps = compiled.executor().profile(g.random_inputs(), outputs);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].kernel, "gemm");
  EXPECT_EQ(steps[0].flops, 2 * 3 * 4 * 5);
  EXPECT_EQ(steps[0].outputs[0].sizes(), (Shape{3, 5}));
  EXPECT_EQ(steps[1].node->op_type, "Atan");
}

TEST(Executor, ReusesALargeOutputOnlyOnceTheCallerHasLetGoOfIt) {
  constexpr int64_t kCount = 1 << 20;
  TestGraph g;
  g.outputs({g("Neg", {g.input({Dim::symbol("n")})})});
  std::optional<CompiledGraph> compiled(std::in_place, g);
  const auto run = [&](int64_t count, uint32_t seed) {
    return compiled->run(floats_of({count}, seed))[0].tensor();
  };
  const auto held = [&] { return compiled->executor().held_bytes(); };
  std::vector<Tensor> kept;
  for (uint32_t seed = 0; seed < 4; ++seed) kept.push_back(run(kCount, seed));
  for (uint32_t seed = 0; seed < 4; ++seed) {
    EXPECT_EQ(kept[seed].data<float>()[7], -random_tensor({kCount}, seed).data<float>()[7]);
  }
  const size_t before = held();
  const void* first = kept[0].raw_data();
  kept[0] = {};
  kept.clear();
  EXPECT_EQ(held(), before + 4 * kCount);
  EXPECT_EQ(run(kCount, 1).raw_data(), first);
  run(8, 1);
  EXPECT_EQ(held(), before);
  run(kCount, 1);
  compiled->executor().release_memory();
  EXPECT_EQ(held(), 0);

  const Tensor last = run(kCount, 2);
  compiled.reset();
  EXPECT_EQ(last.data<float>()[7], -random_tensor({kCount}, 2).data<float>()[7]);
}

}  // namespace
}  // namespace ferrule::testing
