// The fused operators of the domain "ferrule", which passes::fuse() makes.
//
// Conv(x, weights, bias?, residual?) and Linear(x, weights, bias?, residual?) are
// activation(convolution or MatMul + bias + residual), where the residual has the result's shape.
// Conv has the attributes of ONNX's; Linear's weights are a matrix, transposed if "transB" is set.
// With "channels_last", Conv's x, residual and result are NHWC. With kAddsLastMark, the residual is
// added after the activation; only the last passes for a GPU set that, and other passes and the
// CPU's kernels do not look for it.
//
// Attention(q, k, v, mask?, fill?) is Softmax(q * k * scale + mask) * v over the last two axes.
// Before the mask is added, `fill` replaces each score, but where it is plus infinity. Each of q,
// k and v is first cut down to the attribute "part_q", "part_k" or "part_v", and then transposed by
// "perm_q", "perm_k" or "perm_v"; the result is transposed by "perm_y". A missing one changes
// nothing. With "zero_nan", a weight that is NaN counts as 0. With "hides", the operands have rank
// 4, and minus infinity in the mask hides a key from a query: what k and v hold there does not
// matter, and a query that sees no key gives zeros.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "ops/builder.h"

namespace ferrule::ops {

constexpr size_t kBiasInput = 2;
constexpr size_t kResidualInput = 3;
constexpr const char* kAddsLastMark = "adds_last";
constexpr size_t kMaskInput = 3;
constexpr size_t kFillInput = 4;

/// For q, k, v and the result.
constexpr std::array<std::string_view, 4> kAttentionPermutations{"perm_q", "perm_k", "perm_v",
                                                                 "perm_y"};
constexpr std::array<std::string_view, 3> kAttentionParts{"part_q", "part_k", "part_v"};

/// Positions along one axis. As an attribute, it is the list of its three numbers.
struct TensorPart {
  int64_t axis;
  int64_t start;
  int64_t length;  ///< 0 for the one position, without the axis.

  bool drops_axis() const { return length == 0; }
};

std::optional<TensorPart> attention_part(const ir::Attributes& attributes, size_t input);

/// Attention's q, k or v, or for `which` = 3 its result, cut down and transposed by plain nodes.
Variable* attention_operand(Builder& add, const ir::Attributes& attributes, Variable* x,
                            size_t which);

/// Attention's scale as two factors. Exporters scale the operands, so their product must not
/// overflow for want of the scale.
struct AttentionScale {
  explicit AttentionScale(float scale);
  explicit AttentionScale(const ir::Attributes& attributes)
      : AttentionScale(attributes.real("scale", 1)) {}

  /// A power of two of at most 1, which rounds nothing.
  float of_queries;
  float of_scores;
};

}  // namespace ferrule::ops
