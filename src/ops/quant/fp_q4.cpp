// com.microsoft's MatMulFpQ4, the forerunner of MatMulNBits, which ONNX Runtime 1.16 and Neural
// Compressor wrote. Constant weights are expanded once, at build, and run on the fast GEMM.
#include <algorithm>
#include <cstring>

#include "ops/math/types.h"
#include "ops/quant/parts.h"
#include "ops/tensor/arguments.h"

namespace ferrule::ops {
namespace {

/// DequantizeFpQ4(B, B_shape) gives the K x N weights in float32. Each column is a row of blocks. A
/// block has a float32 scale, perhaps a byte for its zero point, and 16 bytes for every 32 weights,
/// whose low halves hold the first 16 of them.
class DequantizeFpQ4 final : public Operator {
 public:
  explicit DequantizeFpQ4(const Node& node) {
    const int64_t format = node.attributes.integer("blk_quant_type");
    if (format != 0 && format != 1) {
      fail(ErrorKind::Unsupported,
           "blk_quant_type {} is not supported, only 0 and 1; quantize the model to MatMulNBits",
           format);
    }
    has_zero_points_ = format == 1;
  }

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Float32, Dims(2)));
    require(rule.type(0) == DataType::UInt8 || rule.type(0) == DataType::Undefined,
            "its weights must be uint8, not {}", rule.type(0));
    require_element_count(rule, 1, 2, "B_shape");
    const std::optional<std::vector<int64_t>> shape = rule.integers(1);
    if (!shape) return;
    const int64_t depth = (*shape)[0];
    const int64_t columns = (*shape)[1];
    require(std::min(depth, columns) > 0 && std::max(depth, columns) <= INT32_MAX,
            "B_shape cannot be {} x {}", depth, columns);
    rule.set_shape(0, {depth, columns});
    const int64_t bytes = ceil_div(depth, kBlock) * columns * block_bytes();
    require(!differs(ir::product(rule.shape(0)), bytes), "it needs {} bytes of weights, but has {}",
            bytes, rule.shape(0));
  }

  void run(Call& call) const override {
    const Shape& shape = call.output(0).shape();
    const auto* block = call.read<uint8_t>(0);
    auto* y = call.write<float>(0);
    for (int64_t column = 0; column < shape[1]; ++column) {
      for (int64_t first = 0; first < shape[0]; first += kBlock, block += block_bytes()) {
        float scale = 0;
        std::memcpy(&scale, block, sizeof(scale));
        const int zero = has_zero_points_ ? block[sizeof(scale)] : 8;
        const uint8_t* pairs = block + block_bytes() - kBlock / 2;
        for (int64_t i = 0; i < std::min(kBlock, shape[0] - first); ++i) {
          const int stored = i < kBlock / 2 ? pairs[i] & 15 : pairs[i - kBlock / 2] >> 4;
          y[(first + i) * shape[1] + column] = static_cast<float>(stored - zero) * scale;
        }
      }
    }
  }

 private:
  static constexpr int64_t kBlock = 32;

  int64_t block_bytes() const { return (has_zero_points_ ? 5 : 4) + kBlock / 2; }

  bool has_zero_points_;
};

class MatMulFpQ4 final : public Composite {
 public:
  explicit MatMulFpQ4(const Node& node) : format_(node.attributes.integer("blk_quant_type", 1)) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* weights =
        add("ferrule::DequantizeFpQ4", {quant::required(in, 1), quant::required(in, 2)},
            {{"blk_quant_type", format_}});
    return {add("MatMul", {in[0], add.cast(weights, require_family(in[0]->fact.type, kFloats))})};
  }

 private:
  int64_t format_;
};

const Registration kFpQ4Operators{
    {"MatMulFpQ4", make<MatMulFpQ4>, kNoTraits, kMicrosoftDomain},
    {"DequantizeFpQ4", make<DequantizeFpQ4>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
