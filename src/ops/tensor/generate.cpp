// Operators that make a tensor from attributes and a few numbers.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

ir::ConstantPtr constant_value(const ir::Attributes& attributes) {
  const auto list = [](const auto& elements) {
    return ir::make_constant(Tensor::from({std::ssize(elements)}, elements));
  };
  const auto scalar = [](const auto& element) { return ir::make_constant(scalar_tensor(element)); };
  if (attributes.all().size() == 1) {
    const ir::Attribute& attribute = attributes.all()[0];
    const std::string& name = attribute.name;
    if (name == "sparse_value" && !std::holds_alternative<ir::ConstantPtr>(attribute.content)) {
      fail(ErrorKind::Unsupported, "a sparse value is not supported: store it as a dense tensor");
    }
    if (name == "value" || name == "sparse_value") return attributes.tensor(name);
    if (name == "value_int") return scalar(attributes.integer(name));
    if (name == "value_float") return scalar(attributes.real(name));
    if (name == "value_string") return scalar(attributes.text(name));
    if (name == "value_ints") return list(attributes.integers(name));
    if (name == "value_floats") return list(attributes.reals(name));
    if (name == "value_strings") return list(attributes.texts(name));
  }
  fail(ErrorKind::InvalidModel, "it must have exactly one attribute, which gives its value");
}

class ConstantNode final : public Operator {
 public:
  explicit ConstantNode(const Node& node) : value_(constant_value(node.attributes)) {}

  void infer(Inference& rule) const override { rule.set_fact(0, Fact::of(value_)); }
  void run(Call& call) const override { call.set(0, value_->tensor()); }

 private:
  ir::ConstantPtr value_;
};

class ConstantOfShape final : public Operator {
 public:
  explicit ConstantOfShape(const Node& node)
      : value_(node.attributes.has("value") ? node.attributes.tensor("value")
                                            : ir::make_constant(scalar_tensor(0.0F))) {
    require(value_->size() == 1, "its value must have one element, but its shape is {}",
            value_->shape());
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, value_->type());
    std::optional<Dims> shape = rule.elements(0);
    if (!shape || !rule.wants(0)) return;
    rule.set_shape(0, std::move(*shape));
    if (!is_integer(value_->type()) && value_->type() != DataType::Bool) return;
    if (const std::optional<Shape> small = trackable_shape(rule.output(0))) {
      rule.set_elements(0, Dims(element_count(*small), element_as<int64_t>(value_->tensor())));
    }
  }

  void run(Call& call) const override { fill_with(value_->tensor(), 0, call.output(0)); }

 private:
  ir::ConstantPtr value_;
};

class RangeOf final : public Operator {
 public:
  explicit RangeOf(const Node& node)
      : stash_type_(data_type_from_number(node.attributes.integer("stash_type", 1))) {}

  void infer(Inference& rule) const override {
    const DataType type = rule.common_type();
    rule.set_fact(0, Fact::tensor(type, Dims(1)));
    require_element_count(rule, 0, 1, "start");
    require_element_count(rule, 1, 1, "limit");
    require_element_count(rule, 2, 1, "delta");
    if (type == DataType::Undefined) return;
    require(is_floating(type) || is_integer(type), "it needs a numeric type, not {}", type);
    rule.set_shape(0, {is_floating(type) ? real_count(rule, type) : integer_count(rule)});
  }

  void run(Call& call) const override {
    const int64_t count = call.output(0).size();
    const DataType type = call.output(0).type();
    if (is_floating(type)) {
      dispatch_real(computed_in(type), [&]<class T>() {
        const T start = *call.read<T>(0);
        const T delta = *call.read<T>(2);
        T* y = call.write<T>(0);
        for (int64_t i = 0; i < count; ++i) y[i] = start + static_cast<T>(i) * delta;
      });
    } else {
      const auto delta = *call.read<int64_t>(2);
      auto* y = call.write<int64_t>(0);
      y[0] = *call.read<int64_t>(0);
      for (int64_t i = 1; i < count; ++i) y[i] = y[i - 1] + delta;
    }
  }

 private:
  DataType computed_in(DataType type) const { return bit_width(type) < 32 ? stash_type_ : type; }

