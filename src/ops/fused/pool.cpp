// ferrule::MaxPool and ferrule::AveragePool: ONNX's, on an NHWC image.
#include "ops/composite.h"
#include "ops/fused/channels_last.h"

namespace ferrule::ops {
namespace {

class FusedPool final : public Composite {
 public:
  explicit FusedPool(const Node& node) : op_type_(node.op_type), attributes_(node.attributes) {}

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    if (!inputs[0]->fact.shape) return {};
    const size_t rank = inputs[0]->fact.shape->size();
    Variable* x = add.transpose(inputs[0], channels_permutation(rank, /*to_last=*/false));
    return {add.transpose(add(op_type_, {x}, attributes_), channels_permutation(rank, true))};
  }

 private:
  std::string op_type_;
  ir::Attributes attributes_;
};

const Registration kFusedPools{
    {"MaxPool", make<FusedPool>, kNoTraits, kFusedDomain},
    {"AveragePool", make<FusedPool>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
