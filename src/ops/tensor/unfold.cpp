// com.microsoft's UnfoldTensor, which is PyTorch's Tensor.unfold.
#include <algorithm>

#include "base/tensors.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class UnfoldTensor final : public Operator {
 public:
  explicit UnfoldTensor(const Node& node)
      : axis_(node.attributes.integer("dim", -1)),
        size_(count_attribute(node, "size")),
        step_(count_attribute(node, "step", 1)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = rule.shape(0);
    Dim& length = shape[normalize_axis(axis_, shape.size())];
    require(!length.is_constant() || length.value() >= size_,
            "a window of size {} does not fit an axis of size {}", size_, length);
    length = floor_div(length - size_, step_) + 1;
    shape.emplace_back(size_);
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    const size_t axis = normalize_axis(axis_, x.rank());
    Ints strides = strides_of(x.shape());
    const int64_t stride = strides[axis];
    strides.push_back(stride);
    strides[axis] = stride * std::min(step_, x.shape()[axis]);
    copy_strided(x, 0, strides, y, 0, strides_of(y.shape()), y.shape());
  }

 private:
  int64_t axis_;
  int64_t size_;
  int64_t step_;
};

const Registration kUnfoldOperators{
    {"UnfoldTensor", make<UnfoldTensor>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
