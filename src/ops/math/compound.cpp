// Fused activations and MatMuls that appear in model files. They are decomposed, and the build then
// applies its own fusions.
#include <algorithm>
#include <numeric>

#include "ops/composite.h"
#include "ops/math/types.h"

namespace ferrule::ops {
namespace {

/// activation(a) * b, where the activation is Gelu or Swish and takes the node's attributes.
class GatedUnit final : public Composite {
 public:
  explicit GatedUnit(const Node& node)
      : activation_(node.op_type == "GeGLU" ? "Gelu" : "Swish"), attributes_(node.attributes) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    if (in[1] == nullptr) fail(ErrorKind::InvalidModel, "input 1 is missing");
    const Fact& gate = in[0]->fact;
    const Fact& value = in[1]->fact;
    require(gate.type == value.type &&
                (!gate.shape || !value.shape || !differs(*gate.shape, *value.shape)),
            "its inputs must be of one type and shape, but are {} and {}", gate, value);
    const DataType type = require_family(gate.type, kFloats);
    const DataType compute_type = type == DataType::Float64 ? type : DataType::Float32;
    Variable* opened = add(activation_, {add.cast(in[0], compute_type)}, attributes_);
    return {add.cast(add("Mul", {opened, add.cast(in[1], compute_type)}), type)};
  }

 private:
  std::string_view activation_;
  ir::Attributes attributes_;
};

enum class GeluKind : uint8_t { Exact, Tanh };

/// Gelu(x + bias), where the bias is optional.
class BiasedGelu final : public Composite {
 public:
  explicit BiasedGelu(GeluKind kind) : kind_(kind) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* x = in[1] == nullptr ? in[0] : add("Add", {in[0], in[1]});
    if (kind_ == GeluKind::Exact) return {add("Gelu", {x})};
    return {add("Gelu", {x}, {{"approximate", std::string("tanh")}})};
  }

 private:
  GeluKind kind_;
};

/// The first half of x + bias, times the Gelu of its second half.
class BiasSplitGelu final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    const Variables halves =
        add.multi("Split", {add("Add", {in[0], in[1]})}, 2, {{"axis", -1}, {"num_outputs", 2}});
    return {add("GeGLU", {halves[1], halves[0]})};
  }
};

class QuickGelu final : public Composite {
 public:
  explicit QuickGelu(const Node& node) : alpha_(node.attributes.real("alpha", 1.702F)) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    return {add("Swish", {in[0]}, {{"alpha", alpha_}})};
  }

 private:
  float alpha_;
};

class GemmFastGelu final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    return {add("com.microsoft::FastGelu", {add("MatMul", {in[0], in[1]}), in[2]})};
  }
};

class FusedMatMul final : public Composite {
 public:
  explicit FusedMatMul(const Node& node)
      : alpha_(node.attributes.real("alpha", 1)),
        a_{node.attributes.is_nonzero("transA"), node.attributes.is_nonzero("transBatchA")},
        b_{node.attributes.is_nonzero("transB"), node.attributes.is_nonzero("transBatchB")} {}

  Variables decompose(Builder& add, const Variables& in) const override {
    if (in[1] == nullptr) fail(ErrorKind::InvalidModel, "input 1 is missing");
    Variable* a = a_.apply(add, in[0]);
    Variable* b = b_.apply(add, in[1]);
    if (a == nullptr || b == nullptr) return {};
    Variable* y = add("MatMul", {a, b});
    const DataType type = require_family(y->fact.type, kFloats);
    return {alpha_ == 1 ? y : add("Mul", {y, add.scalar(alpha_, type)})};
  }

 private:
  struct Layout {
    bool is_transposed;
    bool has_rows_first;  ///< The matrix's first axis comes before those of the batch.

    /// Returns null if the transposition needs the rank and the rank is unknown.
    Variable* apply(Builder& add, Variable* x) const {
      if (!is_transposed && !has_rows_first) return x;
      if (!x->fact.shape) return nullptr;
      if (x->fact.shape->size() < 2) return x;
      std::vector<int64_t> order(x->fact.shape->size());
      std::iota(order.begin(), order.end(), 0);
      if (has_rows_first) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      if (is_transposed) std::swap(order[order.size() - 2], order.back());
      return add.transpose(x, std::move(order));
    }
  };

  float alpha_;
  Layout a_;
  Layout b_;
};

class FusedGemm final : public Composite {
 public:
  explicit FusedGemm(const Node& node) : activation_(node.attributes.text("activation", "")) {
    constexpr std::string_view kPrefix = "activation_";
    for (const ir::Attribute& attribute : node.attributes.all()) {
      if (attribute.name.starts_with(kPrefix)) {
        of_activation_.set(attribute.name.substr(kPrefix.size()), attribute.content);
      } else if (attribute.name != "activation") {
        of_gemm_.set(attribute.name, attribute.content);
      }
    }
    const Definition* definition = find_definition("", activation_);
    if (!activation_.empty() && (definition == nullptr || !definition->has(kElementwise))) {
      fail(ErrorKind::Unsupported, "the activation \"{}\" is not supported", activation_);
    }
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* y = add("Gemm", {in[0], in[1], in[2]}, of_gemm_);
    return {activation_.empty() ? y : add(activation_, {y}, of_activation_)};
  }

 private:
  std::string activation_;
  ir::Attributes of_gemm_;
  ir::Attributes of_activation_;
};

const Registration kCompoundOperators{
    {"GeGLU", make<GatedUnit>},
    {"SwiGLU", make<GatedUnit>},
    {"Gelu", make<BiasedGelu, GeluKind::Exact>, kNoTraits, kMicrosoftDomain},
    {"BiasGelu", make<BiasedGelu, GeluKind::Exact>, kNoTraits, kMicrosoftDomain},
    {"FastGelu", make<BiasedGelu, GeluKind::Tanh>, kNoTraits, kMicrosoftDomain},
    {"BiasSplitGelu", make<BiasSplitGelu>, kNoTraits, kMicrosoftDomain},
    {"QuickGelu", make<QuickGelu>, kNoTraits, kMicrosoftDomain},
    {"GemmFastGelu", make<GemmFastGelu>, kNoTraits, kMicrosoftDomain},
    {"FusedMatMul", make<FusedMatMul>, kNoTraits, kMicrosoftDomain},
    {"TransposeMatMul", make<FusedMatMul>, kNoTraits, kMicrosoftDomain},
    {"FusedGemm", make<FusedGemm>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
