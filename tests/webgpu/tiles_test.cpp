// Each tile of the GEMM, and the kernels that only this back end has.
#include "backends/gpu/tuning.h"
#include "backends/webgpu/steps/gemm.h"
#include "base/convert.h"
#include "on_gpu.h"
#include "ops/interpreter.h"

namespace ferrule::testing {
namespace {

/// Checks a graph of one GEMM with each tile that tuning could choose, and returns their number.
size_t expect_right_with_each_tile(const TestGraph& g) {
  const std::vector<Value> inputs = g.random_inputs();
  const Tensor expected = ops::interpret(*g.shared(), inputs)[0].tensor();
  size_t count = 1;
  for (size_t i = 0; i < count; ++i) {
    const auto choose = [&](ir::Graph& graph, const webgpu::Backend& backend) {
      runtime::LowerOptions options;
      for (const Variable* input : graph.inputs) {
        options.usual_shapes[input->name()] = input->fact.sizes();
      }
      gpu::tune_steps(graph, backend, options, [&](ir::Node& node, const gpu::DeviceStep& step) {
        const auto& gemm = static_cast<const webgpu::GemmStep&>(step);
        count = gemm.tiles().size();
        node.attributes.set(webgpu::kTunedGemm, gemm.key());
        node.attributes.set(webgpu::kTunedTile, static_cast<int64_t>(gemm.tiles()[i]));
      });
    };
    EXPECT_TRUE(close(GraphOnGpu(g, "fp32", {}, choose).run(inputs)[0].tensor(), expected))
        << "choice " << i;
  }
  return count;
}

Tensor random_bytes(const Shape& shape, uint32_t seed) {
  return converted(random_tensor(shape, seed, 0, 255.9F), DataType::UInt8);
}

struct NBitsCase {
  int64_t rows;
  int64_t bits;
  DataType zeros = DataType::Undefined;

