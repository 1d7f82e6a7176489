// Convolutions and pools. Most graphs here are NHWC (channels-last) at both ends, so that their
// transposes cancel and the kernel itself works against the guard pages.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "activations.h"
#include "backends/cpu/backend.h"

namespace ferrule::testing {
namespace {

/// An input that is stored as NHWC, seen with the NCHW `shape`.
Variable* image_input(TestGraph& g, ir::Dims shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Integers axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return g.transpose(g.input(shape), axes);
}

void image_output(TestGraph& g, Variable* y) {
  Integers axes(y->fact.shape->size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  g.outputs({g.transpose(y, axes)});
}

struct ConvCase {
  Shape input;
  Shape weights;
  ir::Attributes attributes;
  /// A bias and a residual, by the low two bits.
  int extras = 0;

  std::string describe() const {
    const auto list = [&](const char* name) { return Shape(attributes.integers(name)); };
    return fmt::format("input {}, weights {}, strides {}, dilations {}, pads {}, extras {}", input,
                       weights, list("strides"), list("dilations"), list("pads"), extras % 4);
  }

  void build(TestGraph& g, const ActivationCase& activation = {"Identity"}) const {
    ir::Attributes all = attributes;
    all.set("group", input[1] / weights[1]);
    const auto [low, high] = bias_range(activation);
    Variable* bias = (extras & 1) != 0 ? g.weights({weights[0]}, low, high) : nullptr;
    Variable* x = image_input(g, ir::to_dims(input));
    Variable* y = g("Conv", {x, g.weights(weights, -0.05F, 0.05F), bias}, all);
    if ((extras & 2) != 0) y = g("Add", {y, image_input(g, *y->fact.shape)});
    image_output(g, activation(g, y));
  }
};

void expect_conv(std::string_view kernel, const ConvCase& conv, const Trial& trial = {}) {
  SCOPED_TRACE(conv.describe());
  TestGraph g;
  conv.build(g);
  expect_kernel(kernel, g, trial);
}

/// The same with a bias and no residual, on an input from with_non_finite().
void expect_non_finite_conv(std::string_view kernel, ConvCase conv, int64_t period) {
  conv.extras = 1;
  Shape nhwc = conv.input;
  std::rotate(nhwc.begin() + 1, nhwc.begin() + 2, nhwc.end());
  expect_conv(kernel, conv, {{with_non_finite(nhwc, period)}});
}

ir::Attributes padded_by(int64_t amount) { return {{"pads", Integers(4, amount)}}; }

int64_t draw(std::minstd_rand& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % (high - low + 1));
}

/// Adds `rank` spatial axes to a case. A pool's padding must be less than its kernel.
void draw_window(std::minstd_rand& random, size_t rank, bool is_pool, ConvCase& conv) {
  Integers strides;
  Integers dilations;
  Integers pads(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t kernel = draw(random, 1, rank == 3 ? 3 : 5);
    strides.push_back(draw(random, 1, 3));
    dilations.push_back(draw(random, 0, 2) == 0 ? 2 : 1);
    pads[axis] = draw(random, 0, is_pool ? kernel - 1 : 3);
    pads[rank + axis] = draw(random, 0, is_pool ? kernel - 1 : 3);
    const int64_t span = (kernel - 1) * dilations.back() + 1;
    const int64_t least =
        is_pool ? span : std::max<int64_t>(span - pads[axis] - pads[rank + axis], 1);
    conv.input.push_back(least + draw(random, 0, rank == 3 ? 3 : axis + 1 == rank ? 19 : 5));
    conv.weights.push_back(kernel);
  }
  conv.attributes = {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
}

TEST(DirectConv, CoversWindowsGroupsAndRanks) {
  std::minstd_rand random(1);
  for (int i = 0; i < 120; ++i) {
    const int64_t groups = draw(random, 0, 1) == 0 ? 1 : draw(random, 2, 3);
    const int64_t channels = draw(random, 1, 7);
    ConvCase conv{{draw(random, 1, 2), groups * channels},
                  {groups * draw(random, 1, i % 5 == 0 ? 70 : 19), channels},
                  {},
                  i};
    draw_window(random, i % 3 + 1, /*is_pool=*/false, conv);
    const bool is_depthwise = groups > 1 && channels == 1 && conv.weights[0] / groups < 8;
    expect_conv(is_depthwise ? "depthwise" : "conv", conv);
  }
}

TEST(DirectConv, CoversTheLayersOfRealNetworks) {
  const Integers two{2, 2};
  const std::vector<ConvCase> cases{
      {{1, 3, 40, 37}, {64, 3, 7, 7}, {{"strides", two}, {"pads", Integers(4, 3)}}, 1},
      {{1, 3, 32, 32}, {40, 3, 16, 16}, {{"strides", Integers{16, 16}}}, 1},
      {{2, 24, 19, 18}, {72, 24, 1, 1}, {}, 3},
      {{1, 530, 5, 5}, {33, 530, 1, 1}, {{"strides", two}}, 3},
      {{1, 200, 6, 5}, {20, 200, 3, 3}, {{"strides", two}, {"pads", Integers(4, 1)}}, 3},
      {{2, 96, 19, 18}, {96, 3, 3, 3}, padded_by(1), 3},
      {{1, 96, 15, 14}, {48, 16, 3, 3}, {{"strides", two}}, 1},
      {{1, 40, 1, 1}, {10, 40, 1, 1}, {}, 1},
      {{1, 5, 9, 9}, {40, 1, 3, 3}, padded_by(1), 1},
      {{1, 9, 4000}, {5, 9, 3}, {{"pads", Integers{2, 1}}}, 2},
      {{1, 20, 3, 4, 5}, {20, 2, 2, 2, 2}, {}, 1},
  };
  for (const ConvCase& conv : cases) expect_conv("conv", conv);
}

TEST(DepthwiseConv, CoversWindowsAndChannels) {
  std::minstd_rand random(2);
  for (int i = 0; i < 90; ++i) {
    const int64_t channels = draw(random, 16, i % 5 == 0 ? 140 : 40);
    ConvCase conv{{draw(random, 1, 2), channels}, {channels, 1}, {}, i};
    draw_window(random, i % 3 == 0 ? 1 : 2, /*is_pool=*/false, conv);
    expect_conv("depthwise", conv);
  }
  expect_conv("depthwise", {{1, 17, 1100}, {17, 1, 5}, {{"pads", Integers{4, 0}}}, 3});
  expect_conv("depthwise", {{1, 48, 30, 31}, {48, 1, 3, 3}, padded_by(1), 3});
}

TEST(DepthwiseConv, CoversEveryWidthOfTheUsualKernels) {
  for (const int64_t size : {3, 5, 7, 9}) {
    for (const int64_t stride : {1, 2}) {
      for (int width = 1; width <= 18; ++width) {
        ConvCase conv{{1, 19, 3, width}, {19, 1, size, size}, padded_by(size / 2), width};
        conv.attributes.set("strides", Integers{stride, stride});
        expect_conv("depthwise", conv);
      }
    }
  }
}

TEST(DepthwiseConv, CoversWideAndDilatedKernelsAndVolumes) {
  for (int width = 3; width <= 20; ++width) {
    expect_conv("depthwise",
                {{1, 19, 4, width}, {19, 1, 3, 13}, {{"pads", Integers{1, 6, 1, 6}}}, width});
    expect_conv("depthwise", {{1, 33, 5, width},
                              {33, 1, 3, 3},
                              {{"pads", Integers(4, 3)}, {"dilations", Integers{2, 3}}},
                              width});
  }
  std::minstd_rand random(5);
  for (int i = 0; i < 24; ++i) {
    const int64_t channels = draw(random, 2, 36);
    ConvCase conv{{draw(random, 1, 2), channels}, {channels, 1}, {}, i};
    draw_window(random, 3, /*is_pool=*/false, conv);
    expect_conv("depthwise", conv);
  }
}

TEST(DirectConv, TakesLargeFramesInTurnWhenItSkipsPadding) {
  expect_conv("conv_by_taps",
              {{2, 32, 3, 35, 37}, {8, 32, 5, 1, 1}, {{"pads", Integers{2, 0, 0, 2, 0, 0}}}, 3});
}

TEST(FewFilters, BecomeOneForEachTap) {
  const std::vector<ConvCase> cases{
      {{2, 16, 9, 140}, {1, 16, 3, 3}, padded_by(1), 1},
      {{1, 20, 12, 13}, {3, 20, 9, 9}, {{"pads", Integers{4, 2, 1, 7}}}, 3},
      {{1, 17, 11, 12},
       {4, 17, 3, 3},
       {{"strides", Integers{2, 1}}, {"dilations", Integers{2, 3}}},
       1},
      {{2, 32, 300}, {1, 32, 7}, {{"pads", Integers{9, 0}}, {"dilations", Integers{3}}}, 2},
      {{2, 16, 4, 5, 6}, {1, 16, 3, 2, 3}, {{"pads", Integers(6, 1)}}, 0},
  };
  for (const ConvCase& conv : cases) {
    expect_conv("sum_taps", conv);
    expect_non_finite_conv("sum_taps", conv, 1009);
  }
  const std::vector<ConvCase> misses{
      {{1, 16, 9, 9}, {5, 16, 3, 3}},
      {{1, 15, 9, 9}, {1, 15, 3, 3}},
      {{1, 32, 9, 9}, {2, 16, 3, 3}},
      {{1, 16, 9, 9}, {1, 16, 3, 3}, {{"strides", Integers{1, 2}}}},
      {{1, 16, 9, 9}, {1, 16, 3, 3}, {{"auto_pad", std::string("SAME_UPPER")}}},
  };
  for (const ConvCase& conv : misses) {
    TestGraph g;
    conv.build(g);
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      EXPECT_EQ(std::ranges::count(kernels, "sum_taps"), 0) << conv.describe();
    }
  }
}

TEST(DepthwiseConv, TakesFewerChannelsThanAVector) {
  for (int channels = 1; channels < 16; ++channels) {
    for (const int64_t width : {3, 6, 17}) {
      expect_conv(channels == 1 ? "conv" : "depthwise",
                  {{1, channels, 5, width}, {channels, 1, 3, 3}, padded_by(1), channels});
    }
  }
}

TEST(DepthwiseConv, TakesAFewFiltersForEachChannel) {
  for (int filters = 2; filters < 8; ++filters) {
    for (const int64_t channels : {3, 20}) {
      expect_conv("depthwise",
                  {{2, channels, 5, 9}, {channels * filters, 1, 3, 3}, padded_by(1), filters});
    }
  }
}

TEST(WinogradConv, CoversTheRemaindersOfBothTileSizes) {
  std::map<std::string, std::set<std::string>> seen;
  for (int height = 7; height <= 20; ++height) {
    const ConvCase conv{{1, 64, height, height + height % 3 - 1},
                        {height % 2 == 0 ? 64 : 80, 64, 3, 3},
                        padded_by(1),
                        height};
    SCOPED_TRACE(conv.describe());
    TestGraph g;
    conv.build(g);
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      seen[set].insert(kernels.begin(), kernels.end());
    }
  }
  for (const std::string& set : cpu::available_instruction_sets()) {
    EXPECT_TRUE(seen[set].contains("winograd2")) << set;
    EXPECT_TRUE(seen[set].contains("winograd4")) << set;
  }
}

TEST(WinogradConv, TakesAnyImageWhenItsSizeIsFree) {
  const std::vector<Shape> images{{1, 3, 3, 48}, {1, 3, 14, 48}, {3, 9, 4, 48}, {2, 41, 38, 48}};
  for (const Integers& pads : {Integers{0, 0, 0, 0}, Integers{2, 0, 1, 5}}) {
    TestGraph g;
    Variable* x = image_input(g, {Dim::symbol("n"), 48, Dim::symbol("h"), Dim::symbol("w")});
    image_output(g, g("Conv", {x, g.weights({32, 48, 3, 3}), g.weights({32})}, {{"pads", pads}}));
    for (const Shape& image : images) {
      SCOPED_TRACE(fmt::format("image {}, pads {}", image, Shape(pads)));
      expect_kernel("winograd", g, {{random_tensor(image, 5)}});
    }
  }
}

TEST(WinogradConv, CoversGroupsDilationsFramesAndOddChannels) {
  const auto dilated = [](const Integers& dilations, const Integers& pads) {
    return ir::Attributes{{"dilations", dilations}, {"pads", pads}};
  };
  const std::vector<ConvCase> cases{
      {{1, 53, 26, 27}, {61, 53, 3, 3}, padded_by(1), 3},
      {{2, 141, 22, 23}, {135, 47, 3, 3}, padded_by(1), 3},
      {{2, 64, 23, 24}, {48, 64, 3, 3}, dilated({2, 3}, {2, 3, 2, 3}), 3},
      {{1, 64, 37, 30}, {48, 64, 3, 3}, dilated({4, 2}, {1, 5, 0, 0}), 1},
      {{2, 48, 3, 15, 16}, {48, 48, 1, 3, 3}, {{"pads", Integers{0, 1, 1, 0, 1, 1}}}, 3},
      {{1, 64, 14, 16, 16}, {64, 64, 1, 3, 3}, {{"pads", Integers(6, 1)}}, 1},
      {{2, 32, 3, 13, 12}, {70, 32, 3, 3, 3}, {{"pads", Integers(6, 1)}}, 3},
      {{1, 160, 4, 12, 12}, {100, 160, 3, 3, 3}, {{"pads", Integers(6, 1)}}, 3},
      {{1, 64, 7, 14, 15}, {96, 32, 2, 3, 3}, dilated({3, 1, 2}, {4, 1, 2, 0, 1, 2}), 3},
      {{2, 16, 9, 16, 16}, {200, 16, 5, 3, 3}, {{"strides", Integers{2, 1, 1}}}, 3},
  };
  for (const ConvCase& conv : cases) {
    expect_conv("winograd", conv);
    // Tiles that hold these are computed again, directly.
    expect_non_finite_conv("winograd", conv, 5003);
  }
  expect_conv("conv", {{1, 41, 3, 15, 16}, {48, 41, 3, 3, 3}, {{"pads", Integers(6, 1)}}, 1});
  expect_conv("conv", {{1, 48, 1, 15, 16}, {48, 48, 3, 3, 3}, {{"pads", Integers(6, 1)}}, 1});
}

TEST(WinogradConv, TransformsWeightsAsItGoesWhenTilesAreFew) {
  for (const Shape& input : {Shape{1, 300, 7, 8}, Shape{1, 130, 8, 11}, Shape{1, 140, 12, 12}}) {
    const ConvCase conv{input, {150, input[1], 3, 3}, padded_by(1), 3};
    SCOPED_TRACE(conv.describe());
    TestGraph g;
    conv.build(g);
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      if (set == "avx512" && input[3] == 8) {
        EXPECT_EQ(kernels, Names{"winograd4_compact"});
      }
    }
  }
}

