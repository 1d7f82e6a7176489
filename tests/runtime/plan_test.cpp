// Where values live, and when steps are bound.
#include <random>

#include "backends/cpu/backend.h"
#include "base/tensors.h"
#include "ops/interpreter.h"
#include "runtime/plan.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

runtime::PlanReport plan_for(const TestGraph& g, const Shape& shape) {
  const std::vector<ir::Fact> inputs{ir::Fact::tensor(DataType::Float32, ir::to_dims(shape))};
  CompiledGraph compiled(g);
  runtime::PlanReport report = compiled.executor().plan(inputs);
  for (runtime::StepReport& step : report.steps) step.node = nullptr;  // It dies with `compiled`.
  return report;
}

TEST(Plan, HasNoStepsForViewsOrShapeArithmetic) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("n"), Dim::symbol("m")});
  Variable* swapped = g("Gather", {g("Shape", {x}), g.integers({1, 0})});
  g.outputs({g("Flatten", {g("Atan", {g("Reshape", {x, swapped})})}, {{"axis", 0}})});
  const runtime::PlanReport report = plan_for(g, {4, 5});
  EXPECT_EQ(report.steps.size(), 1);
  EXPECT_EQ(report.workspace_bytes, 0);
  EXPECT_FALSE(report.has_dynamic_steps);
  EXPECT_EQ(report.outputs[0].sizes(), (Shape{1, 20}));
  expect_same_answer(g, {{random_tensor({4, 5}, 1)}});
}

TEST(Plan, RunsSmallIndependentStepsSideBySide) {
  std::minstd_rand random(5);
  int64_t groups = 0;
  for (int trial = 0; trial < 40; ++trial) {
    TestGraph g;
    std::vector<Variable*> values{g.input({16, 16}), g.input({16, 16})};
    const auto recent = [&] {
      return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)];
    };
    for (int i = 0; i < 30; ++i) {
      Variable* x = recent();
      const uint64_t kind = random() % 4;
      values.push_back(kind == 0   ? g("Softmax", {x})
                       : kind == 1 ? g("Tanh", {g("MatMul", {x, recent()})})
                       : kind == 2 ? g.reshape(g("Transpose", {x}), {16, -1})
                                   : g("Add", {x, recent()}));
    }
    g.outputs({values.end() - 5, values.end()});
    const std::vector<Value> inputs = g.random_inputs();
    const std::vector<Value> in_turn =
        CompiledGraph(g).check(inputs, ops::interpret(*g.shared(), inputs), 1e-4);
    CompiledGraph compiled(g, {}, 5);
    const std::vector<Value> at_once = compiled.run(inputs);
    for (size_t i = 0; i < in_turn.size(); ++i)
      EXPECT_TRUE(identical(at_once[i].tensor(), in_turn[i].tensor()));

    const runtime::Program program(compiled.graph().clone(), cpu::make_backend());
    const std::vector<ir::Fact> facts(2, ir::Fact::of(inputs[0]));
    const runtime::Plan plan(program, facts, 5);
    for (const runtime::Plan::Entry& entry : plan.entries) groups += entry.side_by_side > 1 ? 1 : 0;
  }
  EXPECT_GT(groups, 100);
}

TEST(Plan, WritesOverValuesThatDie) {
  TestGraph g;
  Variable* x = g.input({16, 64});
  Variable* y = x;
  // The softmaxes keep the others from fusing, which would take scratch memory.
  for (int i = 0; i < 4; ++i) y = g("Softmax", {g("Add", {g("Softmax", {g("Tanh", {y})}), x})});
  g.outputs({y});
  EXPECT_EQ(plan_for(g, {16, 64}).workspace_bytes, 16 * 64 * sizeof(float));
  expect_same_answer(g);
}

TEST(Plan, LetsAFormulaWriteOverItsInput) {
  TestGraph g;
  Variable* x = g.input({256, 64});
  g.outputs({g("Softmax", {g("Add", {g("Tanh", {g("Softmax", {x})}), x})})});
  // One value, and a block of scratch.
  EXPECT_LT(plan_for(g, {256, 64}).workspace_bytes, 2 * sizeof(float) * 256 * 64);
  expect_kernel("elementwise", g);
}

TEST(Plan, DoesNotWriteOverWhatIsStillRead) {
  TestGraph g;
  Variable* a = g("Atan", {g.input({6, 6})});
  Variable* view = g.reshape(a, {36});
  Variable* b = g.reshape(g("Exp", {a}), {36});
  // The scale is the input, and a broadcast operand is smaller than the result.
  Variable* c = g("Sub", {b, view});
  Variable* d = g.reshape(g("LayerNormalization", {c, c}), {6, 6});
  Variable* e = g("Sub", {g("ReduceMax", {d, g.integers({0})}), d});
  g.outputs({g("Sinh", {e})});
  expect_same_answer(g);
}

