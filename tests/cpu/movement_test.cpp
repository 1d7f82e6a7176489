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

TEST(ConcatAndSplit, CutAFewLongRows) {
  for (const int64_t rows : {1, 3}) {
    TestGraph g;
    std::vector<Variable*> outputs = g.multi(
        "Split", {g.input({rows, 100003}), g.integers({7, 70001, 0, 29995})}, 4, {{"axis", 1}});
    outputs.push_back(g("Concat",
                        {g.input({rows, 65537}), g.input({rows, 1}), g.input({rows, 40000})},
                        {{"axis", 1}}));
    g.outputs(outputs);
    expect_kernel("copy", g);
  }
}

TEST(ConcatAndSplit, CutALongRowOfManyPartsAtTheirEdgesAndWithinThem) {
  for (const int64_t part : {2048, 3001}) {
    TestGraph g;
    Integers parts{0};
    for (int i = 0; i < 16; ++i) parts.insert(parts.end(), {part, 0});
    std::vector<Variable*> inputs;
    for (const int64_t width : parts) inputs.push_back(g.input({2, width}));
    std::vector<Variable*> outputs =
        g.multi("Split", {g.input({2, 16 * part}), g.integers(parts)}, parts.size(), {{"axis", 1}});
    outputs.push_back(g("Concat", inputs, {{"axis", 1}}));
    g.outputs(outputs);
    expect_kernel("copy", g, {.tolerance = 0});
  }
}

TEST(SliceStep, CoversEveryMixOfCuts) {
  // Start, end and step.
  const std::vector<Integers> cuts{{0, 99, 1}, {1, -1, 1}, {2, 3, 1}, {1, 99, 2}, {-1, -99, -1}};
  for (size_t mix = 1; mix < 125; ++mix) {
    SCOPED_TRACE(mix);
    TestGraph g;
    const auto list = [&](size_t i) {
      return g.integers({cuts[mix / 25][i], cuts[mix / 5 % 5][i], cuts[mix % 5][i]});
    };
    g.outputs({g("Slice", {g.input({4, 5, 19}), list(0), list(1), nullptr, list(2)})});
    expect_kernel("copy", g);
  }
}

TEST(SliceStep, FollowsBoundsThatChangeBetweenRuns) {
  TestGraph g;
  g.outputs({g("Slice", {g.input({9, 30000}), g.input({1}, DataType::Int64),
                         g.input({1}, DataType::Int64)})});
  CompiledGraph compiled(g, {}, 3);
  for (const auto& [start, end] : {std::pair(0, 4), std::pair(3, 7), std::pair(5, 5)}) {
    compiled.check(std::vector<Value>{random_tensor({9, 30000}, 1),
                                      Tensor::from({1}, Integers{start}),
                                      Tensor::from({1}, Integers{end})});
  }
}

TEST(ExpandStep, CoversEverySetOfAxes) {
  for (const Integers& to : {Integers{2, 3, 5, 19}, Integers{3, 40, 2, 300}}) {
    for (int set = 0; set < 15; ++set) {
      ir::Dims from;
      for (int axis = 0; axis < 4; ++axis) from.push_back((set >> axis & 1) != 0 ? to[axis] : 1);
      SCOPED_TRACE(fmt::format("{} to {}", from, Shape(to)));
      TestGraph g;
      g.outputs({g("Expand", {g.input(from), g.integers(to)})});
      expect_kernel("copy", g);
    }
  }
}

TEST(GatherStep, CoversAxesAndTypesOfIndex) {
  const std::vector<Tensor> indices{Tensor::from({}, Integers{-2}),
                                    Tensor::from({2, 2}, Integers{2, -3, 0, 2}),
                                    Tensor::from({3}, std::vector<int32_t>{-1, 1, 0})};
  for (const Shape& shape : {Shape{3, 4, 19}, Shape{150, 170, 3}}) {
    for (const Tensor& index : indices) {
      for (const int axis : {0, 1, -1}) {
        SCOPED_TRACE(fmt::format("{} of {} along {}", index.shape(), shape, axis));
        TestGraph g;
        g.outputs(
            {g("Gather",
               {g.input(ir::to_dims(shape)), g.input(ir::to_dims(index.shape()), index.type())},
               {{"axis", axis}})});
        expect_kernel("gather", g, {{with_non_finite(shape, 7), index}});
      }
    }
  }
}

TEST(GatherStep, PicksKnownColumnsOfManyRows) {
  TestGraph g;
  g.outputs({g("Gather", {g.input({70, 90, 5}), g.integers({4, -5, 1, 1})}, {{"axis", 2}})});
  expect_kernel("gather", g);
}

TEST(GatherStep, RefusesAnIndexOutOfRangeAndRunsAgain) {
  TestGraph g;
  g.outputs({g("Gather", {g.input({3, 40000}), g.input({4}, DataType::Int64)})});
  const auto inputs = [](int64_t last) {
    return std::vector<Value>{random_tensor({3, 40000}, 1),
                              Tensor::from({4}, Integers{0, 1, 2, last})};
  };
  for (const int threads : {1, 3}) {
    CompiledGraph compiled(g, {}, threads);
    for (const int64_t index : Integers{3, -4, INT64_MAX, INT64_MIN}) {
      EXPECT_THAT(error_of([&] { compiled.run(inputs(index)); }),
                  ::testing::HasSubstr("out of range"));
    }
    compiled.check(inputs(-3));
  }
}

TEST(TileStep, CoversEverySetOfAxes) {
  for (const ir::Dims& shape : {ir::Dims{2, 3, 5}, {1, 40, 1}, {1, 1, 1}}) {
    for (int axes = 1; axes < 8; ++axes) {
      TestGraph g;
      const Integers repeats{1 + axes % 2, 1 + axes / 2 % 2 * 2, 1 + axes / 4 * 18};
      g.outputs({g("Tile", {g.input(shape), g.integers(repeats)})});
      expect_kernel("copy", g, {.tolerance = 0});
    }
  }
  TestGraph g;
  g.outputs({g("Tile", {g.input(ir::Dims(9, 2)), g.integers(Integers(9, 2))})});
  expect_kernel("copy", g, {.tolerance = 0});
}

}  // namespace
}  // namespace ferrule::testing
