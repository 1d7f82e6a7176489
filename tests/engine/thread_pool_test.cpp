#include <thread>

#include "support/models.h"
#include "support/system.h"

namespace ferrule::testing {
namespace {

TEST(SharedThreadPool, StartsItsThreadsOnceForAllEngines) {
  const TestModel model = conv_net();
  const Values inputs = conv_net_inputs(2, 56);
  const auto pool = make_thread_pool(3);
  std::vector<Engine> engines{build(model.bytes(), {.thread_pool = pool})};
  engines[0].run(inputs);
  const ptrdiff_t threads = threads_in_process();

  engines.push_back(build(model.bytes(), {.threads = 3, .thread_pool = pool}));
  engines.push_back(load(engines[0].to_bytes(), {.thread_pool = pool}));
  for (const Engine& engine : engines) {
    EXPECT_EQ(engine.threads(), 3);
    EXPECT_TRUE(model.runs_on(engine, inputs));
  }
  EXPECT_LE(threads_in_process(), threads);

  const Engine alone = build(model.bytes(), {.threads = 3});
  alone.run(inputs);
  EXPECT_GT(threads_in_process(), threads);
}

TEST(SharedThreadPool, ServesEnginesThatRunAtOnceAndOutlivesItsMaker) {
  const TestModel first = conv_net();
  const TestModel second = transformer();
  auto pool = make_thread_pool(2);
  const Engine convolutions = build(first.bytes(), {.thread_pool = pool});
  const Engine attention = build(second.bytes(), {.thread_pool = std::move(pool)});
  const std::jthread other([&] {
    for (int i = 0; i < 10; ++i) EXPECT_TRUE(first.runs_on(convolutions, conv_net_inputs()));
  });
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(second.runs_on(attention, transformer_inputs()));
}

TEST(SharedThreadPool, RefusesAnotherNumberOfThreads) {
  EXPECT_THAT([] { build(conv_net().bytes(), {.threads = 3, .thread_pool = make_thread_pool(2)}); },
              fails_with(Error::Kind::InvalidArgument, "threads is 3", "pool has 2"));
  EXPECT_THAT([] { make_thread_pool(-1); }, fails_with(Error::Kind::InvalidArgument, "-1"));
}

}  // namespace
}  // namespace ferrule::testing
