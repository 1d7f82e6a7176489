// com.microsoft's MatMulBnb4, on the 4-bit weights of bitsandbytes. It is a dequantization and a
// MatMul, so constant weights are expanded once, at build, and run on the fast GEMM.
#include <algorithm>
#include <array>

#include "ops/math/types.h"
#include "ops/nn/checks.h"
#include "ops/quant/parts.h"

namespace ferrule::ops {
namespace {

using NibbleValues = std::array<float, 16>;

/// The values of bitsandbytes' FP4, and of NF4 (Dettmers et al., 2023).
constexpr std::array<NibbleValues, 2> kBnb4Values{{
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
}};

/// DequantizeBnb4(B, absmax) gives MatMulBnb4's N x K weights in float32. Blocks run on from one
/// row into the next, and the high half of a byte comes first.
class DequantizeBnb4 final : public Operator {
 public:
  explicit DequantizeBnb4(const Node& node)
      : shape_{count_attribute(node, "N"), count_attribute(node, "K")},
        block_(count_attribute(node, "block_size")),
        format_(node.attributes.integer("quant_type")) {
    require(format_ == 0 || format_ == 1, "quant_type must be 0 (FP4) or 1 (NF4), but is {}",
            format_);
  }

  void infer(Inference& rule) const override {
    const int64_t count = element_count(shape_);
    rule.set_type(0, DataType::Float32);
    rule.set_shape(0, ir::to_dims(shape_));
    require(rule.type(0) == DataType::UInt8 || rule.type(0) == DataType::Undefined,
            "its weights must be uint8, not {}", rule.type(0));
    require_family(rule.type(1), kFloats);
    require(!differs(ir::product(rule.shape(0)), ceil_div(count, 2)),
            "it needs {} bytes of weights, but has {}", ceil_div(count, 2), rule.shape(0));
    require(!differs(ir::product(rule.shape(1)), ceil_div(count, block_)),
            "it needs {} elements of absmax, but has {}", ceil_div(count, block_), rule.shape(1));
  }

  void run(Call& call) const override {
    const auto* bytes = call.read<uint8_t>(0);
    const auto* scales = call.read<float>(1);
    auto* y = call.write<float>(0);
    const NibbleValues& values = kBnb4Values[format_];
    const int64_t count = call.output(0).size();
    for (int64_t i = 0; i < count; ++scales) {
      for (const int64_t end = std::min(i + block_, count); i < end; ++i) {
        y[i] = values[i % 2 == 0 ? bytes[i / 2] >> 4 : bytes[i / 2] & 15] * *scales;
      }
    }
  }

 private:
  Shape shape_;
  int64_t block_;
  int64_t format_;
};

class MatMulBnb4 final : public Composite {
 public:
  explicit MatMulBnb4(const Node& node) : transposes_(node.attributes.flag("transB", true)) {
    for (const char* name : {"N", "K", "block_size", "quant_type"}) {
      format_.set(name, node.attributes.integer(name));
    }
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* weights =
        add("ferrule::DequantizeBnb4", {quant::required(in, 1), quant::required(in, 2)}, format_);
    if (transposes_) weights = add.transpose(weights, {1, 0});
    return {add("MatMul", {in[0], add.cast(weights, require_family(in[0]->fact.type, kFloats))})};
  }

 private:
  ir::Attributes format_;
  bool transposes_;
};

const Registration kBnb4Operators{
    {"MatMulBnb4", make<MatMulBnb4>, kNoTraits, kMicrosoftDomain},
    {"DequantizeBnb4", make<DequantizeBnb4>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
