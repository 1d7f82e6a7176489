// ferrule::CastItems is Cast for the tensors in a sequence or an optional.
#include "base/convert.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

class CastItems final : public Operator {
 public:
  explicit CastItems(const Node& node)
      : to_(data_type_from_number(node.attributes.integer("to"))) {}

  void infer(Inference& rule) const override { rule.set_fact(0, cast(rule.fact(0))); }
  void run(Call& call) const override { call.set(0, cast(call.value(0))); }

 private:
  Fact cast(const Fact& fact) const {
    Fact result = fact.without_content();
    if (fact.kind == Fact::Kind::Tensor) result.type = to_;
    if (fact.item) result.item = std::make_shared<const Fact>(cast(*fact.item));
    return result;
  }

  Value cast(const Value& value) const {
    if (value.is_tensor()) return converted(value.tensor(), to_);
    if (value.kind() != Value::Kind::Sequence) return value;
    std::vector<Value> items;
    for (const Value& item : value.items()) items.push_back(cast(item));
    return Value::sequence(std::move(items));
  }

  DataType to_;
};

const Registration kCastItemsOperators{{"CastItems", make<CastItems>, kDynamic, kFusedDomain}};

}  // namespace
}  // namespace ferrule::ops