TEST(NarrowGroups, CoverEachWidthAndStride) {
  for (const int64_t members : {2, 4, 8}) {
    for (int width = 1; width <= 18; ++width) {
      const int64_t channels = members * (2 + width % 7);
      ConvCase conv{
          {2, channels, 4, width}, {channels, members, 1 + width % 3, 3}, padded_by(1), width};
      conv.attributes.set("strides", Integers{1, 1 + width / 2 % 2});
      SCOPED_TRACE(conv.describe());
      TestGraph g;
      conv.build(g);
      for (const auto& [set, kernels] : expect_same_answer(g)) {
        if (members == 2 || set == "avx512") {
          EXPECT_EQ(kernels, Names{"narrow_groups"}) << set;
        }
      }
    }
  }
  expect_conv("", {{1, 24, 9, 10}, {24, 4, 3, 3}, padded_by(1), 1},
              {{with_non_finite({1, 9, 10, 24}, 401)}});
}

TEST(DirectConv, SkipsTapsThatLieInThePadding) {
  const ir::Attributes atrous{{"dilations", Integers{12, 24}}, {"pads", Integers{12, 24, 12, 24}}};
  const std::vector<ConvCase> cases{
      {{2, 40, 20, 19}, {70, 40, 3, 3}, atrous, 3},
      {{3, 800, 2, 2}, {9, 800, 5, 5}, padded_by(2), 1},
      {{1, 33, 1, 6, 5}, {130, 33, 3, 1, 1}, {{"pads", Integers{1, 0, 0, 1, 0, 0}}}, 2},
      {{2, 32, 5}, {8, 32, 2}, {{"pads", Integers{9, 4}}, {"strides", Integers{2}}}, 3},
  };
  for (const ConvCase& conv : cases) expect_conv("conv_by_taps", conv);
}

