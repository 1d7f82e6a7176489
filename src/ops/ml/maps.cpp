// Operators that make maps or read them.
#include <algorithm>
#include <map>
#include <numeric>

#include "base/convert.h"
#include "base/read_number.h"
#include "base/tensors.h"
#include "ops/ml/parts.h"
#include "ops/ml/vocabulary.h"

namespace ferrule::ops {
namespace {

void require_map(const Fact& fact) {
  require(fact.kind == Fact::Kind::Map || fact.kind == Fact::Kind::Unknown,
          "it needs a map, not {}", fact);
}

class ZipMap final : public Operator {
 public:
  explicit ZipMap(const Node& node) {
    const Tensor labels =
        read_either_list(node.attributes, "classlabels_int64s", "classlabels_strings");
    width_ = labels.size();
    labels.type() == DataType::String ? sort_keys<std::string>(labels) : sort_keys<int64_t>(labels);
  }

  void infer(Inference& rule) const override {
    const auto value = std::make_shared<const Fact>(Fact::tensor(DataType::Float32, Dims{}));
    rule.set_fact(0,
                  Fact::sequence({.kind = Fact::Kind::Map, .type = keys_.type(), .item = value}));
    const Dims& shape = rule.shape(0);
    require((shape.size() == 1 || shape.size() == 2) && !differs(shape.back(), width_),
            "it has {} labels, but its input is of shape {}", width_, shape);
  }

  void run(Call& call) const override {
    const int64_t rows = call.input(0).size() / width_;
    const int64_t count = keys_.size();
    const auto* x = call.read<float>(0);
    // All the maps share their keys, and one block of values.
    const Tensor keys = keys_.clone();
    Tensor block = uninitialized(DataType::Float32, {rows, count});
    std::vector<Value> maps;
    maps.reserve(rows);
    for (int64_t row = 0; row < rows; ++row) {
      float* values = block.data<float>() + row * count;
      for (int64_t i = 0; i < count; ++i) values[i] = x[row * width_ + columns_[i]];
      maps.push_back(Value::map(
          keys, Tensor::view(DataType::Float32, {count}, values, TensorAccess::owner(block))));
    }
    call.set(0, Value::sequence(std::move(maps)));
  }

 private:
  /// Programs written for ONNX Runtime read a map's values by position, in the order of its keys.
  template <class T>
  void sort_keys(const Tensor& labels) {
    std::map<T, int64_t> sorted;
    for (int64_t i = 0; i < labels.size(); ++i) sorted[labels.data<T>()[i]] = i;
    keys_ = Tensor(labels.type(), {std::ssize(sorted)});
    for (const auto& [key, column] : sorted) {
      keys_.data<T>()[columns_.size()] = key;
      columns_.push_back(column);
    }
  }

  int64_t width_;
  Tensor keys_;
  std::vector<int64_t> columns_;
};

class DictVectorizer final : public Operator {
 public:
  explicit DictVectorizer(const Node& node)
      : vocabulary_(read_either_list(node.attributes, "int64_vocabulary", "string_vocabulary")) {}

  void infer(Inference& rule) const override {
    const Fact& map = rule.fact(0);
    require_map(map);
    vocabulary_.check(map.type);
    if (map.item) rule.set_type(0, map.item->type);
    rule.set_shape(0, {1, vocabulary_.size()});
  }

  void run(Call& call) const override {
    const Value& map = call.value(0);
    vocabulary_.check(map.keys().type());
    const int64_t* positions = vocabulary_.find(map.keys(), call);
    Tensor y(map.values().type(), {1, vocabulary_.size()});
    // A key that is not in the vocabulary is passed over, as scikit-learn does.
    for (int64_t i = 0; i < map.keys().size(); ++i) {
      if (positions[i] != Vocabulary::kAbsent) copy_elements(map.values(), i, y, positions[i], 1);
    }
    call.set(0, y);
  }

 private:
  Vocabulary vocabulary_;
};

class CastMap final : public Operator {
 public:
  explicit CastMap(const Node& node) {
    constexpr DataType kTypes[] = {DataType::Float32, DataType::String, DataType::Int64};
    type_ = kTypes[node.attributes.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
    if (node.attributes.choice("map_form", {"DENSE", "SPARSE"}) == 0) return;
    width_ = node.attributes.integer("max_map", 1);
    require(*width_ > 0, "its max_map must be positive, but is {}", *width_);
  }

  void infer(Inference& rule) const override {
    require_map(rule.fact(0));
    rule.set_type(0, type_);
    rule.set_shape(0, {1, width_ ? Dim(*width_) : Dim()});
  }

  void run(Call& call) const override {
    const Value& map = call.value(0);
    const auto* keys = map.keys().data<int64_t>();
    std::vector<int64_t> order(map.keys().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i]; });
    const Tensor values = cast(map.values());
    Tensor y(type_, {1, width_.value_or(values.size())});
    if (type_ == DataType::String) std::fill_n(y.data<std::string>(), y.size(), "0.f");
    for (int64_t i = 0; i < values.size(); ++i) {
      const int64_t place = width_ ? keys[order[i]] : i;
      require(place >= 0 && place < y.size(), "the key {} is not between 0 and max_map - 1, {}",
              place, y.size() - 1);
      copy_elements(values, order[i], y, place, 1);
    }
    call.set(0, y);
  }

 private:
  Tensor cast(const Tensor& values) const {
    if ((values.type() == DataType::String) == (type_ == DataType::String)) {
      return values.type() == type_ ? values : converted(values, type_);
    }
    Tensor result(type_, values.shape());
    for (int64_t i = 0; i < values.size(); ++i) {
      if (type_ == DataType::String) {
        result.data<std::string>()[i] = fmt::format("{:f}", element_as<double>(values, i));
      } else if (type_ == DataType::Int64) {
        parse(values.data<std::string>()[i], result.data<int64_t>()[i]);
      } else {
        parse(values.data<std::string>()[i], result.data<float>()[i]);
      }
    }
    return result;
  }

  /// What follows a number is passed over, so that "2.5" is the integer 2.
  template <class T>
  static void parse(const std::string& text, T& number) {
    const char* first = text.data() + std::min(text.find_first_not_of(" +"), text.size());
    require(read_number(first, text.data() + text.size(), number).ec == std::errc(),
            "\"{}\" is not a number of {}", text, data_type_of<T>());
  }

  DataType type_;
  /// Set if the keys are positions.
  std::optional<int64_t> width_;
};

const Registration kMapOperators{
    {"ZipMap", make<ZipMap>, kNoTraits, kMlDomain},
    {"DictVectorizer", make<DictVectorizer>, kDynamic, kMlDomain},
    {"CastMap", make<CastMap>, kDynamic, kMlDomain},
};

}  // namespace
}  // namespace ferrule::ops
