// DequantizePacked: GGUF's block formats, but for those that need its trained codebooks.
#include <array>
#include <cmath>
#include <cstring>

#include "base/small_float.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// The bytes of one block. Positions are in bytes from its start.
struct GgufBlock {
  const uint8_t* bytes;

  float half(int at) const {
    const auto field = static_cast<uint16_t>(bytes[at] | bytes[at + 1] << 8);
    double value = 0;
    decode_small_floats(&field, DataType::Float16, &value, 1);
    return static_cast<float>(value);
  }

  float single(int at) const {
    float value = 0;
    std::memcpy(&value, bytes + at, sizeof(value));
    return value;
  }

  int signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }

  /// Field `i` of `bits` bits. Each run of `run` bytes holds its first fields in the lowest bits of
  /// all its bytes, the next in the bits above, and so on.
  int field(int at, int bits, int run, int i) const {
    const int per_run = run * 8 / bits;
    return bytes[at + i / per_run * run + i % run] >> (i % per_run / run * bits) &
           ((1 << bits) - 1);
  }
};

/// The lookup table of the IQ4 formats.
constexpr std::array<int, 16> kNonlinearValues{-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};

/// Twice the value of a Float4E2M1 bit pattern, with no negative zero.
int doubled_float4(int field) {
  const int exponent = field >> 1 & 3;
  const int magnitude = exponent == 0 ? field & 1 : (2 + (field & 1)) << (exponent - 1);
  return field < 8 ? magnitude : -magnitude;
}

float times(float scale, int count) { return scale * static_cast<float>(count); }

/// Q4_K and Q5_K: eight 6-bit scales and eight 6-bit offsets in twelve bytes.
float k_quant(GgufBlock b, int i, int field) {
  const int part = i / 32;
  const auto six_bits = [&](int which) {
    const int first = b.bytes[4 + 4 * which + part % 4];
    return part < 4 ? first & 63 : b.field(12, 4, 4, 4 * which + part - 4) | first >> 6 << 4;
  };
  return times(times(b.half(0), six_bits(0)), field) - times(b.half(2), six_bits(1));
}

/// TQ1_0: a byte is a fraction of 256 whose ternary digits are the quantized values.
float ternary(GgufBlock b, int i) {
  const auto [start, run] =
      i < 160 ? std::pair(0, 32) : (i < 240 ? std::pair(32, 16) : std::pair(48, 4));
  const int place = i - start * 5;
  int fraction = b.bytes[start + place % run];
  for (int digit = 0; digit < place / run; ++digit) fraction = fraction * 3 % 256;
  return times(b.half(52), fraction * 3 / 256 - 1);
}

/// NVFP4: each sixteen elements have an unsigned Float8E4M3 scale, whose NaN stands for zero.
float nvidia_float4(GgufBlock b, int i) {
  const int field = b.bytes[i / 16];
  const int exponent = field >> 3 & 15;
  const int significand = (field & 7) + (exponent == 0 ? 0 : 8);
  const float half_scale =
      field == 127 ? 0 : std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11);
  return times(half_scale, doubled_float4(b.field(4, 4, 8, i)));
}

struct GgufFormat {
  std::string_view name;
  int elements;
  int bytes;
  float (*element)(GgufBlock b, int i);
};

