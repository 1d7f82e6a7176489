// Making, reading and changing sequences.
#include <algorithm>

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/sequence/parts.h"

namespace ferrule::ops {
namespace {

/// The position that an input gives in a sequence of `size`, which may be at most `last`.
int64_t sequence_position(const Call& call, size_t input, int64_t size, int64_t last) {
  int64_t position = last;
  if (call.has(input)) {
    const Tensor& given = call.input(input);
    require(given.size() == 1 && is_integer(given.type()),
            "the position must be one integer, but is {} {}", given.type(), given.shape());
    position = element_as<int64_t>(given);
  }
  require(position >= -size && position <= last,
          "position {} is out of range for a sequence of length {}", position, size);
  return position < 0 ? position + size : position;
}

/// Adds input `input` to `items`, whose type it must have.
void insert_item(const Call& call, size_t input, std::vector<Value>& items, int64_t position) {
  const Tensor& item = call.input(input);
  if (!items.empty()) {
    require(item.type() == items[0].tensor().type(), "a sequence of {} cannot hold a tensor of {}",
            items[0].tensor().type(), item.type());
  }
  items.insert(items.begin() + position, retained(item));
}

class SequenceEmpty final : public Operator {
 public:
  explicit SequenceEmpty(const Node& node)
      : type_(data_type_from_number(node.attributes.integer("dtype", 1))) {}

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::sequence(Fact::tensor(type_)));
  }
  void run(Call& call) const override { call.set(0, Value::sequence({})); }

 private:
  DataType type_;
};

class SequenceConstruct final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.common_type();
    Fact item = rule.fact(0).without_content();
    for (size_t i = 1; i < rule.input_count(); ++i) item = either(item, rule.fact(i));
    rule.set_fact(0, Fact::sequence(std::move(item)));
  }

  void run(Call& call) const override {
    std::vector<Value> items;
    for (size_t i = 0; i < call.input_count(); ++i) insert_item(call, i, items, std::ssize(items));
    call.set(0, Value::sequence(std::move(items)));
  }
};

class SequenceInsert final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::sequence(either(item_fact(rule, 0), rule.fact(1))));
  }

  void run(Call& call) const override {
    std::vector<Value> items = call.value(0).items();
    insert_item(call, 1, items, sequence_position(call, 2, std::ssize(items), std::ssize(items)));
    call.set(0, Value::sequence(std::move(items)));
  }
};

class SequenceErase final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::sequence(item_fact(rule, 0)));
  }

  void run(Call& call) const override {
    std::vector<Value> items = call.value(0).items();
    const int64_t size = std::ssize(items);
    items.erase(items.begin() + sequence_position(call, 1, size, size - 1));
    call.set(0, Value::sequence(std::move(items)));
  }
};

class SequenceAt final : public Operator {
 public:
  explicit SequenceAt(const Node& node) {
    require(node.input(1) != nullptr, "the position is missing");
  }

  void infer(Inference& rule) const override { rule.set_fact(0, item_fact(rule, 0)); }

  void run(Call& call) const override {
    const std::vector<Value>& items = call.value(0).items();
    call.set(0, items[sequence_position(call, 1, std::ssize(items), std::ssize(items) - 1)]);
  }
};

class SequenceLength final : public Operator {
 public:
  void infer(Inference& rule) const override {
    item_fact(rule, 0);
    rule.set_fact(0, Fact::tensor(DataType::Int64, Dims{}));
  }

  void run(Call& call) const override {
    call.set(0, scalar_tensor<int64_t>(std::ssize(call.value(0).items())));
  }
};

class SplitToSequence final : public Operator {
 public:
  explicit SplitToSequence(const Node& node)
      : axis_(node.attributes.integer("axis", 0)),
        drops_axis_(node.input(1) == nullptr && !node.attributes.flag("keepdims", true)) {}

  void infer(Inference& rule) const override {
    Fact item = Fact::tensor(rule.type(0), rule.fact(0).shape);
    if (drops_axis_) {
      item = layer_fact(item, axis_);
    } else if (item.shape) {
      Dim& size = (*item.shape)[normalize_axis(axis_, item.shape->size())];
      size = rule.has(1) ? common_length(rule, size) : 1;
    }
    rule.set_fact(0, Fact::sequence(std::move(item)));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const size_t axis = normalize_axis(axis_, x.rank());
    std::vector<Value> items;
    int64_t start = 0;
    for (const int64_t length : lengths(call, x.shape()[axis])) {
      require(length >= 0 && length <= x.shape()[axis] - start,
              "a part of length {} at position {} does not fit axis {} of {}", length, start, axis,
              x.shape());
      items.emplace_back(drops_axis_ ? layer_of(x, axis, start) : part_of(x, axis, start, length));
      start += length;
    }
    require(start == x.shape()[axis], "the lengths add up to {}, but axis {} of {} is longer",
            start, axis, x.shape());
    call.set(0, Value::sequence(std::move(items)));
  }

 private:
  /// The length of every part, if they all have the same.
  static Dim common_length(Inference& rule, const Dim& size) {
    const std::optional<Dims> given = rule.elements(1);
    if (!given || given->empty()) return {};
    const Dim& length = given->front();
    if (!length.is_nonnegative() || length.is(0)) return {};
    if (!rule.is_ranked(1) || rule.rank(1) == 0) {
      return same(floor_div(size, length) * length, size) ? length : Dim();
    }
    return same(*given, Dims(given->size(), length)) ? length : Dim();
  }

  static std::span<const int64_t> lengths(Call& call, int64_t size) {
    int64_t length = 1;
    if (call.has(1)) {
      const Tensor& given = call.input(1);
      require(given.rank() <= 1, "split must have rank 0 or 1, but is {}", given.shape());
      if (given.rank() == 1) return {call.read<int64_t>(1), static_cast<size_t>(given.size())};
      length = element_as<int64_t>(given);
      require(length > 0, "split must be positive, but is {}", length);
    }
    const int64_t count = size == 0 ? 0 : (size - 1) / length + 1;
    auto* lengths = call.scratch<int64_t>(count);
    for (int64_t i = 0; i < count; ++i) lengths[i] = std::min(length, size - i * length);
    return {lengths, static_cast<size_t>(count)};
  }

  int64_t axis_;
  bool drops_axis_;
};

class ConcatFromSequence final : public Operator {
 public:
  explicit ConcatFromSequence(const Node& node)
      : axis_(node.attributes.integer("axis")), stacks_(node.attributes.flag("new_axis")) {}

  void infer(Inference& rule) const override {
    const Fact item = item_fact(rule, 0);
    rule.set_fact(0, stacked_fact(stacks_ ? item : layer_fact(item, axis_), axis_, Dim()));
  }

  void run(Call& call) const override {
    const std::vector<Value>& items = call.value(0).items();
    call.set(0, stacks_ ? stack_layers(items, axis_) : concatenate_parts(items, axis_));
  }

 private:
  int64_t axis_;
  bool stacks_;
};

const Registration kSequenceOperators{
    {"SequenceEmpty", make<SequenceEmpty>, kDynamic},
    {"SequenceConstruct", make<SequenceConstruct>, kDynamic},
    {"SequenceInsert", make<SequenceInsert>, kDynamic},
    {"SequenceErase", make<SequenceErase>, kDynamic},
    {"SequenceAt", make<SequenceAt>, kDynamic},
    {"SequenceLength", make<SequenceLength>, kDynamic},
    {"SplitToSequence", make<SplitToSequence>, kDynamic},
    {"ConcatFromSequence", make<ConcatFromSequence>, kDynamic},
};

}  // namespace
}  // namespace ferrule::ops
