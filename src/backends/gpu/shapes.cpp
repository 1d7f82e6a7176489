#include "backends/gpu/shapes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/gpu/placement.h"
#include "ops/nn/transposed_window.h"

namespace ferrule::gpu {
namespace {

// Indexed by ExactOp.
constexpr std::array<std::string_view, 20> kExactNames{"Cast",
                                                       "Where",
                                                       "Not",
                                                       "And",
                                                       "Or",
                                                       "Xor",
                                                       "Equal",
                                                       "Less",
                                                       "LessOrEqual",
                                                       "Greater",
                                                       "GreaterOrEqual",
                                                       "Add",
                                                       "Sub",
                                                       "Mul",
                                                       "Min",
                                                       "Max",
                                                       "IsNaN",
                                                       "Floor",
                                                       "Ceil",
                                                       "Pow"};

/// A walk over the result, with a broadcasting view of each of the first `count` inputs.
std::optional<Walk> broadcast_walk(const Binding& binding, size_t count) {
  const Shape shape = binding.output_shape();
  std::vector<Ints> strides;
  for (size_t i = 0; i < count; ++i)
    strides.push_back(broadcast_strides(binding.input_shape(i), shape));
  return Walk::of(shape, strides);
}

Span device_span(const ops::AxisSpan& span) {
  return {static_cast<uint32_t>(span.outer), static_cast<uint32_t>(span.count),
          static_cast<uint32_t>(span.inner)};
}

uint32_t count_of(const Shape& shape, size_t first, size_t last) {
  return static_cast<uint32_t>(product(shape, first, last));
}

NormShape norm_of(const Binding& binding, int64_t width, int64_t groups, int64_t spread) {
  return {.rows = static_cast<uint32_t>(element_count(binding.input_shape(0)) / width),
          .count = static_cast<uint32_t>(width),
          .groups = static_cast<uint32_t>(groups),
          .spread = static_cast<uint32_t>(spread),
          .epsilon = binding.node.attributes.real("epsilon", 1e-5F),
          .centres = !binding.node.is("RMSNormalization")};
}

std::optional<Window> device_window(const ops::Window& placed, int64_t images, int64_t channels) {
  Window window{static_cast<int32_t>(images),
                static_cast<int32_t>(channels),
                {1, 1},
                {1, 1},
                {1, 1},
                {1, 1},
                {1, 1}};
  for (size_t from = 0; from < placed.rank(); ++from) {
    const int64_t reach = placed.input[from] + placed.pads_begin[from] + placed.pads_end[from] +
                          placed.strides[from] + placed.kernel[from] * placed.dilations[from];
    if (reach > INT32_MAX) return std::nullopt;
    const size_t to = from + 2 - placed.rank();
    window.input[to] = placed.input[from];
    window.output[to] = placed.output[from];
    window.kernel[to] = placed.kernel[from];
    window.strides[to] = placed.strides[from];
    window.dilations[to] = placed.dilations[from];
    window.pads_begin[to] = placed.pads_begin[from];
    window.pads_end[to] = placed.pads_end[from];
  }
  return window;
}

}  // namespace

std::optional<Walk> Walk::of(const Shape& shape, const std::vector<Ints>& strides) {
  Walk walk{{.count = static_cast<uint32_t>(element_count(shape))},
            std::vector<View>(strides.size())};
  int& rank = walk.axes.rank;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = rank > 0;
    for (size_t i = 0; merges && i < strides.size(); ++i) {
      merges = walk.views[i].steps[rank - 1] == strides[i][axis] * shape[axis];
    }
    if (!merges) {
      if (rank == kMostAxes) return std::nullopt;
      walk.axes.sizes[rank++] = 1;
    }
    walk.axes.sizes[rank - 1] *= shape[axis];
    for (size_t i = 0; i < strides.size(); ++i) {
      walk.views[i].steps[rank - 1] = static_cast<int32_t>(strides[i][axis]);
    }
  }
  if (rank == 0) walk.axes.sizes[rank++] = 1;
  return walk;
}

Copy dense_copy(int64_t count) { return *strided_copy({count}, 0, {1}, 0, {1}); }

std::optional<Copy> strided_copy(const Shape& shape, int64_t from_start, const Ints& from_strides,
                                 int64_t to_start, const Ints& to_strides) {
  const std::optional<Walk> walk = Walk::of(shape, {from_strides, to_strides});
  if (!walk) return std::nullopt;
  Copy copy{walk->axes, walk->views[0], walk->views[1]};
  copy.from.start = static_cast<int32_t>(from_start);
  copy.to.start = static_cast<int32_t>(to_start);
  return copy;
}

