// Low-precision GEMMs and convolutions. Scales are powers of two and values are small, so that no
// arithmetic rounds and every answer, ties included, must be the reference kernels' to the bit.
#include <array>
#include <cmath>
#include <random>

#include "backends/cpu/backend.h"
#include "backends/cpu/machine.h"
#include "base/convert.h"
#include "passes/fuse/fuse.h"
#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

using enum DataType;
using Variables = std::vector<Variable*>;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::StartsWith;

/// Whole numbers from `low` to `high`, times `scale`.
Tensor whole_numbers(const Shape& shape, uint32_t seed, int low, int high, DataType type = Float32,
                     float scale = 1) {
  Tensor tensor = random_tensor(shape, seed, static_cast<float>(low), static_cast<float>(high + 1));
  for (float& x : std::span(tensor.data<float>(), tensor.size())) {
    x = std::min(std::floor(x), static_cast<float>(high)) * scale;
  }
  return converted(tensor, type);
}

struct QuantizedGraph : TestGraph {
  Variable* quantized(const Shape& shape, DataType type) {
    const int low = type == Int8 ? -128 : 0;
    trial.inputs.emplace_back(whole_numbers(shape, ++seed, low, low + 255, type));
    return input(ir::to_dims(shape), type);
  }
  Variable* floats(const Shape& shape) {
    trial.inputs.emplace_back(whole_numbers(shape, ++seed, -40, 40, Float32, 0.125F));
    return input(ir::to_dims(shape));
  }
  Variable* decode(Variable* x, double scale, int zero) {
    return (*this)("DequantizeLinear", {x, scalar(scale, Float32), scalar(zero, x->fact.type)});
  }
  Variable* encode(Variable* x, double scale, int zero, DataType type = UInt8) {
    return (*this)("QuantizeLinear", {x, scalar(scale, Float32), scalar(zero, type)});
  }
  /// With a scale for each position on `axis`. Unsigned ones do not fit a signed byte when centred.
  Variable* filters(const Shape& shape, int64_t axis, DataType type = Int8) {
    const int low = type == Int8 ? -128 : 0;
    std::vector<float> scales(shape[axis]);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = i % 3 == 0 ? 1.0F / 64 : -1.0F / 128;
    return (*this)(
        "DequantizeLinear",
        {constant(whole_numbers(shape, ++seed, low, low + 255, type)),
         constant(Tensor::from({shape[axis]}, scales)),
         constant(whole_numbers({shape[axis]}, ++seed, 0, type == Int8 ? 0 : 255, type))},
        {{"axis", axis}});
  }

  std::map<std::string, Names> check(Variable* result) {
    outputs({result});
    return expect_same_answer(*this, trial);
  }

  uint32_t seed = 0;
  Trial trial{.tolerance = 0};
};

/// One of the epilogues that a quantizer may put after a layer.
Variable* finished(QuantizedGraph& g, Variable* y, int variant) {
  const Shape shape = y->fact.sizes();
  const DataType type = variant % 11 < 3 ? Int8 : UInt8;
  const auto clipped = [&](Variable* x) {
    return g("Clip", {x, g.scalar(-2.25, Float32), g.scalar(7, Float32)});
  };
  if (variant % 5 == 1) y = g("Add", {y, g.floats(shape)});
  if (variant % 5 == 2) y = g("Add", {g.decode(g.quantized(shape, UInt8), 0.25, 99), y});
  if (variant % 5 == 3) {
    y = g.decode(g.encode(variant % 2 == 0 ? clipped(y) : y, 0.5, 77, type), 0.5, 77);
    y = g("Add", {y, g.decode(g.quantized(shape, UInt8), 0.25, 99)});
  }
  if (variant % 4 == 1) y = g("Relu", {y});
  if (variant % 4 == 2) y = clipped(y);
  if (variant % 4 == 3) y = g("LeakyRelu", {y}, {{"alpha", 0.5F}});
  return variant % 3 == 0 ? y : g.encode(y, 0.25, 31, type);
}

