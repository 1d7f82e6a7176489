// Some networks start with a space-to-depth, as YOLO's Focus layer does: they slice a picture into
// its phases, such as its even and odd rows and columns, and concatenate those as channels. A
// convolution of the result equals one of the picture itself, with a larger kernel and stride.
#include <algorithm>

#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/nn/window.h"
#include "ops/tensor/slice.h"
#include "passes/quantized_weights.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// With more channels, the smaller kernel is faster, for example by Winograd's algorithm.
constexpr int64_t kMostPictureChannels = 4;

/// Every `step`-th row and column of `image`, from `start`.
struct Phase {
  Variable* image;
  std::array<int64_t, 2> start{0, 0};
  std::array<int64_t, 2> step{1, 1};
};

std::optional<Phase> phase_of(Variable* part) {
  Phase phase{part};
  const auto is_stepped = [](int64_t step) { return step > 1; };
  while (!std::ranges::all_of(phase.step, is_stepped)) {
    const Node* node = phase.image->producer();
    if (node == nullptr || !node->is("Slice") || rank_of(node->input(0)) != 4) return {};
    ops::Inference rule(*node, ops::operand_facts(*node));
    const auto slices = ops::resolve_slice(rule);
    phase.image = node->input(0);
    for (int axis = 0; axis < 4; ++axis) {
      const Dim& size = shape_of(phase.image)[axis];
      if (!slices) return {};
      const auto& [start, step, count] = (*slices)[axis];
      if ((*slices)[axis].is_whole(size)) continue;
      if (axis < 2 || phase.step[axis - 2] != 1 || !start.is_constant() || !step.is_constant() ||
          step.value() < 2 || start.value() >= step.value() || !same(count * step, size)) {
        return {};
      }
      phase.start[axis - 2] = start.value();
      phase.step[axis - 2] = step.value();
    }
  }
  return phase;
}

/// Empty unless the parts are all the phases of one picture, each once.
std::vector<Phase> phases_in(const Node& concat) {
  std::vector<Phase> phases;
  for (Variable* part : concat.inputs()) {
    const std::optional<Phase> phase = phase_of(part);
    const auto clashes = [&](const Phase& other) {
      return other.image != phase->image || other.step != phase->step ||
             other.start == phase->start;
    };
    if (!phase || std::ranges::any_of(phases, clashes)) return {};
    phases.push_back(*phase);
  }
  if (!phases.empty() && std::ssize(phases) != phases[0].step[0] * phases[0].step[1]) return {};
  return phases;
}

Tensor interleaved_filters(const Tensor& weights, const std::vector<Phase>& phases) {
  const Shape& from = weights.shape();
  const auto [down, across] = phases[0].step;
  const Shape shape{from[0], from[1] / std::ssize(phases), from[2] * down, from[3] * across};
  Tensor filters = uninitialized(DataType::Float32, shape);
  const Ints strides = strides_of(shape);
  const float* weight = weights.data<float>();
  Ints at = filled(4, 0);
  do {
    const Phase& phase = phases[at[1] / shape[1]];
    const Ints to{at[0], at[1] % shape[1], at[2] * down + phase.start[0],
                  at[3] * across + phase.start[1]};
    filters.data<float>()[offset_of(to, strides)] = *weight++;
  } while (next_index(at, from));
  return filters;
}

Variable* fold_phases(const Node& concat, const Node& conv, Builder& add) {
  const ir::Constant& weights = *conv.input(1)->fact.constant;
  const int64_t axis = concat.attributes.integer("axis", 1);
  if (weights.type() != DataType::Float32 || weights.shape().size() != 4 || weights.size() == 0 ||
      (axis != 1 && axis != -3) || conv.attributes.integer("group", 1) != 1 ||
      conv.attributes.text("auto_pad", "NOTSET") != "NOTSET") {
    return nullptr;
  }
  const std::vector<Phase> phases = phases_in(concat);
  if (phases.empty()) return nullptr;
  const int64_t channels = weights.shape()[1] / std::ssize(phases);
  if (channels > kMostPictureChannels || channels * std::ssize(phases) != weights.shape()[1] ||
      !shape_of(phases[0].image)[1].is(channels)) {
    return nullptr;
  }
  const ops::WindowAttributes window(conv.attributes);
  std::vector<int64_t> strides(2);
  std::vector<int64_t> pads(4);
  for (int i = 0; i < 2; ++i) {
    if (window.dilation(i) != 1) return nullptr;
    strides[i] = window.stride(i) * phases[0].step[i];
    pads[i] = window.pad_begin(i) * phases[0].step[i];
    pads[2 + i] = window.pad_end(i) * phases[0].step[i];
  }
  Variable* filters = add.graph().add_constant(conv.input(1)->name(),
                                               rearranged_weights(weights, [&](const Tensor& from) {
                                                 return interleaved_filters(from, phases);
                                               }));
  return add("Conv", {phases[0].image, filters, conv.input(2)},
             {{"strides", strides}, {"pads", pads}});
}

}  // namespace

void add_phase_folding(Rewriter& rewriter) {
  const Pattern concat = Pattern::op_starting("Concat", {Pattern()});
  rewriter.add(Pattern::op_starting("Conv", {concat, Pattern::constant()}),
               [=](const Match& m, Builder& add) {
                 return fold_phases(m.node(concat), *m.root()->producer(), add);
               });
}

}  // namespace ferrule::passes
