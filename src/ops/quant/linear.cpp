// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// Rounds to nearest even, adds the zero point and saturates. NaN gives the lowest value.
template <class T>
T quantize(T scaled, T zero, T lowest, T highest) {
  const T value = std::nearbyint(scaled) + zero;
  return value > lowest ? std::min(value, highest) : lowest;
}

/// A type attribute for which 0 or absence is Undefined.
DataType optional_type(const Node& node, std::string_view name) {
  const int64_t number = node.attributes.integer(name, 0);
  return number == 0 ? DataType::Undefined : data_type_from_number(number);
}

/// Which scale (input 1) and zero point (input 2) belong to each element of input 0: one for the
/// tensor, one for each position on an axis, or one for each block along it.
class Granularity {
 public:
  explicit Granularity(const Node& node)
      : axis_(node.attributes.integer("axis", 1)),
        block_(node.attributes.integer("block_size", 0)) {
    require(block_ >= 0, "block_size must not be negative, but is {}", block_);
  }

  void check(const Inference& rule) const {
    require_family(rule.type(1), kNumbers);
    const Dims& scale = rule.shape(1);
    const Dim count = ir::product(scale);
    if (rule.has(2)) {
      require(!differs(rule.shape(2), scale) ||
                  (!differs(count, 1) && !differs(ir::product(rule.shape(2)), 1)),
              "the scale and the zero point must have one shape, but have {} and {}", scale,
              rule.shape(2));
    }
    if (!differs(count, 1)) return;

    Dims expected = rule.shape(0);
    Dim& size = expected[normalize_axis(axis_, expected.size())];
    if (block_ == 0) {
      expected = Dims{Dim(size)};
    } else {
      size = floor_div(size - 1, block_) + 1;
    }
    require(!differs(scale, expected), "the scale must be a scalar or have the shape {}, not {}",
            expected, scale);
  }

  /// The one part of each row is the scale.
  void for_each_row(const Call& call, FunctionRef<void(BroadcastRow)> visit) const {
    if (call.input(1).size() == 1) return visit({.length = call.input(0).size()});
    const AxisLines lines(call.input(0).shape(), axis_);
    if (block_ == 0) {
      return for_each_broadcast_row(Shape{lines.outer, lines.count, lines.inner},
                                    {Shape{lines.count, 1}}, visit);
    }
    const int64_t blocks = (lines.count - 1) / block_ + 1;
    for (int64_t block = 0; block < lines.outer * blocks; ++block) {
      const int64_t start = block % blocks * block_;
      const int64_t length = std::min(block_, lines.count - start);
      const int64_t first = (block / blocks * lines.count + start) * lines.inner;
      if (lines.inner == 1) {
        visit({first, length, {block}, {0}});
        continue;
      }
      for (int64_t i = 0; i < length; ++i) {
        visit({first + i * lines.inner, lines.inner, {block * lines.inner}, {1}});
      }
    }
  }

 private:
  int64_t axis_;
  int64_t block_;
};

/// The zero points, one for each scale.
template <class T>
const T* zero_points(Call& call) {
  if (call.has(2)) return call.read<T>(2);
  T* zeros = call.scratch<T>(call.input(1).size());
  std::fill_n(zeros, call.input(1).size(), T{0});
  return zeros;
}

