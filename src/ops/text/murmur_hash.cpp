// com.microsoft's MurmurHash3, which skl2onnx writes for a FeatureHasher.
#include <bit>
#include <span>

#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// Austin Appleby's MurmurHash3_x86_32.
uint32_t murmur_hash(std::span<const std::byte> bytes, uint32_t hash) {
  for (size_t first = 0; first < bytes.size(); first += 4) {
    uint32_t word = 0;
    for (size_t i = 0; i < 4 && first + i < bytes.size(); ++i) {
      word |= std::to_integer<uint32_t>(bytes[first + i]) << (8 * i);
    }
    hash ^= std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    if (first + 4 <= bytes.size()) hash = std::rotl(hash, 13) * 5 + 0xE6546B64U;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
  return hash ^ hash >> 16;
}

class MurmurHash3 final : public Operator {
 public:
  explicit MurmurHash3(const Node& node)
      : seed_(static_cast<uint32_t>(node.attributes.integer("seed", 0))),
        type_(node.attributes.flag("positive", true) ? DataType::UInt32 : DataType::Int32) {}

  void infer(Inference& rule) const override {
    const DataType type = rule.type(0);
    require(type == DataType::Undefined || type == DataType::String ||
                ((is_integer(type) || is_floating(type)) && bit_width(type) >= 32),
            "it hashes strings and numbers of 32 or 64 bits, not {}", type);
    rule.set_type(0, type_);
    rule.set_shape(0, rule.shape(0));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    // Both types of output hold the same bits.
    auto* y = static_cast<uint32_t*>(call.output(0).raw_data());
    const size_t size = element_size(x.type());
    for (int64_t i = 0; i < x.size(); ++i) {
      y[i] =
          murmur_hash(x.type() == DataType::String
                          ? std::as_bytes(std::span(x.data<std::string>()[i]))
                          : std::span(static_cast<const std::byte*>(x.raw_data()) + i * size, size),
                      seed_);
    }
  }

 private:
  uint32_t seed_;
  DataType type_;
};

const Registration kMurmurHashOperators{
    {"MurmurHash3", make<MurmurHash3>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
