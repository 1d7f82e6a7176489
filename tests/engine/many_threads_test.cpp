#include <atomic>
#include <random>
#include <thread>

#include "support/models.h"
#include "support/system.h"

namespace ferrule::testing {
namespace {

/// Eight threads on one engine, with more shapes than a caller keeps plans for.
class ManyThreads : public ::testing::Test {
 protected:
  void SetUp() override {
    for (int64_t i = 0; i < 75; ++i) {
      const Values& inputs = inputs_.emplace_back(conv_net_inputs(1 + i % 5, 2 + i / 5));
      ASSERT_TRUE(model_.gives(inputs, outputs_.emplace_back(engine_.run(inputs))));
    }
  }

  /// Returns how many of the runs gave other bits than the first did.
  int count_wrong_runs(int runs) {
    std::atomic<int> started = 0;
    std::atomic<int> wrong = 0;
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&, random = std::minstd_rand(++seed_)]() mutable {
        while (started++ < runs) {
          const size_t chosen = random() % inputs_.size();
          const Tensor actual = engine_.run(inputs_[chosen]).begin()->second.tensor();
          const Tensor& expected = outputs_[chosen].begin()->second.tensor();
          if (actual.shape() != expected.shape() ||
              std::memcmp(actual.raw_data(), expected.raw_data(), actual.byte_size()) != 0) {
            ++wrong;
          }
        }
      });
    }
    threads.clear();
    return wrong;
  }

 private:
  TestModel model_ = conv_net();
  Engine engine_ = build(model_.bytes(), {.threads = 2});
  std::vector<Values> inputs_;
  std::vector<Values> outputs_;
  unsigned seed_ = 0;
};

TEST_F(ManyThreads, GetRightAnswers) { EXPECT_EQ(count_wrong_runs(1500), 0); }

// scripts/check-full runs it.
TEST_F(ManyThreads, DISABLED_MakeAMillionRunsInFlatMemory) {
  std::vector<double> megabytes;
  for (int tenth = 1; tenth <= 10; ++tenth) {
    EXPECT_EQ(count_wrong_runs(100'000), 0);
    fmt::print("after {}00,000 runs: {:.1f} MB\n", tenth,
               megabytes.emplace_back(resident_bytes() / 1e6));
  }
  // A leak of eight bytes a run would show.
  EXPECT_LT(megabytes.back() - megabytes[1], 6);
}

}  // namespace
}  // namespace ferrule::testing
