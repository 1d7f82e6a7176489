// Winograd's algorithm must give way to direct convolution wherever its error would show, and
// nowhere else.
#include "backends/cpu/steps/winograd_guard.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/backend.h"
#include "backends/cpu/machine.h"
#include "ops/interpreter.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::Not;
using ::testing::StartsWith;

constexpr int64_t kDepth = 64;

Tensor dense_filters() { return random_tensor({kDepth, kDepth, 3, 3}, 7); }

/// Relu(Conv(x) + bias + residual) on a square image.
void build_layer(TestGraph& g, int64_t side, const Tensor& filters) {
  const ir::Dims shape{1, kDepth, side, side};
  Variable* y = g("Conv", {g.input(shape), g.constant(filters), g.weights({kDepth})},
                  {{"pads", Integers(4, 1)}});
  g.outputs({g("Relu", {g("Add", {y, g.input(shape)})})});
}

bool is_safe(const Tensor& image, int64_t top, int64_t left) {
  const Shape& shape = image.shape();
  const std::vector<float> gains(shape[2], 1);
  std::vector<float> energies(shape[0] * shape[1]);
  cpu::choose_kernels({}).pixel_energies(image.data<float>(), std::ssize(energies), shape[2],
                                         shape[2], gains.data(), energies.data());
  const auto* frame = image.data<float>();
  return cpu::is_tile_safe({4, shape[2], 0, top, left, shape[0], shape[1], shape[1], 1, shape[2]},
                           std::min<int64_t>(4, shape[0] - top - 1),
                           std::min<int64_t>(4, shape[1] - left - 1), {&frame, 1},
                           {energies.data(), energies.data()});
}

TEST(WinogradGuard, KeepsAPixelToItsWindows) {
  for (const auto& [side, kernel] : {std::pair(10, "winograd2"), std::pair(15, "winograd4")}) {
    TestGraph g;
    build_layer(g, side, dense_filters());
    expect_kernel(kernel, g);
    const std::vector<Value> clean = g.random_inputs();
    const Tensor expected = ops::interpret(g.graph(), clean)[0].tensor();
    for (const std::string& set : cpu::available_instruction_sets()) {
      CompiledGraph compiled(g, set, 2);
      int64_t pixel = 0;
      for (const float planted :
           {NAN, INFINITY, -INFINITY, 3e38F, -1e9F, -9999.0F, 300.0F, 30.0F}) {
        for (const int64_t channels : {int64_t{1}, kDepth}) {
          pixel = (pixel + 19) % (side * side);
          std::vector<Value> inputs = g.random_inputs();
          for (int64_t c = 0; c < channels; ++c) {
            inputs[0].tensor().data<float>()[c * side * side + pixel] = planted;
          }
          const Tensor y = compiled.run(inputs)[0].tensor();
          for (int64_t i = 0; i < y.size(); ++i) {
            const bool reads = std::abs(i / side % side - pixel / side) <= 1 &&
                               std::abs(i % side - pixel % side) <= 1;
            const float found = y.data<float>()[i];
            // The outputs reach about 30.
            ASSERT_TRUE(reads ? !std::isnan(planted) || std::isnan(found)
                              : std::abs(found - expected.data<float>()[i]) < 30 * 5e-5)
                << set << ", " << planted << " in pixel " << pixel << ": " << found << " at " << i;
          }
        }
      }
    }
  }
}

TEST(WinogradGuard, ComputesUnsafeTilesAsTheReferenceDoes) {
  for (const int64_t side : {10, 15, 18}) {
    TestGraph g;
    build_layer(g, side, dense_filters());
    std::vector<Value> inputs = g.random_inputs();
    inputs[0] = with_non_finite({1, kDepth, side, side}, 1001);
    expect_kernel("winograd", g, {inputs});
  }
}

TEST(WinogradGuard, GivesZeroBesideALargeChannelThatNoFilterReads) {
  constexpr int64_t kSide = 16;
  Tensor filters = dense_filters();
  for (int64_t i = 0; i < filters.size(); ++i)
    filters.data<float>()[i] *= i / 9 % kDepth == 0 ? 0 : 1;
  TestGraph g;
  g.outputs({g("Conv", {g.input({1, kDepth, kSide, kSide}), g.constant(filters)},
               {{"pads", Integers(4, 1)}})});
  Tensor x = random_tensor({1, kDepth, kSide, kSide}, 1);
  for (int64_t i = 0; i < x.size(); ++i) x.data<float>()[i] *= i % kSide < 7 ? 0 : 1;
  std::fill_n(x.data<float>(), kSide * kSide, 1e9F);
  expect_kernel("winograd", g, {{x}});
  const Tensor y = CompiledGraph(g).run(std::vector<Value>{x})[0].tensor();
  for (int64_t i = 0; i < y.size(); ++i)
    ASSERT_TRUE(i % kSide >= 6 || y.data<float>()[i] == 0) << i;
}

