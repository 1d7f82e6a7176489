// ferrule.cpu::Narrow(x, weights, bias?, residual?, x_scale?, x_zero?, weight_scales?,
// weight_sums?): a convolution or, with the attribute "linear", a Linear, on narrow numbers.
//
// For integer operands x is uint8, and the last four inputs are given. Otherwise it is float32 or
// bfloat16, and there may be weight_scales. The attributes "rounding", "residual" and "output",
// each with "_scale" and "_zero", are the codings of NarrowEpilogue; "output_bfloat16" is its flag.
// With "by_row", a Linear has an x_scale and an x_zero for each row of x, and gives float32.
#pragma once

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

constexpr size_t kInputScale = 4;
constexpr size_t kInputZero = 5;
constexpr size_t kWeightScales = 6;
constexpr size_t kWeightSums = 7;
constexpr const char* kByRow = "by_row";

/// By Operands.
constexpr std::array<std::string_view, 4> kOperandNames{"quads", "pairs", "bf16", "fp16"};

Coding read_coding(const ir::Attributes& attributes, const std::string& name);
ir::Attributes coding_attributes(const std::string& name, Coding coding);

/// How a layer's weights lie. Each group's are a packed matrix with a row for each word of each
/// run. A run is neighbouring elements of the input, filled up to whole words with zero weights.
/// A depthwise layer is one matrix, whose words hold taps that lie one above the other.
struct NarrowLayout {
  /// A Linear is a pointwise convolution of a line.
  static ConvShape linear(int64_t depth, int64_t columns);
  NarrowLayout(ConvShape conv, Operands operands, const Kernels& kernels);

  bool is_integer() const { return operands <= Operands::Pairs; }
  int64_t per_word() const {
    return operands == Operands::Quads ? 4 : operands == Operands::Float16 ? 1 : 2;
  }
  int64_t word_bytes() const { return operands == Operands::Float16 ? 2 : 4; }
  int64_t run_words() const { return ceil_div(run_length, per_word()); }
  int64_t words() const { return runs * run_words(); }
  int64_t matrix_bytes() const { return words() * round_up(columns, lanes) * word_bytes(); }

  ConvShape conv;
  Operands operands;
  int64_t lanes;
  bool is_depthwise;
  /// Whether the taps along the last axis are one run.
  bool merges_taps;
  int64_t matrices;
  int64_t columns;  ///< Of each.
  int64_t runs;
  int64_t run_length;
};

struct NarrowProblem {
  const Kernels& kernels;
  const NarrowLayout& layout;
  ops::Window window;
  int64_t batch;
  DataType input_type;
  /// Without its addresses, and the input's coding.
  NarrowEpilogue epilogue;
  int threads;
  bool is_by_row;

  NarrowKernels::Product product() const {
    return kernels.narrow.products[static_cast<size_t>(layout.operands)];
  }
};

/// `epilogue` for a launch, from this pixel and channel of the result on.
NarrowEpilogue placed(NarrowEpilogue epilogue, const Launch& launch, int64_t pixel, int64_t channel,
                      bool is_by_row = false);

StepPtr bind_narrow_dense(const NarrowProblem& problem);
StepPtr bind_narrow_depthwise(const NarrowProblem& problem);

}  // namespace ferrule::cpu
