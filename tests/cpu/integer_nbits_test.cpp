// MatMulNBits with an accuracy_level that allows int8.
#include <cmath>

#include "backends/cpu/backend.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

struct IntegerNBitsCase {
  int64_t rows = 1;
  int64_t depth = 64;
  int64_t columns = 19;
  int64_t block = 32;
  int64_t bits = 4;
  DataType zeros = DataType::Undefined;
  int64_t level = 4;

  Variable* operator()(TestGraph& g, Variable* x, uint32_t seed = 2) const {
    const int64_t blocks = ceil_div(depth, block);
    const auto random = [&](const Shape& shape, float high, DataType type) {
      return g.constant(converted(random_tensor(shape, seed++, 0, high), type));
    };
    Variable* points = nullptr;
    if (zeros != DataType::Undefined) {
      const bool is_packed = zeros == DataType::UInt8;
      points = random({columns, is_packed ? ceil_div(blocks * bits, 8) : blocks},
                      is_packed ? 256 : 16, zeros);
    }
    // These scales fit 16 bits or not, as the columns are even or odd.
    const Tensor scales = random_tensor({columns, blocks}, seed, -0.01F, 0.01F);
    const DataType exact = columns % 2 == 0 ? DataType::BFloat16 : DataType::Float32;
    return g("com.microsoft::MatMulNBits",
             {x, random({columns, blocks, block * bits / 8}, 256, DataType::UInt8),
              g.constant(converted(converted(scales, exact), DataType::Float32)), points},
             {{"K", depth},
              {"N", columns},
              {"block_size", block},
              {"bits", bits},
              {"accuracy_level", level}});
  }

  /// Each group is whole multiples of a step of its own, which int8 holds exactly. The result must
  /// then be as accurate as one in float32.
  Tensor exact_input() const {
    Tensor x = random_tensor({rows, depth}, 7, -127, 127);
    for (int64_t i = 0; i < x.size(); ++i) {
      const int64_t k = i % depth;
      float& value = x.data<float>()[i];
      value = std::ldexp(k % 32 == 0 ? -127 : std::round(value),
                         -6 - static_cast<int>((i / depth + k / 32) % 4));
    }
    return x;
  }

  void expect(bool has_epilogue = false) const {
    SCOPED_TRACE(fmt::format("{}x{}x{}, block {}, {} bits", rows, depth, columns, block, bits));
    TestGraph g;
    Variable* y = (*this)(g, g.input({rows, depth}));
    if (has_epilogue) {
      y = g("Relu", {g("Add", {g("Add", {y, g.weights({columns})}), g.weights({rows, columns})})});
    }
    g.outputs({y});
    for (const auto& [set, kernels] : expect_same_answer(g, {{exact_input()}})) {
      const bool has_integers = set.starts_with("avx") || set == "paired";
      EXPECT_EQ(kernels == Names{"nbits_int8"}, has_integers) << set;
    }
  }
};

TEST(IntegerNBits, CoversEveryRemainderOfRowsColumnsAndDepth) {
  for (const int bits : {4, 8}) {
    for (const DataType zeros : {DataType::Undefined, DataType::UInt8}) {
      for (const int columns : {2, 8, 15, 16, 17, 32, 47, 64, 65, 130}) {
        IntegerNBitsCase{5, 96, columns, 32, bits, zeros}.expect(columns % 3 == 2);
      }
      for (const int rows : {1, 3, 4, 64, 67, 131})
        IntegerNBitsCase{rows, 64, 19, 32, bits, zeros}.expect();
      for (const int depth : {33, 40, 63, 257, 300})
        IntegerNBitsCase{2, depth, 19, 32, bits, zeros}.expect();
      for (const int block : {64, 128}) IntegerNBitsCase{2, 288, 20, block, bits, zeros}.expect();
    }
  }
}

TEST(IntegerNBits, StaysInFloatUnlessTheModelAllowsItAndTheLayoutFits) {
  for (const IntegerNBitsCase& each :
       {IntegerNBitsCase{.level = 0}, IntegerNBitsCase{.level = 3}, IntegerNBitsCase{.block = 16},
        IntegerNBitsCase{.zeros = DataType::Float32}}) {
    TestGraph g;
    g.outputs({each(g, g.input({1, 64}))});
    expect_kernel("nbits_row", g);
  }
}

TEST(IntegerNBits, RoundsEachGroupToItsOwnScale) {
  TestGraph g;
  g.outputs({IntegerNBitsCase{9, 256, 40}(g, g.input({9, 256}))});
  expect_same_answer(g, {.tolerance = 1e-2});
  expect_same_answer(g, {{random_tensor({9, 256}, 1, -1e-30F, 1e-30F)}, 1e-2});
  expect_same_answer(g, {{random_tensor({9, 256}, 1, -1e37F, 1e37F)}, 1e-2});
  expect_same_answer(g, {{Tensor(DataType::Float32, {9, 256})}, 0});
}

TEST(IntegerNBits, GivesARowTheSameBitsWhateverTheOthersHold) {
  TestGraph g;
  g.outputs({IntegerNBitsCase{1, 96, 70}(g, g.input({Dim::symbol("n"), 96}))});
  Tensor rows = random_tensor({6, 96}, 1);
  rows.data<float>()[96 + 40] = NAN;
  rows.data<float>()[2 * 96] = -INFINITY;
  rows.data<float>()[3 * 96 + 5] = 1e30F;
  for (const std::string& set : cpu::available_instruction_sets()) {
    CompiledGraph compiled(g, set);
    const Tensor all = compiled.run(std::vector<Value>{rows})[0].tensor();
    EXPECT_TRUE(std::none_of(all.data<float>() + 70, all.data<float>() + 210, [](float y) {
      return std::isfinite(y);
    })) << set;
    for (const int64_t row : {0, 4, 5}) {
      const std::vector<Value> alone{Tensor::view({1, 96}, rows.data<float>() + row * 96)};
      const Tensor expected = Tensor::view({1, 70}, all.data<float>() + row * 70);
      const bool is_integer = set.starts_with("avx") || set == "paired";
      EXPECT_TRUE(close(compiled.run(alone)[0].tensor(), expected, is_integer ? 0 : 1e-5)) << set;
    }
  }
}

TEST(IntegerNBits, FusesTheTwoProjectionsOfAGateButNoNearMiss) {
  enum class Miss : uint8_t { None, OtherInput, OtherBits, Bias, Reader };
  const IntegerNBitsCase base{6, 64, 75};
  for (const Miss miss :
       {Miss::None, Miss::OtherInput, Miss::OtherBits, Miss::Bias, Miss::Reader}) {
    TestGraph g;
    Variable* x = g.input({6, 64});
    IntegerNBitsCase other = base;
    if (miss == Miss::OtherBits) other.bits = 8;
    Variable* gate = base(g, x, 10);
    gate = g("Mul", {gate, g("Sigmoid", {gate})});
    Variable* up = other(g, miss == Miss::OtherInput ? g("Neg", {x}) : x, 20);
    if (miss == Miss::Bias) up = g("Add", {up, g.weights({75})});
    std::vector outputs{g("Mul", {up, gate})};
    if (miss == Miss::Reader) outputs.push_back(up);
    g.outputs(outputs);
    for (const auto& [set, kernels] : expect_same_answer(g, {{base.exact_input()}})) {
      if (std::ranges::count(kernels, "nbits_int8") == 0) continue;
      EXPECT_EQ(kernels.size() == 1, miss == Miss::None) << set;
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
