// Inverted residual blocks and gated convolutions. The images' sizes are symbolic, because layers
// on small images of known size are not fused.
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

enum BlockPart : uint8_t {
  kExpands = 1,
  kProjects = 2,
  kAddsInput = 4,
  kExcites = 8,
  kHasBiases = 16,
};

Variable* free_image(TestGraph& g, int64_t channels) {
  const ir::Dims shape{Dim::symbol("n"), Dim::symbol("h"), Dim::symbol("w"), channels};
  return g.transpose(g.input(shape), {0, 3, 1, 2});
}

struct BlockCase {
  int parts;
  int64_t outer = 5;
  int64_t expanded = 19;
  int64_t size = 3;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t extra_padding = 0;

  bool has(BlockPart part) const { return (parts & part) != 0; }
  int64_t input_channels() const { return has(kExpands) ? outer : expanded; }

  Variable* layer(TestGraph& g, Variable* x, const Shape& weights,
                  ir::Attributes attributes = {}) const {
    Variable* bias = has(kHasBiases) ? g.weights({weights[0]}) : nullptr;
    return g("Conv", {x, g.weights(weights, -0.4F, 0.4F), bias}, std::move(attributes));
  }

  /// Gives the result, and leaves what the layers pass on in `inner`.
  Variable* build(TestGraph& g, std::vector<Variable*>& inner) const {
    Variable* x = free_image(g, input_channels());
    Variable* y = x;
    if (has(kExpands)) inner.push_back(y = g("HardSwish", {layer(g, y, {expanded, outer, 1, 1})}));
    y = layer(g, y, {expanded, 1, size, size},
              {{"group", expanded},
               {"strides", Integers(2, stride)},
               {"dilations", Integers(2, dilation)},
               {"pads", Integers(4, size / 2 * dilation + extra_padding)}});
    inner.push_back(y = g("LeakyRelu", {y}, {{"alpha", 0.3F}}));
    if (has(kExcites)) {
      inner.push_back(g("GlobalAveragePool", {y}));
      inner.push_back(
          y = g("Mul", {y, g("Sigmoid", {layer(g, inner.back(), {expanded, expanded, 1, 1})})}));
    }
    if (has(kProjects)) y = layer(g, y, {input_channels(), expanded, 1, 1});
    return has(kAddsInput) ? g("Relu", {g("Add", {y, x})}) : y;
  }

  /// If `kernel` is empty, only the result is checked.
  void expect(std::string_view kernel, Shape image, int64_t non_finite_period = INT32_MAX) const {
    SCOPED_TRACE(fmt::format("parts {}, {} to {} channels, size {}, stride {}, dilation {}, on {}",
                             parts, outer, expanded, size, stride, dilation, image));
    TestGraph g;
    std::vector<Variable*> inner;
    g.outputs({g.transpose(build(g, inner), {0, 2, 3, 1})});
    image.push_back(input_channels());
    const Trial trial{{with_non_finite(image, non_finite_period)}};
    if (kernel.empty()) {
      expect_same_answer(g, trial);
    } else {
      expect_kernel(kernel, g, trial);
    }
  }
};

constexpr int kInverted = kExpands | kProjects | kHasBiases;

TEST(Block, CoversEverySetOfParts) {
  for (int parts = 0; parts < 32; ++parts) {
    const BlockCase block{parts, 3 + parts % 7, 2 + parts * 11 % 67};
    if (block.has(kAddsInput) && block.has(kExpands) && !block.has(kProjects)) continue;
    const bool is_fused = (parts & (kExpands | kProjects | kExcites)) != 0;
    block.expect(is_fused ? "block" : "depthwise", {1 + parts % 3, 1 + parts % 5, 1 + parts % 14});
  }
}

TEST(Block, CoversWindows) {
  for (int i = 0; i < 36; ++i) {
    const BlockCase block{kInverted,     4,         17, 3 + i % 3 * 2, 1 + i / 3 % 3,
                          1 + i / 9 % 2, i / 18 * 2};
    block.expect("block", {2, 1 + i * 5 % 16, 1 + i * 7 % 15});
  }
}

TEST(Block, SharesRowsBetweenThreads) {
  for (const int parts : {kInverted | kAddsInput, kInverted | kAddsInput | kExcites}) {
    BlockCase{parts, 8, 48}.expect("block", {2, 23, 40});
  }
}

TEST(Block, TakesLayersOfOneChannel) {
  for (const int parts : {kInverted, kInverted | kExcites}) {
    for (const auto& [outer, expanded] : {std::pair(1, 1), std::pair(1, 6), std::pair(6, 1)}) {
      BlockCase{parts, outer, expanded}.expect("", {2, 4, 5});
    }
  }
}

