#include "backends/cpu/steps/low_precision.h"

#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"
#include "ops/fused/activation.h"
#include "ops/math/matmul.h"

namespace ferrule::cpu {
namespace {

LowPrecisionEpilogue read_epilogue(const ir::Attributes& attributes) {
  return {.rounding = read_quant_params(attributes, "rounding"),
          .rounding_step = attributes.real("rounding_step", 0),
          .lowest = static_cast<uint8_t>(attributes.integer("rounding_lowest", 0)),
          .highest = static_cast<uint8_t>(attributes.integer("rounding_highest", 255)),
          .residual_params = read_quant_params(attributes, "residual"),
          .activation = ops::read_activation(attributes),
          .c_params = read_quant_params(attributes, "output"),
          .c_is_bfloat16 = attributes.flag("output_bfloat16"),
          .c_stride = attributes.integer("output_channels")};
}

class LowPrecisionGemm final : public CpuOperator {
 public:
  explicit LowPrecisionGemm(const ir::Node& node)
      : conv_(ConvShape::of_packed(node.attributes)),
        is_linear_(node.attributes.flag("linear")),
        is_by_row_(node.attributes.flag(kByRow)),
        operands_(static_cast<Operands>(node.attributes.choice(
            "operands", {kOperandNames[0], kOperandNames[1], kOperandNames[2], kOperandNames[3],
                         kOperandNames[4]}))),
        epilogue_(read_epilogue(node.attributes)) {}

  void infer(ops::Inference& rule) const override {
    rule.set_type(0, epilogue_.c_params.scale != 0 ? DataType::UInt8
                     : epilogue_.c_is_bfloat16     ? DataType::BFloat16
                                                   : DataType::Float32);
    const ir::Dims& x = rule.shape(0);
    if (is_linear_) {
      rule.set_shape(0, ops::matmul_shape(x, {conv_.input_channels, conv_.output_channels}));
    } else {
      rule.set_shape(0, windowed_shape(conv_.window, x, conv_.output_channels));
      check_input_channels(x, conv_.input_channels);
    }
    check_epilogue_shapes(rule, conv_.output_channels);
  }

  double flops(ops::Inference& rule) const override {
    return ops::matmul_flops(rule, conv_.taps() * conv_.input_channels / conv_.groups);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const LowPrecisionLayout layout(conv_, operands_, kernels);
    check_operands(binding, layout, kernels);
    Shape x = binding.input_shape(0);
    if (is_linear_) x = {1, element_count(x) / x.back(), x.back()};
    const LowPrecisionProblem problem{kernels,
                                      layout,
                                      conv_.window.place(middle_axes(x), conv_.window.kernel_shape),
                                      x[0],
                                      binding.rule.type(0),
                                      epilogue_,
                                      binding.threads,
                                      is_by_row_,
                                      binding.rule.has(kWeightOffsets)};
    if (StepPtr step = bind_integer_winograd(problem)) return step;
    return layout.is_depthwise ? bind_low_precision_depthwise(problem)
                               : bind_low_precision_dense(problem);
  }

 private:
  /// A node may come from an engine file, so everything that the kernels rely on is checked.
  void check_operands(const Binding& binding, const LowPrecisionLayout& layout,
                      const Kernels& kernels) const {
    const ops::Inference& rule = binding.rule;
    const auto is = [&](size_t input, DataType type, int64_t count = -1) {
      return rule.type(input) == type &&
             (count < 0 || element_count(binding.input_shape(input)) == count);
    };
    const bool is_bfloat16 = operands_ == Operands::BFloat16;
    const int64_t channels = conv_.output_channels;
    require(
        kernels.low_precision.has(operands_) && (is_bfloat16 || !epilogue_.c_is_bfloat16) &&
            conv_.allows(ConvAlgorithm::Direct, kernels) &&
            (!layout.is_depthwise || operands_ == Operands::U8S8 || operands_ == Operands::S16S16),
        "this CPU has no kernel for it");
    check_packed_size(binding, layout.matrices * layout.matrix_bytes());
    require(!is_by_row_ ||
                (is_linear_ && !layout.is_depthwise && rule.output(0).type == DataType::Float32),
            "only a MatMul with a float result can have a scale for each row");
    const int64_t scales =
        is_by_row_ ? element_count(binding.input_shape(0)) / conv_.input_channels : 1;
    const bool has_input =
        layout.is_integer()
            ? is(0, DataType::UInt8) && is(kInputScale, DataType::Float32, scales) &&
                  is(kInputZero, DataType::UInt8, scales) &&
                  is(kWeightScales, DataType::Float32, channels) &&
                  is(kWeightSums, DataType::Int32, channels)
            : !rule.has(kWeightSums) &&
                  (!rule.has(kWeightScales) || is(kWeightScales, DataType::Float32, channels)) &&
                  (is(0, DataType::Float32) || (is_bfloat16 && is(0, DataType::BFloat16)));
    const DataType residual =
        epilogue_.residual_params.scale != 0 ? DataType::UInt8 : DataType::Float32;
    const int64_t padded_columns = layout.matrices * layout.gemm->tile.padded(layout.columns);
    require(
        has_input && is(1, DataType::UInt8) &&
            (!rule.has(kWeightOffsets) || (operands_ == Operands::S16S8 &&
                                           is(kWeightOffsets, DataType::Int32, padded_columns))) &&
            (!rule.has(ops::kBiasInput) || is(ops::kBiasInput, DataType::Float32)) &&
            (!rule.has(ops::kResidualInput) || is(ops::kResidualInput, residual)),
        "its inputs are not of the types and sizes that it needs");
  }