TEST(Plan, KeepsEveryValueOfRandomGraphsIntact) {
  const Names unary{"Tanh", "Atan", "Softmax", "Transpose", "Neg"};
  const Names binary{"Add", "Sub", "Mul", "Max"};
  for (uint32_t seed = 1; seed <= 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    TestGraph g;
    std::vector<Variable*> values{g.input({5, 5}), g.input({5, 5})};
    const auto recent = [&] {
      return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 5)];
    };
    while (values.size() < 22) {
      const auto kind = random() % 10;
      Variable* x = recent();
      if (kind < 4) {
        x = g(unary[random() % unary.size()], {x});
      } else if (kind < 7) {
        Variable* other = recent();
        x = g("Tanh", {g(binary[random() % binary.size()], {x, other})});
      } else if (kind == 7) {
        x = g.reshape(g("Abs", {g.reshape(x, {25})}), {5, 5});
      } else if (kind == 8) {
        x = g("Add", {g("MatMul", {x, g.weights({5, 5}, -0.3F, 0.3F)}), recent()});
      } else {
        // Keeps every row, but the plan cannot know it, so what follows is dynamic.
        Variable* first = g("ReduceMax", {x, g.integers({1})}, {{"keepdims", 0}});
        x = g.reshape(g("Compress", {x, g("Equal", {first, first})}, {{"axis", 0}}), {5, 5});
      }
      values.push_back(x);
    }
    g.outputs({values.back(), recent(), values[random() % values.size()]});
    CompiledGraph compiled(g);
    compiled.check(g.random_inputs());
    compiled.check(std::vector<Value>{random_tensor({5, 5}, 8), random_tensor({5, 5}, 9)});
  }
}

/// The rows of `x` whose first element is positive.
Variable* positive_rows(TestGraph& g, Variable* x) {
  Variable* first = g("Gather", {x, g.scalar(0, DataType::Int64)}, {{"axis", 1}});
  return g("Compress", {x, g("Greater", {first, g.scalar(0, DataType::Float32)})}, {{"axis", 0}});
}

TEST(DynamicSteps, FollowTheDataWithFastKernels) {
  TestGraph g;
  Variable* y = g("MatMul", {positive_rows(g, g.input({900, 8})), g.weights({8, 20})});
  g.outputs({g("Softmax", {g.reshape(y, {-1, 10})}), g("Shape", {y})});
  const runtime::PlanReport report = plan_for(g, {900, 8});
  EXPECT_TRUE(report.has_dynamic_steps);
  EXPECT_FALSE(report.outputs[0].is_concrete());

  CompiledGraph compiled(g, {}, 3);
  for (const float low : {-1.0F, 0.5F, -9.0F, -1.0F}) {
    const std::vector<Value> inputs{random_tensor({900, 8}, 1, low, 1)};
    const std::vector<Value> checked = compiled.check(inputs);
    EXPECT_THAT(compiled.kernels(), ::testing::IsSupersetOf({"gemm", "softmax"}));
    // Unlike a profile, an ordinary run may use the last binding again.
    EXPECT_TRUE(identical(compiled.run(inputs)[0].tensor(), checked[0].tensor()));
  }
  const std::vector<Value> none{random_tensor({900, 8}, 1, -2, -1)};
  EXPECT_EQ(compiled.run(none)[0].tensor().shape(), (Shape{0, 10}));
}

TEST(DynamicSteps, AreBoundAgainWhenContentThatMatteredChanges) {
  TestGraph g;
  g.outputs({g("ReduceSum", {g.input({4, 4}), g.input({1}, DataType::Int64)}, {{"keepdims", 0}})});
  CompiledGraph compiled(g);
  std::vector<Value> inputs{random_tensor({4, 4}, 1), Tensor(DataType::Int64, {1})};
  for (const int64_t axis : {0, 1, 1, 0}) {
    inputs[1].tensor().data<int64_t>()[0] = axis;
    EXPECT_TRUE(
        close(compiled.run(inputs)[0].tensor(), ops::interpret(g.graph(), inputs)[0].tensor()));
  }
}

/// Adds a node whose subgraphs read the graph's variables by name.
std::vector<Variable*> add_control(TestGraph& g, const char* op_type,
                                   const std::vector<Variable*>& inputs, size_t output_count,
                                   const ir::Attributes& bodies) {
  std::vector<Variable*> outputs(output_count);
  for (Variable*& output : outputs) output = g.graph().add_variable("result");
  ir::Node* node =
      g.graph().add_node({op_type, "", ops::kNewestOpset, "", bodies}, inputs, outputs);
  g.graph().bind_captures();
  ops::infer_node(*node);
  return outputs;
}

