#include "ops/experts/projection.h"

#include <algorithm>
#include <array>

#include "base/convert.h"
#include "base/shapes.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

void read_floats(const void* from, DataType type, int64_t first, int64_t count, float* to) {
  convert(static_cast<const std::byte*>(from) + first * element_size(type), type, to,
          DataType::Float32, count);
}

/// The width is a template parameter so that the compiler can vectorize the loop.
template <int kBits>
void expand_block(const uint8_t* __restrict bytes, int64_t count, int zero, float scale,
                  float* __restrict to) {
  constexpr int kPerByte = 8 / kBits;
  for (int64_t i = 0; i < count / kPerByte; ++i) {
    for (int j = 0; j < kPerByte; ++j) {
      const int value = bytes[i] >> (j * kBits) & ((1 << kBits) - 1);
      to[i * kPerByte + j] = static_cast<float>(value - zero) * scale;
    }
  }
}

DataType type_at(std::span<const DataType> types, size_t input) {
  return input < types.size() ? types[input] : DataType::Undefined;
}

}  // namespace

void ProjectionInputs::check(const Inference& rule, const Dim& experts, const Dim& columns,
                             const Dim& depth) const {
  const auto expect = [&](size_t input, std::string_view part, bool is_packed, const Dims& shape) {
    if (!rule.has(input)) return;
    const std::string what = fmt::format("{}_{}", name, part);
    const DataType type = rule.type(input);
    require(
        type == DataType::Undefined || (is_packed ? type == DataType::UInt8 : is_floating(type)),
        "{} must be {}, not {}", what, is_packed ? "uint8" : "floating-point", type);
    expect_shape(rule.shape(input), what, shape);
  };
  expect(bias, "experts_bias", false, {experts, columns});
  if (bits == 0) return expect(weights, "experts_weights", false, {experts, columns, depth});

  const Dim per_byte = 8 / bits;
  require(!depth.is_constant() || depth.value() * bits % 8 == 0,
          "{} weights of {} bits are not whole bytes", depth, bits);
  expect(weights, "experts_weights", true, {experts, columns, floor_div(depth, per_byte)});
  require(rule.has(scales), "{}_scales is missing", name);
  if (block == 0 && rule.rank(scales) != 3) {
    expect(scales, "scales", false, {experts, columns});
    return expect(zeros, "zero_points", true, {experts, ceil_div(columns, per_byte)});
  }
  const Dim blocks = block == 0 ? rule.shape(scales)[2] : ceil_div(depth, Dim(block));
  if (block == 0 && blocks.is_constant() && depth.is_constant()) {
    require(blocks.value() > 0 && depth.value() / per_byte.value() % blocks.value() == 0,
            "{}_scales has {} blocks, which do not divide {} weights into whole bytes", name,
            blocks, depth);
  }
  expect(scales, "scales", false, {experts, columns, blocks});
  expect(zeros, "zero_points", true, {experts, columns, ceil_div(blocks, per_byte)});
}

ExpertProjection::ExpertProjection(const ProjectionInputs& inputs, std::span<const DataType> types,
                                   int64_t columns, int64_t depth, int64_t blocks)
    : inputs_(inputs),
      weight_type_(type_at(types, inputs.weights)),
      bias_type_(type_at(types, inputs.bias)),
      scale_type_(type_at(types, inputs.scales)),
      has_zeros_(type_at(types, inputs.zeros) != DataType::Undefined),
      columns_(columns),
      depth_(depth),
      blocks_(blocks) {
  if (inputs_.block == 0) inputs_.block = depth / std::max<int64_t>(blocks, 1);
}

const float* ExpertProjection::weights(InputData data, int64_t expert, int64_t first, int64_t count,
                                       float* buffer) const {
  const int64_t start = (expert * columns_ + first) * depth_;
  const void* stored = data[inputs_.weights];
  if (weight_type_ == DataType::Float32) return static_cast<const float*>(stored) + start;
  if (inputs_.bits == 0) {
    read_floats(stored, weight_type_, start, count * depth_, buffer);
  } else {
    for (int64_t i = 0; i < count; ++i) dequantize(data, expert, first + i, buffer + i * depth_);
  }
  return buffer;
}

void ExpertProjection::biases(InputData data, int64_t expert, int64_t first, int64_t count,
                              float* to) const {
  if (bias_type_ == DataType::Undefined) {
    std::fill_n(to, count, 0);
  } else {
    read_floats(data[inputs_.bias], bias_type_, expert * columns_ + first, count, to);
  }
}

void ExpertProjection::dequantize(InputData data, int64_t expert, int64_t column, float* to) const {
  const int bits = inputs_.bits;
  const int64_t line = expert * columns_ + column;
  const int64_t blocks = std::max<int64_t>(blocks_, 1);
  const auto* bytes = static_cast<const uint8_t*>(data[inputs_.weights]) + line * depth_ * bits / 8;
  // Zero points are packed along their last axis, and each row of them starts on a byte.
  const int64_t first_zero_bit = blocks_ == 0
                                     ? expert * round_up(columns_ * bits, 8) + column * bits
                                     : line * round_up(blocks_ * bits, 8);
  const auto* zeros = has_zeros_ ? static_cast<const uint8_t*>(data[inputs_.zeros]) : nullptr;
  const auto expand = bits == 2 ? expand_block<2> : bits == 4 ? expand_block<4> : expand_block<8>;
  constexpr int64_t kScalesAtOnce = 64;
  std::array<float, kScalesAtOnce> scales{};
  for (int64_t block = 0; block < blocks; ++block) {
    if (block % kScalesAtOnce == 0) {
      read_floats(data[inputs_.scales], scale_type_, line * blocks + block,
                  std::min(kScalesAtOnce, blocks - block), scales.data());
    }
    const int64_t bit = first_zero_bit + block * bits;
    const int zero =
        zeros == nullptr ? 1 << (bits - 1) : zeros[bit / 8] >> (bit % 8) & ((1 << bits) - 1);
    const int64_t start = block * inputs_.block;
    expand(bytes + start * bits / 8, std::min(inputs_.block, depth_ - start), zero,
           scales[block % kScalesAtOnce], to + start);
  }
}

}  // namespace ferrule::ops