  static Dim integer_count(Inference& rule) {
    const auto scalar = [&](size_t input) { return rule.elements(input).value_or(Dims(1)).at(0); };
    const Dim start = scalar(0);
    const Dim limit = scalar(1);
    const Dim delta = scalar(2);
    require(!delta.is(0), "delta must not be zero");
    if (!start.is_constant() || !limit.is_constant() || !delta.is_constant()) {
      return max(ceil_div(limit - start, delta), Dim(0));
    }
    // The distance between two int64 values fits only in an unsigned one.
    const bool rising = delta.value() > 0;
    const int64_t low = rising ? start.value() : limit.value();
    const int64_t high = rising ? limit.value() : start.value();
    if (high <= low) return 0;
    const auto step = static_cast<uint64_t>(delta.value());
    const uint64_t steps = (static_cast<uint64_t>(high) - low - 1) / (rising ? step : -step);
    return static_cast<int64_t>(std::min<uint64_t>(steps, INT64_MAX - 1)) + 1;
  }

  Dim real_count(Inference& rule, DataType type) const {
    const Tensor* start = rule.constant(0);
    const Tensor* limit = rule.constant(1);
    const Tensor* delta = rule.constant(2);
    if (start == nullptr || limit == nullptr || delta == nullptr) return {};
    const auto step = element_as<double>(*delta);
    require(step != 0, "delta must not be zero");
    const double distance = computed_in(type) == DataType::Float64
                                ? element_as<double>(*limit) - element_as<double>(*start)
                                : element_as<float>(*limit) - element_as<float>(*start);
    const double count = std::ceil(distance / step);
    require(count < 0x1p62, "a distance of {} in steps of {} has no usable length", distance, step);
    return static_cast<int64_t>(std::max(count, 0.0));
  }

  DataType stash_type_;
};

class EyeLike final : public Operator {
 public:
  explicit EyeLike(const Node& node)
      : type_(node.attributes.has("dtype") ? data_type_from_number(node.attributes.integer("dtype"))
                                           : DataType::Undefined),
        diagonal_(node.attributes.integer("k", 0)) {}

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(type_ == DataType::Undefined ? rule.type(0) : type_, Dims(2)));
    rule.set_shape(0, rule.shape(0, 2));
  }

  void run(Call& call) const override {
    const int64_t rows = call.output(0).shape()[0];
    const int64_t columns = call.output(0).shape()[1];
    const int64_t diagonal = std::clamp(diagonal_, -rows, columns);
    auto* y = call.write<float>(0);
    std::fill_n(y, rows * columns, 0.0F);
    for (int64_t row = std::max<int64_t>(-diagonal, 0); row < std::min(rows, columns - diagonal);
         ++row) {
      y[row * columns + row + diagonal] = 1;
    }
  }

 private:
  DataType type_;
  int64_t diagonal_;
};

class OneHot final : public Operator {
 public:
  explicit OneHot(const Node& node)
      : axis_(node.attributes.integer("axis", -1)), counts_from_end_(node.opset >= 11) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(2));
    require_element_count(rule, 1, 1, "depth");
    require_element_count(rule, 2, 2, "values");
    Dims shape = rule.shape(0);
    const auto axis = static_cast<int64_t>(normalize_axis(axis_, shape.size() + 1));
    shape.insert(shape.begin() + axis, rule.elements(1).value_or(Dims(1)).at(0));
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    Tensor& y = call.output(0);
    const size_t axis = normalize_axis(axis_, y.rank());
    const int64_t depth = y.shape()[axis];
    const int64_t inner = product(y.shape(), axis + 1, y.rank());
    const auto* indices = call.read<int64_t>(0);
    fill_with(call.input(2), 0, y);
    const RunCopier copy(call.input(2), y, 1);
    for (int64_t i = 0, count = call.input(0).size(); i < count; ++i) {
      const int64_t index = indices[i] < 0 && counts_from_end_ ? indices[i] + depth : indices[i];
      if (index >= 0 && index < depth) copy(1, (i / inner * depth + index) * inner + i % inner);
    }
  }

 private:
  int64_t axis_;
  bool counts_from_end_;
};

const Registration kGeneratingOperators{
    {"Constant", make<ConstantNode>}, {"ConstantOfShape", make<ConstantOfShape>},
    {"Range", make<RangeOf>},         {"EyeLike", make<EyeLike>},
    {"OneHot", make<OneHot>},
};

}  // namespace
}  // namespace ferrule::ops
