// What an int8 engine adds to ONNX's quantizers: a range for each row, and NaN that stays NaN.
#include "ops/fused/rounding.h"

#include <cmath>

#include "backends/cpu/backend.h"
#include "base/convert.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "quantization/qdq/row_quantization.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

Variable* int8_weights(TestGraph& g, const Shape& shape, int64_t axis) {
  const Tensor bytes =
      converted(random_tensor(shape, shape[0] + shape[1], -127, 127), DataType::Int8);
  Variable* zeros = g.constant(Tensor(DataType::Int8, {shape[axis]}));
  return g("DequantizeLinear", {g.constant(bytes), g.weights({shape[axis]}, 0.001F, 0.002F), zeros},
           {{"axis", axis}});
}

/// Rows of very different sizes, some of them zero, of one sign or not finite.
Tensor unlike_rows(int64_t rows, int64_t depth) {
  Tensor x = random_tensor({rows, depth}, 3);
  for (int64_t row = 0; row < rows; ++row) {
    const std::span elements(x.data<float>() + row * depth, depth);
    for (float& each : elements) {
      each = row % 7 == 1 ? 0 : std::ldexp(row % 7 == 2 ? std::abs(each) : each, row % 9 * 3 - 12);
    }
    if (row % 7 == 4) elements[row % depth] = row % 2 == 0 ? NAN : -INFINITY;
  }
  return x;
}

TEST(RoundRows, CoversEveryRemainder) {
  for (int64_t depth = 1; depth <= 70; ++depth) {
    const int64_t rows = depth % 5 == 0 ? 310 : depth;
    const int64_t columns = 2 * depth + 1;
    SCOPED_TRACE(depth);
    TestGraph g;
    Variable* x = g("ferrule::RoundRows", {g.input({rows, depth})});
    Variable* y = g("MatMul", {x, int8_weights(g, {depth, columns}, 1)});
    if (depth % 2 == 0) y = g("Add", {y, g.weights({columns})});
    if (depth % 3 != 0) y = g(depth % 3 == 1 ? "Relu" : "Gelu", {y});
    g.outputs({y});
    for (const auto& [set, kernels] : expect_same_answer(g, {{unlike_rows(rows, depth)}})) {
      EXPECT_THAT(kernels, ElementsAre("quantize", "int8")) << set;
    }
  }
}

TEST(RoundRows, GivesARowTheSameBitsInAnyBatch) {
  constexpr int64_t kRows = 60;
  constexpr int64_t kLength = 37;
  TestGraph g;
  Variable* x = g("ferrule::RoundRows", {g.input({Dim::symbol("n"), kLength})});
  g.outputs({g("MatMul", {x, int8_weights(g, {kLength, kLength}, 1)})});
  Tensor batch = unlike_rows(kRows, kLength);
  for (const std::string& set : cpu::available_instruction_sets()) {
    CompiledGraph compiled(g, set, 2);
    Tensor all = compiled.run(std::vector<Value>{batch})[0].tensor();
    for (int64_t row = 0; row < kRows; ++row) {
      const auto row_of = [&](Tensor& tensor) {
        return Tensor::view(DataType::Float32, {1, kLength}, tensor.data<float>() + row * kLength);
      };
      EXPECT_TRUE(
          close(row_of(all), compiled.run(std::vector<Value>{row_of(batch)})[0].tensor(), 0));
      EXPECT_EQ(std::isnan(all.data<float>()[row * kLength]), row % 7 == 4);
    }
  }
}

/// Two MatMuls of the same rows, in standard operators.
void build_decomposed(TestGraph& g) {
  Variable* x = g("ferrule::RoundRows", {g.input({9, 20})});
  g.outputs({g("MatMul", {x, int8_weights(g, {20, 8}, 1)}),
             g("Gemm", {x, int8_weights(g, {5, 20}, 0), g.weights({5})}, {{"transB", 1}})});
  const std::vector<Value> inputs = g.random_inputs();
  const std::vector<Value> before = ops::interpret(g.graph(), inputs);
  quantization::decompose_row_quantization(g.graph(), ops::kNewestOpset);
  ASSERT_THAT(op_types(g.graph()), Not(Contains("RoundRows")));
  const std::vector<Value> after = ops::interpret(g.graph(), inputs);
  for (size_t i = 0; i < 2; ++i) EXPECT_TRUE(close(after[i].tensor(), before[i].tensor()));
}

TEST(RoundRows, IsRecognizedInItsStandardForm) {
  TestGraph g;
  build_decomposed(g);
  for (const auto& [set, kernels] : expect_same_answer(g, {{unlike_rows(9, 20)}})) {
    EXPECT_THAT(kernels, ElementsAre("quantize", "int8", "int8")) << set;
  }
}