void expect_integers_alone(const std::map<std::string, Names>& kernels) {
  for (auto [set, names] : kernels) {
    std::erase_if(names, [](const std::string& name) {
      return name == "flip_sign" || name == "transpose" || name == "reference";
    });
    EXPECT_THAT(names, ElementsAre(StartsWith("int8"))) << set;
  }
}

void expect_int8_linear(int64_t rows, int64_t depth, int64_t columns, int variant) {
  SCOPED_TRACE(fmt::format("{}x{}x{}, variant {}", rows, depth, columns, variant));
  QuantizedGraph g;
  Variable* x =
      g.decode(g.quantized({rows, depth}, variant % 7 == 0 ? Int8 : UInt8), 1.0 / 16, 101);
  Variable* y = g("MatMul", {x, g.filters({depth, columns}, 1, variant % 13 < 3 ? UInt8 : Int8)});
  if (variant % 2 == 0) y = g("Add", {y, g.constant(whole_numbers({columns}, 5, -9, 9))});
  const auto kernels = g.check(finished(g, y, variant));
  expect_integers_alone(kernels);
  for (const auto& [set, names] : kernels) EXPECT_THAT(names, Not(Contains("reference"))) << set;
}

TEST(Int8, LinearCoversEveryRemainder) {
  int variant = 0;
  for (int columns = 2; columns <= 131; ++columns) expect_int8_linear(7, 12, columns, variant++);
  for (int rows = 1; rows <= 55; ++rows) expect_int8_linear(rows, 8, 67, variant++);
  for (int depth = 1; depth <= 37; ++depth) expect_int8_linear(5, depth, 20, variant++);
  expect_int8_linear(300, 200, 150, 1);
}

TEST(Int8, ScaledAndTransposedGemmsLandOnIt) {
  for (const float alpha : {0.5F, -2.0F}) {
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized({12, 7}, UInt8), 1.0 / 16, 101);
    Variable* c = g.constant(whole_numbers({20}, 5, -9, 9));
    expect_integers_alone(g.check(g("Gemm", {x, g.filters({12, 20}, 1), c},
                                    {{"transA", 1}, {"alpha", alpha}, {"beta", 4.0F}})));
  }
}

// With many rows, s16s8 widens its weights into a buffer, and sooner if they are asymmetric.
TEST(Int8, TallLayersWithSymmetricAndAsymmetricWeights) {
  for (const int64_t rows : {39, 40, 48, 49, 99, 100, 310}) {
    for (const int variant : {1, 2, 4}) expect_int8_linear(rows, 21 + variant, 70, variant);
  }
  for (const DataType type : {Int8, UInt8}) {
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized({1, 15, 21, 20}, UInt8), 1.0 / 16, 90);
    expect_integers_alone(
        g.check(g("Conv", {x, g.filters({63, 5, 2, 3}, 0, type)}, {{"group", 3}})));
  }
}

TEST(Int8, PackedWeightsTakeOneByteEach) {
  for (const DataType type : {Int8, UInt8}) {
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized({1, 64, 16, 16}, UInt8), 1.0 / 16, 90);
    g.outputs({g("Conv", {x, g.filters({64, 64, 3, 3}, 0, type)})});
    const CompiledGraph compiled(g);
    Integers sizes;
    for (const ir::Node& node : compiled.graph().nodes()) {
      if (node.op_type != "LowPrecisionGemm") continue;
      sizes.push_back(std::ssize(node.input(1)->fact.constant->bytes()));
    }
    EXPECT_THAT(sizes, ElementsAre(64 * 64 * 9));
  }
}

/// Weights that do not fit int8 use Winograd's algorithm on every CPU, and others without VNNI.
void expect_integer_winograd(const std::map<std::string, Names>& kernels, DataType weights) {
  for (const auto& [set, names] : kernels) {
    const bool is_u8s8 =
        weights == Int8 && cpu::choose_kernels(set).low_precision.has(cpu::Operands::U8S8);
    EXPECT_THAT(names, Contains(is_u8s8 ? "int8" : "int8_winograd")) << set;
  }
}