TEST(DirectConv, ReadsALongSignalInPlace) {
  for (const Integers& pads :
       {Integers{15, 15}, Integers{30, 0}, Integers{0, 1}, Integers{40, 37}}) {
    expect_conv("conv",
                {{2, 5, 4100}, {16, 5, 11}, {{"pads", pads}, {"dilations", Integers{3}}}, 3});
  }
}

TEST(Conv, TakesWeightsThatAreFed) {
  std::minstd_rand random(4);
  for (int i = 0; i < 30; ++i) {
    const int64_t groups = draw(random, 1, 3);
    const int64_t channels = i % 4 == 0 ? 1 : draw(random, 2, 30);
    ConvCase conv{{2, groups * channels},
                  {groups * (i % 8 == 0 ? 1 : draw(random, 1, 70)), channels}};
    draw_window(random, i % 3 + 1, /*is_pool=*/false, conv);
    conv.attributes.set("group", groups);
    SCOPED_TRACE(conv.describe());
    TestGraph g;
    Variable* x = image_input(g, ir::to_dims(conv.input));
    Variable* weights = g.input(ir::to_dims(conv.weights));
    image_output(g, g("Conv", {x, weights, i % 2 == 0 ? nullptr : g.input({conv.weights[0]})},
                      conv.attributes));
    expect_kernel("pack_filters", g);
  }
}

