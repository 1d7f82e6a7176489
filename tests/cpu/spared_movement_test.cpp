// The rewrites that spare a tensor a trip through memory, each with its near misses.
#include <algorithm>

#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

/// Checks the answers, and how many steps use a kernel on each instruction set.
void expect_steps(const TestGraph& g, const std::string& kernel, int64_t count,
                  std::source_location where = std::source_location::current()) {
  for (const auto& [set, kernels] : expect_same_answer(g, {}, where)) {
    EXPECT_EQ(std::ranges::count(kernels, kernel), count)
        << "line " << where.line() << ", " << set << ": " << ::testing::PrintToString(kernels);
  }
}

Variable* layer(TestGraph& g, Variable* x, const Shape& weights, ir::Attributes attributes = {}) {
  if (!attributes.has("pads")) attributes.set("pads", Integers(4, weights[2] / 2));
  return g("Relu",
           {g("Conv", {x, g.weights(weights, -0.1F, 0.1F), g.weights({weights[0]})}, attributes)});
}

TEST(DepthToSpace, StaysChannelsLastInBothModes) {
  for (const std::string mode : {"DCR", "CRD"}) {
    for (const int64_t channels : {1, 5}) {
      TestGraph g;
      Variable* x = g.input({Dim::symbol("n"), 9 * channels, Dim::symbol("h"), 4});
      g.outputs({g("DepthToSpace", {x}, {{"blocksize", 3}, {"mode", mode}})});
      expect_steps(g, "reference", 0);
      expect_same_answer(g, {{random_tensor({0, 9 * channels, 2, 4}, 1)}});
    }
  }
}

TEST(ChannelShuffle, BecomesAGatherOnlyIfItMovesChannelsAlone) {
  struct Case {
    Integers groups;
    Integers order;
    int64_t gathers;
  };
  for (const auto& [groups, order, gathers] :
       {Case{{2, 3, 4, 6, 5}, {0, 2, 1, 3, 4}, 1}, Case{{2, 3, 8, 3, 5}, {0, 2, 1, 3, 4}, 0},
        Case{{4, 3, 2, 6, 5}, {0, 2, 1, 3, 4}, 0}, Case{{2, 3, 4, 6, 5}, {0, 2, 1, 4, 3}, 0}}) {
    TestGraph g;
    Variable* x = layer(g, g.input({2, 4, 6, 5}), {12, 4, 1, 1});
    g.outputs({g.reshape(g.transpose(g.reshape(x, groups), order), {2, 12, 6, 5})});
    expect_steps(g, "gather", gathers);
  }
}

TEST(Expand, GoesOnlyIfTheOtherOperandHasTheWholeShape) {
  for (const int64_t other : {7, 1}) {
    TestGraph g;
    Variable* expanded = g("Expand", {g.input({4, 1}), g.integers({4, 7})});
    g.outputs({g("Sub", {expanded, g.input({4, other})})});
    expect_steps(g, "copy", other == 7 ? 0 : 1);
  }
}

TEST(Gather, GoesOnlyIfItTakesTheOnlyElementOnce) {
  for (const auto& [size, indices] :
       {std::pair(1, Integers{0}), {1, {-1}}, {1, {0, 0}}, {2, {0}}}) {
    TestGraph g;
    Variable* x = g("Exp", {g.input({4, 5, size})});
    g.outputs({g("Exp", {g("Gather", {x, g.integers(indices)}, {{"axis", -1}})})});
    expect_steps(g, "gather", size == 1 && indices.size() == 1 ? 0 : 1);
  }
}

TEST(TransposedMatMul, TakesATransposeThatMovesTheLastAxisUp) {
  const Shape b{2, 5, 5, 5};
  Integers order{0, 1, 2, 3};
  while (std::next_permutation(order.begin() + 1, order.end())) {
    for (const int64_t rows : {0, 1, 9}) {
      SCOPED_TRACE(fmt::format("{}, {} rows", Shape(order), rows));
      TestGraph g;
      g.outputs(
          {g("MatMul", {g.input({5, rows, 5}), g.transpose(g.input(ir::to_dims(b)), order)})});
      expect_steps(g, "transpose", order == Integers{0, 1, 3, 2} ? 0 : 1);
      EXPECT_EQ(op_types(CompiledGraph(g).graph()).back().ends_with("TransposedMatMul"),
                order[2] == 3);
    }
  }
}

TEST(Resize, EnlargesAfterTheTransposeOnlyIfNothingElseReadsIt) {
  for (const auto& [scale, is_shared] : {std::pair(4.0F, false), {4.0F, true}, {1.5F, false}}) {
    TestGraph g;
    Variable* small = layer(g, g.input({2, 3, 6, 7}), {5, 3, 3, 3});
    Variable* scales = g.constant(Tensor::from<float>({4}, {1, 1, scale, scale - 0.5F}));
    Variable* large = g("Resize", {small, nullptr, scales}, {{"mode", std::string("linear")}});
    g.outputs(is_shared ? Variables{layer(g, large, {5, 5, 1, 1}), large} : Variables{large});
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      EXPECT_EQ(kernels.back(), scale == 4 && !is_shared ? "resize" : "transpose") << set;
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
