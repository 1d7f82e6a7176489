#include <gmock/gmock.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "ferrule/stream.h"
#include "formats/images/files.h"
#include "support/latch.h"
#include "support/models.h"

namespace ferrule::testing {
namespace {

using namespace stream;
using ::testing::ElementsAre;
using Numbers = std::vector<int64_t>;
using Texts = std::vector<std::string>;
constexpr auto kInvalid = Error::Kind::InvalidArgument;

struct Script {
  Texts inputs{"in"};
  Texts outputs{"out"};
  int workers = 1;
  std::function<void()> init = [] {};
  std::function<bool(Ports&)> process;
  std::function<void()> shut_down = [] {};
};

std::unique_ptr<Stage> scripted(Script script) {
  struct Scripted final : Stage {
    explicit Scripted(Script given) : script(std::move(given)) {}
    Texts inputs() const override { return script.inputs; }
    Texts outputs() const override { return script.outputs; }
    int workers() const override { return script.workers; }
    void init() override { script.init(); }
    bool process(Ports& ports) override { return script.process(ports); }
    void shut_down() override { script.shut_down(); }
    Script script;
  };
  return std::make_unique<Scripted>(std::move(script));
}

std::unique_ptr<Stage> counter(
    int64_t count, bool is_live = false, std::function<void()> at_end = [] {}) {
  auto process = [count, source = std::make_shared<Source>(Source{"counter", is_live}),
                  next = int64_t{0}](Ports& ports) mutable {
    ports.send({source, next, 0, image::picture_of(Tensor(DataType::UInt8, {2, 2, 3}))});
    return ++next < count;
  };
  return scripted({.inputs = {}, .process = process, .shut_down = std::move(at_end)});
}

std::unique_ptr<Stage> idle() {
  return function_stage([](Frame&) {});
}

Numbers drain(Pipeline& pipeline) {
  Numbers numbers;
  while (const std::optional<Frame> frame = pipeline.receive()) numbers.push_back(frame->number);
  return numbers;
}

Numbers up_to(int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST(Pipeline, AFileWaitsForRoomAndLosesNothing) {
  Pipeline pipeline;
  pipeline.add("file", counter(500));
  pipeline.add("pass", idle());
  pipeline.connect("file", "pass", 2);
  pipeline.connect_to_caller("pass", 1);
  pipeline.start();
  EXPECT_FALSE(pipeline.wait(0.02));
  EXPECT_LE(pipeline.statistics().stages[0].frames, 2 + 1 + 1);
  EXPECT_EQ(drain(pipeline), up_to(500));
  EXPECT_TRUE(pipeline.is_done());
  const Statistics all = pipeline.statistics();
  EXPECT_EQ(all.frames, 500);
  EXPECT_EQ(all.stages[0].drops, 0);
  EXPECT_EQ(all.stages[1].max_queue_depth, 2);
}

TEST(Pipeline, ACameraDropsItsOldestFramesAndNotThoseOfAFile) {
  Latch camera_has_ended(1);
  Pipeline pipeline;
  pipeline.add("camera", counter(100, true, [&] { camera_has_ended.count_down(); }));
  pipeline.add("file", counter(10));
  pipeline.connect_to_caller("camera", 3);
  pipeline.connect_to_caller("file", 3);
  pipeline.start();
  camera_has_ended.wait();
  Numbers numbers[2];
  while (const auto frame = pipeline.receive())
    numbers[frame->source->is_live].push_back(frame->number);
  EXPECT_EQ(numbers[0], up_to(10));
  EXPECT_THAT(numbers[1], ElementsAre(97, 98, 99));
  EXPECT_EQ(pipeline.statistics().stages[0].drops, 97);
}

TEST(Pipeline, CountsEachFrameOnceAtTheEnds) {
  Pipeline pipeline;
  pipeline.add("one", counter(7));
  pipeline.add("other", counter(5));
  for (const char* name : {"a", "b", "c"}) pipeline.add(name, idle());
  pipeline.connect("one", "a");
  pipeline.connect("one", "b");
  pipeline.connect("other", "c");
  pipeline.start();
  pipeline.wait();
  EXPECT_EQ(pipeline.statistics().frames, 12);
}

TEST(Pipeline, BranchesSharePixelsButNotResults) {
  const auto marker = [](int mark) {
    return function_stage([mark](Frame& frame) { frame.detections.push_back({.class_id = mark}); });
  };
  int pairs = 0;
  const auto join = [&](Ports& ports) {
    const std::optional<Frame> left = ports.receive("left");
    const std::optional<Frame> right = ports.receive("right");
    if (!left || !right) return false;
    EXPECT_EQ(left->picture.planes[0], right->picture.planes[0]);
    EXPECT_THAT(left->detections, ElementsAre(::testing::Field(&Detection::class_id, 1)));
    EXPECT_THAT(right->detections, ElementsAre(::testing::Field(&Detection::class_id, 2)));
    ports.send(*left, left->number % 2 == 0 ? "even" : "odd");
    return ++pairs > 0;
  };
  Pipeline pipeline;
  pipeline.add("file", counter(7));
  pipeline.add("a", marker(1));
  pipeline.add("b", marker(2));
  pipeline.add(
      "join", scripted({.inputs = {"left", "right"}, .outputs = {"even", "odd"}, .process = join}));
  pipeline.connect("file", "a");
  pipeline.connect("file.out", "b.in");
  pipeline.connect("a", "join.left");
  pipeline.connect("b", "join.right");
  pipeline.connect_to_caller("join.odd");
  pipeline.start();
  EXPECT_THAT(drain(pipeline), ElementsAre(1, 3, 5));
  EXPECT_EQ(pairs, 7);
}

TEST(Pipeline, WorkersOverlapAndKeepTheOrder) {
  Latch all_are_at_work(3);
  std::atomic<int> calls = 0;
  const auto process = [&](Ports& ports) {
    std::vector<Frame> frames = ports.receive_batch(1 + ports.worker(), 0);
    if (calls++ < 3) all_are_at_work.arrive_and_wait();
    if (ports.worker() == 0) std::this_thread::yield();
    for (const Frame& frame : frames) ports.send(frame);
    return !frames.empty();
  };
  Pipeline pipeline;
  pipeline.add("file", counter(2000));
  pipeline.add("many", scripted({.workers = 3, .process = process}));
  pipeline.connect("file", "many");
  pipeline.connect_to_caller("many");
  pipeline.start();
  EXPECT_EQ(drain(pipeline), up_to(2000));
}

TEST(Pipeline, ASlowWorkerDoesNotHoldUpTheOther) {
  Latch others_are_done(3);
  const auto process = [&](Ports& ports) {
    const std::optional<Frame> frame = ports.receive();
    if (!frame) return false;
    if (frame->number == 0) others_are_done.wait();
    ports.send(*frame);
    if (frame->number >= 1 && frame->number <= 3) others_are_done.count_down();
    return true;
  };
  Pipeline pipeline;
  pipeline.add("file", counter(20));
  pipeline.add("two", scripted({.workers = 2, .process = process}));
  pipeline.connect("file", "two");
  pipeline.connect_to_caller("two");
  pipeline.start();
  EXPECT_EQ(drain(pipeline), up_to(20));
}

TEST(Pipeline, ABatchEndsWhenFullOrLateOrLast) {
  Numbers sizes;
  const auto source = std::make_shared<Source>();
  Latch has_lone_frame(1);
  const auto send = [&](Ports& ports) {
    ports.send({source});
    has_lone_frame.wait();
    for (int i = 0; i < 6; ++i) ports.send({source});
    return false;
  };
  const auto take = [&](Ports& ports) {
    sizes.push_back(std::ssize(ports.receive_batch(4, sizes.empty() ? 0.01 : 1e9)));
    if (sizes.size() == 1) has_lone_frame.count_down();
    return sizes.back() > 0;
  };
  Pipeline pipeline;
  pipeline.add("source", scripted({.inputs = {}, .process = send}));
  pipeline.add("batcher", scripted({.process = take}));
  pipeline.connect("source", "batcher", 1);
  pipeline.start();
  EXPECT_TRUE(pipeline.wait());
  EXPECT_THAT(sizes, ElementsAre(1, 4, 2, 0));
}

TEST(Pipeline, AnErrorAnywhereEndsEveryStage) {
  for (const std::string where : {"init", "process", "shut_down"}) {
    for (const int workers : {1, 3}) {
      std::atomic<int> shut = 0;
      const auto fail_in = [&](const char* here) {
        if (where == here) throw std::runtime_error("broken");
      };
      const auto process = [&](Ports& ports) {
        std::optional<Frame> frame = ports.receive();
        if (!frame) return false;
        if (frame->number == 20) fail_in("process");
        ports.send(*frame);
        return true;
      };
      const auto sleep = [](Ports& ports) {
        ports.sleep(1e9);
        return true;
      };
      Pipeline pipeline;
      pipeline.add("file", counter(where == "shut_down" ? 50 : INT64_MAX, false, [&] { ++shut; }));
      pipeline.add("asleep",
                   scripted({.inputs = {}, .process = sleep, .shut_down = [&] { ++shut; }}));
      pipeline.add("weak", scripted({.workers = workers,
                                     .init = [&] { fail_in("init"); },
                                     .process = process,
                                     .shut_down = [&] { fail_in("shut_down"); }}));
      pipeline.add("after", idle());
      pipeline.connect("file", "weak");
      pipeline.connect("weak", "after");
      if (where != "init") pipeline.start();
      EXPECT_THAT([&] { where == "init" ? pipeline.start() : (void)pipeline.wait(); },
                  fails_with(kInvalid, "stage \"weak\": broken"));
      EXPECT_EQ(shut, 2);
    }
  }
}

TEST(Pipeline, StoppingLetsTheFramesOnTheirWayThrough) {
  Pipeline pipeline;
  pipeline.add("file", counter(INT64_MAX));
  pipeline.add("pass", idle());
  pipeline.connect("file", "pass");
  pipeline.connect_to_caller("pass");
  pipeline.start();
  ASSERT_TRUE(pipeline.receive());
  pipeline.stop();
  const int64_t rest = std::ssize(drain(pipeline));
  EXPECT_EQ(rest + 1, pipeline.statistics().stages[0].frames);
}

TEST(Pipeline, EndsWhenNobodyListens) {
  Pipeline pipeline;
  pipeline.add("file", counter(INT64_MAX));
  pipeline.add("pass", idle());
  pipeline.add("one", scripted({.process = [](Ports& ports) { return !ports.receive(); }}));
  pipeline.connect("file", "pass");
  pipeline.connect("pass", "one");
  pipeline.start();
  EXPECT_TRUE(pipeline.wait());

  bool has_shut = false;
  {
    Pipeline dropped;
    dropped.add("file", counter(INT64_MAX, false, [&] { has_shut = true; }));
    dropped.connect_to_caller("file");
    dropped.start();
  }
  EXPECT_TRUE(has_shut);
}

TEST(Pipeline, NamesMistakesInItsWiring) {
  Pipeline pipeline;
  pipeline.add("file", counter(1));
  pipeline.add("first", idle());
  pipeline.add("second", idle());
  pipeline.connect("first", "second");
  EXPECT_THAT([&] { pipeline.add("file", idle()); }, fails_with(kInvalid, "two stages"));
  EXPECT_THAT([&] { pipeline.connect("fiel", "first"); }, fails_with(kInvalid, "mean \"file\""));
  EXPECT_THAT([&] { pipeline.connect("file", "first.left"); },
              fails_with(kInvalid, "port \"left\""));
  EXPECT_THAT([&] { pipeline.connect("first", "file"); }, fails_with(kInvalid, "has no input"));
  EXPECT_THAT([&] { pipeline.connect("second", "first"); }, fails_with(kInvalid, "circle"));
  EXPECT_THAT([&] { pipeline.connect("first", "second"); }, fails_with(kInvalid, "twice"));
  pipeline.add("third", idle());
  pipeline.connect("file", "first");
  EXPECT_THAT([&] { pipeline.start(); }, fails_with(kInvalid, "nothing leads to \"third.in\""));
}

}  // namespace
}  // namespace ferrule::testing
