// Quantized MatMul, Gemm and Conv, decomposed into an exact integer operator and one scaling.
#include <algorithm>

#include "ops/math/rows.h"
#include "ops/quant/parts.h"

namespace ferrule::ops::quant {
namespace {

Variable* as_float(Builder& add, const Variables& inputs, size_t index) {
  return add.cast(required(inputs, index), DataType::Float32);
}

/// `multiplier` converts the sums to units of the output's scale.
Variable* requantized(Builder& add, Variable* sums, Variable* multiplier, Variable* zero) {
  return add("QuantizeLinear", {add("Mul", {add.cast(sums, DataType::Float32), multiplier}),
                                add.scalar(1, DataType::Float32), zero});
}

bool are_ranked(const Variables& inputs) {
  return std::all_of(inputs.begin(), inputs.end(),
                     [](const Variable* input) { return input == nullptr || input->fact.shape; });
}

/// A parameter, called `what`, that must be a single number, as a scalar.
Variable* single(Builder& add, Variable* parameter, std::string_view what) {
  const Dims& shape = *parameter->fact.shape;
  require(!differs(ir::product(shape), 1), "{} must be one number, but has the shape {}", what,
          shape);
  return shape.empty() ? parameter : add.reshape(parameter, {});
}

/// An operand of a MatMul. Its zero point may be null.
struct Factor {
  Variable* value;
  Variable* scale;
  Variable* zero;
};

/// A scale or zero point of one operand, shaped to broadcast over that operand and over the result.
/// It is one number, or one for each row of `a` or for each column of `b`.
Variable* over_matmul(Builder& add, Variable* parameter, const Factor& a, const Factor& b,
                      bool of_rows) {
  const Dims& shape = *parameter->fact.shape;
  // A MatMul with a vector drops an axis, so only the columns of a single matrix still line up.
  const bool lines_up = b.value->fact.shape->size() >= 2 &&
                        (a.value->fact.shape->size() >= 2 || (!of_rows && shape.size() == 1));
  if (!lines_up || ir::product(shape).is(1)) {
    return single(add, parameter, "a scale or zero point of a MatMul with a vector");
  }
  if (of_rows && shape.size() == 1) parameter = add.reshape(parameter, {-1, 1});
  Dims lines = *(of_rows ? a : b).value->fact.shape;
  lines[lines.size() - (of_rows ? 1 : 2)] = 1;
  require_broadcasts_to(*parameter->fact.shape, lines, "a scale or zero point");
  return parameter;
}

/// The MatMul of two operands minus their zero points, and the scale of its result.
std::pair<Variable*, Variable*> multiply(Builder& add, const Factor& a, const Factor& b) {
  Variable* scale =
      add("Mul", {over_matmul(add, a.scale, a, b, true), over_matmul(add, b.scale, a, b, false)});
  if (is_integer(a.value->fact.type) && is_integer(b.value->fact.type)) {
    return {add("MatMulInteger", {a.value, b.value, a.zero, b.zero}), scale};
  }
  const auto centered = [&](const Factor& factor, bool of_rows) {
    Variable* value = add.cast(factor.value, DataType::Float32);
    if (factor.zero == nullptr) return value;
    Variable* zero = add.cast(factor.zero, DataType::Float32);
    return add("Sub", {value, over_matmul(add, zero, a, b, of_rows)});
  };
  return {add("MatMul", {centered(a, true), centered(b, false)}), scale};
}

Factor factor_at(Builder& add, const Variables& in, size_t first) {
  return {required(in, first), as_float(add, in, first + 1), in[first + 2]};
}

/// a * b + bias, as `type`. The bias may be null.
Variable* scaled_matmul(Builder& add, const Factor& a, const Factor& b, Variable* bias,
                        DataType type) {
  const auto [sums, scale] = multiply(add, a, b);
  Variable* y = add("Mul", {add.cast(sums, DataType::Float32), scale});
  if (bias != nullptr) y = add("Add", {y, add.cast(bias, DataType::Float32)});
  return add.cast(y, type);
}

class QLinearMatMul final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    const auto [sums, scale] = multiply(add, factor_at(add, in, 0), factor_at(add, in, 3));
    Variable* step = single(add, as_float(add, in, 6), "the output's scale");
    return {requantized(add, sums, add("Div", {scale, step}), required(in, 7))};
  }
};