TEST(Int8, WinogradCoversEveryRemainder) {
  for (int variant = 0; variant < 42; ++variant) {
    // The larger images give each thread its own batches of tiles.
    const Shape image{1 + variant % 2, 32 + 2 * (variant % 19), 9 + variant % 4,
                      variant % 7 == 0 ? 44 + variant : 9 + variant % 5};
    const Shape filters{variant % 6 == 1 ? 57 + variant : 2 + variant, image[1], 3, 3};
    const Integers pads{variant % 3, variant / 3 % 4, variant / 2 % 2, 1};
    const DataType type = variant % 13 < 6 ? UInt8 : Int8;
    SCOPED_TRACE(fmt::format("{} by {}, variant {}", image, filters, variant));
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized(image, variant % 9 == 0 ? Int8 : UInt8), 1.0 / 16, 90);
    Variable* bias = variant % 2 == 0 ? g.constant(whole_numbers({filters[0]}, 5, -9, 9)) : nullptr;
    Variable* y = g("Conv", {x, g.filters(filters, 0, type), bias}, {{"pads", pads}});
    expect_integer_winograd(g.check(finished(g, y, variant)), type);
  }
}

// Constant data gives the largest sums, and stripes and checks give the largest transforms.
TEST(Int8, WinogradIsExactAtTheExtremes) {
  const auto two_valued = [](const Shape& shape, DataType type, uint32_t seed) {
    Tensor tensor = whole_numbers(shape, seed, 0, 1);
    const int64_t plane = shape[2] * shape[3];
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const int64_t y = i % plane / shape[3];
      const int64_t x = i % shape[3];
      float& value = tensor.data<float>()[i];
      const std::array<bool, 5> patterns{false, true, (x + y) % 2 == 0, (x / 2 + y / 2) % 2 == 0,
                                         value != 0};
      value = (patterns.at(i / plane / shape[1]) ? 255.0F : 0.0F) - (type == Int8 ? 128.0F : 0.0F);
    }
    return converted(tensor, type);
  };
  for (const int64_t channels : {112, 114, 224, 226, 450}) {
    for (const DataType type : {Int8, UInt8}) {
      SCOPED_TRACE(fmt::format("{} channels of {}", channels, type));
      QuantizedGraph g;
      const Shape image{5, channels, 6, 6};
      g.trial.inputs = {two_valued(image, UInt8, 1)};
      const Tensor zeros = converted(Tensor::from<float>({5}, {255, 0, 255, 0, 255}), UInt8);
      Variable* sums =
          g("ConvInteger", {g.input(ir::to_dims(image), UInt8),
                            g.constant(two_valued({5, channels, 3, 3}, type, 2)),
                            g.scalar(0, UInt8), type == UInt8 ? g.constant(zeros) : nullptr});
      expect_integer_winograd(g.check(g.cast(sums, Float32)), type);
    }
  }
}

TEST(Int8, WinogradLeavesOtherConvolutionsAlone) {
  struct Miss {
    Shape image;
    Shape filters;
    ir::Attributes attributes;
  };
  for (const Miss& miss :
       {Miss{{1, 33, 12, 12}, {4, 33, 3, 3}}, Miss{{1, 6, 12, 12}, {4, 6, 3, 3}},
        Miss{{1, 32, 4, 4}, {4, 32, 3, 3}}, Miss{{1, 32, 12, 12}, {4, 32, 3, 2}},
        Miss{{1, 32, 50}, {4, 32, 9}}, Miss{{1, 64, 12, 12}, {4, 32, 3, 3}, {{"group", 2}}},
        Miss{{1, 32, 20, 20}, {4, 32, 3, 3}, {{"strides", Integers{1, 2}}}},
        Miss{{1, 32, 20, 20}, {4, 32, 3, 3}, {{"strides", Integers{2, 1}}}},
        Miss{{1, 32, 14, 14}, {4, 32, 3, 3}, {{"dilations", Integers{1, 2}}}},
        Miss{{1, 32, 14, 14}, {4, 32, 3, 3}, {{"dilations", Integers{2, 1}}}}}) {
    SCOPED_TRACE(fmt::format("{} by {}", miss.image, miss.filters));
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized(miss.image, UInt8), 1.0 / 16, 90);
    Variable* y = g("Conv", {x, g.filters(miss.filters, 0, UInt8)}, miss.attributes);
    for (const auto& [set, names] : g.check(y)) EXPECT_THAT(names, Contains("int8")) << set;
  }
}

