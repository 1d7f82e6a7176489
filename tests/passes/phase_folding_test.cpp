#include "rewrite_check.h"

namespace ferrule::testing {
namespace {

struct SpaceToDepth {
  std::vector<Integers> starts{{0, 0}, {1, 0}, {0, 1}, {1, 1}};
  Integers steps{2, 2};
  int64_t end = INT64_MAX;
  int64_t channels = 3;
  ir::Attributes window;
  bool slices_at_once = false;
};

std::string after_space_to_depth(const SpaceToDepth& setup,
                                 const ir::Dims& shape = {Dim::symbol("n"), 3, 8, 12}) {
  return Subject{shape}([&](const Term& x) {
    TestGraph& g = x.g;
    const auto slice = [&](const Term& from, const Integers& starts, const Integers& axes,
                           const Integers& steps) {
      return from.then("Slice", {g.integers(starts), g.integers(Integers(axes.size(), setup.end)),
                                 g.integers(axes), g.integers(steps)});
    };
    std::vector<Variable*> parts;
    for (const Integers& start : setup.starts) {
      parts.push_back(setup.slices_at_once ? slice(x, start, {2, 3}, setup.steps)
                                           : slice(slice(x, {start[0]}, {2}, {setup.steps[0]}),
                                                   {start[1]}, {3}, {setup.steps[1]}));
    }
    const int64_t depth = std::ssize(parts) * setup.channels / setup.window.integer("group", 1);
    return g("Conv",
             {g("Concat", parts, {{"axis", 1}}), g.weights({6, depth, 2, 3}), g.weights({6})},
             setup.window);
  });
}

TEST(PhaseFolding, MakesOneConvolutionOfThePicture) {
  EXPECT_EQ(after_space_to_depth({}), "Conv");
  EXPECT_EQ(after_space_to_depth({.slices_at_once = true}), "Conv");
  EXPECT_EQ(after_space_to_depth(
                {.starts = {{1, 2}, {0, 0}, {0, 2}, {1, 0}, {0, 1}, {1, 1}},
                 .steps = {2, 3},
                 .window = {{"pads", Integers{1, 0, 2, 1}}, {"strides", Integers{1, 2}}}}),
            "Conv");
}

TEST(PhaseFolding, LeavesWhatIsNotEveryPhaseOnce) {
  const SpaceToDepth misses[] = {{.starts = {{0, 0}, {1, 0}, {0, 1}}},
                                 {.starts = {{0, 0}, {1, 0}, {0, 1}, {0, 1}}},
                                 {.end = 6},
                                 {.window = {{"group", 2}}},
                                 {.window = {{"dilations", Integers{2, 1}}}},
                                 {.window = {{"auto_pad", "SAME_UPPER"}}}};
  for (const SpaceToDepth& setup : misses)
    EXPECT_THAT(after_space_to_depth(setup), HasSubstr("Concat"));
  EXPECT_THAT(after_space_to_depth({.channels = 8}, {1, 8, 8, 12}), HasSubstr("Concat"));
}

}  // namespace
}  // namespace ferrule::testing
