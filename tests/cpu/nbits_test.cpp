#include "activations.h"
#include "base/convert.h"

namespace ferrule::testing {
namespace {

struct NBitsCase {
  int64_t rows = 1;
  int64_t depth = 40;
  int64_t columns = 19;
  int64_t block = 16;
  int64_t bits = 4;
  DataType scales = DataType::Float32;
  DataType zeros = DataType::Undefined;
  bool has_bias = false;

  Variable* operator()(TestGraph& g, Variable* x, Variable* groups = nullptr) const {
    const auto random = [&](const Shape& shape, uint32_t seed, float low, float high,
                            DataType type) {
      return g.constant(converted(random_tensor(shape, seed, low, high), type));
    };
    const int64_t blocks = ceil_div(depth, block);
    const auto range = static_cast<float>(1 << bits);
    Variable* points = nullptr;
    if (zeros == DataType::UInt8) {
      points = random({columns, ceil_div(blocks * bits, 8)}, 1, 0, 256, zeros);
    } else if (zeros != DataType::Undefined) {
      points = random({columns, blocks}, 1, 0, range, zeros);
    }
    return g("com.microsoft::MatMulNBits",
             {x, random({columns, blocks, block * bits / 8}, 2, 0, 256, DataType::UInt8),
              random({columns, blocks}, 3, -0.05F / range, 0.05F / range, scales), points, groups,
              has_bias ? g.weights({columns}, -0.1F, 0.1F) : nullptr},
             {{"K", depth}, {"N", columns}, {"block_size", block}, {"bits", bits}});
  }

  /// With the types, the bias and a residual chosen by `variant`.
  void expect(int variant) {
    constexpr std::array kTypes{DataType::Float32, DataType::Float16, DataType::BFloat16,
                                DataType::UInt8, DataType::Undefined};
    scales = kTypes.at(variant % 3);
    zeros = kTypes.at(variant % 5);
    has_bias = variant % 7 < 3;
    SCOPED_TRACE(fmt::format("{}x{}x{}, block {}, {} bits, variant {}", rows, depth, columns, block,
                             bits, variant));
    TestGraph g;
    Variable* y = (*this)(g, g.input({rows, depth}));
    if (variant % 4 == 0) y = g("Add", {y, g.input({rows, columns})});
    g.outputs({y});
    expect_kernel(rows <= 3 ? "nbits_row" : "nbits_gemm", g);
  }
};

size_t lowered_nodes(const TestGraph& g) { return CompiledGraph(g).graph().nodes().size(); }

TEST(NBitsLinear, CoversEveryRemainderOfRowsAndColumns) {
  int variant = 0;
  for (const int bits : {4, 8}) {
    for (int columns = 2; columns <= 68; ++columns) {
      for (const int rows : {1, 4}) NBitsCase{rows, 40, columns, 16, bits}.expect(variant++);
      ++variant;
    }
    for (int rows = 1; rows <= 19; ++rows) NBitsCase{rows, 40, 147, 16, bits}.expect(variant++);
    for (const int rows : {2, 14}) NBitsCase{rows, 40, 1, 16, bits}.expect(variant++);
  }
}

TEST(NBitsLinear, CoversEveryRemainderOfDepthAndBlock) {
  int variant = 0;
  for (const int bits : {4, 8}) {
    for (const int rows : {1, 7}) {
      for (int depth = 1; depth <= 34; ++depth) {
        NBitsCase{rows, depth, 67, 16, bits}.expect(variant++);
      }
      for (const int bytes : {1, 3, 5, 12, 16, 35, 64, 301, 1024}) {
        NBitsCase{rows, 1101, 67, bytes * 8 / bits, bits}.expect(variant++);
      }
    }
  }
}

TEST(NBitsLinear, TakesEveryTypeOfScaleAndZeroPoint) {
  for (int variant = 0; variant < 15; ++variant) {
    for (const int bits : {4, 8}) {
      for (const int rows : {1, 5}) NBitsCase{rows, 75, 81, 16, bits}.expect(variant);
    }
  }
}

TEST(NBitsLinear, CutsLargeGemmsIntoTasks) {
  NBitsCase{601, 33, 37, 32}.expect(0);
  NBitsCase{13, 530, 1601, 32}.expect(8);
  NBitsCase{2, 530, 1601, 32}.expect(28);
}

TEST(NBitsLinear, AppliesEachActivationOnceAfterTheWholeSum) {
  for (const ActivationCase& activation : every_activation()) {
    for (const int rows : {1, 4}) {
      SCOPED_TRACE(fmt::format("{}, {} rows", activation.op_type, rows));
      TestGraph g;
      const auto [low, high] = bias_range(activation);
      Variable* y = NBitsCase{rows, 600, 69}(g, g.input({rows, 600}));
      y = g("Add", {g("Add", {y, g.weights({69}, low, high)}), g.input({rows, 69})});
      g.outputs({activation(g, y)});
      expect_kernel("nbits", g);
      EXPECT_EQ(lowered_nodes(g), 1);
    }
  }
}

TEST(NBitsLinear, MayAddItsOwnInput) {
  for (const int rows : {1, 4}) {
    TestGraph g;
    Variable* x = g("Relu", {g.input({rows, 600})});
    g.outputs({g("Softmax", {g("Add", {NBitsCase{rows, 600, 600}(g, x), x})})});
    expect_kernel("nbits", g);
  }
}

TEST(NBitsLinear, LeavesOtherAddendsOutside) {
  for (const Shape& shape : {Shape{3, 1}, Shape{2, 3, 19}, Shape{1}}) {
    TestGraph g;
    g.outputs({g("Add", {NBitsCase{}(g, g.input({3, 40})), g.weights(shape)})});
    expect_kernel("nbits", g);
    EXPECT_EQ(lowered_nodes(g), 2);
  }
  TestGraph g;
  g.outputs({g("Add", {g("Relu", {NBitsCase{}(g, g.input({3, 40}))}), g.weights({19})})});
  expect_kernel("nbits", g);
}

TEST(NBitsLinear, KeepsNonFiniteInputsToTheirRows) {
  for (const int rows : {2, 9}) {
    TestGraph g;
    g.outputs({NBitsCase{}(g, g.input({rows, 40}))});
    expect_kernel("nbits", g, {.inputs = {with_non_finite({rows, 40}, 67)}});
  }
}

TEST(NBitsLinear, LeavesTwoBitsAndGroupsToTheReference) {
  for (const bool has_groups : {false, true}) {
    TestGraph g;
    Variable* groups = has_groups ? g.constant(Tensor(DataType::Int32, {40})) : nullptr;
    g.outputs({NBitsCase{.bits = has_groups ? 4 : 2}(g, g.input({3, 40}), groups)});
    for (const auto& [set, kernels] : expect_same_answer(g)) EXPECT_EQ(kernels, Names{"reference"});
  }
}

}  // namespace
}  // namespace ferrule::testing
