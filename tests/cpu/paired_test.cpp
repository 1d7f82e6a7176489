// The paired-product GEMM: its tiles and blocks, and the weights and rows that it must decline.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "activations.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/paired_weights.h"
#include "base/tensors.h"

namespace ferrule::testing {
namespace {

class Paired : public ::testing::Test {
 protected:
  void SetUp() override {
    if (std::ranges::count(cpu::available_instruction_sets(), "paired") == 0) {
      GTEST_SKIP() << "the paired kernel needs AVX-512";
    }
  }
};

void expect_paired(const std::string& kernel, const TestGraph& g, const Trial& trial = {}) {
  EXPECT_THAT(expect_same_answer(g, trial)["paired"], ::testing::Contains(kernel));
}

/// A MatMul whose number of rows is free, and so is packed for many.
class Layer {
 public:
  explicit Layer(const Tensor& weights) : weights_(weights) {
    TestGraph g;
    Variable* x = g.input({Dim::symbol("rows"), weights.shape()[0]});
    g.outputs({g("MatMul", {x, g.constant(weights)})});
    compiled_ = std::make_unique<CompiledGraph>(g, "paired", 3);
  }

  Tensor operator()(const Tensor& x) { return compiled_->run(std::vector<Value>{x})[0].tensor(); }

  bool is_paired() const {
    return std::ranges::any_of(compiled_->graph().nodes(),
                               [](const ir::Node& node) { return node.attributes.flag("paired"); });
  }

  /// The largest error of an output, over the sum of its products' magnitudes.
  double error(const Tensor& x) {
    const Tensor y = (*this)(x);
    const int64_t depth = weights_.shape()[0];
    const int64_t columns = weights_.shape()[1];
    double worst = 0;
    for (int64_t i = 0; i < y.size(); ++i) {
      double sum = 0;
      double size = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double product = double{x.data<float>()[i / columns * depth + k]} *
                               weights_.data<float>()[k * columns + i % columns];
        sum += product;
        size += std::abs(product);
      }
      const double difference = std::abs(y.data<float>()[i] - sum);
      if (difference != 0)
        worst = std::isnan(difference) ? INFINITY : std::max(worst, difference / size);
    }
    return worst;
  }