TEST(DeformConv, SamplesInsideAndOutsideTheImage) {
  for (const int64_t groups : {1, 2}) {
    TestGraph g;
    Variable* x = g.input({2, 38, 9, 10});
    Variable* offsets =
        g("Mul", {g.input({2, groups * 12, 5, 10}), g.scalar(4, DataType::Float32)});
    Variable* earlier = g("Conv", {x, g.weights({3, 38, 1, 1})});
    Variable* mask = groups == 1 ? nullptr : g.input({2, groups * 6, 5, 10});
    g.outputs(
        {g("DeformConv", {x, g.weights({7, 38, 3, 2}), offsets, g.weights({7}), mask},
           {{"offset_group", groups}, {"strides", Integers{2, 1}}, {"pads", Integers{1, 0, 1, 1}}}),
         earlier});
    expect_kernel("deformed_windows", g);
  }
}

TEST(Conv, AppliesEachActivationInEachAlgorithm) {
  const std::vector<std::pair<std::string, ConvCase>> cases{
      {"conv", {{1, 4, 5, 5}, {38, 2, 3, 3}, padded_by(1), 3}},
      {"depthwise", {{1, 21, 4, 9}, {21, 1, 3, 3}, padded_by(1), 1}},
      {"depthwise", {{1, 21, 4, 9}, {21, 1, 3, 3}, padded_by(1), 3}},
      {"winograd", {{1, 32, 27, 28}, {32, 32, 3, 3}, padded_by(1), 3}},
  };
  for (const auto& [kernel, conv] : cases) {
    for (const ActivationCase& activation : every_activation()) {
      SCOPED_TRACE(activation.op_type + " after " + conv.describe());
      TestGraph g;
      conv.build(g, activation);
      expect_kernel(kernel, g);
    }
  }
}

