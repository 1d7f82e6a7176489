// Lets attention read its queries, keys and values by stride, from wherever they are made.
#include <algorithm>

#include "graph/constant.h"
#include "ops/fused/fused.h"
#include "ops/operator.h"
#include "ops/tensor/slice.h"
#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

using ops::TensorPart;

/// How attention reads one of its operands.
struct Reading {
  Variable* source;
  std::optional<TensorPart> part;
  std::vector<int64_t> permutation;

  static Reading of(const Node& attention, size_t which) {
    return {attention.input(which), ops::attention_part(attention.attributes, which),
            attention.attributes.integers(ops::kAttentionPermutations.at(which))};
  }

  void record(size_t which, Variables& inputs, ir::Attributes& changes) const {
    inputs[which] = source;
    changes.set(std::string(ops::kAttentionPermutations.at(which)), permutation);
    if (!part) return;
    changes.set(std::string(ops::kAttentionParts.at(which)),
                std::vector{part->axis, part->start, part->length});
  }

  /// Whether the source's contiguous axis ends up among the last `axes` axes.
  bool is_dense_within(int64_t axes) const {
    const bool drops = part && part->drops_axis();
    if (drops && part->axis == rank_of(source) - 1) return false;
    return permutation.empty() || std::find(permutation.end() - axes, permutation.end(),
                                            std::ssize(permutation) - 1) != permutation.end();
  }
};

/// The part of its first input that a Split, Slice or Gather gives as `piece`.
std::optional<TensorPart> part_taken(const Variable* piece) {
  const Node* node = piece->producer();
  if (node == nullptr || !node->domain.empty() || rank_of(node->input(0)) < 1) return std::nullopt;
  const Dims& whole = shape_of(node->input(0));
  const auto constant_part = [](int64_t axis, const Dim& start, const Dim& length) {
    const bool is_known = start.is_constant() && length.is_constant() && !length.is(0);
    return is_known ? std::optional(TensorPart{axis, start.value(), length.value()}) : std::nullopt;
  };
  if (node->is("Slice")) {
    ops::Inference rule(*node, ops::operand_facts(*node));
    std::optional<TensorPart> part;
    int cuts = 0;
    const auto slices = ops::resolve_slice(rule).value_or(std::vector<ops::AxisSlice>());
    for (int64_t axis = 0; axis < std::ssize(slices); ++axis) {
      if (slices[axis].is_whole(whole[axis])) continue;
      ++cuts;
      if (slices[axis].step.is(1))
        part = constant_part(axis, slices[axis].start, slices[axis].count);
    }
    return cuts == 1 ? part : std::nullopt;
  }
  if (!node->is("Split") && !node->is("Gather")) return std::nullopt;
  const auto axis =
      static_cast<int64_t>(normalize_axis(node->attributes.integer("axis", 0), whole.size()));
  if (!whole[axis].is_constant()) return std::nullopt;
  if (node->is("Gather")) {
    const auto index = integers_of(node->input(1));
    if (!index || rank_of(node->input(1)) != 0) return std::nullopt;
    const int64_t size = whole[axis].value();
    const int64_t start = index->front() < 0 ? index->front() + size : index->front();
    return start >= 0 && start < size ? std::optional(TensorPart{axis, start, 0}) : std::nullopt;
  }
  Dim start = 0;
  for (const Variable* output : node->outputs()) {
    if (rank_of(output) != std::ssize(whole)) break;
    if (output == piece) return constant_part(axis, start, shape_of(output)[axis]);
    start = start + shape_of(output)[axis];
  }
  return std::nullopt;
}

/// Whether `heads` is `flat` with its last axis cut into two of constant sizes.
bool splits_last_axis(const Dims& flat, const Dims& heads) {
  const size_t rank = flat.size();
  return rank > 0 && heads.size() == rank + 1 && heads[rank - 1].is_constant() &&
         heads[rank].is_constant() && same(flat.back(), heads[rank - 1] * heads[rank]) &&
         same(Dims(flat.begin(), flat.end() - 1), Dims(heads.begin(), heads.end() - 2));
}

/// `flat` with its last axis cut into `count` parts, each of the last two sizes of `heads`.
Variable* as_parts_of_heads(Builder& add, Variable* flat, int64_t count, const Dims& heads) {
  std::vector<int64_t> target(rank_of(flat) - 1, 0);
  target.insert(target.end(), {count, heads[heads.size() - 2].value(), heads.back().value()});
  return add.reshape(flat, target);
}

