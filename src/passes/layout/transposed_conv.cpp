// ConvTranspose as sub-pixel convolutions. With a stride of s, each of the s phases of the output
// is an ordinary convolution with every s-th tap. One convolution computes, as channels, all the
// phases that have equally many taps, and they are then interleaved. Padding shorter phases with
// zero taps would let a NaN reach outputs that do not read it.
#include <algorithm>
#include <numeric>

#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/nn/window.h"
#include "passes/fuse/fuse.h"
#include "passes/quantized_weights.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// For each axis: a range of phases, their number of taps, and their convolution's pads.
struct Phases {
  Ints first;
  Ints count;
  Ints taps;
  std::vector<int64_t> pads;
};

/// Filters by group, phase and output channel.
Tensor phase_filters(const Tensor& weights, int64_t groups, const Ints& strides,
                     const Phases& phases) {
  const Ints& taps = phases.taps;
  const Shape& from = weights.shape();
  const Ints from_steps = strides_of(from);
  const int64_t depth = from[0] / groups;
  const int64_t group_filters = element_count(phases.count) * from[1];
  Shape shape{groups * group_filters, depth};
  for (const int64_t count : taps) shape.push_back(count);
  Tensor filters = uninitialized(DataType::Float32, shape);
  const int64_t plane = element_count(taps);
  float* phase_start = filters.data<float>();
  Ints phase = filled(taps.size(), 0);
  do {
    float* to = phase_start;
    Ints tap = filled(taps.size(), 0);
    do {
      int64_t offset = 0;
      for (size_t axis = 0; axis < taps.size(); ++axis) {
        const int64_t at =
            phases.first[axis] + phase[axis] + (taps[axis] - 1 - tap[axis]) * strides[axis];
        offset += at * from_steps[axis + 2];
      }
      const float* source = weights.data<float>();
      for (int64_t out = 0; out < from[1]; ++out) {
        for (int64_t in = 0; in < from[0]; ++in) {
          to[((in / depth * group_filters + out) * depth + in % depth) * plane] =
              source[in * from_steps[0] + out * from_steps[1] + offset];
        }
      }
      ++to;
    } while (next_index(tap, taps));
    phase_start += from[1] * depth * plane;
  } while (next_index(phase, phases.count));
  return filters;
}

/// These phases of a ConvTranspose, as batch x sizes x groups x phases x channels. Up to `axis`,
/// they are known to have equally many taps.
Variable* convolve_phases(const Node& node, Builder& add, const Ints& strides, Phases phases,
                          size_t axis = 0) {
  const ir::Constant& weights = *node.input(1)->fact.constant;
  const size_t rank = strides.size();
  for (; axis < rank; ++axis) {
    const int64_t longer = weights.shape()[axis + 2] % strides[axis];
    if (longer == 0) continue;
    Phases shorter = phases;
    phases.count[axis] = shorter.first[axis] = longer;
    shorter.count[axis] -= longer;
    --shorter.taps[axis];
    --shorter.pads[axis];
    const Variables parts{convolve_phases(node, add, strides, phases, axis + 1),
                          convolve_phases(node, add, strides, shorter, axis + 1)};
    return add("Concat", parts, {{"axis", static_cast<int64_t>(rank + 2 + axis)}});
  }

  const int64_t groups = node.attributes.integer("group", 1);
  const int64_t channels = weights.shape()[1];
  Variable* bias = node.input(2);
  if (bias != nullptr) {
    bias = add("Tile", {add.reshape(bias, {groups, channels}),
                        add.integers({1, element_count(phases.count)})});
    bias = add.reshape(bias, {-1});
  }
  Variable* filters = add.graph().add_constant(
      node.input(1)->name(), rearranged_weights(weights, [&](const Tensor& from) {
        return phase_filters(from, groups, strides, phases);
      }));
  Variable* y =
      add("Conv", {node.input(0), filters, bias},
          marked_fp32_if(is_marked_fp32(node), {{"pads", phases.pads}, {"group", groups}}));
  std::vector<int64_t> apart(rank + 1, 0);
  apart.push_back(groups);
  apart.insert(apart.end(), phases.count.begin(), phases.count.end());
  apart.push_back(channels);
  return add.reshape(to_channels_last(add, y), apart);
}

Variables transposed_as_conv(Node& node, Builder& add) {
  if (node.input(1) == nullptr) return {};
  const ir::Attributes& attributes = node.attributes;
  const ir::ConstantPtr& weights = node.input(1)->fact.constant;
  const int64_t rank = rank_of(node.input(0)) - 2;
  if (!node.domain.empty() || rank < 1 || !weights || weights->type() != DataType::Float32 ||
      weights->size() == 0 || attributes.has("output_shape") ||
      attributes.text("auto_pad", "").starts_with("SAME")) {
    return {};
  }
  const int64_t groups = attributes.integer("group", 1);
  const int64_t channels = weights->shape()[1];
  if (groups < 1 || weights->shape()[0] % groups != 0) return {};
  const ops::WindowAttributes window(attributes);
  std::vector<int64_t> extra = attributes.integers("output_padding");
  extra.resize(rank);
  Ints strides;
  Ints taps;
  std::vector<int64_t> pads(2 * rank);
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t kernel = weights->shape()[axis + 2];
    const int64_t stride = window.stride(axis);
    if (window.dilation(axis) != 1 || stride > kernel) return {};
    // A crop that is longer than the result must be an error, but Slice would clamp it. So decline
    // where that can happen.
    if (window.pad_begin(axis) + window.pad_end(axis) > kernel + extra[axis] &&
        !shape_of(node.input(0))[axis + 2].is_constant()) {
      return {};
    }
    strides.push_back(stride);
    taps.push_back(ceil_div(kernel, stride));
    // Whole pixels of the crop are left out by padding less, as far as the shortest phase allows.
    const int64_t before = std::min(window.pad_begin(axis) / stride, kernel / stride - 1);
    const int64_t surplus = taps[axis] * stride - kernel - extra[axis] + window.pad_end(axis);
    const int64_t after = surplus < 0 ? -ceil_div(-surplus, stride)
                                      : std::min(surplus / stride, taps[axis] - 1 - before);
    pads[axis] = taps[axis] - 1 - before;
    pads[rank + axis] = taps[axis] - 1 - after;
    starts.push_back(window.pad_begin(axis) - before * stride);
    ends.push_back(surplus == after * stride ? INT64_MAX : after * stride - surplus);
  }
  Variable* phases = convolve_phases(node, add, strides, {filled(rank, 0), strides, taps, pads});
  Variable* y = interleave_phases(add, phases, strides, groups * channels);
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 1);
  return {to_channels_first(
      add, add("Slice", {y, add.integers(starts), add.integers(ends), add.integers(axes)}))};
}

}  // namespace

Variable* interleave_phases(Builder& add, Variable* x, const Ints& strides, int64_t all_channels) {
  const auto rank = std::ssize(strides);
  std::vector<int64_t> order{0};
  std::vector<int64_t> factors{1};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, 2 + rank + axis});
    factors.push_back(strides[axis]);
  }
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  Variable* sizes = add("Mul", {add("Shape", {x}, {{"end", rank + 1}}), add.integers(factors)});
  Variable* target = add("Concat", {sizes, add.integers({all_channels})}, {{"axis", 0}});
  return add("Reshape", {add.transpose(x, order), target}, {{"allowzero", 1}});
}

void add_transposed_convolutions(Rewriter& rewriter) {
  rewriter.add_for({"ConvTranspose"}, transposed_as_conv);
}

}  // namespace ferrule::passes
