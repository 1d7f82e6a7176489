#include "text/sampler.h"

#include <cmath>

#include "support/models.h"
#include "text/speculation.h"

namespace ferrule::text {
namespace {

using Ids = std::vector<int64_t>;
using ::testing::DoubleNear;
using ::testing::Pointwise;

int64_t greedy(std::vector<float> logits, const GenerateOptions& options = {},
               const Ids& tokens = {}, bool is_first = false) {
  return Sampler(options).choose(logits, tokens, is_first);
}

/// How often each token comes, of four with the probabilities 0.1, 0.4, 0.2 and 0.3.
std::vector<double> shares(GenerateOptions options) {
  constexpr int kDraws = 20'000;
  options.seed = 1;
  Sampler sampler(options);
  std::vector<double> counts(4);
  for (int i = 0; i < kDraws; ++i) {
    std::vector logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
    counts.at(sampler.choose(logits, {}, false)) += 1.0 / kDraws;
  }
  return counts;
}

auto are_about(const std::vector<double>& expected) {
  return Pointwise(DoubleNear(0.012), expected);
}

TEST(Sampler, TakesTheFirstOfTheLikeliest) {
  std::vector<float> logits(2000, -3);
  logits[1999] = logits[700] = logits[1300] = -1;
  EXPECT_EQ(greedy(logits), 700);
  EXPECT_EQ(greedy(logits, {.suppressed_tokens = {700, -1, 9999}}), 1300);
  EXPECT_EQ(greedy(logits, {.suppressed_first_tokens = {700}}), 700);
  EXPECT_EQ(greedy(logits, {.suppressed_first_tokens = {700, 1300}}, {}, true), 1999);
}

TEST(Sampler, PenalizesEachEarlierTokenOnce) {
  const GenerateOptions options{.repetition_penalty = 2};
  EXPECT_EQ(greedy({3, 2}, options, {0}), 1);
  EXPECT_EQ(greedy({5, 2}, options, {0, 0, 0}), 0);
  EXPECT_EQ(greedy({-2, -3}, options, {0}), 1);
}

TEST(Sampler, DrawsByTemperatureTopKAndTopP) {
  EXPECT_THAT(shares({.temperature = 1}), are_about({0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(shares({.temperature = 0.5}), are_about({1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}));
  EXPECT_THAT(shares({.temperature = 1e-300}), are_about({0, 1, 0, 0}));
  EXPECT_THAT(shares({.temperature = 1, .top_k = 2}), are_about({0, 4 / 7.0, 0, 3 / 7.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_p = 0.75}), are_about({0, 4 / 9.0, 2 / 9.0, 3 / 9.0}));
  EXPECT_THAT(shares({.temperature = 1, .top_k = 2, .top_p = 0.5}), are_about({0, 1, 0, 0}));
}

TEST(Sampler, RefusesLogitsWithNoAnswer) {
  constexpr auto kKind = Error::Kind::InvalidArgument;
  EXPECT_THAT([] { greedy({1, NAN, 2}); }, testing::fails_with(kKind, "NaN"));
  EXPECT_THAT([] { greedy({-INFINITY, 1}, {.suppressed_tokens = {1}}); },
              testing::fails_with(kKind, "no token"));
  EXPECT_EQ(greedy({1, INFINITY}, {.temperature = 1}), 1);
}

TEST(Speculation, ContinuesTheLongestAndLatestMatch) {
  const auto guess = [](const Ids& tokens, int64_t most) {
    const auto found = guess_next(tokens, most);
    return Ids(found.begin(), found.end());
  };
  EXPECT_EQ(guess({1}, 7), Ids{});
  EXPECT_EQ(guess({1, 2, 3, 1}, 7), Ids{});
  EXPECT_EQ(guess({1, 2, 3, 1, 2, 4, 1, 2}, 7), Ids{4});
  EXPECT_EQ(guess({9, 1, 2, 3, 5, 1, 2, 4, 9, 1, 2}, 7), (Ids{3, 5}));
  EXPECT_EQ(guess({9, 1, 2, 3, 5, 9, 1, 2}, 1), Ids{3});
  EXPECT_EQ(guess({9, 1, 2, 3, 5, 9, 1, 2}, 0), Ids{});
}

}  // namespace
}  // namespace ferrule::text
