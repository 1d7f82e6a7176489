#include <atomic>
#include <thread>

#include "ops/inference.h"
#include "support/models.h"
#include "support/named_graph.h"

namespace ferrule::testing {
namespace {

/// Goes round "x0" times, and has no step in its body.
TestModel idle_loop() {
  TestGraph g;
  const std::vector<Variable*> inputs{g.input({}, DataType::Int64), nullptr, g.input({2})};
  const std::vector<Variable*> outputs{g.graph().add_variable("result")};
  const ir::Attributes body{{"body", named_graph({"i", "go", "a"}, {"go", "a"}, {})}};
  ir::Node* node = g.graph().add_node({"Loop", "", ops::kNewestOpset, "", body}, inputs, outputs);
  g.graph().bind_captures();
  ops::infer_node(*node);
  g.outputs(outputs);
  return TestModel(g.shared());
}

Values idle_loop_inputs(int64_t trips) {
  return {{"x0", Tensor::from<int64_t>({}, {trips})}, {"x1", random_tensor({2}, 1)}};
}

TEST(Cancelling, RefusesRunsOnlyWhileTheFlagIsSet) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes());
  const Values inputs = conv_net_inputs();
  std::atomic<bool> cancel = true;
  EXPECT_THAT([&] { engine.run(inputs, {[&] { return cancel.load(); }}); },
              fails_with(Error::Kind::Cancelled));
  EXPECT_TRUE(model.runs_on(engine, inputs));
  cancel = false;
  EXPECT_TRUE(model.gives(inputs, engine.run(inputs, {[&] { return cancel.load(); }})));
}

TEST(Cancelling, StopsAnEndlessLoopWithAnEmptyBody) {
  const TestModel model = idle_loop();
  Context context(build(model.bytes()));
  for (const auto& [name, value] : idle_loop_inputs(INT64_MAX)) context.set_input(name, value);
  std::atomic<bool> cancel = false;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    cancel = true;
  });
  EXPECT_THAT([&] { context.run({[&] { return cancel.load(); }}); },
              fails_with(Error::Kind::Cancelled, "cancelled"));

  const Values few = idle_loop_inputs(3);
  context.set_input("x0", few.at("x0"));
  context.run();
  EXPECT_TRUE(model.gives(few, {{model.output_name(), context.output(model.output_name())}}));
}

}  // namespace
}  // namespace ferrule::testing