/// The same reading, from one node further back.
std::optional<Reading> step_back(Reading reading, Builder& add) {
  const Variable* x = reading.source;
  const Node* node = x->producer();
  if (node == nullptr) return std::nullopt;
  reading.source = node->input(0);
  if (node->is("Transpose")) {
    std::vector<int64_t> first = permutation_of(*node);
    if (first.empty()) return std::nullopt;
    if (reading.part) {
      const int64_t axis = reading.part->axis = first[reading.part->axis];
      if (reading.part->drops_axis()) {
        std::erase(first, axis);
        for (int64_t& other : first) other -= other > axis ? 1 : 0;
      }
    }
    reading.permutation = composed(first, reading.permutation);
    return reading;
  }
  if (reading.part) return std::nullopt;
  reading.part = part_taken(x);
  if (reading.part) return reading;

  const Variable* piece = node->input(0);
  if (!ops::has_trait(*node, ops::kView) || rank_of(x) < 0) return std::nullopt;
  reading.part = part_taken(piece);
  if (!reading.part || reading.part->drops_axis()) return std::nullopt;
  reading.source = piece->producer()->input(0);
  const auto [axis, start, length] = *reading.part;
  Dims squeezed = shape_of(piece);
  squeezed.erase(squeezed.begin() + axis);
  if (length == 1 && same(squeezed, shape_of(x))) {
    reading.part->length = 0;
    return reading;
  }
  const Dim whole = shape_of(reading.source)[axis];
  if (axis != rank_of(piece) - 1 || !splits_last_axis(shape_of(piece), shape_of(x)) ||
      !whole.is_constant() || whole.value() % length != 0 || start % length != 0) {
    return std::nullopt;
  }
  reading.source = as_parts_of_heads(add, reading.source, whole.value() / length, shape_of(x));
  reading.part = {axis, start / length, 0};
  return reading;
}

Variables absorb_movement(Node& node, Builder& add) {
  if (node.domain != ops::kFusedDomain) return {};
  for (size_t which = 0; which < 3; ++which) {
    const std::optional<Reading> reading = step_back(Reading::of(node, which), add);
    // Queries are read in place along their rows; keys and values are packed either way.
    if (!reading || !reading->is_dense_within(which == 0 ? 1 : 2)) continue;
    Variables inputs = inputs_of(node);
    ir::Attributes changes;
    reading->record(which, inputs, changes);
    return copy_with(add, node, inputs, changes);
  }
  return {};
}

/// Merges the Q, K and V projections of one input into one Linear.
Variables merge_projections(Node& node, Builder& add) {
  if (node.domain != ops::kFusedDomain) return {};
  Variables weights;
  Variables biases;
  const Node* first = nullptr;
  for (size_t which = 0; which < 3; ++which) {
    const Variable* heads = node.input(which);
    const Node* view = heads->producer();
    if (view == nullptr || !ops::has_trait(*view, ops::kView) || sole_reader(heads) == nullptr ||
        ops::attention_part(node.attributes, which) || !same_shape(heads, node.input(0))) {
      return {};
    }
    const Variable* flat = view->input(0);
    const Node* linear = flat->producer();
    if (first == nullptr) first = linear;
    if (linear == nullptr || !linear->is("Linear", ops::kFusedDomain) ||
        sole_reader(flat) == nullptr || !splits_last_axis(shape_of(flat), shape_of(heads)) ||
        linear->input(0) != first->input(0) || linear->input(ops::kResidualInput) != nullptr ||
        linear->attributes.has("activation") || is_marked_fp32(*linear) != is_marked_fp32(*first) ||
        linear->attributes.is_nonzero("transB") != first->attributes.is_nonzero("transB")) {
      return {};
    }
    const int64_t columns = shape_of(flat).back().value();
    Variable* bias = linear->input(ops::kBiasInput);
    weights.push_back(linear->input(1));
    biases.push_back(bias != nullptr
                         ? bias
                         : add.constant(Tensor::from({columns}, std::vector<float>(columns))));
  }
  const int64_t axis = first->attributes.is_nonzero("transB") ? 0 : 1;
  Variable* all = copy_with(add, *first,
                            {first->input(0), add("Concat", weights, {{"axis", axis}}),
                             add("Concat", biases, {{"axis", 0}})})[0];
  Variable* parts = as_parts_of_heads(add, all, 3, shape_of(node.input(0)));
  Variables inputs = inputs_of(node);
  ir::Attributes changes;
  for (int64_t which = 0; which < 3; ++which) {
    const TensorPart part{rank_of(all) - 1, which, 0};
    Reading{parts, part, Reading::of(node, which).permutation}.record(which, inputs, changes);
  }
  return copy_with(add, node, inputs, changes);
}

}  // namespace

void add_attention_operands(Rewriter& rewriter) {
  rewriter.add_for({"Attention"}, absorb_movement);
}

void add_projection_merging(Rewriter& rewriter) {
  rewriter.add_for({"Attention"}, merge_projections);
}

}  // namespace ferrule::passes
