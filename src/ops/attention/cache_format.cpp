// This uses plain arithmetic and not QuantizeLinear and DequantizeLinear, which the QDQ import
// would take for a quantized layer.
#include "ops/attention/cache_format.h"

#include "base/tensors.h"
#include "ops/attention/core.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

constexpr int kNibbleOffset = 8;

Variable* rounded_into(Builder& add, Variable* x, int lowest, int highest) {
  return add("Clip", {add("Round", {x}), add.scalar(lowest, DataType::Float32),
                      add.scalar(highest, DataType::Float32)});
}

/// The two values that each byte stands for.
Tensor nibble_pairs() {
  Tensor table = uninitialized(DataType::Float32, {256, 2});
  auto* values = table.data<float>();
  for (int byte = 0; byte < 256; ++byte) {
    *values++ = static_cast<float>((byte & 15) - kNibbleOffset);
    *values++ = static_cast<float>((byte >> 4) - kNibbleOffset);
  }
  return table;
}

}  // namespace

CacheFormat::CacheFormat(const Node& node, char letter, size_t scale_input)
    : letter_(letter), scale_input_(scale_input) {
  const size_t mode = node.attributes.choice(fmt::format("{}_quant_type", letter),
                                             {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  is_per_channel_ = mode == 2;
  require((node.input(scale_input) != nullptr) == (mode != 0),
          "{0}_scale must be given if {0}_quant_type is not NONE, and only then", letter);
  if (mode == 0) return;
  bits_ = node.attributes.integer("kv_cache_bit_width", 0);
  require(bits_ == 4 || bits_ == 8,
          "kv_cache_bit_width must be 4 or 8 for a quantized cache, but is {}", bits_);
}

Variable* CacheFormat::scale(Builder& add, const Variables& inputs, const Variable* heads) const {
  Variable* given = inputs[scale_input_];
  require_family(given->fact.type, kFloats);
  const int64_t count = is_per_channel_ ? dims_of(heads)[1].value() : 1;
  const int64_t size = is_per_channel_ ? dims_of(heads)[3].value() : 1;
  require(!differs(ir::product(dims_of(given)), count * size),
          "{}_scale must have {} elements, but its shape is {}", letter_, count * size,
          dims_of(given));
  return add.reshape(add.cast(given, DataType::Float32), {count, 1, size});
}

Variable* CacheFormat::stored(Builder& add, const Variables& inputs, Variable* heads,
                              const Variable* past) const {
  if (!is_quantized()) return heads;
  const DataType usual = bits_ == 4 ? DataType::UInt8 : DataType::Int8;
  const DataType type = past == nullptr ? usual : past->fact.type;
  require(type == usual || (bits_ == 8 && type == DataType::Float8E4M3FN),
          "a cache of {} bits must be {}, but the past is {}", bits_,
          bits_ == 4 ? "uint8" : "int8 or float8e4m3fn", type);
  Variable* scaled = add("Div", {add.cast(heads, DataType::Float32), scale(add, inputs, heads)});
  if (bits_ == 8) {
    return add.cast(type == DataType::Int8 ? rounded_into(add, scaled, -128, 127) : scaled, type);
  }
  require(dims_of(heads)[3].value() % 2 == 0, "a cache of 4 bits needs an even head size, not {}",
          dims_of(heads)[3]);
  Variable* nibbles = add("Add", {rounded_into(add, scaled, -kNibbleOffset, kNibbleOffset - 1),
                                  add.scalar(kNibbleOffset, DataType::Float32)});
  return add("Pack", {add.cast(nibbles, type)}, {{"bits", 4}});
}

Variable* CacheFormat::restored(Builder& add, const Variables& inputs, const Variable* heads,
                                Variable* cache) const {
  if (!is_quantized()) return cache;
  if (bits_ == 4) {
    Variable* pairs =
        add("Gather", {add.constant(nibble_pairs()), add.cast(cache, DataType::Int32)});
    cache = add.reshape(pairs, {0, 0, 0, dims_of(heads)[3].value()});
  }
  return add("Mul", {add.cast(cache, DataType::Float32), scale(add, inputs, heads)});
}

}  // namespace ferrule::ops
