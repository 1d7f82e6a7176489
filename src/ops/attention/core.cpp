#include "ops/attention/core.h"

#include <algorithm>
#include <cmath>

#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

constexpr int64_t kMostHeads = 1 << 16;

Variable* scaled_scores(Builder& add, Variable* query, Variable* key, double scale) {
  const DataType type = query->fact.type;
  key = add.transpose(key, {0, 1, 3, 2});
  if (bit_width(type) >= 32 || scale < 0) {
    return add("Mul", {add("MatMul", {query, key}), add.scalar(scale, type)});
  }
  // In 16 bits the MatMul could overflow before it is scaled, so both operands are scaled first.
  Variable* root = add.scalar(std::sqrt(scale), type);
  return add("MatMul", {add("Mul", {query, root}), add("Mul", {key, root})});
}

}  // namespace

bool are_ranked(const std::vector<Variable*>& inputs) {
  return std::all_of(inputs.begin(), inputs.end(), [](const Variable* input) {
    return input == nullptr || input->fact.shape.has_value();
  });
}

void require_inputs(const std::vector<Variable*>& inputs, std::initializer_list<size_t> indices) {
  for (const size_t index : indices) {
    if (inputs[index] == nullptr) fail(ErrorKind::InvalidModel, "input {} is missing", index);
  }
}

void refuse(bool uses, std::string_view feature) {
  if (uses) fail(ErrorKind::Unsupported, "{} is not supported", feature);
}

int64_t head_count(const Node& node, std::string_view name) {
  const int64_t heads = count_attribute(node, name);
  require(heads <= kMostHeads, "{} heads are too many", heads);
  return heads;
}

Dim head_size(const Dim& width, int64_t heads) {
  require(!width.is_constant() || (width.value() > 0 && width.value() % heads == 0),
          "a width of {} cannot be split into {} heads", width, heads);
  return floor_div(width, Dim(heads));
}

Variable* size_of(Builder& add, Variable* value, int64_t axis) {
  return add("Gather",
             {add("Shape", {value}), add.scalar(static_cast<double>(axis), DataType::Int64)});
}

Variable* unsqueeze(Builder& add, Variable* value, const std::vector<int64_t>& axes) {
  return add("Unsqueeze", {value, add.integers(axes)});
}

std::vector<Variable*> split_last(Builder& add, Variable* value,
                                  const std::vector<int64_t>& sizes) {
  return add.multi("Split", {value, add.integers(sizes)}, sizes.size(), {{"axis", -1}});
}

Variable* split_heads(Builder& add, Variable* value, int64_t heads) {
  expect_shape(dims_of(value), "queries, keys and values", Dims(3));
  const Dim size = head_size(dims_of(value)[2], heads);
  return add.transpose(add.reshape(value, {0, 0, heads, size.is_constant() ? size.value() : -1}),
                       {0, 2, 1, 3});
}

Variable* merge_heads(Builder& add, Variable* value) {
  return flatten_heads(add, add.transpose(value, {0, 2, 1, 3}));
}

Variable* flatten_heads(Builder& add, Variable* value) {
  const Dim width = dims_of(value)[2] * dims_of(value)[3];
  return add.reshape(value, {0, 0, width.is_constant() ? width.value() : -1});
}

Variable* append_to_cache(Builder& add, Variable* past, Variable* latest) {
  return past == nullptr ? latest : add("Concat", {past, latest}, {{"axis", 2}});
}

