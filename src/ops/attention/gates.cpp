// com.microsoft's gates around linear attention and shared experts.
#include "ops/attention/core.h"
#include "ops/math/types.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

Variable* gate_operand(Builder& add, Variable* x) {
  require_family(x->fact.type, kFloats);
  return bit_width(x->fact.type) < 32 ? add.cast(x, DataType::Float32) : x;
}

/// The size of the last axis, which `x` must have.
const Dim& channels_of(const Variable* x) {
  require(!dims_of(x).empty(), "its input must not be a scalar");
  return dims_of(x).back();
}

/// X + Y * gate, with one gate for each row. The gate may be sigmoid(gate . gate_weight).
class GatedAdd final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1, 2});
    if (!are_ranked(in)) return {};
    Variable* gate = in[2];
    if (in[3] != nullptr) {
      expect_shape(dims_of(in[3]), "gate_weight", {channels_of(gate), 1});
      gate = add("Sigmoid", {add("MatMul", {gate, in[3]})});
    }
    Dims shape = dims_of(in[0]);
    expect_shape(dims_of(in[1]), "Y", shape);
    require(!shape.empty(), "its input must not be a scalar");
    shape.back() = 1;
    expect_shape(dims_of(gate), "the gate", shape);
    return {add("Add", {in[0], add("Mul", {in[1], gate})})};
  }
};

/// An RMS norm of each head, times an activation of the gate.
class GatedRmsNorm final : public Composite {
 public:
  explicit GatedRmsNorm(const Node& node)
      : epsilon_(node.attributes.real("epsilon", 1e-5F)),
        is_sigmoid_(node.attributes.choice("activation", {"silu", "swish", "sigmoid"}) == 2) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1, 2});
    if (!are_ranked(in)) return {};
    expect_shape(dims_of(in[1]), "the scale", Dims(1));
    expect_shape(dims_of(in[2]), "the gate", dims_of(in[0]));
    if (!channels_of(in[0]).is_constant() || !channels_of(in[1]).is_constant()) return {};
    const int64_t width = channels_of(in[0]).value();
    const int64_t size = channels_of(in[1]).value();
    require(width > 0 && size > 0 && width % size == 0,
            "a width of {} cannot be split into heads of {}, the size of the scale", width, size);
    std::vector<int64_t> packed(dims_of(in[0]).size());
    packed.back() = width;
    std::vector<int64_t> by_head = packed;
    by_head.back() = width / size;
    by_head.push_back(size);
    Variable* normalized =
        add("RMSNormalization",
            {add.reshape(gate_operand(add, in[0]), by_head), gate_operand(add, in[1])},
            {{"epsilon", epsilon_}});
    Variable* gate = add(is_sigmoid_ ? "Sigmoid" : "Swish", {gate_operand(add, in[2])});
    return {add.cast(add("Mul", {add.reshape(normalized, packed), gate}), in[0]->fact.type)};
  }

 private:
  float epsilon_;
  bool is_sigmoid_;
};

/// LinearAttention's decay, decay_scale * softplus(a + dt_bias), and its beta, sigmoid(b).
class LinearAttentionGate final : public Composite {
 public:
  explicit LinearAttentionGate(const Node& node) {
    require(node.output(1) == nullptr || node.input(3) != nullptr,
            "the output beta needs the input b");
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    require_inputs(in, {1, 2});
    if (!are_ranked(in)) return {};
    expect_shape(dims_of(in[1]), "dt_bias", {channels_of(in[0])});
    expect_shape(dims_of(in[2]), "decay_scale", {channels_of(in[0])});
    if (in[3] != nullptr) expect_shape(dims_of(in[3]), "b", dims_of(in[0]));
    Variable* sum = add("Add", {gate_operand(add, in[0]), gate_operand(add, in[1])});
    Variable* decay = add("Mul", {add("Softplus", {sum}), gate_operand(add, in[2])});
    return {add.cast(decay, in[0]->fact.type),
            in[3] == nullptr ? nullptr : add("Sigmoid", {in[3]})};
  }
};

const Registration kGateOperators{
    {"GatedAdd", make<GatedAdd>, kNoTraits, kMicrosoftDomain},
    {"GatedRMSNorm", make<GatedRmsNorm>, kNoTraits, kMicrosoftDomain},
    {"LinearAttentionGate", make<LinearAttentionGate>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
