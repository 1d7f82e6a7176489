// Merges a sum of convolutions of one input into the largest of them. Networks that were trained
// with parallel branches, after RepVGG (Ding et al., 2021), are often exported without this step.
#include <algorithm>
#include <cmath>

#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/nn/window.h"
#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"
#include "passes/simplify/affine.h"

namespace ferrule::passes {
namespace {

/// A convolution, or a scale and shift of each channel seen as one.
struct Branch {
  Variable* x;
  const Node* conv;  ///< Null for a scale and shift.
  ops::WindowAttributes window;
  Shape shape;
  /// For a scale and shift, one for each channel.
  std::vector<float> scales;
  std::vector<float> bias;
};

std::optional<Branch> convolution_branch(const Variable* y) {
  const Node* conv = y->producer();
  if (conv == nullptr || !conv->is("Conv") || sole_reader(y) == nullptr ||
      conv->input(1) == nullptr) {
    return {};
  }
  const ir::ConstantPtr& weights = conv->input(1)->fact.constant;
  const ops::WindowAttributes window(conv->attributes);
  if (!weights || weights->type() != DataType::Float32 || weights->quantized() != nullptr ||
      weights->size() == 0 || window.auto_pad != ops::WindowAttributes::AutoPad::NotSet) {
    return {};
  }
  const int64_t filters = weights->shape()[0];
  const auto bias = conv->input(2) == nullptr ? std::vector<float>(filters)
                                              : along_axis(conv->input(2), 1, 0, filters);
  if (!bias) return {};
  return Branch{conv->input(0), conv, window, weights->shape(), {}, *bias};
}

/// `y` as a chain of constant scales and shifts of the input of `main`, which a batch norm becomes.
std::optional<Branch> affine_branch(Variable* y, const Branch& main) {
  constexpr int kLongestChain = 3;
  // A larger shift would have to cancel against the scaled input.
  constexpr float kLargestShift = 16;
  const int64_t channels = main.shape[0];
  Branch branch{main.x,
                nullptr,
                ops::WindowAttributes({}),
                filled(main.shape.size(), 1),
                std::vector<float>(channels, 1),
                std::vector<float>(channels)};
  // A plain residual costs nothing in the convolution's epilogue.
  if (y == main.x || !same_shape(y, main.x)) return {};
  for (int step = 0; y != main.x; ++step) {
    const Node* node = y->producer();
    if (step == kLongestChain || node == nullptr || sole_reader(y) == nullptr ||
        !(node->is("Add") || node->is("Sub") || node->is("Mul")) || node->opset < 7) {
      return {};
    }
    y = node->input(0);
    const std::optional<Affine> affine = affine_of(*node, y, 1, channels);
    if (!affine) return {};
    for (int64_t c = 0; c < channels; ++c) {
      branch.bias[c] += branch.scales[c] * affine->shift[c];
      branch.scales[c] *= affine->scale[c];
    }
  }
  if (!std::ranges::all_of(branch.bias, [](float b) { return std::abs(b) <= kLargestShift; }) ||
      !std::ranges::all_of(branch.scales, [](float s) { return std::isfinite(s); })) {
    return {};
  }
  return branch;
}

/// Where the kernel of `other` starts in that of `main`, if it lies inside it for every output.
std::optional<Ints> kernel_offsets(const Branch& main, const Branch& other) {
  Ints offsets;
  for (size_t axis = 0; axis + 2 < main.shape.size(); ++axis) {
    const int64_t step = main.window.dilation(axis);
    const int64_t before = main.window.pad_begin(axis) - other.window.pad_begin(axis);
    const int64_t after = main.window.pad_end(axis) - other.window.pad_end(axis);
    if (main.window.stride(axis) != other.window.stride(axis) ||
        (other.shape[axis + 2] > 1 && other.window.dilation(axis) != step) || before < 0 ||
        after < 0 || before % step != 0 ||
        before + after != (main.shape[axis + 2] - other.shape[axis + 2]) * step) {
      return {};
    }
    offsets.push_back(before / step);
  }
  return offsets;
}

Tensor merged_weights(const Branch& main, const Branch& other, const Ints& offsets) {
  Tensor sum = main.conv->input(1)->fact.constant->tensor().clone();
  const Ints strides = strides_of(main.shape);
  int64_t corner = 0;
  for (size_t axis = 0; axis < offsets.size(); ++axis) corner += offsets[axis] * strides[axis + 2];
  float* to = sum.data<float>() + corner;
  if (other.conv == nullptr) {
    for (int64_t c = 0; c < main.shape[0]; ++c) {
      to[c * strides[0] + c % main.shape[1] * strides[1]] += other.scales[c];
    }
    return sum;
  }
  const Tensor& weights = other.conv->input(1)->fact.constant->tensor();
  const int64_t kernels = main.shape[0] * main.shape[1];
  const int64_t taps = weights.size() / kernels;
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t place = 0;
    int64_t rest = tap;
    for (size_t axis = strides.size() - 1; axis >= 2; rest /= other.shape[axis--]) {
      place += rest % other.shape[axis] * strides[axis];
    }
    const float* from = weights.data<float>() + tap;
    for (int64_t k = 0; k < kernels; ++k) to[k * strides[1] + place] += from[k * taps];
  }
  return sum;
}

Variables merge_branches(Node& node, Builder& add) {
  if (!node.domain.empty() || node.input(0) == nullptr || node.input(1) == nullptr ||
      node.input(0) == node.input(1) || !same_shape(node.input(0), node.input(1))) {
    return {};
  }
  for (size_t side = 0; side < 2; ++side) {
    std::optional<Branch> main = convolution_branch(node.input(side));
    if (!main) continue;
    std::optional<Branch> other = convolution_branch(node.input(1 - side));
    if (!other) other = affine_branch(node.input(1 - side), *main);
    if (!other || other->x != main->x ||
        (other->conv != nullptr && (other->shape[1] != main->shape[1] ||
                                    is_marked_fp32(*other->conv) != is_marked_fp32(*main->conv)))) {
      continue;
    }
    const std::optional<Ints> offsets = kernel_offsets(*main, *other);
    if (!offsets) continue;
    std::ranges::transform(main->bias, other->bias, main->bias.begin(), std::plus());
    Variable* weights = add.graph().add_constant(
        main->conv->input(1)->name(), ir::make_constant(merged_weights(*main, *other, *offsets)));
    return copy_with(add, *main->conv,
                     {main->x, weights, add.constant(Tensor::from({main->shape[0]}, main->bias))});
  }
  return {};
}

}  // namespace

void add_parallel_convolutions(Rewriter& rewriter) { rewriter.add_for({"Add"}, merge_branches); }

}  // namespace ferrule::passes