TEST(WinogradGuard, GivesZeroForAWindowOfZeros) {
  constexpr int64_t kSide = 16;
  TestGraph g;
  g.outputs({g("Conv", {g.input({1, kDepth, kSide, kSide}), g.constant(dense_filters())},
               {{"pads", Integers(4, 1)}})});
  expect_kernel("winograd", g);
  for (const float scale : {1.0F, 1e-15F, 1e-25F, 1e20F}) {
    Tensor x = random_tensor({1, kDepth, kSide, kSide}, 1, -scale, scale);
    const auto is_within = [](int64_t i, int64_t low, int64_t high) {
      const auto [least, most] = std::minmax({i / kSide % kSide, i % kSide});
      return least >= low && most <= high;
    };
    for (int64_t i = 0; i < x.size(); ++i) x.data<float>()[i] *= is_within(i, 2, 13) ? 0 : 1;
    for (const std::string& set : cpu::available_instruction_sets()) {
      const Tensor y = CompiledGraph(g, set).check(std::vector<Value>{x})[0].tensor();
      for (int64_t i = 0; i < y.size(); ++i) {
        if (!is_within(i, 3, 12)) continue;
        ASSERT_EQ(y.data<float>()[i], 0) << set << ", " << scale << ", " << i;
      }
    }
  }
}

TEST(WinogradGuard, PassesOrdinaryTilesOfAnyScale) {
  for (const float scale : {0.0F, 1e-12F, 1.0F, 1e12F}) {
    Tensor image = random_tensor({9, 9, kDepth}, 1);
    for (float& x : std::span(image.data<float>(), image.size())) x = std::max(x, 0.0F) * scale;
    for (const int64_t top : {-1, 3, 7}) {
      for (const int64_t left : {-1, 3, 7}) EXPECT_TRUE(is_safe(image, top, left)) << scale;
    }
    image.data<float>()[0] = 1e4F * scale + 1e-30F;
    EXPECT_FALSE(is_safe(image, -1, -1)) << scale;
    EXPECT_TRUE(is_safe(image, 3, 3)) << scale;
  }
}

TEST(WinogradGuard, SeesAnOutlierBesideAChannelInOtherUnits) {
  constexpr int64_t kSide = 16;
  Tensor filters = dense_filters();
  for (int64_t i = 0; i < filters.size(); ++i) {
    if (i / 9 % kDepth == 0) filters.data<float>()[i] *= 1e-6F;
  }
  TestGraph g;
  build_layer(g, kSide, filters);
  std::vector<Value> inputs = g.random_inputs();
  float* x = inputs[0].tensor().data<float>();
  std::transform(x, x + kSide * kSide, x, [](float each) { return each * 1e6F; });
  const Tensor clean = ops::interpret(g.graph(), inputs)[0].tensor();
  x[kSide * kSide + 5 * kSide + 5] = 1e6F;
  expect_kernel("winograd", g, {inputs});
  const Tensor y = CompiledGraph(g).run(inputs)[0].tensor();
  for (int64_t i = 7 * kSide + 7; i < y.size(); i += kSide * kSide) {
    ASSERT_NEAR(y.data<float>()[i], clean.data<float>()[i], 30 * 5e-5);
  }
}

TEST(WinogradGuard, SeesAnOutlierBesideLargeChannelsThatOneFilterIgnores) {
  constexpr int64_t kSide = 16;
  constexpr int64_t kArea = kSide * kSide;
  for (const auto& [ignored, weight, scale] :
       {std::tuple(1, 0.0F, 1.0F), {1, 1e-9F, 1.0F}, {20, 0.0F, 1.0F}, {1, 0.0F, 1e-6F}}) {
    Tensor filters = dense_filters();
    for (float& w : std::span(filters.data<float>(), 9 * ignored)) w *= weight;
    for (float& w : std::span(filters.data<float>(), 9 * kDepth)) w *= scale;
    TestGraph g;
    g.outputs({g("Conv", {g.input({1, kDepth, kSide, kSide}), g.constant(filters)},
                 {{"pads", Integers(4, 1)}})});
    expect_kernel("winograd4", g);
    for (const std::string& set : cpu::available_instruction_sets()) {
      CompiledGraph compiled(g, set, 2);
      for (const float large : {30.0F, 1e3F, 1e4F, 1e8F}) {
        const std::vector<Value> inputs{random_tensor({1, kDepth, kSide, kSide}, 1)};
        Tensor x = inputs[0].tensor();
        std::fill_n(x.data<float>(), ignored * kArea, large);
        for (int64_t c = ignored; c < kDepth; ++c)
          x.data<float>()[c * kArea + 5 * kSide + 5] *= large;
        const Tensor expected = ops::interpret(g.graph(), inputs)[0].tensor();
        const Tensor y = compiled.run(inputs)[0].tensor();
        for (int64_t i = 0; i < kArea; ++i) {
          if (std::abs(i / kSide - 5) <= 1 && std::abs(i % kSide - 5) <= 1) continue;
          ASSERT_NEAR(y.data<float>()[i], expected.data<float>()[i], scale * 30 * 5e-5)
              << set << ", " << ignored << ", " << large << ", " << i;
        }
      }
    }
  }
}