TEST(Int8, ExtremesDoNotSaturate) {
  QuantizedGraph g;
  g.trial.inputs = {whole_numbers({4, 512}, 1, 255, 255, UInt8)};
  Tensor weights = whole_numbers({512, 2}, 1, -128, -128, Int8);
  weights.data<int8_t>()[0] = weights.data<int8_t>()[1] = 127;
  Variable* sums = g("MatMulInteger", {g.input({4, 512}, UInt8), g.constant(weights)});
  expect_integers_alone(g.check(g.cast(sums, Float32)));
}

TEST(Int8, ConvolutionsOfEveryGeometry) {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  const auto pick = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (int variant = 0; variant < 240; ++variant) {
    const bool is_depthwise = variant % 7 < 3;
    const int64_t rank = pick(1, is_depthwise ? 2 : 3);
    const int64_t groups = is_depthwise ? pick(2, 70) : variant % 7 == 3 ? pick(2, 3) : 1;
    const int64_t channels = is_depthwise ? 1 : pick(2, 7);
    Shape image{pick(1, 2), groups * channels};
    Shape filters{groups * (is_depthwise ? 1 : pick(1, 19)), channels};
    Integers strides;
    Integers dilations;
    Integers pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      filters.push_back(pick(1, is_depthwise ? 7 : 6 - rank));
      strides.push_back(pick(1, 3));
      dilations.push_back(pick(0, 3) == 0 ? 2 : 1);
      pads[axis] = pick(0, 3);
      pads[rank + axis] = pick(0, 1);
      image.push_back((filters.back() - 1) * dilations.back() +
                      pick(1, rank == 1 ? 200 : 18 / rank));
    }
    SCOPED_TRACE(fmt::format("{} by {}, variant {}", image, filters, variant));
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized(image, variant % 9 == 0 ? Int8 : UInt8), 1.0 / 16, 90);
    Variable* y =
        g("Conv",
          {x, g.filters(filters, 0, variant % 13 < 3 ? UInt8 : Int8),
           variant % 2 == 0 ? g.constant(whole_numbers({filters[0]}, 5, -9, 9)) : nullptr},
          {{"group", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}});
    // In a network, what is added would come in NHWC from another convolution.
    const auto kernels = g.check(finished(g, y, variant));
    if (variant % 5 == 0 || variant % 5 == 4) expect_integers_alone(kernels);
    for (const auto& [set, names] : kernels)
      EXPECT_THAT(names, Contains(StartsWith("int8"))) << set;
  }
}

TEST(Int8, ActivationsStayQuantizedFromLayerToLayer) {
  for (const DataType type : {UInt8, Int8}) {
    QuantizedGraph g;
    const auto rounded = [&](Variable* x, double scale) {
      return g.decode(g.encode(x, scale, 9, type), scale, 9);
    };
    const ir::Attributes padded{{"pads", Integers{1, 1, 1, 1}}, {"kernel_shape", Integers{3, 3}}};
    Variable* x = rounded(g.floats({1, 3, 9, 11}), 0.125);
    x = g("Conv", {x, g.filters({20, 3, 3, 3}, 0)}, padded);
    x = rounded(g("MaxPool", {type == UInt8 ? rounded(x, 0.25) : x}, padded), 0.25);
    ir::Attributes depthwise = padded;
    depthwise.set("group", int64_t{20});
    Variable* y = rounded(g("Relu", {g("Conv", {x, g.filters({20, 1, 3, 3}, 0)}, depthwise)}), 1);
    y = rounded(g("Conv", {y, g.filters({20, 20, 1, 1}, 0)}), 4);
    y = rounded(g("Relu", {g("Add", {x, y})}), 4);
    for (const auto& [set, names] : g.check(g("Conv", {y, g.filters({5, 20, 1, 1}, 0)}))) {
      EXPECT_THAT(names, ElementsAre("transpose", "quantize", "int8", "pool", "int8_depthwise",
                                     "int8", "int8", "transpose"))
          << set;
    }
  }
}

