// com.microsoft's GatedDeltaNet, which is LinearAttention with its gates' activations built in, its
// heads on an axis of their own, and its state transposed.
#include <algorithm>

#include "ops/attention/core.h"
#include "ops/math/types.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class GatedDeltaNet final : public Composite {
 public:
  explicit GatedDeltaNet(const Node& node)
      : gate_(node.attributes.choice("gate_activation",
                                     {"none", "softplus", "qwen", "sigmoid", "kda"})),
        squashes_rate_(node.attributes.choice("beta_activation", {"none", "sigmoid"}) == 1),
        normalizes_(node.attributes.flag("qk_l2_norm")),
        lower_bound_(node.attributes.real("gate_lower_bound", -5)),
        recurrence_{{"update_rule", node.attributes.text("update_rule", "gated_delta")},
                    {"scale", node.attributes.real("scale", 0)}} {
    refuse_packed(node.input(3) != nullptr, "cu_seqlens");
    refuse_packed(node.input(1) == nullptr || node.input(2) == nullptr, "packed QKV");
    refuse_packed(node.attributes.is_nonzero("state_update_capacity") || node.output(2) != nullptr,
                  "state_update");
  }

  Variables decompose(Builder& add, const Variables& given) const override {
    require_inputs(given, {kState});
    const DataType type = require_family(given[0]->fact.type, kFloats);
    if (!are_ranked(given)) return {};
    refuse_packed(dims_of(given[0]).size() == 3, "a query of rank 3");
    const Dims& query = dims_of(given[0]);
    const Dims& value = dims_of(given[2]);
    expect_shape(query, "query", Dims(4));
    expect_shape(dims_of(given[1]), "key", query);
    expect_shape(value, "value", {query[0], query[1], {}, {}});
    expect_shape(dims_of(given[kState]), "initial_state", {query[0], value[2], value[3], query[3]});
    for (const Dims* shape : {&query, &dims_of(given[1]), &value}) {
      if (!ir::to_shape(Dims(shape->begin() + 2, shape->end()))) return {};
    }
    check_groups(value[2], std::max<int64_t>(query[2].value(), 1));

    Variables in = given;
    for (Variable*& x : in) x = x == nullptr ? x : add.cast(x, DataType::Float32);
    ir::Attributes attributes = recurrence_;
    attributes.set("q_num_heads", query[2].value());
    attributes.set("kv_num_heads", value[2].value());
    Variable* rate = in[5] != nullptr && squashes_rate_ ? add("Sigmoid", {in[5]}) : in[5];
    const Variables results =
        add.multi("com.microsoft::LinearAttention",
                  {flatten_heads(add, normalized(add, in[0])),
                   flatten_heads(add, normalized(add, in[1])), flatten_heads(add, in[2]),
                   add.transpose(in[kState], {0, 1, 3, 2}), decay(add, in, value[2].value()), rate},
                  2, attributes);
    return {add.cast(add.reshape(results[0], {0, 0, value[2].value(), value[3].value()}), type),
            add.transpose(results[1], {0, 1, 3, 2})};
  }

 private:
  static constexpr size_t kDecay = 4;
  static constexpr size_t kState = 6;
  static constexpr size_t kLogRate = 7;
  static constexpr size_t kGateBias = 8;

  static void refuse_packed(bool uses, std::string_view feature) {
    if (!uses) return;
    fail(ErrorKind::Unsupported, "{} is not supported; export the model without paged attention",
         feature);
  }

  Variable* normalized(Builder& add, Variable* x) const {
    if (!normalizes_) return x;
    Variable* squares = add("ReduceSumSquare", {x, add.integers({-1})});
    return add("Div", {x, add("Sqrt", {add("Add", {squares, add.scalar(1e-12, x->fact.type)})})});
  }

  /// The logarithm of the decay, for each head or for each element of its key. May be null.
  Variable* decay(Builder& add, const Variables& in, int64_t heads) const {
    Variable* x = in[kDecay];
    if (x == nullptr) return nullptr;
    if (dims_of(x).size() == 3) x = unsqueeze(add, x, {3});
    expect_shape(dims_of(x), "decay", {{}, {}, heads, {}});
    if (gate_ == 0) return flatten_heads(add, x);
    require_inputs(in, {kLogRate, kGateBias});
    x = add("Add", {x, add.reshape(in[kGateBias], {heads, -1})});
    Variable* rate = add("Exp", {add.reshape(in[kLogRate], {heads, 1})});
    if (gate_ <= 2)
      return flatten_heads(add, add("Mul", {add("Softplus", {x}), add("Neg", {rate})}));
    return flatten_heads(add, add("Mul", {add("Sigmoid", {add("Mul", {x, rate})}),
                                          add.scalar(lower_bound_, DataType::Float32)}));
  }

  size_t gate_;  ///< The position of gate_activation among its choices.
  bool squashes_rate_;
  bool normalizes_;
  float lower_bound_;
  ir::Attributes recurrence_;
};

const Registration kGatedDeltaNetOperators{
    {"GatedDeltaNet", make<GatedDeltaNet>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
