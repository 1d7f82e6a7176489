// Where, GatherElements, ArgMax and Pad.
#include "base/convert.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

Tensor whole_numbers(const Shape& shape, DataType type, int64_t low, int64_t count) {
  std::vector<int64_t> numbers(element_count(shape));
  for (int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = low + (i * i / 3 + i) % count;
  return converted(Tensor::from(shape, numbers), type);
}

TEST(Where, BroadcastsEachOperand) {
  const std::vector<Shape> shapes{{3, 300, 37}, {37}, {300, 1}, {}};
  for (int64_t i = 0; i < 64; ++i) {
    const std::vector<Value> inputs{whole_numbers(shapes[i % 4], DataType::Bool, 0, 2),
                                    with_non_finite(shapes[i / 4 % 4], 5),
                                    random_tensor(shapes[i / 16], 2)};
    SCOPED_TRACE(i);
    TestGraph g;
    std::vector<Variable*> operands;
    operands.reserve(inputs.size());
    for (const Value& input : inputs)
      operands.push_back(g.input(ir::to_dims(input.tensor().shape()), input.tensor().type()));
    g.outputs({g("Where", operands)});
    if (i % 4 < 2 || i / 4 % 4 < 2 || i / 16 < 2) {
      expect_kernel("select", g, {inputs, 0});
    } else {
      expect_same_answer(g, {inputs, 0});
    }
  }
}

TEST(GatherElements, CoversEachAxisAndChecksItsIndices) {
  const Shape picks{4, 70, 33};
  for (int axis = -1; axis < 2; ++axis) {
    TestGraph g;
    g.outputs(
        {g("GatherElements", {g.input({5, 71, 40}), g.input(ir::to_dims(picks), DataType::Int64)},
           {{"axis", axis}})});
    const Tensor x = with_non_finite({5, 71, 40}, 9);
    expect_kernel("gather", g, {{x, whole_numbers(picks, DataType::Int64, -5, 10)}, 0});
    const std::vector<Value> beyond{x, whole_numbers(picks, DataType::Int64, 0, 100)};
    EXPECT_THAT(error_of([&] { CompiledGraph(g, {}, 3).run(beyond); }),
                ::testing::HasSubstr("out of range"));
  }
}

TEST(ArgMax, FindsTheFirstLargestOrNaN) {
  const Shape shape{3, 21, 19, 17};
  for (int axis = 0; axis < 4; ++axis) {
    TestGraph g;
    g.outputs(
        {g("ArgMax", {g.input(ir::to_dims(shape))}, {{"axis", axis}, {"keepdims", axis % 2}})});
    for (const Tensor& x :
         {whole_numbers(shape, DataType::Float32, -9, 5), with_non_finite(shape, 11)}) {
      expect_kernel("arg_max", g, {{x}, 0});
    }
  }
}

TEST(ArgMax, ReadsTheChannelsOfAnImageWhereTheyAre) {
  for (const int axis : {1, -3, 2}) {
    for (const int keeps : {0, 1}) {
      TestGraph g;
      Variable* image = g.transpose(g.input({2, 5, 6, 21}), {0, 3, 1, 2});
      g.outputs({g("ArgMax", {image}, {{"axis", axis}, {"keepdims", keeps}})});
      for (const auto& [set, kernels] : expect_same_answer(g)) {
        EXPECT_EQ(kernels, (axis == 2 ? Names{"transpose", "arg_max"} : Names{"arg_max"}));
      }
    }
  }
}

TEST(Pad, CoversEachModeAndAxis) {
  for (const std::string mode : {"constant", "reflect", "edge", "wrap"}) {
    for (int64_t i = 1; i < 64; ++i) {
      Integers pads(6);
      for (size_t end = 0; end < pads.size(); ++end)
        pads[end] = (i >> end & 1) * (1 + (i + static_cast<int64_t>(end)) % 2);
      SCOPED_TRACE(fmt::format("{} {}", mode, Shape(pads)));
      TestGraph g;
      g.outputs(
          {g("Pad", {g.input({3, 90, 67}), g.integers(pads), g.scalar(-2.5, DataType::Float32)},
             {{"mode", mode}})});
      expect_kernel("pad", g, {{}, 0});
    }
    TestGraph g;
    g.outputs({g("Pad", {g.input({2, 5}), g.integers({3, -1, 4, 2})}, {{"mode", mode}})});
    expect_same_answer(g, {{}, 0});
  }
}

TEST(TopK, BreaksTiesByIndexAndRanksNaNHighest) {
  for (const int64_t size : {1, 5, 40, 3000}) {
    Tensor ties = random_tensor({7, size}, 1, -3, 3);
    for (float& x : std::span(ties.data<float>(), ties.size())) x = std::trunc(x);
    Tensor rising = random_tensor({7, size}, 2);
    std::sort(rising.data<float>(), rising.data<float>() + rising.size());
    for (const int64_t count : {int64_t{1}, 1 + size / 9, size}) {
      for (const int largest : {0, 1}) {
        SCOPED_TRACE(fmt::format("{} of {}, largest {}", count, size, largest));
        TestGraph g;
        g.outputs(
            g.multi("TopK", {g.input({7, size}), g.integers({count})}, 2, {{"largest", largest}}));
        for (const Tensor& x :
             {ties, rising, with_non_finite({7, size}, 2), with_non_finite({7, size}, 37)}) {
          expect_kernel("top_k", g, {{x}, 0});
        }
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
