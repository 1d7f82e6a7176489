// ferrule.cpu::LowPrecisionGemm(x, weights, bias?, residual?, x_scale?, x_zero?, weight_scales?,
// weight_sums?, weight_offsets?): a convolution or, with the attribute "linear", a Linear, in int8,
// bf16 or fp16.
//
// For integer operands x is uint8, and x_scale to weight_sums are given. Only s16s8 may have
// weight_offsets, as in LowPrecisionBlock. Otherwise it is float32 or bfloat16, and there may be
// weight_scales. The attributes "rounding", "residual" and "output", each with "_scale" and
// "_zero", are the QuantParams of LowPrecisionEpilogue; "output_bfloat16" is its flag. With
// "by_row", a Linear has an x_scale and an x_zero for each row of x, and gives float32.
#pragma once

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

constexpr size_t kInputScale = 4;
constexpr size_t kInputZero = 5;
constexpr size_t kWeightScales = 6;
constexpr size_t kWeightSums = 7;
constexpr size_t kWeightOffsets = 8;
constexpr const char* kByRow = "by_row";

/// Indexed by Operands.
constexpr std::array<std::string_view, 5> kOperandNames{"u8s8", "s16s16", "s16s8", "bf16", "fp16"};

QuantParams read_quant_params(const ir::Attributes& attributes, const std::string& name);
ir::Attributes quant_attributes(const std::string& name, QuantParams params);

/// The packed layout of a layer's weights. Each group has a matrix with a row for each word of each
/// segment. A segment is a stretch of contiguous input elements, padded to whole words with zero
/// weights. A depthwise layer has one matrix, whose words hold vertically adjacent taps.
struct LowPrecisionLayout {
  /// A Linear is treated as a 1-D pointwise convolution.
  static ConvShape linear(int64_t depth, int64_t columns);
  LowPrecisionLayout(ConvShape conv, Operands operands, const Kernels& kernels);

  bool is_integer() const { return operands <= Operands::S16S8; }
  int64_t per_word() const { return gemm->tile.kr; }
  /// The bytes of B that multiply one word of A.
  int64_t word_bytes() const { return per_word() * gemm->element_bytes; }
  int64_t segment_words() const { return ceil_div(segment_length, per_word()); }
  int64_t words() const { return segments * segment_words(); }
  int64_t matrix_bytes() const { return words() * gemm->tile.padded(columns) * word_bytes(); }

  ConvShape conv;
  Operands operands;
  /// Null if the CPU has no kernel for the operands. The sizes above then have no meaning.
  const LowPrecisionGemmKernel* gemm;
  bool is_depthwise;
  /// Whether the taps along the last axis are one segment.
  bool merges_taps;
  int64_t matrices;
  int64_t columns;  ///< Of each matrix.
  int64_t segments;
  int64_t segment_length;
};

struct LowPrecisionProblem {
  const Kernels& kernels;
  const LowPrecisionLayout& layout;
  ops::Window window;
  int64_t batch;
  DataType input_type;
  /// Its pointers and the input's parameters are not set yet.
  LowPrecisionEpilogue epilogue;
  int threads;
  bool is_by_row;
  bool has_weight_offsets;
};

/// Returns `epilogue` with its pointers set for a launch, starting at this pixel and channel of the
/// result.
LowPrecisionEpilogue placed(LowPrecisionEpilogue epilogue, const Launch& launch, int64_t pixel,
                            int64_t channel, bool is_by_row = false);

StepPtr bind_low_precision_dense(const LowPrecisionProblem& problem);
StepPtr bind_low_precision_depthwise(const LowPrecisionProblem& problem);
bool allows_integer_winograd(const ConvShape& conv, const Kernels& kernels);
/// Null unless the layer is a 3x3 s16s8 convolution that is faster by Winograd's algorithm.
StepPtr bind_integer_winograd(const LowPrecisionProblem& problem);

}  // namespace ferrule::cpu