// clang-format off
constexpr std::array<GgufFormat, 20> kGgufFormats{{
    {"gguf:q1_0", 128, 18, [](GgufBlock b, int i) {
       return times(b.half(0), 2 * b.field(2, 1, 1, i) - 1); }},
    {"gguf:q2_0", 64, 18, [](GgufBlock b, int i) {
       return times(b.half(0), b.field(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", 32, 18, [](GgufBlock b, int i) {
       return times(b.half(0), b.field(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", 32, 20, [](GgufBlock b, int i) {
       return times(b.half(0), b.field(4, 4, 16, i)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](GgufBlock b, int i) {
       return times(b.half(0), b.field(6, 4, 16, i) + 16 * b.field(2, 1, 1, i) - 16); }},
    {"gguf:q5_1", 32, 24, [](GgufBlock b, int i) {
       return times(b.half(0), b.field(8, 4, 16, i) + 16 * b.field(4, 1, 1, i)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](GgufBlock b, int i) {
       return times(b.half(0), b.signed_byte(2 + i)); }},
    {"gguf:q8_1", 32, 36, [](GgufBlock b, int i) {
       return times(b.half(0), b.signed_byte(4 + i)); }},
    {"gguf:q2_k", 256, 84, [](GgufBlock b, int i) {
       return times(times(b.half(80), b.bytes[i / 16] & 15), b.field(16, 2, 32, i)) -
              times(b.half(82), b.bytes[i / 16] >> 4); }},
    {"gguf:q3_k", 256, 110, [](GgufBlock b, int i) {
       const int scale = b.field(96, 4, 8, i / 16) + 16 * b.field(104, 2, 4, i / 16) - 32;
       return times(times(b.half(108), scale), b.field(32, 2, 32, i) + 4 * b.field(0, 1, 32, i) - 4); }},
    {"gguf:q4_k", 256, 144, [](GgufBlock b, int i) {
       return k_quant(b, i, b.field(16, 4, 32, i)); }},
    {"gguf:q5_k", 256, 176, [](GgufBlock b, int i) {
       return k_quant(b, i, b.field(48, 4, 32, i) + 16 * b.field(16, 1, 32, i)); }},
    {"gguf:q6_k", 256, 210, [](GgufBlock b, int i) {
       return times(times(b.half(208), b.signed_byte(192 + i / 16)),
                    b.field(0, 4, 64, i) + 16 * b.field(128, 2, 32, i) - 32); }},
    {"gguf:q8_k", 256, 292, [](GgufBlock b, int i) {
       return times(b.single(0), b.signed_byte(4 + i)); }},
    {"gguf:iq4_nl", 32, 18, [](GgufBlock b, int i) {
       return times(b.half(0), kNonlinearValues[b.field(2, 4, 16, i)]); }},
    {"gguf:iq4_xs", 256, 136, [](GgufBlock b, int i) {
       const int scale = b.field(4, 4, 1, i / 32) + 16 * b.field(2, 2, 1, i / 32) - 32;
       return times(times(b.half(0), scale), kNonlinearValues[b.field(8, 4, 16, i)]); }},
    {"gguf:tq1_0", 256, 54, ternary},
    {"gguf:tq2_0", 256, 66, [](GgufBlock b, int i) {
       return times(b.half(64), b.field(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4", 32, 17, [](GgufBlock b, int i) {
       return times(std::ldexp(1.0F, b.bytes[0] - 128), doubled_float4(b.field(1, 4, 16, i))); }},
    {"gguf:nvfp4", 64, 36, nvidia_float4},
}};
// clang-format on

const GgufFormat& gguf_format(const std::string& name) {
  std::string known;
  for (const GgufFormat& format : kGgufFormats) {
    if (format.name == name) return format;
    known += (known.empty() ? "" : ", ") + std::string(format.name);
  }
  fail(ErrorKind::Unsupported, "the format \"{}\" is not supported; these are: {}", name, known);
}

class DequantizePacked final : public Operator {
 public:
  explicit DequantizePacked(const Node& node)
      : format_(gguf_format(node.attributes.text("format"))),
        shape_(node.attributes.integers("shape")),
        type_(require_family(data_type_from_number(node.attributes.integer("output_dtype", 1)),
                             kFloats)),
        blocks_(element_count(shape_) / format_.elements) {
    require(!shape_.empty() && shape_.back() % format_.elements == 0,
            "the shape {} must end in a multiple of {}", shape_, format_.elements);
  }

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(type_, ir::to_dims(shape_)));
    require((rule.type(0) == DataType::UInt8 || rule.type(0) == DataType::Undefined) &&
                !differs(rule.shape(0), {blocks_ * format_.bytes}),
            "its input must be uint8[{}], but is {}", blocks_ * format_.bytes, rule.fact(0));
  }

  void run(Call& call) const override {
    auto* y = call.write<float>(0);
    for (int64_t n = 0; n < blocks_; ++n) {
      const GgufBlock block{call.input(0).data<uint8_t>() + n * format_.bytes};
      for (int i = 0; i < format_.elements; ++i) *y++ = format_.element(block, i);
    }
  }

 private:
  GgufFormat format_;
  Shape shape_;
  DataType type_;
  int64_t blocks_;
};

const Registration kDequantizePackedOperators{{"DequantizePacked", make<DequantizePacked>}};

}  // namespace
}  // namespace ferrule::ops