TEST(Int8, QLinearOperatorsLandOnIt) {
  for (const bool is_conv : {false, true}) {
    QuantizedGraph g;
    const auto real = [&](double x) { return g.scalar(x, Float32); };
    Variables inputs{
        g.quantized(is_conv ? Shape{1, 6, 5, 4} : Shape{2, 3, 6}, UInt8),
        real(0.25),
        g.scalar(120, UInt8),
        g.constant(whole_numbers(is_conv ? Shape{7, 6, 2, 2} : Shape{6, 7}, 1, 0, 255, UInt8)),
        real(1.0 / 64),
        g.scalar(131, UInt8),
        real(1),
        g.scalar(127, UInt8)};
    if (is_conv) inputs.push_back(g.constant(whole_numbers({7}, 2, -999, 999, Int32)));
    expect_integers_alone(g.check(g(is_conv ? "QLinearConv" : "QLinearMatMul", inputs)));
  }
}

TEST(Int8, AMatMulOfTwoActivationsRunsInFloat32) {
  QuantizedGraph g;
  Variable* a = g.quantized({2, 9, 30}, UInt8);
  Variable* b = g.quantized({2, 30, 7}, Int8);
  Variable* sums = g("MatMulInteger", {a, b, g.scalar(120, UInt8), g.scalar(-3, Int8)});
  g.outputs({g.cast(sums, Float32)});
  expect_kernel("gemm", g, g.trial);
}

TEST(Int8, DynamicQuantizationLandsOnIt) {
  for (const bool is_conv : {false, true}) {
    QuantizedGraph g;
    g.trial.tolerance = 1e-6;
    const Variables x = g.multi("DynamicQuantizeLinear", {g.floats({2, 40, 31, 40})}, 3);
    const Shape shape = is_conv ? Shape{9, 40, 1, 2} : Shape{40, 9};
    Variable* sums = g(is_conv ? "ConvInteger" : "MatMulInteger",
                       {x[0], g.constant(whole_numbers(shape, 1, -127, 127, Int8)), x[2]});
    Variable* scales = g.weights(is_conv ? Shape{9, 1, 1} : Shape{9});
    for (const auto& [set, names] :
         g.check(g("Mul", {g.cast(sums, Float32), g("Mul", {x[1], scales})}))) {
      EXPECT_THAT(names, ::testing::IsSupersetOf({"quantize", "int8"})) << set;
      EXPECT_THAT(names, Each(::testing::AnyOf("quantize", "int8", "transpose", "reference")));
    }
  }
}

TEST(Int8, QuantizingMatchesOnSpecialValues) {
  for (int64_t count = 1; count <= 70; count += 3) {
    QuantizedGraph g;
    g.trial.inputs = {with_non_finite({count}, 4), with_non_finite({count}, count + 1)};
    g.trial.inputs[1].tensor().data<float>()[count / 2] = NAN;
    Variable* quantized = g.encode(g.input({count}), 0.003, -5, Int8);
    Variables outputs = g.multi("DynamicQuantizeLinear", {g.input({count})}, 3);
    outputs.insert(outputs.end(), {quantized, g.decode(quantized, 0.7, 3)});
    g.outputs(outputs);
    expect_kernel("quantize", g, g.trial);
  }
}