TEST(Conv, PadsAutomatically) {
  for (const char* mode : {"SAME_UPPER", "SAME_LOWER", "VALID"}) {
    SCOPED_TRACE(mode);
    const ir::Attributes attributes{{"auto_pad", std::string(mode)}, {"strides", Integers{2, 3}}};
    expect_conv("conv", {{1, 3, 8, 9}, {5, 3, 3, 4}, attributes});
    expect_conv("depthwise", {{1, 18, 8, 9}, {18, 1, 3, 4}, attributes});
  }
}

TEST(Conv, KeepsNaNAndInfinityInTheirWindows) {
  const Trial trial{{with_non_finite({1, 9, 10, 18}, 401)}};
  expect_conv("conv", {{1, 18, 9, 10}, {6, 9, 3, 3}, padded_by(1), 1}, trial);
  expect_conv("depthwise", {{1, 18, 9, 10}, {18, 1, 3, 3}, padded_by(1), 1}, trial);
}

TEST(Conv, TakesSizesOfZero) {
  const std::vector<ConvCase> cases{{{0, 3, 5, 5}, {4, 3, 3, 3}, {}, 3},
                                    {{1, 3, 0, 5}, {4, 3, 3, 3}, padded_by(2), 1},
                                    {{1, 16, 4, 0}, {16, 1, 3, 3}, padded_by(2), 1}};
  for (const ConvCase& conv : cases) {
    SCOPED_TRACE(conv.describe());
    TestGraph g;
    conv.build(g);
    expect_same_answer(g);
  }
}

