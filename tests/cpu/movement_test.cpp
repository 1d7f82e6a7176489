#include <algorithm>

#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

TEST(Transpose, CoversEveryRemainderOfAMatrix) {
  TestGraph g;
  g.outputs({g("Transpose", {g.input({Dim::symbol("rows"), Dim::symbol("columns")})})});
  for (const int64_t rows : {1, 2, 3, 4, 7, 8, 9, 16, 17, 35, 700}) {
    for (const int64_t columns : {1, 3, 4, 5, 8, 15, 16, 33, 301}) {
      SCOPED_TRACE(fmt::format("{}x{}", rows, columns));
      expect_kernel("transpose", g, {{with_non_finite({rows, columns}, 50)}, 0});
    }
  }
  expect_same_answer(g, {{random_tensor({0, 3}, 1)}});
}

TEST(Transpose, CoversEveryPermutation) {
  TestGraph g;
  Variable* x = g.input({Dim::symbol("a"), Dim::symbol("b"), Dim::symbol("c"), Dim::symbol("d")});
  std::vector<Variable*> outputs;
  for (Integers axes{0, 1, 2, 3}; std::next_permutation(axes.begin(), axes.end());) {
    outputs.push_back(g.transpose(x, axes));
  }
  g.outputs(outputs);
  for (const Shape& shape : {Shape{2, 3, 5, 7}, Shape{1, 9, 1, 18}, Shape{17, 2, 9, 1},
                             Shape{1, 1, 1, 1}, Shape{3, 37, 20, 11}, Shape{2, 1, 2, 5000}}) {
    SCOPED_TRACE(to_string(shape));
    expect_kernel("transpose", g, {{random_tensor(shape, 1)}, 0});
  }
}

TEST(ConcatAndSplit, CoverEveryAxisAndEmptyParts) {
  for (const Integers& parts : {Integers{1, 1}, Integers{3, 0, 17}, Integers{0, 65, 16, 0}}) {
    for (const Shape& others : {Shape{2, 3, 5}, Shape{1, 1, 1}, Shape{30, 9, 10}}) {
      for (int axis = -1; axis < 2; ++axis) {
        SCOPED_TRACE(fmt::format("parts {} of {} on axis {}", Shape(parts), others, axis));
        TestGraph g;
        ir::Dims shape = ir::to_dims(others);
        std::vector<Variable*> inputs;
        for (const int64_t part : parts) {
          shape[(axis + 3) % 3] = part;
          inputs.push_back(g.input(shape));
        }
        Variable* joined = g("Concat", inputs, {{"axis", axis}});
        std::vector<Variable*> outputs =
            g.multi("Split", {g.input(*joined->fact.shape), g.integers(parts)}, parts.size(),
                    {{"axis", axis}});
        outputs.push_back(joined);
        g.outputs(outputs);
        expect_kernel("copy", g, {.tolerance = 0});
      }
    }
  }
}

TEST(ConcatAndSplit, TakeUnevenUnusedAndEmptyResults) {
  TestGraph g;
  const auto parts = g.multi("Split", {g.input({3, 10})}, 3, {{"axis", 1}, {"num_outputs", 3}});
  Variable* none = g.input({0, 4});
  g.outputs({parts[2], parts[0], g("Concat", {none, none}, {{"axis", 1}}),
             g.multi("Split", {none}, 2, {{"axis", 1}, {"num_outputs", 2}})[1]});
  expect_kernel("copy", g, {.tolerance = 0});
}

}  // namespace
}  // namespace ferrule::testing
