#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

struct Stack {
  std::vector<Integers> starts{{0, 0}, {1, 0}, {0, 1}, {1, 1}};
  Integers steps{2, 2};
  int64_t end = INT64_MAX;
  int64_t channels = 3;
  ir::Attributes window;
  bool slices_at_once = false;
};

std::string after_stacking(const Stack& stack,
                           const ir::Dims& shape = {Dim::symbol("n"), 3, 8, 12}) {
  return Subject{shape}([&](const Term& x) {
    TestGraph& g = x.g;
    const auto slice = [&](const Term& from, const Integers& starts, const Integers& axes,
                           const Integers& steps) {
      return from.then("Slice", {g.integers(starts), g.integers(Integers(axes.size(), stack.end)),
                                 g.integers(axes), g.integers(steps)});
    };
    std::vector<Variable*> parts;
    for (const Integers& start : stack.starts) {
      parts.push_back(stack.slices_at_once ? slice(x, start, {2, 3}, stack.steps)
                                           : slice(slice(x, {start[0]}, {2}, {stack.steps[0]}),
                                                   {start[1]}, {3}, {stack.steps[1]}));
    }
    const int64_t depth = std::ssize(parts) * stack.channels / stack.window.integer("group", 1);
    return g("Conv",
             {g("Concat", parts, {{"axis", 1}}), g.weights({6, depth, 2, 3}), g.weights({6})},
             stack.window);
  });
}

TEST(PhaseFolding, MakesOneConvolutionOfThePicture) {
  EXPECT_EQ(after_stacking({}), "Conv");
  EXPECT_EQ(after_stacking({.slices_at_once = true}), "Conv");
  EXPECT_EQ(
      after_stacking({.starts = {{1, 2}, {0, 0}, {0, 2}, {1, 0}, {0, 1}, {1, 1}},
                      .steps = {2, 3},
                      .window = {{"pads", Integers{1, 0, 2, 1}}, {"strides", Integers{1, 2}}}}),
      "Conv");
}

TEST(PhaseFolding, LeavesWhatIsNotEveryPhaseOnce) {
  const Stack misses[] = {{.starts = {{0, 0}, {1, 0}, {0, 1}}},
                          {.starts = {{0, 0}, {1, 0}, {0, 1}, {0, 1}}},
                          {.end = 6},
                          {.window = {{"group", 2}}},
                          {.window = {{"dilations", Integers{2, 1}}}},
                          {.window = {{"auto_pad", "SAME_UPPER"}}}};
  for (const Stack& stack : misses) EXPECT_THAT(after_stacking(stack), HasSubstr("Concat"));
  EXPECT_THAT(after_stacking({.channels = 8}, {1, 8, 8, 12}), HasSubstr("Concat"));
}

}  // namespace
}  // namespace ferrule::testing