  void build(TestGraph& g) const {
    // The last block is partial, and the zero points of a column do not fill their last byte.
    constexpr int64_t kDepth = 150;
    constexpr int64_t kBlocks = 5;
    constexpr int64_t kColumns = 37;
    Variable* zero_points =
        zeros == DataType::Undefined ? nullptr
        : zeros == DataType::UInt8
            ? g.constant(random_bytes({kColumns, ceil_div(kBlocks * bits, 8)}, 2))
            : g.weights({kColumns, kBlocks}, 0, 3);
    g.outputs(
        {g("com.microsoft::MatMulNBits",
           {g.input({rows, kDepth}), g.constant(random_bytes({kColumns, kBlocks, 4 * bits}, 1)),
            g.weights({kColumns * kBlocks}), zero_points, nullptr,
            rows % 2 == 0 ? g.weights({kColumns}) : nullptr},
           {{"K", kDepth}, {"N", kColumns}, {"bits", bits}, {"block_size", 32}})});
  }
};

TEST(WebGpuTiles, AllMultiplyWithRemainders) {
  TestGraph g;
  g.outputs({g("Relu", {g("MatMul", {g.input({131, 150}), g.weights({150, 134})})})});
  EXPECT_EQ(expect_right_with_each_tile(g), 8);
  TestGraph few;
  few.outputs({few("MatMul", {few.input({2, 3, 300}), few.input({2, 300, 72})})});
  EXPECT_EQ(expect_right_with_each_tile(few), 10);
}

TEST(WebGpuTiles, AllConvolve) {
  TestGraph g;
  g.outputs({g("Conv", {g.input({2, 16, 9, 10}), g.weights({40, 8, 3, 3}), g.weights({40})},
               {{"group", 2}, {"pads", Integers(4, 1)}})});
  EXPECT_EQ(expect_right_with_each_tile(g), 8);
}

TEST(WebGpuTiles, AllExpandPackedWeights) {
  TestGraph g;
  NBitsCase{70, 4, DataType::UInt8}.build(g);
  EXPECT_EQ(expect_right_with_each_tile(g), 8);
}

TEST(WebGpuGemm, RoundsOnlyLargeWeights) {
  for (const int64_t depth : {255, 257}) {
    TestGraph g;
    // Each weight is midway between two float16 numbers, and the input takes their differences.
    Tensor weights(DataType::Float32, {depth, 255});
    std::fill_n(weights.data<float>(), weights.size(), 1.0F);
    std::fill_n(weights.data<float>(), 255, 1 + 0x1p-11F);
    g.outputs({g("MatMul", {g.input({1, depth}), g.constant(weights)})});
    Tensor x(DataType::Float32, {1, depth});
    x.data<float>()[0] = 1;
    x.data<float>()[1] = -1;
    const Tensor y = GraphOnGpu(g, "fp16").run(std::vector<Value>{x})[0].tensor();
    EXPECT_EQ(y.data<float>()[254], depth == 255 ? 0x1p-11F : 0);
  }
  for (const int64_t columns : {255, 256}) {
    TestGraph g;
    g.outputs({g("Gemm", {g.input({5, 300}), g.weights({columns, 300})}, {{"transB", 1}})});
    for (int variant = 0; variant < 4; ++variant) expect_on_gpu("gem", g);
  }
}

TEST(WebGpuNBits, HasEachWidthAndKindOfZeroPoint) {
  int64_t turn = 0;
  for (const int64_t bits : {2, 4, 8}) {
    for (const DataType zeros : {DataType::Undefined, DataType::UInt8, DataType::Float32}) {
      for (const int64_t rows : {1 + turn % 4, 9 + turn++}) {
        SCOPED_TRACE(fmt::format("{} rows, {} bits, zero points of {}", rows, bits, zeros));
        TestGraph g;
        NBitsCase{rows, bits, zeros}.build(g);
        expect_on_gpu(rows <= 4 ? "nbits gemv" : "nbits gemm", g);
      }
    }
  }
}

TEST(WebGpuConv, FusesAResidualThatFollowsTheActivation) {
  for (const int64_t groups : {1, 8}) {
    TestGraph g;
    const auto layer = [&](Variable* x) {
      return g("Swish", {g("Conv", {x, g.weights({8, 8 / groups, 1, 1}), g.weights({8})},
                           {{"group", groups}})});
    };
    Variable* x = layer(g.input({1, 8, 1, 1}));
    for (int i = 0; i < 2; ++i) x = g("Add", {x, layer(x)});
    g.outputs({x});
    expect_on_gpu(groups == 1 ? "gem" : "depthwise", g);
    for (const char* precision : {"fp32", "fp16"}) {
      EXPECT_EQ(GraphOnGpu(g, precision).steps(g.random_inputs()).size(), 3);
    }
  }
}

TEST(WebGpuConv, LeavesOtherSumsAfterAnActivationApart) {
  const auto steps = [](const char* precision, const auto& sum_of) {
    TestGraph g;
    g.outputs(sum_of(g, g("Relu", {g("MatMul", {g.input({5, 8}), g.weights({8, 8})})})));
    expect_on_gpu("gem", g);
    return GraphOnGpu(g, precision).steps(g.random_inputs()).size();
  };
  using Outputs = std::vector<Variable*>;
  const auto offset = [](TestGraph& g, Variable* y) {
    return Outputs{g("Add", {y, g.input({5, 8})})};
  };
  EXPECT_EQ(steps("fp32", offset), 1);
  EXPECT_EQ(steps("fp16", offset), 2);
  EXPECT_EQ(steps("fp32", [](TestGraph& g, Variable* y) { return Outputs{g("Add", {y, y})}; }), 2);
  EXPECT_EQ(
      steps("fp32", [](TestGraph& g, Variable* y) { return Outputs{g("Add", {y, g.input({8})})}; }),
      2);
  EXPECT_EQ(steps("fp32", [](TestGraph& g,
                             Variable* y) { return Outputs{y, g("Add", {y, g.input({5, 8})})}; }),
            2);
}

TEST(WebGpuConv, TransposesWithDilationsGroupsAndAutomaticPads) {
  for (const ir::Attributes& attributes :
       {ir::Attributes{{"strides", Integers{2, 3}},
                       {"dilations", Integers{2, 1}},
                       {"pads", Integers{1, 0, 2, 1}},
                       {"output_padding", Integers{1, 2}},
                       {"group", 2}},
        ir::Attributes{{"strides", Integers{2, 2}}, {"auto_pad", std::string("SAME_UPPER")}}}) {
    TestGraph g;
    Variable* bias = g.weights({5 * attributes.integer("group", 1)});
    g.outputs(
        {g("ConvTranspose", {g.input({2, 4, 5, 6}), g.weights({4, 5, 3, 2}), bias}, attributes)});
    expect_on_gpu("conv transpose", g, {with_non_finite({2, 4, 5, 6}, 97)});
  }
}

}  // namespace
}  // namespace ferrule::testing
