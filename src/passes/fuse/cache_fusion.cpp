// Finds the KV caches that exporters write as a Concat of the past and the new tokens, with each
// head repeated for its group, and makes the operators of ops/attention/cached.h of them.
#include <algorithm>

#include "ops/attention/cached.h"
#include "ops/fused/fused.h"
#include "passes/fuse/duplicates.h"
#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

bool is_transposed_by(const Node& attention, size_t which, const std::vector<int64_t>& order) {
  return attention.attributes.integers(ops::kAttentionPermutations.at(which)) == order;
}

/// x, if `repeated` is Reshape(Expand(x with an axis of one after its heads)).
Variable* expanded_heads(const Variable* repeated) {
  const Node* reshape = repeated->producer();
  const Node* expand = reshape->input(0)->producer();
  if (expand == nullptr || !expand->is("Expand")) return nullptr;
  const Node* view = expand->input(0)->producer();
  if (view == nullptr || !ops::has_trait(*view, ops::kView) || rank_of(view->input(0)) != 4) {
    return nullptr;
  }
  const Dims& x = shape_of(view->input(0));
  const Dim& heads = shape_of(repeated)[1];
  if (!x[1].is_constant() || !heads.is_constant() || x[1].is(0)) return nullptr;
  const Dim group = heads.value() / x[1].value();
  const bool repeats = same(shape_of(view->output()), {x[0], x[1], 1, x[2], x[3]}) &&
                       same(shape_of(expand->output()), {x[0], x[1], group, x[2], x[3]}) &&
                       same(shape_of(repeated), {x[0], x[1] * group, x[2], x[3]});
  return repeats ? view->input(0) : nullptr;
}

/// x, if `repeated` is what ops::repeat_heads() gathers from it.
Variable* gathered_heads(const Variable* repeated) {
  const Node& gather = *repeated->producer();
  Variable* x = gather.input(0);
  const auto sources = integers_of(gather.input(1));
  if (!sources || rank_of(x) != 4 || gather.attributes.integer("axis", 0) != 1 ||
      !shape_of(x)[1].is_constant() || shape_of(x)[1].is(0) || sources->empty() ||
      std::ssize(*sources) % shape_of(x)[1].value() != 0) {
    return nullptr;
  }
  const int64_t group = std::ssize(*sources) / shape_of(x)[1].value();
  for (int64_t head = 0; head < std::ssize(*sources); ++head) {
    if ((*sources)[head] != head / group) return nullptr;
  }
  return x;
}

/// The keys or values before their heads were repeated; themselves if they were not.
Variable* shared_heads(Variable* x) {
  const Node* node = x->producer();
  if (node == nullptr || rank_of(x) != 4 || node->input(0) == nullptr) return x;
  Variable* source = node->is("Reshape")  ? expanded_heads(x)
                     : node->is("Gather") ? gathered_heads(x)
                                          : nullptr;
  return source == nullptr ? x : source;
}

/// Whether x is a Concat along the length, whose first part comes from outside the graph.
bool is_concatenated_cache(const Variable* x) {
  const Node* concat = x->producer();
  if (concat == nullptr || !concat->is("Concat") || concat->inputs().size() != 2) return false;
  const int64_t axis = concat->attributes.integer("axis", 0);
  const Variable* past = concat->input(0);
  return (axis == 2 || axis == -2) && x->fact.type == DataType::Float32 && rank_of(past) == 4 &&
         rank_of(concat->input(1)) == 4 && past->producer() == nullptr && !past->initializer;
}

bool is_cache(const Variable* x) {
  return is_concatenated_cache(x) ||
         (x->producer() != nullptr && ops::has_trait(*x->producer(), ops::kAppends));
}

/// Whether a mask or fill leaves the heads as the queries have them.
bool fits_heads(const Variable* bias, const Dim& heads) {
  if (bias == nullptr) return true;
  const int64_t rank = rank_of(bias);
  if (rank < 0 || rank > 4) return false;
  return rank < 3 || differs(heads, 1) || shape_of(bias)[rank - 3].is(1);
}

Variables attend_to_caches(Node& node, Builder& add) {
  const ir::Attributes& attributes = node.attributes;
  const bool merges = is_transposed_by(node, 3, {0, 2, 1, 3});
  if (node.domain != ops::kFusedDomain || !is_transposed_by(node, 1, {0, 1, 3, 2}) ||
      !is_transposed_by(node, 2, {}) || !(merges || is_transposed_by(node, 3, {})) ||
      ops::attention_part(attributes, 1) || ops::attention_part(attributes, 2)) {
    return {};
  }
  Variable* keys = shared_heads(node.input(1));
  Variable* values = shared_heads(node.input(2));
  if (!is_cache(keys) || !is_cache(values)) return {};
  Variable* queries = ops::attention_operand(add, attributes, node.input(0), 0);
  if (rank_of(queries) != 4) return {};
  const Dim& heads = shape_of(queries)[1];
  const bool has_groups =
      same(shape_of(keys)[1], shape_of(values)[1]) &&
      same(shape_of(node.input(1))[1], shape_of(node.input(2))[1]) &&
      (same(shape_of(node.input(1))[1], heads) || shape_of(node.input(1))[1].is(1));
  Variable* mask = node.input(ops::kMaskInput);
  Variable* fill = node.input(ops::kFillInput);
  if (!has_groups || !fits_heads(mask, heads) || !fits_heads(fill, heads)) return {};
  const ops::GroupedSettings settings{.scale = attributes.real("scale", 1),
                                      .hides = attributes.flag("hides") && mask != nullptr,
                                      .zero_nan = attributes.flag("zero_nan"),
                                      .merges = merges};
  return {
      add("ferrule::GroupedAttention", {queries, keys, values, mask, fill}, settings.attributes())};
}

/// A mask is often cut to the length of the repeated keys, which would keep them alive.
Variables shape_before_repeating(Node& node, Builder& add) {
  Variable* repeated = node.input(0);
  if (repeated == nullptr || node.attributes.has("start") || node.attributes.has("end")) return {};
  Variable* cache = shared_heads(repeated);
  if (cache == repeated || !is_cache(cache)) return {};
  const int64_t group = shape_of(repeated)[1].value() / shape_of(cache)[1].value();
  return {add("Mul", {add("Shape", {cache}), add.integers({1, group, 1, 1})})};
}

Variables append_for_attention(Node& node, Builder& add) {
  const auto attends = [](const ir::Use& use) { return ops::has_trait(*use.node, ops::kAttends); };
  if (!is_concatenated_cache(node.output()) ||
      std::ranges::none_of(node.output()->uses(), attends)) {
    return {};
  }
  return {ops::appended(add, node.input(0), node.input(1))};
}

}  // namespace

void fuse_caches(ir::Graph& graph) {
  static const std::array<Rewriter, 3> sweeps = [] {
    std::array<Rewriter, 3> rewriters;
    rewriters[0].add_for({"Attention"}, attend_to_caches);
    rewriters[1].add_for({"Shape"}, shape_before_repeating);
    rewriters[2].add_for({"Concat"}, append_for_attention);
    return rewriters;
  }();
  if (sweeps[0].sweep(graph)) {
    sweeps[1].sweep(graph);
    sweeps[2].sweep(graph);
  }
  // Each layer works out the same positions, from the shape of a tensor of its own.
  const auto appends = [](const Node& node) { return ops::has_trait(node, ops::kAppends); };
  if (std::ranges::any_of(graph.nodes(), appends)) merge_equal_sizes(graph);
}

}  // namespace ferrule::passes
