// The fused operators of the domain "ferrule", which passes::fuse() makes.
//
// Conv(x, weights, bias?, residual?) and Linear(x, weights, bias?, residual?) are
// activation(product + bias + residual), where the residual has the result's shape. Conv has the
// attributes of ONNX's; Linear's weights are a matrix, transposed if "transB" is set.
//
// Attention(q, k, v, mask?) is Softmax(q * k * scale + mask) * v over the last two axes. Each of q,
// k and v is first transposed by the attribute "perm_q", "perm_k" or "perm_v", and the result by
// "perm_y"; a missing one changes nothing. With "zero_nan", a weight that is NaN counts as 0.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace ferrule::ops {

constexpr size_t kBiasInput = 2;
constexpr size_t kResidualInput = 3;
constexpr size_t kMaskInput = 3;

/// For q, k, v and the result.
constexpr std::array<std::string_view, 4> kAttentionPermutations{"perm_q", "perm_k", "perm_v",
                                                                 "perm_y"};

}  // namespace ferrule::ops
