// MatMulNBits and GatherBlockQuantized, which expand only the weights that they are about to use.
#include <algorithm>
#include <array>
#include <numeric>

#include "base/convert.h"
#include "ops/math/matmul.h"
#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// Value `index` of bytes that hold values of 2, 4 or 8 bits, the first in the lowest bits.
int packed_value(const uint8_t* bytes, int64_t index, int bits) {
  return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

int weight_bits(const Node& node) {
  const int64_t bits = node.attributes.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    fail(ErrorKind::Unsupported, "weights of {} bits are not supported, only of 2, 4 and 8", bits);
  }
  return static_cast<int>(bits);
}

/// A size that is small enough for two such sizes to be multiplied without overflow.
int64_t bounded_size(int64_t size, int64_t least, std::string_view name) {
  require(size >= least && size <= (1 << 30), "{} must be between {} and 2^30, not {}", name, least,
          size);
  return size;
}

class MatMulNBits final : public Operator {
 public:
  explicit MatMulNBits(const Node& node)
      : depth_(bounded_size(node.attributes.integer("K"), 0, "K")),
        columns_(bounded_size(node.attributes.integer("N"), 0, "N")),
        block_(bounded_size(node.attributes.integer("block_size"), 1, "block_size")),
        blocks_(ceil_div(depth_, block_)),
        bits_(weight_bits(node)) {
    require(block_ * bits_ % 8 == 0, "a block of {} weights is not whole bytes", block_);
    if (node.attributes.flag("weight_prepacked")) {
      fail(ErrorKind::Unsupported,
           "its weights are prepacked for a GPU; export the model without weight_prepacked");
    }
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.type(0), kFloats));
    require(rule.has(kWeights) && rule.has(kScales), "it needs weights and their scales");
    require(rule.type(kWeights) == DataType::UInt8 || rule.type(kWeights) == DataType::Undefined,
            "its weights must be uint8, not {}", rule.type(kWeights));
    rule.set_shape(0, matmul_shape(rule.shape(0), {depth_, columns_}));
    require_count(rule, kBias, columns_, "biases");
    require_count(rule, kWeights, columns_ * column_bytes(), "bytes of weights");
    require_family(rule.type(kScales), kFloats);
    require_count(rule, kScales, columns_ * blocks_, "scales");
    if (rule.has(kZeros) && rule.type(kZeros) == DataType::UInt8) {
      require_count(rule, kZeros, columns_ * zero_bytes(), "bytes of zero points");
    } else if (rule.has(kZeros) && rule.type(kZeros) != DataType::Undefined) {
      require_count(rule, kZeros, columns_ * blocks_, "zero points");
    }
    if (rule.has(kGroups) && differs(ir::product(rule.shape(kGroups)), blocks_ * block_)) {
      require_count(rule, kGroups, depth_, "group indices");
    }
  }

  void run(Call& call) const override {
    const int64_t* groups = depth_ > 0 && call.has(kGroups) ? call.read<int64_t>(kGroups) : nullptr;
    for (int64_t k = 0; groups != nullptr && k < depth_; ++k) {
      require(groups[k] >= 0 && groups[k] < blocks_, "there is no group {} among {}", groups[k],
              blocks_);
    }
    const auto* a = call.read<float>(0);
    const float* bias = call.has(kBias) ? call.read<float>(kBias) : nullptr;
    auto* y = call.write<float>(0);
    const Column column{call.scratch<float>(depth_), call.scratch<float>(blocks_),
                        call.scratch<float>(blocks_)};
    const int64_t rows = call.output(0).size() / columns_;
    for (int64_t j = 0; j < columns_; ++j) {
      if (depth_ > 0) expand(call, j, groups, column);
      for (int64_t i = 0; i < rows; ++i) {
        const double sum = dot(a + i * depth_, column.weights, depth_);
        y[i * columns_ + j] = static_cast<float>(bias == nullptr ? sum : sum + bias[j]);
      }
    }
  }

  double flops(Inference& rule) const override { return matmul_flops(rule, depth_); }

 private:
  enum Input : uint8_t { kWeights = 1, kScales, kZeros, kGroups, kBias };

  struct Column {
    float* weights;
    float* scales;
    float* zeros;
  };

  int64_t column_bytes() const { return blocks_ * block_ * bits_ / 8; }
  int64_t zero_bytes() const { return ceil_div(blocks_ * bits_, 8); }

  static void require_count(const Inference& rule, size_t input, int64_t count, const char* what) {
    if (!rule.has(input)) return;
    require(!differs(ir::product(rule.shape(input)), count), "it needs {} {}, but has {}", count,
            what, rule.shape(input));
  }

  /// Four sums, so that each addition need not wait for the last.
  static double dot(const float* a, const float* b, int64_t count) {
    std::array<double, 4> lanes{};
    double* sums = lanes.data();
    int64_t k = 0;
    for (; k + 4 <= count; k += 4) {
      for (int lane = 0; lane < 4; ++lane) sums[lane] += double{a[k + lane]} * b[k + lane];
    }
    for (; k < count; ++k) sums[0] += double{a[k]} * b[k];
    return sums[0] + sums[1] + sums[2] + sums[3];
  }

  void read_per_block(const Tensor& tensor, int64_t j, float* to) const {
    const auto* bytes = static_cast<const std::byte*>(tensor.raw_data());
    convert(bytes + j * blocks_ * element_size(tensor.type()), tensor.type(), to, DataType::Float32,
            blocks_);
  }

  void expand(const Call& call, int64_t j, const int64_t* groups, const Column& column) const {
    read_per_block(call.input(kScales), j, column.scales);
    if (!call.has(kZeros)) {
      std::fill_n(column.zeros, blocks_, 1 << (bits_ - 1));
    } else if (call.input(kZeros).type() == DataType::UInt8) {
      const uint8_t* bytes = call.input(kZeros).data<uint8_t>() + j * zero_bytes();
      for (int64_t i = 0; i < blocks_; ++i) {
        column.zeros[i] = static_cast<float>(packed_value(bytes, i, bits_));
      }
    } else {
      read_per_block(call.input(kZeros), j, column.zeros);
    }
    const uint8_t* quantized = call.input(kWeights).data<uint8_t>() + j * column_bytes();
    for (int64_t block = 0, k = 0; block < blocks_; ++block) {
      for (const int64_t end = std::min(k + block_, depth_); k < end; ++k) {
        const int64_t group = groups == nullptr ? block : groups[k];
        const auto q = static_cast<float>(packed_value(quantized, k, bits_));
        column.weights[k] = (q - column.zeros[group]) * column.scales[group];
      }
    }
  }

  int64_t depth_;
  int64_t columns_;
  int64_t block_;
  int64_t blocks_;
  int bits_;
};

