// Layers that take over the step before them: stems, and norms in the packing of a paired GEMM.
#include <algorithm>
#include <cmath>

#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ops::Variables;

bool has_stems(const std::string& set) { return set.starts_with("avx") || set == "paired"; }

TEST(Stem, CoversEachStrideWidthAndNumberOfFilters) {
  int count = 0;
  for (const int64_t stride : {1, 2, 4}) {
    for (const int64_t filters : {5, 8, 16, 24, 32, 41, 64, 83}) {
      for (const int64_t width : {1, 7, 16, 29, 45, 253}) {
        ++count;
        const int64_t channels = 1 + count % 4;
        const Integers kernel{1 + count % 3, 1 + count % 7};
        const Integers pads{count % 2, count % 5 % kernel[1], count % 3, 0};
        SCOPED_TRACE(fmt::format("stride {}, {} filters, width {}", stride, filters, width));
        TestGraph g;
        Variable* x = g.input({2, channels, 9, Dim::symbol("w")});
        Variable* y = g("Conv",
                        {x, g.weights({filters, channels, kernel[0], kernel[1]}),
                         count % 5 == 0 ? nullptr : g.weights({filters})},
                        {{"strides", Integers{1 + count % 3, stride}}, {"pads", pads}});
        g.outputs({count % 4 == 0 ? y : g(count % 4 == 1 ? "Tanh" : "Relu", {y})});
        const Shape shape{2, channels, 9, (width - 1) * stride + kernel[1] - pads[1]};
        for (const auto& [set, kernels] : expect_same_answer(g, {{random_tensor(shape, 1)}})) {
          EXPECT_EQ(kernels.front() == "stem", has_stems(set) && kernel[1] > 1) << set;
        }
      }
    }
  }
}

TEST(Stem, KeepsNaNInItsWindowsAndTakesPaddingWiderThanThePicture) {
  for (const int64_t pad : {1, 300}) {
    TestGraph g;
    g.outputs({g("Conv", {g.input({1, 3, 6, 41}), g.weights({20, 3, 3, 3})},
                 {{"strides", Integers{2, 2}}, {"pads", Integers{5, pad, 5, pad}}})});
    expect_same_answer(g, {{with_non_finite({1, 3, 6, 41}, 53)}});
  }
}

TEST(Stem, FeedsABlockRowByRowUnlessItsResultIsShared) {
  for (int kind = 0; kind < 4; ++kind) {
    SCOPED_TRACE(kind);
    TestGraph g;
    Variable* x = g.input({Dim::symbol("n"), 3, Dim::symbol("h"), Dim::symbol("w")});
    const Integers pads{1, 1, 0, 1};
    Variable* stem = g("Relu", {g("Conv", {x, g.weights({24, 3, 3, 3}), g.weights({24})},
                                  {{"strides", Integers{2, 2}}, {"pads", pads}})});
    Variable* y =
        g("Conv", {stem, g.weights({24, 1, 3, 3})},
          {{"group", 24}, {"pads", Integers(4, 1)}, {"strides", Integers(2, 1 + kind % 2)}});
    Variables outputs{kind == 0 ? g("Conv", {g("Relu", {y}), g.weights({16, 24, 1, 1})}) : y};
    if (kind == 2) outputs.push_back(g("GlobalAveragePool", {y}));
    if (kind == 3) outputs.push_back(stem);
    g.outputs(outputs);
    for (const Shape& shape : {Shape{2, 3, 61, 37}, Shape{1, 3, 2, 1}, Shape{1, 3, 8, 700}}) {
      for (const auto& [set, kernels] : expect_same_answer(g, {{random_tensor(shape, 1)}})) {
        if (!has_stems(set)) continue;
        EXPECT_EQ(kernels.front(), kind == 3 ? "stem" : "block") << set;
      }
    }
  }
}

TEST(Stem, LeavesOtherConvolutions) {
  for (int miss = 0; miss < 5; ++miss) {
    SCOPED_TRACE(miss);
    TestGraph g;
    const int64_t channels = miss == 0 ? 12 : 4;
    Variable* x = g.input({1, channels, 5, 60});
    ir::Attributes attributes;
    if (miss == 1) attributes.set("strides", Integers{1, 3});
    if (miss == 2) attributes.set("dilations", Integers{1, 2});
    if (miss == 3) attributes.set("group", 2);
    Variable* y = g("Conv", {x, g.weights({6, miss == 3 ? 2 : channels, 2, 2})}, attributes);
    if (miss == 4) y = g("Add", {y, g("Sin", {g("Conv", {x, g.weights({6, 4, 2, 2})})})});
    g.outputs({y});
    for (const auto& [set, kernels] : expect_same_answer(g)) {
      EXPECT_THAT(kernels, ::testing::Not(::testing::Contains("stem"))) << set;
    }
  }
}

