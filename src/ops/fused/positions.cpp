#include "ops/fused/positions.h"

#include <algorithm>

#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class NonZeroPositions final : public Operator {
 public:
  void infer(Inference& rule) const override {
    infer_positions(rule, rule.is_ranked(0) ? ir::product(rule.shape(0)) : Dim());
  }

  void run(Call& call) const override {
    const bool* is_set = call.read<bool>(0);
    auto* positions = call.scratch<int64_t>(call.input(0).size());
    size_t count = 0;
    for (int64_t i = 0; i < call.input(0).size(); ++i) {
      if (is_set[i]) positions[count++] = i;
    }
    write_positions(call, {positions, count});
  }
};

class Unravel final : public Operator {
 public:
  explicit Unravel(const Node& node) : by_axis_(node.op_type == "NonZero") {}

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Int64);
    const Dim count = scalar_element(rule, 1, "the count");
    const Dim room = rule.shape(0, 1)[0];
    require(!count.is_constant() || !room.is_constant() || count.value() <= room.value(),
            "it cannot take {} of {} positions", count, room);
    const Dim rank = rule.shape(2, 1)[0];
    rule.set_shape(0, by_axis_ ? Dims{rank, count} : Dims{count, rank});
  }

  void run(Call& call) const override {
    const int64_t rank = call.input(2).size();
    const int64_t count = call.output(0).size() / rank;
    const auto* positions = call.read<int64_t>(0);
    const auto* shape = call.read<int64_t>(2);
    auto* y = call.write<int64_t>(0);
    require(*std::min_element(shape, shape + rank) > 0, "an empty tensor has no positions");
    for (int64_t i = 0; i < count; ++i) {
      int64_t rest = positions[i];
      for (int64_t axis = rank; axis-- > 0; rest /= shape[axis]) {
        y[by_axis_ ? axis * count + i : i * rank + axis] = rest % shape[axis];
      }
    }
  }

 private:
  bool by_axis_;  ///< Whether a row of the result is for an axis, rather than for a position.
};

const Registration kPositionOperators{
    {"NonZero", make<NonZeroPositions>, kNoTraits, kFusedDomain},
    {"NonZero", make<Unravel>, kNoTraits, kUnravelDomain},
    {"NonMaxSuppression", make<Unravel>, kNoTraits, kUnravelDomain},
};

}  // namespace

void infer_positions(Inference& rule, const Dim& most) {
  rule.set_fact(0, Fact::tensor(DataType::Int64, Dims{most}));
  rule.set_fact(1, Fact::tensor(DataType::Int64, Dims{Dim(1)}));
}

void write_positions(Call& call, std::span<const int64_t> positions) {
  auto* y = call.write<int64_t>(0);
  std::fill(std::ranges::copy(positions, y).out, y + call.output(0).size(), 0);
  *call.write<int64_t>(1) = std::ssize(positions);
}

}  // namespace ferrule::ops