Copy padding_copy(const Shape& from, const Ints& from_strides, const Ints& before, const Shape& to,
                  float fill) {
  Copy copy{.axes = {static_cast<int>(to.size()), static_cast<uint32_t>(element_count(to))},
            .pads = true,
            .fill = fill};
  const Ints to_strides = strides_of(to);
  // Offsets wrap at 32 bits on the device, so a start beyond that range still comes out right.
  uint32_t start = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    copy.axes.sizes[axis] = to[axis];
    copy.from.steps[axis] = static_cast<int32_t>(from_strides[axis]);
    copy.to.steps[axis] = static_cast<int32_t>(to_strides[axis]);
    copy.first[axis] = std::clamp<int64_t>(before[axis], 0, to[axis]);
    copy.last[axis] = std::clamp<int64_t>(before[axis] + from[axis], 0, to[axis]);
    start -= static_cast<uint32_t>(before[axis]) * static_cast<uint32_t>(from_strides[axis]);
  }
  copy.from.start = static_cast<int32_t>(start);
  return copy;
}

std::vector<std::string> elementwise_types() {
  std::vector<std::string> types = ops::elementwise_types();
  types.insert(types.end(), kExactNames.begin(), kExactNames.end());
  return types;
}

std::optional<ElementwiseChain> elementwise_chain(const Binding& binding) {
  const auto terms =
      ops::formula_of(binding.node, [&](size_t input) { return binding.scalar(input); });
  if (!terms) return std::nullopt;
  int64_t inputs = 0;
  for (const ops::Term& term : *terms) {
    inputs = std::max({inputs, -term.first, -term.second.value_or(0)});
  }
  for (int64_t i = 0; i < inputs; ++i) {
    if (!is_device_float(binding.rule.type(i))) return std::nullopt;
  }
  const std::optional<Walk> walk = broadcast_walk(binding, inputs);
  if (!walk) return std::nullopt;
  return ElementwiseChain{*terms, *walk};
}

std::optional<ExactShape> exact_shape(const Binding& binding) {
  const auto* name = std::ranges::find(kExactNames, binding.node.op_type);
  const size_t count = binding.rule.input_count();
  if (name == kExactNames.end()) return std::nullopt;
  const auto op = static_cast<ExactOp>(name - kExactNames.begin());
  const bool is_integer = !is_device_float(binding.rule.type(op == ExactOp::Where ? 1 : 0));
  const bool needs_integers = op >= ExactOp::Add && op <= ExactOp::Max;
  if ((needs_integers && (!is_integer || count != 2)) || (op > ExactOp::Max && is_integer) ||
      (binding.node.opset < 7 && count > 1)) {
    return std::nullopt;
  }
  const std::optional<Walk> walk = broadcast_walk(binding, count);
  if (!walk) return std::nullopt;
  return ExactShape{op, is_integer, *walk};
}

Shape leading_axes(const Shape& shape, size_t kept) {
  return Shape(std::span(shape).first(shape.size() - std::min(kept, shape.size())));
}

std::optional<MatMulShape> matmul_shape(const Binding& binding) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (binding.rule.type(0) != DataType::Float32 ||
      (binding.node.is("Gemm") && (binding.rule.has(2) || attributes.is_nonzero("transA") ||
                                   attributes.real("alpha", 1) != 1))) {
    return std::nullopt;
  }
  const Shape a = binding.input_shape(0);
  const Shape b = binding.input_shape(1);
  const bool is_transposed = attributes.is_nonzero("transB");
  const int64_t columns = b.size() == 1 ? 1 : is_transposed ? b[0] : b.back();
  const Shape batch = element_count(leading_axes(b, 2)) == 1
                          ? Shape()
                          : leading_axes(binding.output_shape(), a.size() == 1 ? 1 : 2);
  const int64_t rows = element_count(binding.output_shape()) / columns / element_count(batch);
  return MatMulShape{batch, rows, a.back(), columns, is_transposed};
}

Ints matrix_strides(const Shape& operand, const Shape& batch) {
  if (batch.empty()) return {};
  const Shape own = leading_axes(operand, 2);
  Ints strides = broadcast_strides(own, batch);
  for (int64_t& stride : strides) stride *= element_count(operand) / element_count(own);
  return strides;
}

Span span_along(const Shape& shape, int64_t axis) {
  const size_t at = normalize_axis(axis, shape.size());
  return {count_of(shape, 0, at), static_cast<uint32_t>(shape[at]),
          count_of(shape, at + 1, shape.size())};
}

Span softmax_span(const Binding& binding) { return device_span(ops::softmax_span(binding.rule)); }