TEST(WinogradGuard, TakesSmallTilesWhereEveryChannelIsIgnoredBySomeFilter) {
  Tensor filters = dense_filters();
  for (int64_t i = 0; i < kDepth; ++i)
    std::fill_n(filters.data<float>() + 9 * (kDepth + 1) * i, 9, 0);
  TestGraph g;
  build_layer(g, 16, filters);
  expect_kernel("winograd2", g);
}

TEST(WinogradGuard, KeepsAVoxelToItsWindows) {
  constexpr int64_t kSide = 12;
  constexpr int64_t kFrames = 5;
  TestGraph g;
  g.outputs({g("Conv", {g.input({1, 32, kFrames, kSide, kSide}), g.weights({kDepth, 32, 3, 3, 3})},
               {{"pads", Integers(6, 1)}})});
  expect_kernel("winograd4", g);
  const Tensor expected = ops::interpret(g.graph(), g.random_inputs())[0].tensor();
  for (const std::string& set : cpu::available_instruction_sets()) {
    CompiledGraph compiled(g, set, 2);
    for (int64_t frame = 0; frame < kFrames; ++frame) {
      std::vector<Value> inputs = g.random_inputs();
      inputs[0].tensor().data<float>()[(frame * kSide + 5) * kSide + 5] =
          frame % 2 == 0 ? 1e9F : NAN;
      const Tensor y = compiled.check(inputs)[0].tensor();
      for (int64_t i = 0; i < y.size(); ++i) {
        if (std::abs(i / kSide / kSide % kFrames - frame) <= 1 &&
            std::abs(i / kSide % kSide - 5) <= 1 && std::abs(i % kSide - 5) <= 1) {
          continue;
        }
        ASSERT_NEAR(y.data<float>()[i], expected.data<float>()[i], 40 * 5e-5) << set << ", " << i;
      }
    }
  }
}

TEST(WinogradGuard, LeavesAKernelThatMasksPartOfAFrameToDirectConvolution) {
  Tensor filters = random_tensor({kDepth, 32, 3, 3, 3}, 7);
  for (int64_t i = 0; i < filters.size(); ++i) filters.data<float>()[i] *= i % 27 == 26 ? 0 : 1;
  TestGraph g;
  g.outputs(
      {g("Conv", {g.input({1, 32, 5, 12, 12}), g.constant(filters)}, {{"pads", Integers(6, 1)}})});
  expect_kernel("conv", g);
}

TEST(WinogradGuard, LeavesFiltersThatCountSelectOrMaskToDirectConvolution) {
  constexpr int64_t kFilter = 9 * kDepth;
  struct Case {
    const char* name;
    bool is_direct;
    float (*change)(float weight, int64_t at);
  };
  const std::vector<Case> cases{
      {"counts", true, [](float w, int64_t at) { return at < kFilter ? 1 : w; }},
      {"whole", true, [](float w, int64_t) { return std::round(100 * w) / 8; }},
      {"selects", true, [](float w, int64_t at) { return at < kFilter && at != 5 ? 0 : w; }},
      {"masked tap", true, [](float w, int64_t at) { return at % 9 == 8 ? 0 : w; }},
      {"one causal filter", true,
       [](float w, int64_t at) { return at < kFilter && at % 9 > 5 ? 0 : w; }},
      {"infinite", true, [](float w, int64_t at) { return at == 3 ? INFINITY : w; }},
      {"zero filter", false, [](float w, int64_t at) { return at < kFilter ? 0 : w; }},
      {"dying filter", false, [](float w, int64_t at) { return at < kFilter ? 0x1p-24F : w; }},
      {"pruned", false, [](float w, int64_t) { return std::abs(w) < 0.6F ? 0 : w; }},
      {"quantized", false, [](float w, int64_t) { return std::round(100 * w) * 0.013F; }},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.name);
    Tensor filters = dense_filters();
    float* weights = filters.data<float>();
    for (int64_t at = 0; at < filters.size(); ++at) weights[at] = each.change(weights[at], at);
    TestGraph g;
    build_layer(g, 12, filters);
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      if (each.is_direct) {
        EXPECT_THAT(kernels, Not(Contains(StartsWith("winograd")))) << set;
      } else {
        EXPECT_THAT(kernels, Contains(StartsWith("winograd"))) << set;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