TEST(Int8, NearMissesKeepTheirMeaning) {
  const auto expect_float = [](const std::map<std::string, Names>& kernels) {
    for (const auto& [set, names] : kernels) EXPECT_THAT(names, Not(Contains("int8"))) << set;
  };
  {  // The weights are floats, of which one is not an integer.
    QuantizedGraph g;
    g.trial.tolerance = 1e-6;
    Tensor weights = whole_numbers({30, 4}, 1, -127, 127);
    weights.data<float>()[117] += 0.01F;
    expect_float(
        g.check(g("MatMul", {g.decode(g.quantized({2, 30}, UInt8), 1, 3), g.constant(weights)})));
  }
  {  // Each row has its own zero point.
    QuantizedGraph g;
    Variable* sums = g("MatMulInteger", {g.quantized({3, 5}, UInt8),
                                         g.constant(whole_numbers({5, 4}, 1, -9, 9, Int8)),
                                         g.constant(whole_numbers({3}, 2, 0, 255, UInt8))});
    expect_float(g.check(g.cast(sums, Float32)));
  }
  {  // The sums wrap.
    QuantizedGraph g;
    g.trial.inputs = {whole_numbers({1, 40000}, 1, 255, 255, UInt8)};
    Variable* sums =
        g("MatMulInteger",
          {g.input({1, 40000}, UInt8), g.constant(whole_numbers({40000, 2}, 1, 254, 255, UInt8))});
    expect_float(g.check(g.cast(sums, Float32)));
  }
  for (int miss = 0; miss < 4; ++miss) {
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized({1, 4, 6, 6}, UInt8), miss == 0 ? -0.5 : 0.5, 7);
    if (miss == 0) x = g("MaxPool", {x}, {{"kernel_shape", Integers{2, 2}}});
    if (miss == 1) x = g.encode(x, 0.5, 8);
    if (miss == 2) x = g.encode(x, 0.25, 7);
    if (miss == 3) {  // The convolution is read before it is rounded, too.
      x = g("Conv", {x, g.filters({4, 4, 1, 1}, 0)});
      x = g("Add", {g.decode(g.encode(x, 2, 100), 2, 100), x});
    }
    g.check(x);
  }
}

TEST(Int8, WeightsStayQuantizedThroughRewrites) {
  for (int variant = 0; variant < 13; ++variant) {
    SCOPED_TRACE(variant);
    QuantizedGraph g;
    Variable* x = g.decode(g.quantized({3, 12}, UInt8), 1.0 / 16, 101);
    Variable* factors = g.constant(whole_numbers({10}, 3, -3, 3));
    Variable* w = g.filters({12, 10}, 1, UInt8);
    if (variant == 0) w = g.transpose(g.filters({10, 12}, 0), {1, 0});
    if (variant == 1) w = g("Concat", {w, g.filters({12, 5}, 1, UInt8)}, {{"axis", 1}});
    if (variant == 2) w = g.reshape(g.filters({3, 4, 10}, 2), {12, 10});
    if (variant == 3) w = g("Slice", {w, g.integers({2}), g.integers({7}), g.integers({1})});
    if (variant == 4) w = g("Mul", {factors, w});
    if (variant == 5) {
      w = g.cast(g.constant(whole_numbers({12, 10}, 1, 0, 255, UInt8)), Float32);
      w = g("Mul", {g("Sub", {w, g.scalar(127, Float32)}), factors});
    }
    if (variant == 7) w = g.cast(w, Float32);
    if (variant == 8) w = g("Concat", {w, g.filters({12, 5}, 1, Int8)}, {{"axis", 1}});
    if (variant == 9) {
      w = g.cast(g.constant(whole_numbers({12, 10}, 1, 0, 255, UInt8)), Float32);
      w = g("Add", {g.scalar(-128, Float32), w});
    }
    if (variant == 10) {
      w = g.transpose(g.decode(g.constant(whole_numbers({10, 12}, 2, -99, 99, Int8)), 0.25, 3),
                      {1, 0});
    }
    if (variant == 11) w = g("Transpose", {g.filters({10, 12}, 0)});
    if (variant == 12) w = g.reshape(g.transpose(g.filters({4, 10, 3}, 1), {2, 0, 1}), {12, 10});
    Variable* y = g("MatMul", {x, w});
    expect_integers_alone(g.check(variant == 6 ? g("Mul", {y, factors}) : y));
  }
}

