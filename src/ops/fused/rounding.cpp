#include "ops/fused/rounding.h"

#include "base/row_range.h"
#include "ops/composite.h"

namespace ferrule::ops {
namespace {

class RoundRows final : public Composite {
 public:
  void infer(Inference& rule) const override { rule.set_like(0, 0); }

  Variables decompose(Builder& add, const Variables& inputs) const override {
    const QuantizedRows rows = quantize_rows(add, inputs[0], kNewestOpset);
    return {add("Mul", {add("Sub", {rows.values, rows.zero_point}), rows.scale})};
  }
};

const Registration kRoundingOperators{{"RoundRows", make<RoundRows>, kNoTraits, kFusedDomain}};

}  // namespace

QuantizedRows quantize_rows(Builder& add, Variable* x, int opset) {
  const auto number = [&](double value) { return add.scalar(value, DataType::Float32); };
  const auto along_rows = [&](const std::string& op_type, Variable* y) {
    const std::vector<int64_t> axes{-1};
    if (opset >= 18 || op_type == "ReduceSum") return add(op_type, {y, add.integers(axes)});
    return add.add({.op_type = op_type, .opset = opset, .attributes = {{"axes", axes}}}, {y})
        ->output();
  };
  Variable* low = add("Min", {along_rows("ReduceMin", x), number(0)});
  Variable* high = add("Max", {along_rows("ReduceMax", x), number(0)});
  Variable* factor = number(kRowRangeToScale);
  Variable* top = add("Mul", {high, factor});
  Variable* step = add("Sub", {top, add("Mul", {low, factor})});
  Variable* finite_scale = add("Max", {step, number(kLeastRowScale)});
  Variable* ratio = add("Div", {x, finite_scale});
  // Runtimes differ on whether a maximum sees a NaN, but a sum always does. This one cannot
  // overflow.
  Variable* sum = along_rows("ReduceSum", ratio);
  Variable* scale = add("Add", {finite_scale, add("Sub", {sum, sum})});
  Variable* zero_point = add("Round", {add("Div", {add("Neg", {low}), scale})});

  Variable* one = number(1);
  Variable* zero = add.scalar(0, DataType::UInt8);
  Variable* steps = add("Add", {ratio, zero_point});
  Variable* bytes = add("QuantizeLinear", {steps, one, zero});
  return {add("DequantizeLinear", {bytes, one, zero}), scale, zero_point};
}

}  // namespace ferrule::ops