/// Uint8 data and zero points pack several values in each byte, along their last axis.
class GatherBlockQuantized final : public Operator {
 public:
  explicit GatherBlockQuantized(const Node& node)
      : gather_axis_(node.attributes.integer("gather_axis", 0)),
        block_axis_(node.attributes.integer("quantize_axis", 1)),
        block_(bounded_size(node.attributes.integer("block_size", 128), 0, "block_size")),
        bits_(weight_bits(node)) {
    if (block_ == 0) block_ = INT64_MAX;  // The whole axis.
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.type(kScales), kFloats));
    require_family(rule.type(kIndices), kIntegers);
    const DataType type = require_family(rule.type(0), kNumbers);
    if (type == DataType::Undefined) return;
    require(bit_width(type) <= 8, "its data must have at most 8 bits, but is {}", type);

    Dims data = rule.shape(0);
    const auto gather_axis = static_cast<ptrdiff_t>(normalize_axis(gather_axis_, data.size()));
    const size_t block_axis = normalize_axis(block_axis_, data.size());
    data.back() = data.back() * (8 / bits_of(type));
    Dims shape = data;
    shape.insert(shape.erase(shape.begin() + gather_axis), rule.shape(kIndices).begin(),
                 rule.shape(kIndices).end());
    rule.set_shape(0, std::move(shape));

    Dims scales = rule.shape(kScales, data.size());
    data[block_axis] = floor_div(data[block_axis] - 1, block_) + 1;
    require_broadcasts_to(scales, data, "the scale");
    if (!rule.has(kZeros)) return;
    scales.back() = ceil_div(scales.back(), Dim(8 / bits_of(type)));
    require((rule.type(kZeros) == type || rule.type(kZeros) == DataType::Undefined) &&
                !differs(rule.shape(kZeros), scales),
            "its zero points must be {}[{}], but are {}", type, scales, rule.fact(kZeros));
  }

  void run(Call& call) const override {
    const Tensor& data = call.input(0);
    const int bits = bits_of(data.type());
    Shape shape = data.shape();
    shape.back() *= 8 / bits;
    const size_t gather_axis = normalize_axis(gather_axis_, shape.size());
    const size_t block_axis = normalize_axis(block_axis_, shape.size());
    const AxisLines lines(shape, gather_axis_);
    const Shape& scale_shape = call.input(kScales).shape();
    const Ints scale_strides = broadcast_strides(scale_shape, scale_shape);
    const Ints strides = strides_of(shape);

    std::array<uint8_t, 256> quantized{};
    std::array<float, 256> values{};
    std::iota(quantized.begin(), quantized.end(), 0);
    convert(quantized.data(), data.type(), values.data(), DataType::Float32, std::ssize(quantized));

    const auto* bytes = static_cast<const uint8_t*>(data.raw_data());
    const auto* indices = call.read<int64_t>(kIndices);
    auto* y = call.write<float>(0);
    // Walking the data's shape with the indices in place of its gathered axis walks the output.
    shape[gather_axis] = call.input(kIndices).size();
    Ints position = filled(shape.size(), 0);
    int64_t block = -1;
    float scale = 0;
    float zero = 0;
    do {
      const int64_t index = indices[position[gather_axis]];
      if (index < -lines.count || index >= lines.count) {
        *y++ = 0;  // Unlike Gather, this operator defines the result for an index out of range.
        continue;
      }
      int64_t element = 0;
      int64_t its_block = 0;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t at =
            axis == gather_axis ? index + (index < 0 ? lines.count : 0) : position[axis];
        element += at * strides[axis];
        its_block += (axis == block_axis ? at / block_ : at) * scale_strides[axis];
      }
      if (its_block != block) {
        block = its_block;
        scale = element_as<float>(call.input(kScales), block);
        zero = zero_point(call, block);
      }
      *y++ = (values[packed_value(bytes, element, bits)] - zero) * scale;
    } while (next_index(position, shape));
  }

 private:
  enum Input : uint8_t { kIndices = 1, kScales, kZeros };

  /// The bits that one value takes in memory.
  int bits_of(DataType type) const { return type == DataType::UInt8 ? bits_ : 8; }

  float zero_point(const Call& call, int64_t block) const {
    if (call.input(0).type() != DataType::UInt8) {
      return call.has(kZeros) ? element_as<float>(call.input(kZeros), block) : 0;
    }
    if (!call.has(kZeros)) return static_cast<float>(1 << (bits_ - 1));
    const Tensor& zeros = call.input(kZeros);
    const int64_t per_row = call.input(kScales).shape().back();
    const uint8_t* row = zeros.data<uint8_t>() + block / per_row * zeros.shape().back();
    return static_cast<float>(packed_value(row, block % per_row, bits_));
  }

  int64_t gather_axis_;
  int64_t block_axis_;
  int64_t block_;
  int bits_;
};

const Registration kBlockedWeightOperators{
    {"MatMulNBits", make<MatMulNBits>, kNoTraits, kMicrosoftDomain},
    {"GatherBlockQuantized", make<GatherBlockQuantized>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