TEST(Conv, TakesTheRankOfItsInputFromItsWeights) {
  TestGraph g;
  Variable* x = g.input({});
  x->fact.shape.reset();
  g.outputs({g("Relu", {g("Conv", {x, g.weights({4, 3, 2, 2})})})});
  for (const auto& [set, kernels] : expect_same_answer(g, {{random_tensor({2, 3, 5, 6}, 1)}})) {
    EXPECT_THAT(kernels, ::testing::Contains(::testing::AnyOf("conv", "stem"))) << set;
    EXPECT_THAT(kernels, ::testing::Each(::testing::Ne("reference"))) << set;
  }
  const std::vector<Value> flat{random_tensor({2, 3, 5}, 1)};
  EXPECT_THROW(CompiledGraph(g).run(flat), Error);
}

TEST(Conv, RefusesParametersThatDoNotFitAnInputOfUnknownRank) {
  const std::vector<ConvCase> cases{{{}, {4}},
                                    {{}, {4, 3}},
                                    {{}, {4, 3, 2, 2}, {{"group", 0}}},
                                    {{}, {4, 1, 2, 2}, {{"group", 3}}},
                                    {{}, {4, 3, 2, 2}, {{"strides", Integers{1}}}},
                                    {{}, {4, 3, 2, 2}, {{"kernel_shape", Integers{3, 3}}}},
                                    {{}, {5, 3, 2, 2}}};
  for (const ConvCase& conv : cases) {
    SCOPED_TRACE(fmt::format("case {}", &conv - cases.data()));
    const auto build_and_run = [&] {
      TestGraph g;
      Variable* x = g.input({});
      x->fact.shape.reset();
      g.outputs({g("Conv", {x, g.weights(conv.weights), g.weights({4})}, conv.attributes)});
      CompiledGraph(g).run(std::vector<Value>{random_tensor({2, 3, 5, 6}, 1)});
    };
    EXPECT_THROW(build_and_run(), Error);
  }
}

