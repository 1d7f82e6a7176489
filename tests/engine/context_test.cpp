#include <thread>

#include "engine/allocation_counter.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

/// A buffer for each output of a run on `inputs`.
Values buffers_for(const Engine& engine, Context& context, const Values& inputs) {
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  Values buffers;
  for (const auto& [name, type] : engine.outputs()) {
    const std::optional<Shape> shape = context.output_shape(name);
    EXPECT_TRUE(shape.has_value()) << name;
    buffers[name] = Tensor(type.element_type, shape.value_or(Shape()));
  }
  return buffers;
}

void run_into(Context& context, const Values& inputs, const Values& buffers) {
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  for (const auto& [name, value] : buffers) context.set_output(name, value.tensor());
  context.run();
}

/// Takes turns between two sets of shapes, on a built engine and on a loaded one.
void expect_no_allocation(const TestModel& model, const Values& first, const Values& second) {
  for (const int threads : {1, 2}) {
    SCOPED_TRACE(threads);
    const Engine built = build(model.bytes(), {.threads = threads});
    for (const Engine& engine : {built, load(built.to_bytes(), {.threads = threads})}) {
      Context context(engine);
      const auto run_both = [&](const Values& first_buffers, const Values& second_buffers) {
        run_into(context, first, first_buffers);
        run_into(context, second, second_buffers);
      };
      // That the first runs allocate shows that the counter works.
      EXPECT_GT(count_allocations([&] {
                  run_both(buffers_for(engine, context, first),
                           buffers_for(engine, context, second));
                }),
                0);

      const Values first_buffers = buffers_for(engine, context, first);
      const Values second_buffers = buffers_for(engine, context, second);
      EXPECT_EQ(count_allocations([&] {
                  for (int i = 0; i < 5; ++i) run_both(first_buffers, second_buffers);
                }),
                0);
      EXPECT_TRUE(model.gives(first, first_buffers));
      EXPECT_TRUE(model.gives(second, second_buffers));
    }
  }
}

TEST(Context, RepeatsAConvNetWithoutAllocating) {
  expect_no_allocation(conv_net(), conv_net_inputs(1, 16), conv_net_inputs(2, 56));
}

TEST(Context, RepeatsATransformerWithoutAllocating) {
  expect_no_allocation(transformer(), transformer_inputs(1, 7), transformer_inputs(3, 60));
}

TEST(Context, AnswersOutputShapesFromItsCachedPlans) {
  const TestModel model = conv_net();
  Context context(build(model.bytes()));
  const auto allocations_to_ask = [&](int64_t batch) {
    context.set_input("x0", conv_net_inputs(batch)["x0"]);
    std::optional<Shape> shape;
    const auto count =
        count_allocations([&] { shape = context.output_shape(model.output_name()); });
    EXPECT_EQ(shape, Shape({batch, 10}));
    return count;
  };
  EXPECT_GT(allocations_to_ask(1), 20);
  context.set_input("x0", conv_net_inputs(2)["x0"]);
  context.run();
  // The one is the shape that is returned.
  EXPECT_LE(allocations_to_ask(1), 1);
  EXPECT_LE(allocations_to_ask(2), 1);
}

TEST(Context, KnowsAFixedShapeThatFollowsADataDependentOne) {
  TestGraph g;
  Variable* positions = g("NonZero", {g.input({3, 4})});
  g.outputs({g("ReduceSum", {positions, g.integers({1})}), positions});
  const TestModel model(g.shared());
  const Engine engine = build(model.bytes());
  Context context(engine);
  context.set_input("x0", random_tensor({3, 4}, 1));
  context.run();
  EXPECT_EQ(context.output_shape(engine.outputs()[0].name), Shape({2, 1}));
  EXPECT_EQ(
      count_allocations([&] { EXPECT_FALSE(context.output_shape(engine.outputs()[1].name)); }), 0);
}

