#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

class ReverseSequence final : public Operator {
 public:
  explicit ReverseSequence(const Node& node)
      : batch_axis_(node.attributes.integer("batch_axis", 1)),
        time_axis_(node.attributes.integer("time_axis", 0)) {
    require((batch_axis_ == 0 && time_axis_ == 1) || (batch_axis_ == 1 && time_axis_ == 0),
            "batch_axis and time_axis must be 0 and 1 in some order, but are {} and {}",
            batch_axis_, time_axis_);
  }

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    require_integer_type(rule, 1, "sequence_lens");
    require(rule.rank(0) >= 2, "it needs a rank of at least 2, but its input is {}", rule.shape(0));
    unify(rule.shape(1, 1)[0], rule.shape(0)[batch_axis_],
          "the batch sizes of sequence_lens and the input");
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Ints strides = strides_of(x.shape());
    const int64_t steps = x.shape()[time_axis_];
    const auto* lengths = call.read<int64_t>(1);
    const RunCopier copy(x, call.output(0), strides[1]);
    for (int64_t batch = 0; batch < x.shape()[batch_axis_]; ++batch) {
      const int64_t length = lengths[batch];
      require(length >= 0 && length <= steps, "sequence_lens holds {}, but must be from 0 to {}",
              length, steps);
      const int64_t start = batch * strides[batch_axis_];
      for (int64_t step = 0; step < steps; ++step) {
        const int64_t source = step < length ? length - 1 - step : step;
        copy(start + source * strides[time_axis_], start + step * strides[time_axis_]);
      }
    }
  }

 private:
  int64_t batch_axis_;
  int64_t time_axis_;
};

const Registration kReverseSequenceOperators{{"ReverseSequence", make<ReverseSequence>}};

}  // namespace
}  // namespace ferrule::ops