class QGemm final : public Composite {
 public:
  explicit QGemm(const Node& node)
      : alpha_(node.attributes.real("alpha", 1)),
        transposed_a_(node.attributes.is_nonzero("transA")),
        transposed_b_(node.attributes.is_nonzero("transB")) {}

  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    Factor a = factor_at(add, in, 0);
    Factor b = factor_at(add, in, 3);
    if (transposed_a_) a.value = add.transpose(a.value, {1, 0});
    if (transposed_b_) b.value = add.transpose(b.value, {1, 0});
    if (alpha_ != 1) a.scale = add("Mul", {a.scale, add.scalar(alpha_, DataType::Float32)});
    auto [sums, scale] = multiply(add, a, b);
    if (in[6] != nullptr) sums = add("Add", {sums, in[6]});
    if (in[7] != nullptr) {
      scale = add("Div", {scale, single(add, as_float(add, in, 7), "the output's scale")});
    }
    if (in[8] != nullptr) return {requantized(add, sums, scale, in[8])};
    return {add("Mul", {add.cast(sums, DataType::Float32), scale})};
  }

 private:
  float alpha_;
  bool transposed_a_;
  bool transposed_b_;
};

class MatMulIntegerToFloat final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    const Factor a{in[0], as_float(add, in, 2), in[4]};
    const Factor b{required(in, 1), as_float(add, in, 3), in[5]};
    return {scaled_matmul(add, a, b, in[6], in[2]->fact.type)};
  }
};

class DynamicQuantizeMatMul final : public Composite {
 public:
  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    const Variables a = add.multi("DynamicQuantizeLinear", {in[0]}, 3);
    return {scaled_matmul(add, {a[0], a[1], a[2]}, factor_at(add, in, 1), in[4], in[0]->fact.type)};
  }
};

class QLinearConv final : public Composite {
 public:
  explicit QLinearConv(const Node& node)
      : attributes_(node.attributes), is_channels_last_(attributes_.flag("channels_last")) {
    attributes_.erase("channels_last");
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    if (!are_ranked(in)) return {};
    Variable* x = is_channels_last_ ? channels_first(add, in[0]) : in[0];
    Variable* sums = add("ConvInteger", {x, required(in, 3), in[2], in[5]}, attributes_);
    const Dims filters = *in[3]->fact.shape;
    const auto over_filters = [&](Variable* parameter) {
      const Dim count = ir::product(*parameter->fact.shape);
      if (!count.is(1)) ir::unify(count, filters[0], "the numbers of filters and scales or biases");
      std::vector<int64_t> shape(filters.size() - 1, 1);
      shape[0] = -1;
      return add.reshape(parameter, shape);
    };
    if (in[8] != nullptr) sums = add("Add", {sums, over_filters(in[8])});
    Variable* scale = add("Mul", {single(add, as_float(add, in, 1), "the image's scale"),
                                  over_filters(as_float(add, in, 4))});
    Variable* step = single(add, as_float(add, in, 6), "the output's scale");
    Variable* y = requantized(add, sums, add("Div", {scale, step}), required(in, 7));
    return {is_channels_last_ ? channels_last(add, y) : y};
  }

 private:
  ir::Attributes attributes_;
  bool is_channels_last_;
};

const Registration kQLinearGemmOperators{
    {"QLinearMatMul", make<QLinearMatMul>},
    {"QLinearConv", make<QLinearConv>},
    {"QLinearConv", make<QLinearConv>, kNoTraits, kMicrosoftDomain},
    {"QGemm", make<QGemm>, kNoTraits, kMicrosoftDomain},
    {"MatMulIntegerToFloat", make<MatMulIntegerToFloat>, kNoTraits, kMicrosoftDomain},
    {"DynamicQuantizeMatMul", make<DynamicQuantizeMatMul>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops::quant