std::optional<NormShape> norm_shape(const Binding& binding) {
  if (binding.node.is("LayerNormalization") || binding.node.is("RMSNormalization")) {
    const std::optional<int64_t> width = ops::normalized_width(binding.rule);
    return width ? std::optional(norm_of(binding, *width, 1, 1)) : std::nullopt;
  }
  const Shape shape = binding.input_shape(0);
  const int64_t groups = binding.node.attributes.integer("num_groups", shape[1]);
  const int64_t image = product(shape, 1, shape.size());
  // There is a scale for each channel, or before opset 21 for each group.
  return norm_of(binding, image / groups, groups, image / element_count(binding.input_shape(1)));
}

std::optional<ReductionShape> reduction_shape(const Binding& binding) {
  const std::optional<ops::AxisSpan> span = ops::reduced_span(binding.rule);
  if (!span || !is_device_float(binding.rule.type(0))) return std::nullopt;
  const std::string& type = binding.node.op_type;
  const bool is_mean = type == "ReduceMean" || type == "GlobalAveragePool";
  const BinaryOp op = is_mean || type == "ReduceSum" ? BinaryOp::Add
                      : type == "ReduceMin"          ? BinaryOp::Min
                                                     : BinaryOp::Max;
  return ReductionShape{device_span(*span), op, is_mean ? 1 / static_cast<float>(span->count) : 1};
}

std::optional<GatherShape> gather_shape(const Binding& binding) {
  const ir::Node& node = binding.node;
  const Shape data = binding.input_shape(0);
  const Shape indices = binding.input_shape(1);
  const bool has_tuples = node.is("GatherND");
  const size_t first =
      has_tuples ? 0 : normalize_axis(node.attributes.integer("axis", 0), data.size());
  const size_t length = has_tuples ? indices.back() : 1;
  const DataType type = binding.rule.type(1);
  if (node.attributes.integer("batch_dims", 0) != 0 || length > kMostAxes ||
      (type != DataType::Int64 && type != DataType::Int32)) {
    return std::nullopt;
  }
  GatherShape gather{.outer = count_of(data, 0, first),
                     .outer_step = count_of(data, first, data.size()),
                     .count = static_cast<uint32_t>(element_count(indices) / length),
                     .inner = count_of(data, first + length, data.size()),
                     .indexed = {.rank = static_cast<int>(length)}};
  std::copy_n(data.begin() + first, length, gather.indexed.sizes);
  return gather;
}

std::optional<GatherElementsShape> gather_elements_shape(const Binding& binding) {
  const Shape data = binding.input_shape(0);
  const size_t axis = normalize_axis(binding.node.attributes.integer("axis", 0), data.size());
  Ints strides = strides_of(data);
  const int64_t step = std::exchange(strides[axis], 0);
  const std::optional<Walk> walk = Walk::of(binding.output_shape(), {strides});
  if (!walk) return std::nullopt;
  return GatherElementsShape{*walk, static_cast<uint32_t>(data[axis]), static_cast<uint32_t>(step)};
}

std::optional<AttentionShape> attention_shape(const Binding& binding) {
  const auto operands = ops::attention_matrices(binding.rule);
  if (!operands || binding.rule.type(0) != DataType::Float32) return std::nullopt;
  const Shape batch = leading_axes((*operands)[3].shape, 2);
  std::vector<Ints> strides;
  for (const ops::Matrices& each : *operands) strides.push_back(each.batch_strides(batch.size()));
  const std::optional<Walk> walk = Walk::of(batch, strides);
  if (!walk) return std::nullopt;
  return AttentionShape{*operands, *walk};
}

std::optional<Window> window_of(const Binding& binding, std::span<const int64_t> kernel) {
  const Shape x = binding.input_shape(0);
  const ops::Window placed = ops::WindowAttributes(binding.node.attributes)
                                 .place(std::span(x).subspan(1, x.size() - 2), kernel);
  return device_window(placed, x[0], x.back());
}

std::optional<Window> transposed_window_of(const Binding& binding) {
  const Shape x = binding.input_shape(0);
  const Shape weights = binding.input_shape(1);
  if (x.size() > 4) return std::nullopt;
  return device_window(ops::TransposedWindowAttributes(binding.node.attributes)
                           .place(std::span(x).subspan(2), std::span(weights).subspan(2)),
                       x[0], binding.output_shape()[1]);
}

bool is_pointwise(const Window& w) {
  const auto both_are = [](const int32_t* pair, int value) {
    return pair[0] == value && pair[1] == value;
  };
  return both_are(w.kernel, 1) && both_are(w.strides, 1) && both_are(w.pads_begin, 0) &&
         both_are(w.pads_end, 0);
}

}  // namespace ferrule::gpu
