// Pack and Unpack: groups of digits as numbers in a stream of bits, lowest first. Storage words are
// little-endian, so a stream of 32-bit words is handled byte by byte.
#include <bit>
#include <cstring>

#include "ops/math/rows.h"
#include "ops/math/types.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

static_assert(std::endian::native == std::endian::little);

class Packing : public Operator {
 public:
  explicit Packing(const Node& node) : axis_(node.attributes.integer("axis", -1)) {
    const ir::Attributes& attributes = node.attributes;
    if (attributes.has("bits")) {
      const int64_t bits = attributes.integer("bits");
      require(bits >= 1 && bits <= 8 && !attributes.has("radix") && !attributes.has("group_size"),
              "bits must be between 1 and 8, and excludes radix and group_size");
      radix_ = int64_t{1} << bits;
    } else {
      radix_ = attributes.integer("radix");
      group_ = attributes.integer("group_size");
      require(radix_ >= 2 && radix_ <= 256 && group_ >= 1,
              "radix must be between 2 and 256, and group_size positive");
    }
    for (int64_t digit = 0; digit < group_; ++digit) {
      require(!__builtin_mul_overflow(limit_, radix_, &limit_),
              "{} digits of radix {} do not fit in 63 bits", group_, radix_);
    }
    width_ = static_cast<int>(std::bit_width(static_cast<uint64_t>(limit_ - 1)));
  }

 protected:
  /// One line of a tensor of storage words.
  struct Stream {
    int64_t start;  ///< In words, as is the stride.
    int64_t stride;
    int64_t word_bytes;

    int64_t byte_of(int64_t bit) const {
      return (start + bit / 8 / word_bytes * stride) * word_bytes + bit / 8 % word_bytes;
    }
  };

  static DataType require_storage(DataType type) {
    require(type == DataType::UInt8 || type == DataType::UInt32 || type == DataType::Undefined,
            "packed words must be uint8 or uint32, not {}", type);
    return type;
  }

  /// The words that hold `count` digits.
  Dim word_count(const Dim& count, DataType storage) const {
    const Dim words = ceil_div(ceil_div(count, Dim(group_)) * width_, Dim(bit_width(storage)));
    require(!count.is_constant() || words.is_constant(), "{} values are too many", count);
    return words;
  }

  int64_t axis_;
  int64_t radix_;
  int64_t group_ = 1;
  int64_t limit_ = 1;  ///< The radix to the power of the group's size.
  int width_;          ///< The bits of one group.
};

class Pack final : public Packing {
 public:
  explicit Pack(const Node& node)
      : Packing(node),
        storage_(
            require_storage(data_type_from_number(node.attributes.integer("output_type", 2)))) {}

  void infer(Inference& rule) const override {
    require(rule.type(0) == DataType::UInt8 || rule.type(0) == DataType::Undefined,
            "its values must be uint8, not {}", rule.type(0));
    rule.set_type(0, storage_);
    Dims shape = rule.shape(0);
    Dim& size = shape[normalize_axis(axis_, shape.size())];
    size = word_count(size, storage_);
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const AxisLines quantized(call.input(0).shape(), axis_);
    const AxisLines words(call.output(0).shape(), axis_);
    auto* bytes = static_cast<uint8_t*>(call.output(0).raw_data());
    std::memset(bytes, 0, call.output(0).byte_size());
    for (int64_t line = 0; line < quantized.lines(); ++line) {
      const uint8_t* x = call.input(0).data<uint8_t>() + quantized.start(line);
      const Stream stream{words.start(line), words.inner, bit_width(storage_) / 8};
      for (int64_t first = 0, bit = 0; first < quantized.count; first += group_) {
        int64_t number = 0;
        for (int64_t i = std::min(first + group_, quantized.count); i-- > first;) {
          const int q = x[i * quantized.inner];
          require(q < radix_, "the value {} is not below the radix {}", q, radix_);
          number = number * radix_ + q;
        }
        for (int i = 0; i < width_; ++i, ++bit) {
          bytes[stream.byte_of(bit)] |= (number >> i & 1) << (bit % 8);
        }
      }
    }
  }

 private:
  DataType storage_;
};

class Unpack final : public Packing {
 public:
  using Packing::Packing;

  void infer(Inference& rule) const override {
    const DataType storage = require_storage(rule.type(0));
    require_family(rule.type(1), kIntegers);
    rule.set_type(0, DataType::UInt8);
    Dims shape = rule.shape(0);
    Dim& size = shape[normalize_axis(axis_, shape.size())];
    const Dim words = size;
    const Dims count = rule.elements(1).value_or(Dims(1));
    require(count.size() == 1, "its count must be one number, not {}", count.size());
    size = count[0];
    rule.set_shape(0, std::move(shape));
    if (storage == DataType::Undefined) return;
    require(!differs(words, word_count(count[0], storage)), "{} values take {} words, not {}",
            count[0], word_count(count[0], storage), words);
  }

  void run(Call& call) const override {
    const AxisLines words(call.input(0).shape(), axis_);
    const AxisLines quantized(call.output(0).shape(), axis_);
    const auto* bytes = static_cast<const uint8_t*>(call.input(0).raw_data());
    for (int64_t line = 0; line < quantized.lines(); ++line) {
      uint8_t* y = call.output(0).data<uint8_t>() + quantized.start(line);
      const Stream stream{words.start(line), words.inner, bit_width(call.input(0).type()) / 8};
      for (int64_t first = 0, bit = 0; first < quantized.count; first += group_) {
        int64_t number = 0;
        for (int i = 0; i < width_; ++i, ++bit) {
          number |= int64_t{bytes[stream.byte_of(bit)] >> (bit % 8) & 1} << i;
        }
        require(number < limit_, "{} is not a group of {} digits of radix {}", number, group_,
                radix_);
        for (int64_t i = first; i < std::min(first + group_, quantized.count);
             ++i, number /= radix_) {
          y[i * quantized.inner] = static_cast<uint8_t>(number % radix_);
        }
      }
    }
  }
};

const Registration kPackingOperators{
    {"Pack", make<Pack>},
    {"Unpack", make<Unpack>},
};

}  // namespace
}  // namespace ferrule::ops