TEST(Bodies, OfAnIfReadTheArenaAndMayDifferInShape) {
  TestGraph g;
  const std::string t = g("Atan", {g.input({3, 4})})->name();
  const std::string w = g.weights({4, 7})->name();
  Variable* y = add_control(g, "If", {g.input({}, DataType::Bool)}, 1,
                            {{"then_branch", named_graph({}, {"p"}, {{"MatMul", {t, w}, {"p"}}})},
                             {"else_branch", named_graph({}, {t}, {})}})[0];
  // This step may take the memory of what the If handed on.
  Variable* later = g("Sinh", {g("Exp", {g.graph().inputs[0]})});
  g.outputs({later, g("Neg", {y})});
  CompiledGraph compiled(g);
  for (const bool condition : {true, false, true}) {
    const std::vector<Value> inputs{random_tensor({3, 4}, 1), scalar_tensor(condition)};
    EXPECT_EQ(compiled.check(inputs)[1].tensor().shape()[1], condition ? 7 : 4);
  }
}

TEST(Bodies, OfALoopCarrySwapGrowAndStackValues) {
  TestGraph g;
  Variable* x = g.input({2, 4});
  const std::string w = g.weights({4, 4}, -0.3F, 0.3F)->name();
  const auto body = named_graph({"i", "go", "a", "b", "all"}, {"go", "b", "next", "more", "next"},
                                {{"MatMul", {"a", w}, {"product"}},
                                 {"Add", {"product", x->name()}, {"sum"}},
                                 {"Tanh", {"sum"}, {"next"}},
                                 {"Concat", {"all", "next"}, {"more"}, {{"axis", 0}}}});
  g.outputs(add_control(g, "Loop", {g.input({}, DataType::Int64), nullptr, x, g("Atan", {x}), x}, 4,
                        {{"body", body}}));
  for (const int64_t trips : {1, 2, 150}) {
    SCOPED_TRACE(trips);
    expect_same_answer(g, {{random_tensor({2, 4}, 1), scalar_tensor(trips)}});
  }
}

TEST(Bodies, ThatDoNotFitTheShapesFailOnlyIfTheyRun) {
  TestGraph g;
  const std::string x = g.input({3, 4})->name();
  g.outputs(add_control(g, "If", {g.input({}, DataType::Bool)}, 1,
                        {{"then_branch", named_graph({}, {"p"}, {{"MatMul", {x, x}, {"p"}}})},
                         {"else_branch", named_graph({}, {"p"}, {{"Neg", {x}, {"p"}}})}}));
  CompiledGraph compiled(g);
  std::vector<Value> inputs{random_tensor({3, 4}, 1), scalar_tensor(true)};
  EXPECT_THAT(error_of([&] { compiled.run(inputs); }), ::testing::HasSubstr("MatMul"));
  inputs[1] = scalar_tensor(false);
  compiled.check(inputs);
}

/// Leaves every node to its reference kernel, and counts how often it is asked.
class CountingBackend final : public runtime::Backend {
 public:
  std::string target() const override { return "counting"; }
  void lower(ir::Graph& /*graph*/, Team& /*team*/,
             const runtime::LowerOptions& /*options*/) const override {}
  std::unique_ptr<runtime::Step> bind(const runtime::Binding& /*binding*/) const override {
    ++binds;
    return nullptr;
  }

  mutable int binds = 0;
};

TEST(PlanCache, KeepsRecentShapesAndForgetsOldOnes) {
  TestGraph g;
  g.outputs({g("Neg", {g.input({Dim::symbol("n")})})});
  const auto backend = std::make_shared<CountingBackend>();
  const runtime::Program program(g.shared(), backend);
  ThreadPool pool(1);
  runtime::Executor executor(program, pool);
  const auto binds_for = [&](int64_t size) {
    const std::vector<Value> inputs{random_tensor({size}, 1)};
    std::vector<Value> outputs(1);
    executor.run(inputs, outputs);
    EXPECT_TRUE(identical(outputs[0].tensor(), ops::interpret(g.graph(), inputs)[0].tensor()));
    return std::exchange(backend->binds, 0);
  };
  EXPECT_EQ(binds_for(1), 1);
  for (int64_t size = 2; size < 500; ++size) {
    ASSERT_EQ(binds_for(size), 1);
    ASSERT_EQ(binds_for(1), 0);
  }
  EXPECT_EQ(binds_for(490), 0);
  EXPECT_EQ(binds_for(2), 1);
}

}  // namespace
}  // namespace ferrule::testing