TEST(RoundRows, IsNotRecognizedWithAnyConstantOrOperatorChanged) {
  TestGraph original;
  build_decomposed(original);
  const std::map<std::string, std::string> swaps{{"ReduceMin", "ReduceMean"},
                                                 {"ReduceMax", "ReduceMean"},
                                                 {"Round", "Floor"},
                                                 {"Neg", "Abs"},
                                                 {"Min", "Sub"},
                                                 {"Max", "Add"},
                                                 {"ReduceSum", "ReduceLogSum"}};
  int misses = 0;
  for (size_t index = 0; index < original.graph().nodes().size(); ++index) {
    TestGraph g;
    build_decomposed(g);
    ir::Node& node = *g.graph().snapshot()[index];
    if (swaps.contains(node.op_type)) {
      node.op_type = swaps.at(node.op_type);
    } else if ((node.is("Mul") || node.is("QuantizeLinear")) && node.input(1)->fact.constant) {
      g.graph().set_operand(&node, 1, g.scalar(0.01, DataType::Float32));
    } else {
      continue;
    }
    SCOPED_TRACE(node.describe());
    EXPECT_NE(op_types(CompiledGraph(g).graph()),
              (Names{"QuantizeRows", "LowPrecisionGemm", "LowPrecisionGemm"}));
    ++misses;
  }
  EXPECT_EQ(misses, 13);
}

/// A network with a quantizer before each layer, or else the same without any.
class Network : public TestGraph {
 public:
  explicit Network(bool is_quantized) : is_quantized_(is_quantized) {}

  Variable* rounded(Variable* x) {
    if (!is_quantized_) return x;
    Variable* scale = scalar(0.03, DataType::Float32);
    Variable* zero = scalar(128, DataType::UInt8);
    Variable* bytes = (*this)("QuantizeLinear", {x, scale, zero}, {{ops::kKeepsNaN, 1}});
    return (*this)("DequantizeLinear", {bytes, scale, zero});
  }

  Variable* conv(Variable* x, int64_t size, int64_t groups = 1, int64_t stride = 1) {
    const int64_t channels = x->fact.sizes()[1];
    return (*this)(
        "Conv", {x, int8_weights(*this, {channels, channels / groups, size, size}, 0)},
        {{"group", groups}, {"pads", Integers(4, size / 2)}, {"strides", Integers(2, stride)}});
  }

 private:
  bool is_quantized_;
};

void expect_nan_as_in_float32(const Shape& shape, Variable* (*build)(Network&, Variable*)) {
  Network exact(false);
  Network quantized(true);
  for (Network* g : {&exact, &quantized}) g->outputs({build(*g, g->input(ir::to_dims(shape)))});
  const std::vector<Value> clean{random_tensor(shape, 1)};
  const std::vector<Value> planted{random_tensor(shape, 1)};
  Tensor x = planted[0].tensor();
  x.data<float>()[x.size() / 3 + 2] = NAN;
  const Tensor reads = ops::interpret(exact.graph(), planted)[0].tensor();
  for (const std::string& set : cpu::available_instruction_sets()) {
    CompiledGraph compiled(quantized, set, 2);
    const Tensor y = compiled.run(planted)[0].tensor();
    // After a run with NaN, so that the mask's cells are stale.
    const Tensor usual = compiled.run(clean)[0].tensor();
    int64_t count = 0;
    for (int64_t i = 0; i < y.size(); ++i) {
      ASSERT_TRUE(std::isfinite(usual.data<float>()[i]));
      if (std::isnan(reads.data<float>()[i])) {
        ASSERT_TRUE(std::isnan(y.data<float>()[i])) << set << ", " << i;
        ++count;
      } else {
        ASSERT_EQ(y.data<float>()[i], usual.data<float>()[i]) << set << ", " << i;
      }
    }
    EXPECT_TRUE(count > 0 && count < y.size());
  }
}

TEST(KeptNaN, PassesThroughConvolutionsPoolsAndResiduals) {
  expect_nan_as_in_float32({2, 12, 25, 22}, [](Network& g, Variable* x) {
    x = g.rounded(g("Relu", {g.conv(g.rounded(x), 3, 1, 2)}));
    x = g.rounded(g("MaxPool", {x}, {{"kernel_shape", Integers{2, 2}}}));
    Variable* y = g.conv(g.rounded(g.conv(x, 3, 12)), 1);
    return g.conv(g.rounded(g("Add", {x, y})), 1);
  });
}

TEST(KeptNaN, StaysInItsGroup) {
  expect_nan_as_in_float32({1, 12, 9, 8}, [](Network& g, Variable* x) {
    x = g.rounded(g.conv(g.rounded(x), 3, 12));
    x = g.rounded(g("MaxPool", {x}, {{"kernel_shape", Integers{2, 2}}}));
    return g("Add", {g.conv(x, 3, 3), x});
  });
}

TEST(KeptNaN, ComesInThroughAFloatResidual) {
  expect_nan_as_in_float32({1, 6, 5, 4}, [](Network& g, Variable* x) {
    Variable* clean = g("Where", {g("IsNaN", {x}), g.scalar(0, DataType::Float32), x});
    return g.conv(
        g.rounded(
            g("Add", {g.conv(g.rounded(g("Sign", {g("Floor", {g("Abs", {clean})})})), 3), x})),
        1);
  });
}

TEST(KeptNaN, FollowsBytesThatAreRearranged) {
  expect_nan_as_in_float32({5, 6, 4, 3}, [](Network& g, Variable* x) {
    Variable* rows = g("Flatten", {g.rounded(g.conv(g.rounded(x), 1))});
    rows = g.rounded(g("MatMul", {rows, int8_weights(g, {72, 9}, 1)}));
    return g("MatMul", {rows, int8_weights(g, {9, 4}, 1)});
  });
}

}  // namespace
}  // namespace ferrule::testing