TEST(Conv, RunsResidualBlocksFromChannelsFirst) {
  for (const Shape& weights : {Shape{32, 32, 3, 3}, Shape{32, 1, 3, 3}, Shape{32, 32, 1, 1}}) {
    SCOPED_TRACE(to_string(weights));
    TestGraph g;
    ir::Attributes attributes = padded_by(weights[2] / 2);
    attributes.set("group", 32 / weights[1]);
    const auto conv = [&](Variable* x) {
      return g("Conv", {x, g.weights(weights, -0.1F, 0.1F)}, attributes);
    };
    Variable* x = g.input({1, 32, 28, 27});
    x = g("Relu", {g("Add", {conv(g("Relu", {conv(x)})), x})});
    g.outputs({g("Add", {conv(x), x})});
    expect_kernel("transpose", g);
  }
}

TEST(Pool, CoversWindowsAndChannels) {
  std::minstd_rand random(3);
  for (int i = 0; i < 120; ++i) {
    ConvCase pool{{draw(random, 1, 2), draw(random, 1, i % 5 == 0 ? 150 : 20)}};
    draw_window(random, draw(random, 1, 3), /*is_pool=*/true, pool);
    pool.attributes.set("kernel_shape", Integers(pool.weights.begin(), pool.weights.end()));
    pool.attributes.set("ceil_mode", i % 2);
    if (i % 3 == 2) pool.attributes.set("count_include_pad", 1);
    SCOPED_TRACE(fmt::format("case {}: {}", i, pool.describe()));
    TestGraph g;
    Variable* x = image_input(g, ir::to_dims(pool.input));
    image_output(g, g(i % 3 == 0 ? "MaxPool" : "AveragePool", {x}, pool.attributes));
    expect_kernel("pool", g);
  }
}

TEST(Pool, TakesAutomaticPaddingAndWindowsThatMissTheImage) {
  const std::vector<ir::Attributes> cases{
      {{"auto_pad", std::string("SAME_UPPER")}, {"strides", Integers{2, 2}}},
      {{"auto_pad", std::string("SAME_LOWER")}},
      {{"dilations", Integers{1, 4}}, {"pads", Integers(4, 1)}}};
  for (const char* op_type : {"MaxPool", "AveragePool"}) {
    for (size_t i = 0; i < cases.size(); ++i) {
      SCOPED_TRACE(fmt::format("{}, case {}", op_type, i));
      ir::Attributes attributes = cases[i];
      attributes.set("kernel_shape", Integers{2, 2});
      TestGraph g;
      image_output(g, g(op_type, {image_input(g, {1, 9, 5, 3})}, attributes));
      expect_kernel("pool", g);
    }
  }
}

TEST(Pool, PassesNaNAndInfinityOn) {
  for (const char* op_type : {"MaxPool", "AveragePool"}) {
    SCOPED_TRACE(op_type);
    TestGraph g;
    g.outputs({g(op_type, {g.input({2, 19, 30, 31})},
                 {{"kernel_shape", Integers{3, 3}}, {"pads", Integers(4, 1)}})});
    expect_kernel("pool", g, {{with_non_finite({2, 19, 30, 31}, 23)}});
  }
}

TEST(Pool, TakesIndicesEmptyBatchesAndVolumes) {
  TestGraph g;
  const ir::Attributes plane{{"kernel_shape", Integers{2, 2}}};
  std::vector<Variable*> outputs = g.multi("MaxPool", {g.input({1, 3, 4, 5})}, 2, plane);
  outputs.push_back(g("MaxPool", {g.input({0, 3, 4, 5})}, plane));
  outputs.push_back(
      g("AveragePool", {g.input({1, 2, 3, 4, 5})}, {{"kernel_shape", Integers{2, 2, 2}}}));
  g.outputs(outputs);
  expect_same_answer(g);
}

}  // namespace
}  // namespace ferrule::testing