TEST(Int8, WeightsStayQuantizedThroughBatchNormAndConvTranspose) {
  for (const bool is_transposed : {false, true}) {
    QuantizedGraph g;
    g.trial.tolerance = 1e-6;
    Variable* x = g.decode(g.quantized({1, 6, 5, 4}, UInt8), 1.0 / 16, 90);
    Variable* y =
        g(is_transposed ? "ConvTranspose" : "Conv",
          {x, g.filters({6, 6, 2, 2}, is_transposed ? 1 : 0)}, {{"strides", Integers{2, 2}}});
    y = g("BatchNormalization", {y, g.weights({6}), g.weights({6}), g.weights({6}),
                                 g.constant(whole_numbers({6}, 1, 1, 9))});
    for (const auto& [set, names] : g.check(y)) EXPECT_THAT(names, Contains("int8")) << set;
  }
}

TEST(Int8, WeightsWithSeveralScalesInAFilterRunInFloat32) {
  for (const bool is_mixed : {false, true}) {
    QuantizedGraph g;
    g.trial.tolerance = 1e-6;
    Variable* w = g.filters({12, 10}, 0);
    if (is_mixed) w = g("Concat", {g.filters({12, 10}, 1), w}, {{"axis", 1}});
    Variable* y = g("MatMul", {g.decode(g.quantized({3, 12}, UInt8), 1.0 / 16, 101), w});
    for (const auto& [set, names] : g.check(y)) EXPECT_THAT(names, Not(Contains("int8"))) << set;
  }
}

TEST(Int8, AnEmbeddingTableIsDequantizedAfterTheGather) {
  for (const int64_t axis : {-1, 0, 1}) {
    QuantizedGraph g;
    g.trial.inputs = {whole_numbers({2, 5}, 1, -1024, 1023, Int64)};
    Variable* table =
        axis < 0 ? g.decode(g.constant(whole_numbers({1024, 64}, 2, -128, 127, Int8)), 0.3, -7)
                 : g.filters({1024, 64}, axis, UInt8);
    g.check(g("Gather", {table, g.input({2, 5}, Int64)}));
    const CompiledGraph compiled(g);
    EXPECT_EQ(compiled.graph().nodes().front().input(0)->fact.type, axis < 0 ? Int8 : UInt8);
  }
}

/// Every operand has few enough bits for either type.
void expect_halves(const Shape& input, const Shape& filters, const ir::Attributes& attributes,
                   int variant, bool suits_bfloat16 = true) {
  for (const DataType type : {Float16, BFloat16}) {
    SCOPED_TRACE(fmt::format("{} by {} in {}, variant {}", input, filters, type, variant));
    QuantizedGraph g;
    g.trial.half_type = type;
    Variable* weights = g.constant(whole_numbers(filters, 3, -30, 30, Float32, 1.0F / 32));
    Variable* y =
        g(filters.size() == 2 ? "MatMul" : "Conv", {g.floats(input), weights}, attributes);
    for (const auto& [set, names] : g.check(finished(g, y, variant))) {
      const bool is_reduced = type == Float16 || (cpu::has_bf16(set) && suits_bfloat16);
      EXPECT_EQ(std::ranges::count(names, type == Float16 ? "fp16" : "bf16"), is_reduced ? 1 : 0)
          << set;
    }
  }
}

TEST(Halves, CoverEveryRemainder) {
  int variant = 0;
  for (int columns = 1; columns <= 70; ++columns)
    expect_halves({7, 6}, {6, columns}, {}, variant++);
  for (int rows = 1; rows <= 27; ++rows) expect_halves({rows, 4}, {4, 67}, {}, variant++);
  for (int depth = 1; depth <= 19; ++depth) {
    expect_halves({5, depth}, {depth, 20}, {}, variant++, depth % 2 == 0);
  }
  const ir::Attributes strided{{"pads", Integers{1, 0, 2, 1}}, {"strides", Integers{2, 1}}};
  expect_halves({2, 6, 9, 8}, {21, 6, 3, 3}, strided, 0);
  expect_halves({2, 3, 9, 8}, {21, 3, 3, 3}, strided, 0, false);
  expect_halves({2, 3, 9, 8}, {21, 3, 3, 3}, {{"pads", Integers{0, 1, 0, 0}}}, 0);
  expect_halves({1, 12, 30}, {9, 4, 3}, {{"group", 3}, {"dilations", Integers{2}}}, 6);
}