/// Checks the answers, and whether the paired table leaves a step of this kernel.
void expect_left(const TestGraph& g, const std::string& kernel, bool is_left,
                 const Trial& trial = {}) {
  for (const auto& [set, kernels] : expect_same_answer(g, trial)) {
    EXPECT_EQ(std::ranges::count(kernels, kernel) > 0, is_left || set != "paired")
        << set << ": " << ::testing::PrintToString(kernels);
  }
}

TEST(Prologue, NormalizesRowsAsItPacksThem) {
  for (const int64_t depth : {96, 101, 768, 769}) {
    for (const int64_t rows : {1, 9, 70}) {
      for (int kind = 0; kind < 3; ++kind) {
        SCOPED_TRACE(fmt::format("depth {}, {} rows, kind {}", depth, rows, kind));
        TestGraph g;
        Variables operands{g.input({Dim::symbol("n"), depth}), g.weights({depth}, 0.5, 2)};
        if (kind == 0) operands.push_back(g.weights({depth}));
        Variable* norm =
            g(kind == 2 ? "RMSNormalization" : "LayerNormalization", operands, {{"epsilon", 0.1F}});
        g.outputs({g("MatMul", {norm, g.weights({depth, 200})})});
        Tensor x = random_tensor({rows, depth}, 1, 2, 4);
        // These rows are not safe to pair.
        if (rows > 5) x.data<float>()[2 * depth] = NAN;
        if (rows > 5) std::fill_n(x.data<float>() + 4 * depth, depth, 0.0F);
        expect_left(g, "normalize", depth > 768, {{x}});
      }
    }
  }
}

TEST(Prologue, LeavesANormThatIsSharedOrHasOtherAxesOrFedScales) {
  for (int miss = 0; miss < 3; ++miss) {
    SCOPED_TRACE(miss);
    TestGraph g;
    Variable* scale = miss == 0 ? g.input({96}) : g.weights(miss == 1 ? Shape{2, 96} : Shape{96});
    Variable* norm =
        g("LayerNormalization", {g.input({40, 2, 96}), scale}, {{"axis", miss == 1 ? 1 : 2}});
    Variable* y = g("MatMul", {norm, g.weights({96, 96})});
    g.outputs({miss == 2 ? g("Add", {y, norm}) : y});
    expect_left(g, "normalize", true);
  }
}

TEST(Prologue, KeepsAnInputThatIsAlsoTheResidual) {
  TestGraph g;
  Variable* x = g("Softmax", {g.input({300, 128})});
  Variable* norm = g("LayerNormalization", {x, g.weights({128})});
  g.outputs(
      {g("Softmax", {g("Add", {g("MatMul", {norm, g.weights({128, 128}, -0.1F, 0.1F)}), x})})});
  expect_left(g, "normalize", false);
}

TEST(Prologue, AppliesABatchNormAndAnActivationBeforeAPointwiseConvolutionAlone) {
  for (const int64_t channels : {100, 800}) {
    for (const std::string activation : {"Relu", "Tanh"}) {
      for (const int64_t side : {1, 2}) {
        SCOPED_TRACE(fmt::format("{} channels, {}, side {}", channels, activation, side));
        TestGraph g;
        const auto numbers = [&] { return g.weights({channels}, 0.2F, 1); };
        Variable* x =
            g("MaxPool", {g.input({1, channels, 9, 8})}, {{"kernel_shape", Integers{2, 2}}});
        Variable* y = g(activation,
                        {g("BatchNormalization", {x, numbers(), numbers(), numbers(), numbers()})});
        g.outputs({g("Conv", {y, g.weights({96, channels, side, side})})});
        expect_left(g, "elementwise", side > 1);
      }
    }
  }
}

TEST(Prologue, LeavesFactorsThatAreNotOneForEachColumn) {
  for (const Shape& factors : {Shape{96, 1}, Shape{96, 96}}) {
    TestGraph g;
    Variable* y = g("Relu", {g("Mul", {g.input({96, 96}), g.weights(factors)})});
    g.outputs({g("MatMul", {y, g.weights({96, 96})})});
    expect_left(g, "elementwise", true);
  }
}

}  // namespace
}  // namespace ferrule::testing
