// Memory that runs out, at every point.
#include "base/memory.h"
#include "base/memory_limit.h"
#include "base/spare_memory.h"
#include "engine/access.h"
#include "engine/allocation_counter.h"
#include "engine/file/records.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

bool are_identical(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    const Tensor& first = x.second.tensor();
    const Tensor& second = y.second.tensor();
    return first.shape() == second.shape() &&
           std::memcmp(first.raw_data(), second.raw_data(), first.byte_size()) == 0;
  });
}

/// Calls `action` with about `tries` of its allocations failing in turn, and `after` after each.
void fail_each_allocation(size_t tries, FunctionRef<void()> action, FunctionRef<void()> after) {
  const size_t count = count_allocations(action);
  after();
  size_t refusals = 0;
  for (size_t failing = 0; failing < count; failing += count / tries + 1) {
    SCOPED_TRACE(failing);
    try {
      count_allocations(action, failing);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), Error::Kind::Limit) << error.what();
      ++refusals;
    } catch (const std::bad_alloc&) {
      ++refusals;
    }
    after();
  }
  EXPECT_GT(refusals, 0);
}

/// Selects the positive elements, so that its later steps are bound during the run.
TestModel dynamic_model() {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("N")});
  Variable* kept = g("Compress", {x, g("Greater", {x, g("Neg", {x})})});
  g.outputs({g("Softmax", {g("Mul", {kept, kept})})});
  return TestModel(g.shared());
}

std::vector<std::pair<TestModel, Values>> models_and_inputs() {
  return {{conv_net(), conv_net_inputs()},
          {transformer(), transformer_inputs()},
          {dynamic_model(), {{"x0", random_tensor({40}, 1)}}}};
}

TEST(FailedAllocation, LeavesTheEngineAndTheContextUsable) {
  for (const auto& pair : models_and_inputs()) {
    const Values& inputs = pair.second;
    const Engine engine = build(pair.first.bytes(), {.threads = 2});
    const Values expected = engine.run(inputs);
    ASSERT_TRUE(pair.first.gives(inputs, expected));
    engine.release_memory();
    fail_each_allocation(
        150, [&] { engine.run(inputs); },
        [&] {
          EXPECT_TRUE(are_identical(engine.run(inputs), expected));
          engine.release_memory();
        });

    Context context(engine);
    for (const auto& [name, value] : inputs) context.set_input(name, value);
    fail_each_allocation(
        150, [&] { context.run(); },
        [&] {
          context.run();
          Values results;
          for (const auto& [name, value] : expected) results[name] = context.output(name);
          EXPECT_TRUE(are_identical(results, expected));
          context.release_memory();
        });
  }
}

TEST(FailedAllocation, EndsABuildOrALoadAndKeepsNothing) {
  const TestModel model = conv_net();
  const Values inputs = conv_net_inputs();
  const Engine engine = build(model.bytes(), {.threads = 2});
  const Values expected = engine.run(inputs);
  const std::vector<std::byte> file = engine.to_bytes();
  const uint64_t held = MemoryCharge::total();
  std::optional<Engine> made;
  // One that succeeds all the same must be right.
  const auto check = [&] {
    if (made) {
      EXPECT_TRUE(model.runs_on(*made, inputs));
    }
    made.reset();
    EXPECT_EQ(MemoryCharge::total(), held);
  };
  fail_each_allocation(60, [&] { made = build(model.bytes(), {.threads = 2}); }, check);
  fail_each_allocation(60, [&] { made = load(file, {.threads = 2}); }, check);
  EXPECT_TRUE(are_identical(engine.run(inputs), expected));
}

TEST(FailedAllocation, EndsTheWritingOrReadingOfEachRecord) {
  const Shapes shapes{{"x", {1, 3}}};
  const engine::Summary summary = EngineAccess::core(build(conv_net().bytes())).summary();
  const quantization::Decisions decisions{
      .layers = {{.name = "a", .smoothing = {1, 2}}, {.name = "b", .fp32_reason = "slower"}},
      .measurement = Measurement()};
  const auto write_and_read = [&] {
    engine::options_from_json(engine::options_to_json({.shapes = shapes, .max_batch = 2}));
    engine::summary_from_json(engine::summary_to_json(summary));
    engine::decisions_from_json(engine::decisions_to_json(decisions, Precision::Int8));
  };
  fail_each_allocation(SIZE_MAX, write_and_read, [] {});
}

class MemoryLimit : public ::testing::Test {
  void TearDown() override { set_memory_limit({}); }
};

TEST_F(MemoryLimit, RefusesWhatIsBeyondItAndNothingElse) {
  const TestModel model = conv_net();
  const Engine engine = build(model.bytes());
  set_memory_limit(MemoryCharge::total() + (size_t{2} << 20));
  const Values large = conv_net_inputs(1, 300);
  EXPECT_THAT([&] { engine.run(large); },
              fails_with(Error::Kind::Limit, "the memory limit is set to", "The largest tensor"));
  EXPECT_TRUE(model.runs_on(engine, conv_net_inputs()));
  set_memory_limit({});
  EXPECT_NO_THROW(engine.run(large));
}

TEST_F(MemoryLimit, FreesSpareBlocksBeforeItRefuses) {
  constexpr uint64_t kBytes = 3'000'000;
  set_memory_limit(MemoryCharge::total() + 4'000'000);
  SpareMemory spares;
  spares.keep(std::make_unique<SpareBlock>(SpareBlock{allocate(kBytes), kBytes}));
  const Tensor fits(DataType::UInt8, {100});
  EXPECT_EQ(spares.held_bytes(), kBytes);
  EXPECT_NO_THROW(allocate(kBytes));
  EXPECT_EQ(spares.take(kBytes), nullptr);
}

TEST_F(MemoryLimit, CountsWhatIsHeldUntilItIsFreed) {
  set_memory_limit(MemoryCharge::total() + 1'500'000);
  const auto megabyte = [] { return Tensor(DataType::UInt8, {1'000'000}); };
  Tensor first = megabyte();
  EXPECT_THAT(megabyte, fails_with(Error::Kind::Limit, "out of memory"));
  first = {};
  EXPECT_NO_THROW(megabyte());
}

}  // namespace
}  // namespace ferrule::testing
