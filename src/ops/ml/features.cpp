// Operators that scale, fill in, pick and join numeric features.
#include <cmath>

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/ml/parts.h"

namespace ferrule::ops {
namespace {

/// The type in which `x` is combined with the float32 attributes.
DataType real_type_for(const Variable* x) {
  require(is_floating(x->fact.type) || is_integer(x->fact.type), "it needs numbers, not {}",
          x->fact.type);
  return x->fact.type == DataType::Float64 ? DataType::Float64 : DataType::Float32;
}

/// A list with one number for all the features of `x`, or one for each, in the type of `x`.
Variable* for_each_feature(Builder& add, const Tensor& list, std::string_view name,
                           const Variable* x) {
  const Tensor typed = converted(list, x->fact.type);
  if (list.size() == 1) return add.constant(typed.reshaped({}));
  if (const auto& shape = x->fact.shape) {
    const Dim features = shape->empty() ? Dim(1) : shape->back();
    require(!differs(features, list.size()), "its {} has {} numbers, but its input {} features",
            name, list.size(), features);
  }
  return add.constant(typed);
}

Tensor real_list(const ir::Attributes& attributes, std::string_view name) {
  return Tensor::from({std::ssize(attributes.reals(name))}, attributes.reals(name));
}

Variables scaler(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  Variable* y = add.cast(in[0], real_type_for(in[0]));
  for (const auto& [name, op] : {std::pair("offset", "Sub"), {"scale", "Mul"}}) {
    const Tensor list = real_list(attributes, name);
    if (list.size() > 0) y = add(op, {y, for_each_feature(add, list, name, y)});
  }
  return {add.cast(y, DataType::Float32)};
}

Variables binarizer(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const DataType type = real_type_for(in[0]);
  Variable* threshold = add.scalar(attributes.real("threshold", 0), type);
  return {add.cast(add("Greater", {add.cast(in[0], type), threshold}), in[0]->fact.type)};
}

Variables imputer(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  Variable* x = in[0];
  const DataType type = x->fact.type;
  const bool is_whole = is_integer(type);
  const char* name = is_whole ? "imputed_value_int64s" : "imputed_value_floats";
  const Tensor list =
      is_whole ? int64_tensor(attributes.integers(name)) : real_list(attributes, name);
  require(list.size() > 0, "an input of {} needs {}", type, name);
  const float real = attributes.real("replaced_value_float", 0);
  Variable* is_missing = nullptr;
  if (is_whole) {
    Variable* replaced = add.constant(scalar_tensor(attributes.integer("replaced_value_int64", 0)));
    is_missing = add("Equal", {add.cast(x, DataType::Int64), replaced});
  } else {
    is_missing = std::isnan(real) ? add("IsNaN", {x}) : add("Equal", {x, add.scalar(real, type)});
  }
  return {add("Where", {is_missing, for_each_feature(add, list, name, x), x})};
}

Variables normalizer(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  constexpr const char* kReductions[] = {"ReduceMax", "ReduceL1", "ReduceL2"};
  const DataType type = real_type_for(in[0]);
  Variable* x = add.cast(in[0], type);
  Variable* norm =
      add(kReductions[attributes.choice("norm", {"MAX", "L1", "L2"})], {x, add.integers({-1})});
  norm = add("Where", {add("Equal", {norm, add.scalar(0, type)}), add.scalar(1, type), norm});
  return {add.cast(add("Div", {x, norm}), DataType::Float32)};
}

Variables feature_extractor(const ir::Attributes& /*attributes*/, Builder& add,
                            const Variables& in) {
  require(in[1] != nullptr, "it needs indices");
  if (!in[0]->fact.shape) return {};
  Variable* x = in[0]->fact.shape->size() == 1 ? add.reshape(in[0], {1, -1}) : in[0];
  return {add("Gather", {x, add.reshape(in[1], {-1})}, {{"axis", -1}})};
}

Variables feature_vectorizer(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const std::vector<int64_t>& widths = attributes.integers("inputdimensions");
  Variables parts;
  for (size_t i = 0; i < in.size() && in[i] != nullptr; ++i) {
    require(i < widths.size() && widths[i] >= 0, "its inputdimensions has no width for input {}",
            i);
    if (!in[i]->fact.shape) return {};
    Variable* x = in[i]->fact.shape->size() > 2 ? add("Flatten", {in[i]}) : in[i];
    x = as_rows(add, x);
    // An input of another width is cut, or padded with zeros.
    if (!x->fact.shape.value()[1].is(widths[i])) {
      x = add("Slice", {add("Pad", {x, add.integers({0, 0, 0, widths[i]})}), add.integers({0}),
                        add.integers({widths[i]}), add.integers({1})});
    }
    parts.push_back(x);
  }
  return {add("Concat", parts, {{"axis", 1}})};
}

const Registration kFeatureOperators{
    ml_composite<scaler>("Scaler"),
    ml_composite<binarizer>("Binarizer"),
    ml_composite<imputer>("Imputer"),
    ml_composite<normalizer>("Normalizer"),
    ml_composite<feature_extractor>("ArrayFeatureExtractor"),
    ml_composite<feature_vectorizer>("FeatureVectorizer"),
};

}  // namespace
}  // namespace ferrule::ops