TEST(Context, FollowsTheShapeOfStringsThatShareAPlan) {
  TestGraph g;
  g.outputs({g("Identity", {g.input({Dim::symbol("N")}, DataType::String)})});
  const TestModel model(g.shared());
  Context context(build(model.bytes()));
  for (const int64_t length : {3, 5}) {
    context.set_input("x0", Tensor(DataType::String, {length}));
    EXPECT_EQ(context.output_shape(model.output_name()), Shape({length}));
    context.run();
  }
}

TEST(Context, ReadsAndWritesTheCallersMemoryAtAnyAlignment) {
  const TestModel model = conv_net();
  Context context(build(model.bytes()));
  std::vector<float> pixels(1 + 3 * 8 * 8);
  std::vector<float> scores(12, 99);
  const Tensor input = Tensor::view({1, 3, 8, 8}, pixels.data() + 1);
  const Tensor output = Tensor::view({1, 10}, scores.data() + 1);
  context.set_input("x0", input);
  context.set_output(model.output_name(), output);
  for (const float shade : {0.25F, -1.0F}) {
    std::fill(pixels.begin(), pixels.end(), shade);
    context.run();
    EXPECT_TRUE(model.gives({{"x0", input}}, {{model.output_name(), output}}));
  }
  EXPECT_EQ(context.output(model.output_name()).tensor().raw_data(), output.raw_data());
  EXPECT_EQ(scores.front(), 99);
  EXPECT_EQ(scores.back(), 99);
}

TEST(Context, RefusesABadBufferAndWorksAfterwards) {
  const TestModel model = conv_net();
  const std::string& name = model.output_name();
  Values inputs = conv_net_inputs();
  Context context(build(model.bytes()));
  context.set_input("x0", inputs["x0"]);
  const auto run_with = [&](const Tensor& buffer) {
    return [&, buffer] {
      context.set_output(name, buffer);
      context.run();
    };
  };
  constexpr auto kKind = Error::Kind::InvalidArgument;
  EXPECT_THAT(run_with({DataType::Float32, {1, 9}}), fails_with(kKind, name, "1x9", "1x10"));
  EXPECT_THAT(run_with({DataType::Int32, {1, 10}}), fails_with(kKind, name, "int32", "float32"));
  EXPECT_THAT(run_with(Tensor::view({1, 10}, inputs["x0"].tensor().data<float>())),
              fails_with(kKind, name, "overlaps input \"x0\""));
  EXPECT_THAT([&] { context.output(name); }, fails_with(kKind, "until a run succeeds"));

  run_with(Tensor())();
  EXPECT_TRUE(model.gives(inputs, {{name, context.output(name)}}));
}

TEST(Context, ResultsOutliveLaterRunsAndTheEngine) {
  const TestModel model = transformer();
  Values kept;
  {
    const Engine engine = build(model.bytes());
    kept = engine.run(transformer_inputs());
    engine.run(transformer_inputs(7, 1));
    engine.release_memory();
    EXPECT_TRUE(model.runs_on(engine, transformer_inputs(2, 3)));
  }
  EXPECT_TRUE(model.gives(transformer_inputs(), kept));
}

TEST(Context, ManyThreadsShareOneEngine) {
  const TestModel model = transformer();
  const Engine engine = build(model.bytes(), {.threads = 2});
  constexpr int kCallers = 8;
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&, caller] {
      Context context(engine);
      for (int round = 0; round < 10; ++round) {
        const Values inputs = transformer_inputs(1 + caller % 3, 2 + 5 * ((caller + round) % 7));
        const Values buffers = buffers_for(engine, context, inputs);
        run_into(context, inputs, buffers);
        EXPECT_TRUE(model.gives(inputs, buffers));
        EXPECT_TRUE(model.runs_on(engine, inputs));
        if (round == caller) engine.release_memory();
      }
    });
  }
}

}  // namespace
}  // namespace ferrule::testing
