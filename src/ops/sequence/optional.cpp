// An optional is represented by its content or, if it is empty, by a Value of kind None.
#include "base/tensors.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class MakeOptional final : public Operator {
 public:
  explicit MakeOptional(const Node& node) {
    require(node.input(0) != nullptr || node.attributes.has("type"),
            "it needs an input or the attribute \"type\"");
  }

  void infer(Inference& rule) const override {
    Fact fact =
        (rule.has(0) ? rule.fact(0) : rule.node().attributes.type("type")).without_content();
    fact.optional = true;
    rule.set_fact(0, std::move(fact));
  }

  void run(Call& call) const override { call.set(0, call.has(0) ? call.value(0) : Value()); }
};

class OptionalHasElement final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Bool, Dims{}));
    if (!rule.has(0)) {
      rule.set_elements(0, {Dim(0)});
    } else if (rule.fact(0).kind != Fact::Kind::Unknown && !rule.fact(0).optional) {
      rule.set_elements(0, {Dim(1)});
    }
  }

  void run(Call& call) const override {
    call.set(0, scalar_tensor(call.has(0) && call.value(0).kind() != Value::Kind::None));
  }
};

class OptionalGetElement final : public Operator {
 public:
  void infer(Inference& rule) const override {
    Fact fact = rule.fact(0);
    fact.optional = false;
    rule.set_fact(0, std::move(fact));
  }

  void run(Call& call) const override {
    require(call.value(0).kind() != Value::Kind::None,
            "the optional is empty: test it with OptionalHasElement first");
    call.set(0, call.value(0));
  }
};

const Registration kOptionalOperators{
    {"Optional", make<MakeOptional>, kDynamic},
    {"OptionalHasElement", make<OptionalHasElement>, kDynamic},
    {"OptionalGetElement", make<OptionalGetElement>, kDynamic},
};

}  // namespace
}  // namespace ferrule::ops