Variable* repeat_heads(Builder& add, Variable* value, Variable* query) {
  const Dim& own = dims_of(value)[1];
  const Dim& wanted = dims_of(query)[1];
  if (same(own, wanted)) return value;
  if (!own.is_constant() || !wanted.is_constant()) {
    const auto sizes = [&](Variable* x, int64_t start, int64_t end) {
      return add("Shape", {x}, {{"start", start}, {"end", end}});
    };
    const auto joined = [&](const std::vector<Variable*>& parts) {
      return add("Concat", parts, {{"axis", 0}});
    };
    Variable* times = add("Div", {sizes(query, 1, 2), sizes(value, 1, 2)});
    Variable* copies =
        add("Expand", {unsqueeze(add, value, {2}), joined({times, add.integers({1, 1})})});
    return add("Reshape",
               {copies, joined({sizes(value, 0, 1), sizes(query, 1, 2), sizes(value, 2, 4)})},
               {{"allowzero", 1}});
  }
  const int64_t shared = own.value();
  const int64_t heads = wanted.value();
  require(shared > 0 && heads % shared == 0 && heads <= kMostHeads,
          "{} query heads cannot share {} key and value heads", heads, shared);
  std::vector<int64_t> sources(heads);
  for (int64_t head = 0; head < heads; ++head) sources[head] = head / (heads / shared);
  return add("Gather", {value, add.integers(sources)}, {{"axis", 1}});
}

Variable* masked_scores(Builder& add, Variable* scores, Variable* bias) {
  Variable* hidden = add.scalar(-HUGE_VAL, scores->fact.type);
  return add("Where", {add("Equal", {bias, hidden}), hidden, add("Add", {scores, bias})});
}

Variable* weigh_visible_values(Builder& add, Variable* weights, Variable* value, Variable* bias) {
  Variable* ordinary = repeat_heads(add, add("ferrule::DropOutliers", {value}), weights);
  return add("ferrule::AddOutliers", {add("MatMul", {weights, ordinary}), weights, value, bias});
}

Attended attend(Builder& add, Variable* query, Variable* key, Variable* value, Variable* bias,
                const AttentionOptions& options) {
  const Dims& q = dims_of(query);
  expect_shape(q, "the queries", Dims(4));
  expect_shape(dims_of(key), "the keys", {q[0], {}, {}, q[3]});
  expect_shape(dims_of(value), "the values", {q[0], dims_of(key)[1], dims_of(key)[2], {}});
  const DataType type = query->fact.type;
  double scale = options.scale.value_or(1);
  Variable* factor = query;
  if (!options.scale && q[3].is_constant()) {
    scale = 1 / std::sqrt(static_cast<double>(q[3].value()));
  } else if (!options.scale) {
    Variable* root = add("Sqrt", {add.cast(size_of(add, query, 3), DataType::Float64)});
    factor = add("Div", {query, add.cast(root, type)});
  }

  Attended attended{};
  attended.scaled = scaled_scores(add, factor, repeat_heads(add, key, query), scale);
  attended.capped = attended.scaled;
  if (options.softcap > 0) {
    Variable* cap = add.scalar(options.softcap, type);
    attended.capped = add("Mul", {add("Tanh", {add("Div", {attended.scaled, cap})}), cap});
  }
  attended.biased = attended.capped;
  if (bias != nullptr) {
    attended.biased = masked_scores(add, attended.capped, bias);
    expect_shape(dims_of(attended.biased), "the masked scores", dims_of(attended.capped));
  }
  const DataType precise =
      options.softmax_type == DataType::Undefined ? type : options.softmax_type;
  attended.weights = add.cast(add("Softmax", {add.cast(attended.biased, precise)}), type);
  value = add.cast(value, type);
  attended.output = bias == nullptr
                        ? add("MatMul", {attended.weights, repeat_heads(add, value, query)})
                        : weigh_visible_values(add, attended.weights, value, bias);
  return attended;
}

Variable* share_beside_sinks(Builder& add, const Attended& attended, Variable* sinks) {
  Variable* lead = add("ReduceLogSumExp", {attended.biased, add.integers({-1})});
  sinks = add.reshape(add.cast(sinks, lead->fact.type), {dims_of(lead)[1].value(), 1, 1});
  return add("Sigmoid", {add("Sub", {lead, sinks})});
}

}  // namespace ferrule::ops