TEST(Halves, PassBFloat16OnAndKeepNaNToItsRow) {
  if (!cpu::has_bf16()) GTEST_SKIP() << "this CPU has no AVX-512 BF16";
  QuantizedGraph g;
  g.trial = {.tolerance = 1e-2, .half_type = BFloat16};
  Variable* x = g.floats({9, 16});
  g.trial.inputs[0].tensor().data<float>()[16] = NAN;
  Variable* hidden = g("Gelu", {g("MatMul", {x, g.weights({16, 70})})});
  g.check(g("MatMul", {hidden, g.weights({70, 5})}));
  const CompiledGraph compiled(g, {}, 1, SIZE_MAX, BFloat16);
  EXPECT_EQ(compiled.graph().nodes().front().output()->fact.type, BFloat16);
}

TEST(Halves, TakeWinogradsSmallTilesForWideLayersOnSmallImages) {
  if (!cpu::has_bf16()) GTEST_SKIP() << "this CPU has no AVX-512 BF16";
  for (const auto& [input, filters] :
       {std::pair(Shape{1, 97, 7, 8}, 130), {{2, 128, 13, 14}, 99}}) {
    for (const int is_fp32 : {0, 1}) {
      QuantizedGraph g;
      g.trial = {.tolerance = is_fp32 != 0 ? 1e-5 : 1e-2, .half_type = BFloat16};
      Variable* x = g.floats(input);
      g.trial.inputs[0].tensor().data<float>()[20] = NAN;
      Variable* y = g("Conv", {x, g.weights({filters, input[1], 3, 3}, -0.05F, 0.05F)},
                      {{"pads", Integers(4, 1)}, {passes::kFp32Mark, is_fp32}});
      for (const auto& [set, names] : g.check(y)) {
        EXPECT_EQ(std::ranges::count(names, "bf16_winograd2"), cpu::has_bf16(set) ? 1 - is_fp32 : 0)
            << set;
      }
    }
  }
}

TEST(Halves, DoNotRoundAScaleThatIsAddedToAConvolution) {
  for (const DataType type : {Float16, BFloat16}) {
    TestGraph g;
    Variable* x = g.input({1, 64, 5, 5});
    Variable* scaled = g("Mul", {g("Sub", {x, g.scalar(9, Float32)}), g.scalar(1.1, Float32)});
    g.outputs({g("Add", {g("Conv", {x, g.weights({64, 64, 1, 1}, -1e-6F, 1e-6F)}), scaled})});
    expect_same_answer(g, {{random_tensor({1, 64, 5, 5}, 1, 8.9F, 9.1F)}, 1e-4, type});
  }
}

TEST(Halves, KeepWeightsBeyondTheRangeOfFloat16) {
  for (const float scale : {0x1p-40F, 0x1p20F}) {
    QuantizedGraph g;
    g.trial.half_type = Float16;
    Variable* weights = g.constant(whole_numbers({12, 20}, 3, -30, 30, Float32, scale));
    g.outputs({g("MatMul", {g.floats({5, 12}), weights})});
    expect_kernel("fp16", g, g.trial);
  }
}

TEST(Halves, StoreATableUnlessItOverflows) {
  for (const float scale : {1.0F, 4096.0F}) {
    QuantizedGraph g;
    g.trial = {
        .inputs = {whole_numbers({5}, 1, 0, 1023, Int64)}, .tolerance = 0, .half_type = Float16};
    g.check(g("Gather", {g.constant(whole_numbers({1024, 64}, 2, -99, 99, Float32, scale)),
                         g.input({5}, Int64)}));
    const CompiledGraph compiled(g, {}, 1, SIZE_MAX, Float16);
    EXPECT_EQ(compiled.graph().nodes().front().input(0)->fact.type, scale == 1 ? Float16 : Float32);
  }
}

}  // namespace
}  // namespace ferrule::testing