class QuantizeLinear final : public Operator {
 public:
  explicit QuantizeLinear(const Node& node)
      : granularity_(node),
        type_(optional_type(node, "output_dtype")),
        precision_(require_family(optional_type(node, "precision"), kFloats)),
        saturate_(node.attributes.flag("saturate", true)) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kNumbers);
    DataType type = type_;
    if (rule.has(2) && rule.type(2) != DataType::Undefined) {
      require(type == DataType::Undefined || type == rule.type(2),
              "output_dtype is {}, but the zero point is {}", type, rule.type(2));
      type = rule.type(2);
    } else if (!rule.has(2) && type == DataType::Undefined) {
      type = DataType::UInt8;
    }
    require(bit_width(require_family(type, kNumbers)) <= 32, "it cannot quantize to {}", type);
    rule.set_like(0, 0);
    rule.set_type(0, type);
    granularity_.check(rule);
  }

  void run(Call& call) const override {
    DataType precision = precision_ == DataType::Undefined ? call.input(1).type() : precision_;
    if (!is_floating(precision)) precision = DataType::Float64;
    if (precision == DataType::Float8E8M0) precision = DataType::Float32;
    Tensor& output = call.output(0);
    const DataType type = output.type();
    // A float cannot hold the limits of a 32-bit integer.
    dispatch_real(bit_width(type) == 32 ? DataType::Float64 : precision, [&]<class T>() {
      const T* x = rounded(call, call.read<T>(0), output.size(), precision);
      const T* scales = rounded(call, call.read<T>(1), call.input(1).size(), precision);
      const T* zeros = zero_points<T>(call);
      T* y = call.scratch<T>(output.size());
      granularity_.for_each_row(call, [=](BroadcastRow row) {
        for (int64_t i = 0; i < row.length; ++i) {
          y[row.first + i] = x[row.first + i] / scales[row.at(0, i)];
        }
      });
      const T* scaled = rounded(call, y, output.size(), precision);
      const bool rounds = is_integer(type);
      const auto lowest = static_cast<T>(lowest_of(type));
      const auto highest = static_cast<T>(highest_of(type));
      granularity_.for_each_row(call, [=](BroadcastRow row) {
        for (int64_t i = 0; i < row.length; ++i) {
          const T value = scaled[row.first + i];
          const T zero = zeros[row.at(0, i)];
          // Taking away the negated zero point keeps the sign of -0.
          y[row.first + i] = rounds ? quantize(value, zero, lowest, highest) : value - (0 - zero);
        }
      });
      convert(y, data_type_of<T>(), output.raw_data(), type, output.size(), saturate_);
    });
  }

 private:
  /// `values` as they would be after a trip through `precision`.
  template <class T>
  static const T* rounded(Call& call, const T* values, int64_t count, DataType precision) {
    if (precision == data_type_of<T>()) return values;
    void* rounded_values = call.scratch<T>(count);
    T* result = call.scratch<T>(count);
    convert(values, data_type_of<T>(), rounded_values, precision, count);
    convert(rounded_values, precision, result, data_type_of<T>(), count);
    return result;
  }

  Granularity granularity_;
  DataType type_;
  DataType precision_;  ///< Of the division; Undefined for the scale's.
  bool saturate_;
};

class DequantizeLinear final : public Operator {
 public:
  explicit DequantizeLinear(const Node& node)
      : granularity_(node), type_(optional_type(node, "output_dtype")) {}

  void infer(Inference& rule) const override {
    const DataType stored = require_family(rule.type(0), kNumbers);
    if (rule.has(2) && stored != DataType::Undefined && rule.type(2) != DataType::Undefined) {
      require(rule.type(2) == stored, "its input is {}, but its zero point is {}", stored,
              rule.type(2));
    }
    rule.set_like(0, 0);
    rule.set_type(0, require_family(type_ == DataType::Undefined ? rule.type(1) : type_, kFloats));
    granularity_.check(rule);
  }

  void run(Call& call) const override {
    // Taking the zero point from a 32-bit integer is not exact in a float.
    const bool is_32_bit = bit_width(call.input(0).type()) > 16;
    dispatch_real(is_32_bit ? DataType::Float64 : call.output(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      const T* scales = call.read<T>(1);
      const T* zeros = zero_points<T>(call);
      T* y = call.write<T>(0);
      granularity_.for_each_row(call, [=](BroadcastRow row) {
        for (int64_t i = 0; i < row.length; ++i) {
          y[row.first + i] = (x[row.first + i] - zeros[row.at(0, i)]) * scales[row.at(0, i)];
        }
      });
    });
  }

 private:
  Granularity granularity_;
  DataType type_;
};

class DynamicQuantizeLinear final : public Operator {
 public:
  void infer(Inference& rule) const override {
    require_family(rule.type(0), kFloats);
    rule.set_like(0, 0);
    rule.set_type(0, DataType::UInt8);
    rule.set_fact(1, Fact::tensor(DataType::Float32, Dims{}));
    rule.set_fact(2, Fact::tensor(DataType::UInt8, Dims{}));
  }

  void run(Call& call) const override {
    constexpr float kHighest = 255;
    const std::span x(call.read<float>(0), call.input(0).size());
    float low = 0;
    float high = 0;
    for (const float value : x) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    const float scale = high == low ? 1 : (high - low) / kHighest;
    const auto zero = quantize<float>(-low / scale, 0, 0, kHighest);
    if (call.wants(1)) *call.write<float>(1) = scale;
    if (call.wants(2)) *call.write<uint8_t>(2) = static_cast<uint8_t>(zero);
    if (!call.wants(0)) return;
    std::transform(x.begin(), x.end(), call.write<uint8_t>(0), [=](float value) {
      return static_cast<uint8_t>(quantize<float>(value / scale, zero, 0, kHighest));
    });
  }
};

const Registration kLinearQuantizationOperators{
    {"QuantizeLinear", make<QuantizeLinear>},
    {"DequantizeLinear", make<DequantizeLinear>},
    {"DynamicQuantizeLinear", make<DynamicQuantizeLinear>},
    {"QuantizeLinear", make<QuantizeLinear>, kNoTraits, kMicrosoftDomain},
    {"DequantizeLinear", make<DequantizeLinear>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