TEST(Block, KeepsNaNAndInfinityInTheirWindowsAndImages) {
  BlockCase{kInverted | kAddsInput}.expect("block", {2, 9, 10}, 251);
  BlockCase{kInverted | kExcites}.expect("gated_conv", {2, 4, 5}, 150);
}

TEST(Block, TakesSizesOfZero) {
  for (const int parts : {kInverted, kInverted | kExcites}) {
    for (const Shape& image : {Shape{0, 4, 4}, Shape{2, 0, 4}, Shape{2, 4, 0}}) {
      BlockCase{.parts = parts, .extra_padding = 1}.expect("", image);
    }
  }
}

TEST(Block, KeepsIntermediatesThatAreWanted) {
  for (const int parts : {kInverted | kAddsInput, kInverted | kExcites}) {
    for (size_t wanted = 0; wanted < ((parts & kExcites) != 0 ? 4 : 2); ++wanted) {
      SCOPED_TRACE(fmt::format("parts {}, intermediate {}", parts, wanted));
      TestGraph g;
      std::vector<Variable*> inner;
      Variable* y = BlockCase{parts}.build(g, inner);
      g.outputs({y, inner[wanted]});
      expect_same_answer(g);
    }
  }
}

TEST(Block, DoesNotWriteOverAnInputThatIsAlsoItsResidual) {
  TestGraph g;
  const BlockCase block{kHasBiases};
  Variable* x = g("Tanh", {free_image(g, 19)});
  Variable* y = block.layer(g, x, {19, 1, 3, 3}, {{"group", 19}, {"pads", Integers(4, 1)}});
  g.outputs({g("Add", {block.layer(g, y, {19, 19, 1, 1}), x})});
  expect_kernel("block", g);
}

TEST(Block, GoesBySlicesOnASmallImageOfManyChannels) {
  for (int i = 0; i < 24; ++i) {
    const int parts = kExpands | (i % 2 == 0 ? kExcites : 0) | (i % 3 == 0 ? 0 : kHasBiases);
    const BlockCase block{parts, 3 + i, 128 + i * 3, 3 + i % 3 * 2, 1 + i / 3 % 2, 1 + i / 18};
    block.expect("block_slices", {1 + i % 2, 1 + i * 5 % 16, 1 + i * 7 % 17});
  }
  BlockCase{kExpands | kExcites, 5, 130}.expect("block_slices", {2, 4, 5}, 150);
}

TEST(Block, LeavesTheProjectionOutOfOneThatGoesBySlices) {
  TestGraph g;
  Variable* y = g("Conv", {g.input({1, 8, 14, 14}), g.weights({144, 8, 1, 1})});
  y = g("Conv", {y, g.weights({144, 1, 3, 3})}, {{"group", 144}, {"pads", Integers(4, 1)}});
  g.outputs({g("Conv", {y, g.weights({8, 144, 1, 1})})});
  expect_kernel("block_slices", g);
}

TEST(Block, IsNotFormedForASmallImage) {
  TestGraph g;
  Variable* y = g("Conv", {g.input({1, 4, 8, 8}), g.weights({16, 4, 1, 1})});
  y = g("Conv", {y, g.weights({16, 1, 3, 3})}, {{"group", 16}});
  g.outputs({g("Conv", {y, g.weights({4, 16, 1, 1})})});
  expect_kernel("depthwise", g);
}

TEST(GatedConv, CoversTheRemaindersOfItsPanels) {
  for (const int64_t columns : {2, 7, 16, 17, 33, 64, 70, 131}) {
    SCOPED_TRACE(columns);
    const int64_t depth = 1 + columns * 5 % 41;
    TestGraph g;
    Variable* x = g("Conv", {free_image(g, 3), g.weights({depth, 3, 1, 1})});
    Variable* gate = g("ReduceMax", {x, g.integers({2, 3})});
    Variable* gated = columns % 2 == 0 ? g("Mul", {x, gate}) : g("Mul", {gate, x});
    g.outputs({g("Conv", {gated, g.weights({columns, depth, 1, 1}), g.weights({columns})})});
    expect_kernel("gated_conv", g, {{random_tensor({3, 5, 11, 3}, 1)}});
  }
}

TEST(GatedConv, LeavesOtherMatMuls) {
  // The gate's axes, and the kernel's size.
  for (const auto& [axes, size] : {std::pair(Integers{1}, 1), std::pair(Integers{2}, 1),
                                   std::pair(Integers{0, 2, 3}, 1), std::pair(Integers{2, 3}, 2)}) {
    TestGraph g;
    Variable* x = g("Conv", {free_image(g, 3), g.weights({6, 3, 1, 1})});
    Variable* gated = g("Mul", {x, g("ReduceMax", {x, g.integers(axes)})});
    g.outputs({g("Conv", {gated, g.weights({4, 6, size, size})})});
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      EXPECT_THAT(kernels, ::testing::Not(::testing::Contains("gated_conv"))) << set;
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
