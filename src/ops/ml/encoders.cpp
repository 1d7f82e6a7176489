// LabelEncoder, CategoryMapper and OneHotEncoder.
#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/ml/parts.h"
#include "ops/ml/vocabulary.h"

namespace ferrule::ops {
namespace {

/// A lookup table: keys, their values, and a default value.
class Mapping {
 public:
  /// The default comes from the default_* attribute that matches the values' type.
  Mapping(const Tensor& keys, Tensor values, const ir::Attributes& attributes)
      : keys_(keys), values_(std::move(values)) {
    require(keys.size() == values_.size(), "it has {} keys for {} values", keys.size(),
            values_.size());
    const DataType type = values_.type();
    if (attributes.has("default_tensor")) {
      fallback_ = attributes.tensor("default_tensor")->tensor();
      require(fallback_.type() == type && fallback_.size() == 1,
              "its default_tensor must be one element of {}", type);
    } else if (type == DataType::String) {
      fallback_ = scalar_tensor(attributes.text("default_string", "_Unused"));
    } else {
      fallback_ =
          converted(is_floating(type) ? scalar_tensor(attributes.real("default_float", -0.0F))
                                      : scalar_tensor(attributes.integer("default_int64", -1)),
                    type);
    }
  }

  const Vocabulary& keys() const { return keys_; }
  DataType value_type() const { return values_.type(); }

  void apply(Call& call) const {
    const int64_t* positions = keys_.find(call.input(0), call);
    Tensor& y = call.output(0);
    for (int64_t i = 0; i < y.size(); ++i) {
      const bool is_known = positions[i] != Vocabulary::kAbsent;
      copy_elements(is_known ? values_ : fallback_, is_known ? positions[i] : 0, y, i, 1);
    }
  }

 private:
  Vocabulary keys_;
  Tensor values_;
  Tensor fallback_;
};

/// Applies one mapping to strings, and one to numbers.
class Encoder final : public Operator {
 public:
  Encoder(Mapping of_strings, Mapping of_numbers)
      : of_strings_(std::move(of_strings)), of_numbers_(std::move(of_numbers)) {}

  void infer(Inference& rule) const override {
    const DataType type = rule.type(0);
    mapping_for(type).keys().check(type);
    if (type != DataType::Undefined) rule.set_type(0, mapping_for(type).value_type());
    rule.set_shape(0, rule.shape(0));
  }

  void run(Call& call) const override { mapping_for(call.input(0).type()).apply(call); }

 private:
  const Mapping& mapping_for(DataType type) const {
    return type == DataType::String ? of_strings_ : of_numbers_;
  }

  Mapping of_strings_;
  Mapping of_numbers_;
};

std::unique_ptr<Operator> make_both_ways(const std::vector<std::string>& texts,
                                         const std::vector<int64_t>& numbers,
                                         const ir::Attributes& attributes) {
  const Tensor strings = Tensor::from({std::ssize(texts)}, texts);
  const Tensor integers = int64_tensor(numbers);
  return std::make_unique<Encoder>(Mapping(strings, integers, attributes),
                                   Mapping(integers, strings, attributes));
}

std::unique_ptr<Operator> make_category_mapper(const Node& node) {
  const ir::Attributes& attributes = node.attributes;
  return make_both_ways(attributes.texts("cats_strings"), attributes.integers("cats_int64s"),
                        attributes);
}

/// The one attribute that starts with `prefix`.
Tensor read_any_list(const ir::Attributes& attributes, const std::string& prefix) {
  std::vector<Tensor> found;
  const auto keep = [&](const auto& list) {
    if (!list.empty()) found.push_back(Tensor::from({std::ssize(list)}, list));
  };
  keep(attributes.texts(prefix + "_strings"));
  keep(attributes.integers(prefix + "_int64s"));
  keep(attributes.reals(prefix + "_floats"));
  if (attributes.has(prefix + "_tensor")) {
    found.push_back(attributes.tensor(prefix + "_tensor")->tensor());
  }
  require(found.size() == 1, "it needs one of {0}_strings, {0}_int64s, {0}_floats and {0}_tensor",
          prefix);
  return found[0];
}

std::unique_ptr<Operator> make_label_encoder(const Node& node) {
  const ir::Attributes& attributes = node.attributes;
  if (attributes.has("classes_strings")) {
    const std::vector<std::string>& classes = attributes.texts("classes_strings");
    std::vector<int64_t> positions(classes.size());
    std::iota(positions.begin(), positions.end(), 0);
    return make_both_ways(classes, positions, attributes);
  }
  const Mapping mapping(read_any_list(attributes, "keys"), read_any_list(attributes, "values"),
                        attributes);
  return std::make_unique<Encoder>(mapping, mapping);
}

class OneHotEncoder final : public Operator {
 public:
  explicit OneHotEncoder(const Node& node)
      : categories_(read_either_list(node.attributes, "cats_int64s", "cats_strings")),
        allows_others_(node.attributes.flag("zeros", true)) {}

  void infer(Inference& rule) const override {
    categories_.check(rule.type(0));
    rule.set_type(0, DataType::Float32);
    Dims shape = rule.shape(0);
    shape.emplace_back(categories_.size());
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const int64_t* positions = categories_.find(x, call);
    auto* y = call.write<float>(0);
    std::fill_n(y, call.output(0).size(), 0.0F);
    for (int64_t i = 0; i < x.size(); ++i) {
      if (positions[i] != Vocabulary::kAbsent) {
        y[i * categories_.size() + positions[i]] = 1;
      } else if (!allows_others_) {
        fail("{} is not one of the {} categories that the model was trained on",
             x.type() == DataType::String ? fmt::format("\"{}\"", x.data<std::string>()[i])
                                          : fmt::format("{}", element_as<double>(x, i)),
             categories_.size());
      }
    }
  }

 private:
  Vocabulary categories_;
  bool allows_others_;
};

const Registration kEncoderOperators{
    {"LabelEncoder", make_label_encoder, kNoTraits, kMlDomain},
    {"CategoryMapper", make_category_mapper, kNoTraits, kMlDomain},
    {"OneHotEncoder", make<OneHotEncoder>, kNoTraits, kMlDomain},
};

}  // namespace
}  // namespace ferrule::ops