  ConvShape conv_;
  bool is_linear_;
  bool is_by_row_;
  Operands operands_;
  LowPrecisionEpilogue epilogue_;
};

const ops::Registration kLowPrecisionOperator{
    {"LowPrecisionGemm", ops::make<LowPrecisionGemm>, ops::kNoTraits, kCpuDomain}};

}  // namespace

QuantParams read_quant_params(const ir::Attributes& attributes, const std::string& name) {
  return {attributes.real(name + "_scale", 0),
          static_cast<uint8_t>(attributes.integer(name + "_zero", 0))};
}

ir::Attributes quant_attributes(const std::string& name, QuantParams params) {
  ir::Attributes attributes;
  attributes.set(name + "_scale", params.scale);
  attributes.set(name + "_zero", int64_t{params.zero_point});
  return attributes;
}

ConvShape LowPrecisionLayout::linear(int64_t depth, int64_t columns) {
  ConvShape conv{ops::WindowAttributes({}), 1, depth, columns};
  conv.window.kernel_shape = {1};
  return conv;
}

LowPrecisionLayout::LowPrecisionLayout(ConvShape shape, Operands operands, const Kernels& kernels)
    : conv(std::move(shape)),
      operands(operands),
      gemm(kernels.low_precision.gemm(operands)),
      is_depthwise(conv.allows(ConvAlgorithm::Depthwise, kernels)),
      merges_taps(conv.groups == 1 && !conv.window.kernel_shape.empty() &&
                  conv.window.dilation(conv.window.kernel_shape.size() - 1) == 1),
      matrices(is_depthwise ? 1 : conv.groups),
      columns(conv.output_channels / matrices),
      segments(conv.taps()),
      segment_length(conv.input_channels / conv.groups) {
  if (!is_depthwise && !merges_taps) return;
  const int64_t width = conv.window.kernel_shape.back();
  segments = is_depthwise ? width : conv.taps() / width;
  segment_length *= conv.taps() / segments;
}

LowPrecisionEpilogue placed(LowPrecisionEpilogue epilogue, const Launch& launch, int64_t pixel,
                            int64_t channel, bool is_by_row) {
  epilogue.weight_scales = shifted(launch.input(kWeightScales), channel);
  if (launch.input(kWeightSums) != nullptr) {
    if (is_by_row) {
      epilogue.input = {1, 1};
      epilogue.row_scales = launch.input(kInputScale) + pixel;
      epilogue.row_zeros = launch.input<uint8_t>(kInputZero) + pixel;
    } else {
      epilogue.input = {*launch.input(kInputScale), *launch.input<uint8_t>(kInputZero)};
    }
    epilogue.weight_sums = launch.input<int32_t>(kWeightSums) + channel;
  }
  const int64_t corner = pixel * epilogue.c_stride + channel;
  epilogue.bias = shifted(launch.input(ops::kBiasInput), channel);
  if (const auto* residual = launch.input<std::byte>(ops::kResidualInput)) {
    epilogue.residual = residual + corner * (epilogue.residual_params.scale != 0 ? 1 : 4);
  }
  const int64_t size = epilogue.c_params.scale != 0 ? 1 : epilogue.c_is_bfloat16 ? 2 : 4;
  epilogue.c = launch.output<std::byte>() + corner * size;
  return epilogue;
}

}  // namespace ferrule::cpu
