// Recognises scaled dot-product attention, and then fuses the scales before it and the transposes
// after it one by one, which covers the many orders in which exporters write them.
#include <cmath>

#include "ops/attention/core.h"
#include "ops/fused/fused.h"
#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

bool is_last_axis_softmax(const Variable& weights) {
  const Node* softmax = weights.producer();
  if (softmax == nullptr || !softmax->is("Softmax") || weights.fact.type != DataType::Float32) {
    return false;
  }
  const int64_t axis = softmax->attributes.integer("axis", softmax->opset < 13 ? 1 : -1);
  return axis == -1 || axis == rank_of(&weights) - 1;
}

/// The factor that a Mul or Div by a constant scalar applies, if it is one that can safely be moved
/// across a MatMul.
std::optional<double> movable_factor(const Node& node, double number) {
  const double factor = node.is("Div") ? 1 / number : number;
  if (!(std::abs(factor) >= 1e-4 && std::abs(factor) <= 1e4)) return std::nullopt;
  return factor;
}

/// Whether a mask, if there is one, may have an entry for each key, as the fast steps need.
bool varies_by_key(const Variable* mask, const Variable* keys) {
  return mask == nullptr || shape_of(keys).back().is(1) ||
         (rank_of(mask) > 0 && !shape_of(mask).back().is(1));
}

void add_core(Rewriter& rewriter) {
  const Pattern q;
  const Pattern k;
  const Pattern v;
  const Pattern mask;
  const Pattern number = Pattern::scalar();
  const Pattern matmul = Pattern::op("MatMul", {q, k});
  const Pattern scaled = matmul * number | matmul / number;
  const Pattern scores = scaled | matmul;
  const Pattern condition;
  const Pattern filler = Pattern::scalar();
  const Pattern kept = Pattern::op("Where", {condition, scores, filler});
  const Pattern filled = scores | kept | Pattern::op("Where", {condition, filler, scores});
  const Pattern second_mask;
  const Pattern masked = filled + mask;
  const Pattern weights = Pattern::op("Softmax", {filled | masked | (masked + second_mask)})
                              .where(is_last_axis_softmax);
  const Pattern guarded = Pattern::op("Where", {Pattern::op("IsNaN", {weights}), 0.0, weights});
  rewriter.add(Pattern::op("MatMul", {weights | guarded, v}),
               [=](const Match& m, Builder& add) -> Variable* {
                 const int64_t rank = rank_of(m.root());
                 // Such as a position bias and a padding mask.
                 Variable* addend =
                     m[second_mask] == nullptr ? m[mask] : add("Add", {m[mask], m[second_mask]});
                 const auto scale =
                     m[scaled] == nullptr ? 1 : movable_factor(m.node(scaled), m.number(number));
                 if (!scale || rank < 2 || rank_of(m[q]) != rank || rank_of(m[k]) != rank ||
                     rank_of(m[v]) != rank || !varies_by_key(addend, m[k]) ||
                     !varies_by_key(m[condition], m[k]) || m.number(filler) == HUGE_VAL) {
                   return nullptr;
                 }
                 Variable* fill = nullptr;
                 if (m[condition] != nullptr) {
                   Variable* keep = add.scalar(HUGE_VAL, DataType::Float32);
                   fill = m[kept] != nullptr ? add("Where", {m[condition], keep, m[filler]})
                                             : add("Where", {m[condition], m[filler], keep});
                 }
                 // The second MatMul's precision applies to both.
                 const bool is_fp32 = is_marked_fp32(*m.root()->producer());
                 return add("ferrule::Attention", {m[q], m[k], m[v], addend, fill},
                            marked_fp32_if(is_fp32, {{"scale", static_cast<float>(*scale)},
                                                     {"zero_nan", m[guarded] == nullptr ? 0 : 1}}));
               });
}

/// What ops::attend() makes of an attention operator that has a mask.
void add_hiding_core(Rewriter& rewriter) {
  const Pattern q;
  const Pattern k;
  const Pattern v;
  const Pattern mask;
  const Pattern number = Pattern::scalar();
  const Pattern matmul = Pattern::op("MatMul", {q, k});
  const Pattern scaled = matmul * number;
  const Pattern masked = Pattern::op("Where", {Pattern(), Pattern(), (scaled | matmul) + mask});
  const Pattern weights = Pattern::op("Softmax", {masked}).where(is_last_axis_softmax);
  const Pattern weighted = Pattern::op("MatMul", {weights, Pattern()});
  rewriter.add(Pattern::op("ferrule::AddOutliers", {weighted, weights, v, mask}),
               [=](const Match& m, Builder& add) -> Variable* {
                 const auto scale =
                     m[scaled] == nullptr ? 1 : movable_factor(m.node(scaled), m.number(number));
                 if (!scale || rank_of(m[q]) != 4 || rank_of(m[k]) != 4 || rank_of(m[v]) != 4 ||
                     !varies_by_key(m[mask], m[k])) {
                   return nullptr;
                 }
                 return add("ferrule::Attention",
                            {m[q], m[k], ops::repeat_heads(add, m[v], m[q]), m[mask]},
                            marked_fp32_if(is_marked_fp32(m.node(weighted)),
                                           {{"scale", static_cast<float>(*scale)}, {"hides", 1}}));
               });
}

/// Rewrites of an Attention node whose input `which` is `operand`.
Pattern attention_reading(size_t which, const Pattern& operand) {
  std::vector<Pattern> inputs(which);
  inputs.push_back(operand);
  return Pattern::op_starting("ferrule::Attention", std::move(inputs));
}

Variable* with_input(Builder& add, const Match& m, size_t which, Variable* input,
                     const ir::Attributes& changes) {
  const Node& attention = *m.root()->producer();
  Variables inputs = inputs_of(attention);
  inputs[which] = input;
  return copy_with(add, attention, inputs, changes)[0];
}

void add_absorptions(Rewriter& rewriter) {
  const Pattern x;
  const Pattern number = Pattern::scalar();
  const Pattern scaled = x * number | x / number;
  for (size_t which = 0; which < 2; ++which) {
    rewriter.add(attention_reading(which, scaled), [=](const Match& m, Builder& add) -> Variable* {
      const auto factor = movable_factor(m.node(scaled), m.number(number));
      if (!factor) return nullptr;
      const double scale = m.root()->producer()->attributes.real("scale") * *factor;
      return with_input(add, m, which, m[x], {{"scale", static_cast<float>(scale)}});
    });
  }

  const Pattern attention = Pattern::op_starting("ferrule::Attention", {});
  rewriter.add(
      Pattern::op("Transpose", {attention}), [=](const Match& m, Builder& add) -> Variable* {
        const Node& node = m.node(attention);
        const std::string name(ops::kAttentionPermutations[3]);
        const auto permutation =
            composed(node.attributes.integers(name), permutation_of(*m.root()->producer()));
        // Results are written a row at a time, so the last axis must stay last.
        if (permutation.empty() || permutation.back() != std::ssize(permutation) - 1)
          return nullptr;
        return copy_with(add, node, inputs_of(node), {{name, permutation}})[0];
      });
}

}  // namespace

void add_attention_fusion(Rewriter& rewriter) {
  add_core(rewriter);
  add_hiding_core(rewriter);
  add_absorptions(rewriter);
}

}  // namespace ferrule::passes