 private:
  Tensor weights_;
  std::unique_ptr<CompiledGraph> compiled_;
};

/// Uniform numbers with every bit in use, each then passed through `change(value, row, column)`.
template <class Change>
Tensor matrix(int64_t rows, int64_t columns, uint32_t seed, const Change& change) {
  std::minstd_rand random(seed);
  Tensor result = uninitialized(DataType::Float32, {rows, columns});
  for (int64_t i = 0; i < result.size(); ++i) {
    const double value = 2.0 * static_cast<double>(random()) / std::minstd_rand::max() - 1;
    result.data<float>()[i] = static_cast<float>(change(value, i / columns, i % columns));
  }
  return result;
}

Tensor matrix(int64_t rows, int64_t columns, uint32_t seed) {
  return matrix(rows, columns, seed, [](double value, int64_t, int64_t) { return value; });
}

double power_of_ten(int64_t index, int64_t most) {
  return std::pow(10.0, static_cast<double>(index * 7 % (2 * most + 1) - most));
}

/// About what a plain sum of this depth reaches.
constexpr double kSmallError = 1e-6;

TEST_F(Paired, CoversEveryRemainderOfRowsColumnsAndDepth) {
  for (int64_t i = 0; i < 50; ++i) {
    const int64_t rows = 1 + i % 27;
    const int64_t depth = 96 + i;
    const int64_t columns = 96 + i * 7 % 33;
    SCOPED_TRACE(fmt::format("{}x{}x{}", rows, depth, columns));
    TestGraph g;
    Variable* y =
        g("MatMul", {g.input({Dim::symbol("n"), depth}), g.constant(matrix(depth, columns, i))});
    if (i % 2 == 1) y = g("Add", {y, g.weights({columns})});
    g.outputs({y});
    expect_paired("paired_gemm", g, {{matrix(rows, depth, 99)}});
  }
}

#ifdef __x86_64__
// Engines on one CPU take only one of the two forms, so this is what tests the other.
TEST_F(Paired, GivesTheSameBitsWithEmbeddedAndSeparateBroadcasts) {
  const cpu::Kernels& kernels = cpu::avx512::kKernels;
  const int64_t depth = 100;
  Team team;
  for (const int64_t columns : {9, 32, 47, 150}) {
    const cpu::PairedWeights weights(depth, columns);
    const cpu::PairedWeights::Block block = weights.block(0);
    Tensor packed = uninitialized(DataType::Float32, {weights.size()});
    const float* b = packed.data<float>();
    ASSERT_TRUE(weights.pack(kernels,
                             {matrix(depth, columns, 1).data<float>(), depth, columns, columns, 1},
                             packed.data<float>(), team));
    for (int64_t rows = 1; rows <= 17; ++rows) {
      const Tensor a = matrix(rows, depth, 2);
      std::vector<int64_t> offsets(rows);
      for (int64_t row = 0; row < rows; ++row) offsets[row] = row * depth;
      const cpu::RowPrologue none;
      Tensor tiles = uninitialized(DataType::Float32, {4 * block.layout.tile_size});
      ASSERT_EQ(
          kernels.paired->pack_rows(block.layout,
                                    {a.data<float>(), offsets.data(), rows, offsets.data(), depth,
                                     0, b + block.factors, b[block.least_spread], &none},
                                    tiles.data<float>()),
          rows);
      // Each rate of prefetching has its own kernels.
      for (int64_t ahead_bytes = 256; ahead_bytes < 1 << 18; ahead_bytes *= 2) {
        const auto product = [&](auto run) {
          std::vector<float> c(rows * columns, NAN);
          run(block.layout, {tiles.data<float>(), rows, rows, b + block.panels, columns, c.data(),
                             columns, nullptr, nullptr, Activation(), b, ahead_bytes});
          return c;
        };
        ASSERT_EQ(product(kernels.paired->run_embedded), product(kernels.paired->run))
            << rows << " rows, " << columns << " columns";
      }
    }
  }
}
#endif

TEST_F(Paired, CutsLargeGemmsIntoBlocks) {
  for (const Shape& size :
       {Shape{601, 100, 97}, Shape{33, 769, 200}, Shape{41, 1700, 130}, Shape{150, 400, 700}}) {
    SCOPED_TRACE(to_string(size));
    TestGraph g;
    Variable* y =
        g("MatMul", {g.input({size[0], size[1]}), g.constant(matrix(size[1], size[2], 1))});
    y = g("Add", {g("Add", {y, g.weights({size[2]})}), g("Neg", {g.input({size[0], size[2]})})});
    g.outputs({g("Neg", {g("Relu", {y})})});
    expect_paired("paired_gemm", g, {{matrix(size[0], size[1], 2), matrix(size[0], size[2], 3)}});
  }
}

TEST_F(Paired, AppliesEachActivationOnceToPairedAndPlainRows) {
  const auto some_whole = [](double value, int64_t row, int64_t) {
    return row % 3 == 1 ? std::round(value) : value;
  };
  for (const ActivationCase& activation : every_activation()) {
    SCOPED_TRACE(activation.op_type);
    TestGraph g;
    const auto [low, high] = bias_range(activation);
    Variable* y = g("MatMul", {g.input({33, 800}), g.weights({800, 101}, -0.03F, 0.03F)});
    g.outputs({activation(g, g("Add", {y, g.weights({101}, low, high)}))});
    expect_paired("paired_gemm", g, {{matrix(33, 800, 1, some_whole)}});
  }
}

TEST_F(Paired, ServesConvolutions) {
  struct Case {
    std::string kernel;
    Shape input;
    Shape weights;
    ir::Attributes attributes;
  };
  const Integers ones(4, 1);
  const std::vector<Case> cases{
      {"paired_conv", {2, 100, 7, 9}, {99, 100, 1, 1}, {}},
      {"paired_conv",
       {1, 101, 13, 15},
       {97, 101, 3, 3},
       {{"strides", Integers{2, 2}}, {"pads", ones}}},
      {"paired_conv", {1, 3, 50, 50}, {96, 3, 8, 8}, {{"strides", Integers{8, 8}}}},
      {"paired_conv",
       {1, 42, 12, 12},
       {200, 21, 2, 3},
       {{"group", 2}, {"dilations", Integers{2, 2}}}},
      {"paired_conv", {1, 40, 90}, {100, 40, 3}, {{"strides", Integers{2}}}},
      {"paired_winograd4", {1, 98, 27, 29}, {197, 98, 3, 3}, {{"pads", ones}}},
      {"paired_winograd2", {1, 192, 14, 14}, {192, 192, 3, 3}, {{"pads", ones}}},
  };
  for (const auto& [kernel, input, weights, attributes] : cases) {
    SCOPED_TRACE(to_string(weights));
    TestGraph g;
    g.outputs({g(
        "Conv",
        {g.input(ir::to_dims(input)), g.weights(weights, -0.05F, 0.05F), g.weights({weights[0]})},
        attributes)});
    expect_paired(kernel, g, {{matrix(1, element_count(input), 1).reshaped(input)}});
  }
}

TEST_F(Paired, ServesBlocksAndGates) {
  for (const int64_t side : {7, 19, 48}) {
    SCOPED_TRACE(side);
    TestGraph g;
    const auto pointwise = [&](Variable* x, int64_t from, int64_t to) {
      return g("Conv", {x, g.weights({to, from, 1, 1}, -0.1F, 0.1F), g.weights({to})});
    };
    Variable* y = g("Relu", {pointwise(g.input({2, 97, side, side}), 97, 200)});
    y = g("Conv", {y, g.weights({200, 1, 3, 3})}, {{"group", 200}, {"pads", Integers(4, 1)}});
    if (side == 7) y = g("Mul", {y, g.input({2, 200, 1, 1})});
    g.outputs({pointwise(y, 200, 101)});
    expect_paired(side == 7 ? "gated_conv" : side == 19 ? "block_slices" : "block", g);
  }
}

TEST_F(Paired, IsAccurateOnUnlikeScales) {
  const auto by_row = [](double value, int64_t row, int64_t) {
    return value * power_of_ten(row, 6);
  };
  const auto by_column = [](double value, int64_t, int64_t column) {
    return value * power_of_ten(column, 5);
  };
  const auto against_rows = [](double value, int64_t, int64_t column) {
    return value / power_of_ten(column, 6);
  };
  Layer in_units(matrix(300, 100, 1, by_row));
  Layer by_output(matrix(300, 100, 2, by_column));
  for (Layer* layer : {&in_units, &by_output}) {
    EXPECT_TRUE(layer->is_paired());
    EXPECT_LT(layer->error(matrix(40, 300, 3)), kSmallError);
    EXPECT_LT(layer->error(matrix(40, 300, 4, against_rows)), kSmallError);
    EXPECT_LT(layer->error(matrix(40, 300, 5, by_column)), kSmallError);
    EXPECT_LT(layer->error(matrix(49, 300, 6,
                                  [](double value, int64_t row, int64_t) {
                                    return value * power_of_ten(row, 22);
                                  })),
              kSmallError);
  }
}

TEST_F(Paired, IsAccurateOnRowsNearTheSmallestFloat) {
  Layer layer(matrix(300, 100, 1, [](double value, int64_t row, int64_t) {
    return 10 * value * power_of_ten(row, 4);
  }));
  EXPECT_TRUE(layer.is_paired());
  const auto from_1e_minus_10_to_42 = [](double value, int64_t row, int64_t) {
    return value * std::pow(10.0, static_cast<double>(-10 - row));
  };
  EXPECT_LT(layer.error(matrix(33, 300, 2, from_1e_minus_10_to_42)), kSmallError);
}

TEST_F(Paired, IsAccurateOnPositiveNumbersAndOutliers) {
  const auto positive = [](double value, int64_t, int64_t) { return value + 2; };
  EXPECT_LT(Layer(matrix(768, 96, 1, positive)).error(matrix(40, 768, 2, positive)),
            2 * kSmallError);
  // Each column ignores one depth, in which a row has its outlier.
  Layer layer(matrix(200, 96, 3, [](double value, int64_t row, int64_t column) {
    return row == column ? 0 : value;
  }));
  EXPECT_TRUE(layer.is_paired());
  EXPECT_LT(layer.error(matrix(96, 200, 4,
                               [](double value, int64_t row, int64_t column) {
                                 return row == column ? std::pow(1.5, static_cast<double>(row))
                                                      : value;
                               })),
            2 * kSmallError);
}

TEST_F(Paired, IsAccurateWhereARowMeetsOnlyAColumnsSmallWeights) {
  for (const double sharpness : {1, 2, 3, 4, 5, 6, 8, 10}) {
    Layer layer(matrix(512, 128, 1, [&](double, int64_t row, int64_t column) {
      return std::exp(-sharpness * std::pow(static_cast<double>(row - 4 * column) / 512, 2));
    }));
    const Tensor bumps = matrix(64, 512, 2, [](double, int64_t row, int64_t column) {
      return std::exp(-std::pow(static_cast<double>(column - 8 * row) / 20, 2));
    });
    EXPECT_LT(layer.error(bumps), 10 * kSmallError) << sharpness;
  }
}

TEST_F(Paired, IgnoresWhatUnusedDepthsAndColumnsHold) {
  Layer layer(matrix(200, 96, 1, [](double value, int64_t row, int64_t column) {
    return row % 3 == 0 || column % 5 == 0 ? 0 : value;
  }));
  EXPECT_TRUE(layer.is_paired());
  EXPECT_LT(layer.error(matrix(40, 200, 2,
                               [](double value, int64_t, int64_t column) {
                                 return column % 3 == 0 ? 1e30 : value;
                               })),
            kSmallError);
}

TEST_F(Paired, DeclinesWeightsThatSelectCountOrAreNotFinite) {
  using Change = double (*)(double, int64_t, int64_t);
  const std::vector<Change> changes{
      [](double, int64_t row, int64_t column) { return row == column ? 1.0 : 0.0; },
      [](double value, int64_t row, int64_t column) {
        return column != 70 ? value : row == 3 ? 0.3 : 0;
      },
      [](double value, int64_t row, int64_t column) { return row % 2 == column % 2 ? value : 0; },
      [](double value, int64_t row, int64_t column) { return row <= column ? value : 0; },
      [](double value, int64_t, int64_t column) {
        return column == 99 ? std::round(value * 50) : value;
      },
      [](double value, int64_t row, int64_t column) {
        return row + column == 0 ? INFINITY : value;
      },
      [](double value, int64_t row, int64_t column) { return row + column == 0 ? NAN : value; },
      [](double value, int64_t, int64_t) { return value * 1e30; },
      [](double value, int64_t, int64_t) { return value * 1e-36; },
  };
  for (const Change& change : changes) {
    EXPECT_FALSE(Layer(matrix(128, 100, 1, change)).is_paired()) << &change - changes.data();
  }
}

TEST_F(Paired, SelectsAndCountsExactly) {
  Layer layer(matrix(900, 96, 1));
  ASSERT_TRUE(layer.is_paired());
  EXPECT_EQ(layer.error(matrix(
                40, 900, 2,
                [](double, int64_t row, int64_t column) { return column == row * 23 ? -4 : 0; })),
            0);
  EXPECT_EQ(layer.error(matrix(9, 900, 2, [](double, int64_t, int64_t) { return 0; })), 0);
  // These weights have too many bits to look like counts, but their sums with small numbers fit.
  Layer whole(
      matrix(100, 96, 3, [](double value, int64_t, int64_t) { return std::round(value * 9000); }));
  ASSERT_TRUE(whole.is_paired());
  EXPECT_EQ(whole.error(matrix(
                40, 100, 4, [](double value, int64_t, int64_t) { return std::round(value * 9); })),
            0);
}

TEST_F(Paired, PassesNaNAndInfinityOn) {
  TestGraph g;
  g.outputs({g("MatMul", {g.input({45, 800}), g.constant(matrix(800, 97, 1))})});
  expect_paired("paired_gemm", g, {{with_non_finite({45, 800}, 1777)}});
  Layer layer(matrix(100, 96, 2, [](double value, int64_t, int64_t) { return value / 100; }));
  EXPECT_LT(
      layer.error(matrix(9, 100, 3, [](double value, int64_t, int64_t) { return value * 3e38; })),
      kSmallError);
}

TEST_F(Paired, GivesARowTheSameBitsWhateverTheOthersHold) {
  constexpr int64_t kDepth = 830;
  constexpr int64_t kColumns = 110;
  constexpr std::array<double, 5> kOthers{NAN, 0, INFINITY, 1e30, -9999};
  Layer layer(matrix(kDepth, kColumns, 1));
  const Tensor row = matrix(1, kDepth, 2);
  const Tensor alone = layer(row);
  for (int64_t rows = 2; rows < 40; ++rows) {
    const auto is_copy = [&](int64_t at) { return (at + 1) % (rows % 4 + 2) != 0; };
    const Tensor y = layer(matrix(rows, kDepth, 3, [&](double, int64_t at, int64_t column) {
      return is_copy(at) ? row.data<float>()[column] : kOthers.at(at % kOthers.size());
    }));
    for (int64_t at = 0; at < rows; ++at) {
      EXPECT_TRUE(!is_copy(at) || std::equal(alone.data<float>(), alone.data<float>() + kColumns,
                                             y.data<float>() + at * kColumns))
          << "row " << at << " of " << rows;
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
