#include <algorithm>
#include <array>

#include "base/convert.h"
#include "base/shapes.h"
#include "graph/constant.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

Variables drop_dropout(Node& node, Builder& /*add*/) {
  const Variable* training = node.input(2);
  const Variable* mask = node.output(1);
  if (!node.is("Dropout") || node.opset < 7 || (mask != nullptr && mask->is_read()) ||
      (training != nullptr &&
       (!training->fact.constant || element_as<bool>(training->fact.constant->tensor())))) {
    return {};
  }
  return {node.input(0)};
}

/// The producer of `x`, if it is of this type and `x` has no other reader.
const Node* sole_source(const Variable* x, std::string_view op_type) {
  const Node* source = x == nullptr || sole_reader(x) == nullptr ? nullptr : x->producer();
  return source != nullptr && source->is(op_type) ? source : nullptr;
}

Variables merge_concats(Node& node, Builder& add) {
  const int64_t rank = rank_of(node.output());
  if (!node.is("Concat") || rank < 1) return {};
  const auto axis_of = [&](const Node& concat) {
    return normalize_axis(concat.attributes.integer("axis", 1), rank);
  };
  // Only the last Concat of a chain merges. Merging one link at a time would copy the list of
  // inputs for each.
  const Node* reader = sole_reader(node.output());
  if (reader != nullptr && reader->is("Concat") && axis_of(*reader) == axis_of(node)) return {};

  Variables inputs;
  for (Variables pending(node.inputs().rbegin(), node.inputs().rend()); !pending.empty();) {
    Variable* input = pending.back();
    pending.pop_back();
    const Node* inner = sole_source(input, "Concat");
    if (inner != nullptr && axis_of(*inner) == axis_of(node)) {
      pending.insert(pending.end(), inner->inputs().rbegin(), inner->inputs().rend());
    } else {
      inputs.push_back(input);
    }
  }
  return std::ranges::equal(inputs, node.inputs()) ? Variables() : copy_with(add, node, inputs);
}

/// A Slice's starts, ends, axes and steps, if they are constants and it has them as inputs.
std::optional<std::array<std::vector<int64_t>, 4>> slice_lists(const Node& slice) {
  std::array<std::vector<int64_t>, 4> lists;
  if (slice.opset < 10 || slice.input(3) == nullptr || rank_of(slice.input(0)) < 0) return {};
  for (size_t i = 0; i < lists.size(); ++i) {
    const auto list = slice.input(i + 1) == nullptr ? std::vector<int64_t>(lists[0].size(), 1)
                                                    : integers_of(slice.input(i + 1));
    if (!list) return std::nullopt;
    lists[i] = *list;
  }
  for (int64_t& axis : lists[2]) {
    axis = static_cast<int64_t>(normalize_axis(axis, rank_of(slice.input(0))));
  }
  return lists;
}

/// Slices of different axes.
Variables merge_slices(Node& node, Builder& add) {
  const Node* inner = node.is("Slice") ? node.input(0)->producer() : nullptr;
  const auto only_slices = [](const ir::Use& use) { return use.node->is("Slice"); };
  if (inner == nullptr || !inner->is("Slice") || node.input(0)->is_output() ||
      !std::ranges::all_of(node.input(0)->uses(), only_slices)) {
    return {};
  }
  auto first = slice_lists(*inner);
  const auto second = slice_lists(node);
  if (!first || !second ||
      std::ranges::find_first_of((*first)[2], (*second)[2]) != (*first)[2].end()) {
    return {};
  }
  Variables inputs{inner->input(0)};
  for (size_t i = 0; i < first->size(); ++i) {
    (*first)[i].insert((*first)[i].end(), (*second)[i].begin(), (*second)[i].end());
    inputs.push_back(add.integers((*first)[i]));
  }
  return copy_with(add, node, inputs);
}

std::optional<std::vector<int64_t>> inserted_axes(const Node& unsqueeze) {
  auto axes = unsqueeze.opset >= 13 ? integers_of(unsqueeze.input(1))
                                    : unsqueeze.attributes.integers("axes");
  const int64_t rank = rank_of(unsqueeze.output());
  if (!axes || rank < 0) return std::nullopt;
  for (int64_t& axis : *axes) axis = static_cast<int64_t>(normalize_axis(axis, rank));
  std::ranges::sort(*axes);
  return axes;
}

Variables merge_unsqueezes(Node& node, Builder& add) {
  const Node* inner = node.is("Unsqueeze") ? node.input(0)->producer() : nullptr;
  if (inner == nullptr || !inner->is("Unsqueeze")) return {};
  auto axes = inserted_axes(*inner);
  const auto later = inserted_axes(node);
  if (!axes || !later) return {};
  for (const int64_t inserted : *later) {
    for (int64_t& axis : *axes) axis += axis >= inserted ? 1 : 0;
    axes->push_back(inserted);
  }
  std::ranges::sort(*axes);
  return node.opset >= 13 ? copy_with(add, node, {inner->input(0), add.integers(*axes)})
                          : copy_with(add, node, {inner->input(0)}, {{"axes", *axes}});
}

Variables keep_reduced_axes(Node& node, Builder& add) {
  const Node* inner = node.is("Unsqueeze") ? node.input(0)->producer() : nullptr;
  if (inner == nullptr || !inner->domain.empty() || !inner->op_type.starts_with("Reduce") ||
      sole_reader(node.input(0)) == nullptr || inner->attributes.flag("keepdims", true)) {
    return {};
  }
  const auto axes = inserted_axes(node);
  if (!axes || axes != reduced_axes(*inner)) return {};
  return copy_with(add, *inner, inputs_of(*inner), {{"keepdims", 1}});
}

Variables merge_reshapes(Node& node, Builder& add) {
  if (!node.is("Reshape") || node.input(1) == nullptr) return {};
  const Node* view = node.input(0)->producer();
  const auto target = integers_of(node.input(1));
  // A target that copies no size does not depend on the shape that it is given.
  if (!target || std::ranges::count(*target, 0) > 0 || view == nullptr || !view->domain.empty() ||
      !(view->is("Reshape") || view->is("Flatten") || view->is("Squeeze") ||
        view->is("Unsqueeze"))) {
    return {};
  }
  return copy_with(add, node, {view->input(0), node.input(1)});
}

bool is_all_zeros(const Variable* x) {
  const Node* maker = x->producer();
  ir::ConstantPtr values = x->fact.constant;
  if (maker != nullptr && maker->is("Expand") && maker->input(0) != nullptr) {
    values = maker->input(0)->fact.constant;
  }
  if (maker != nullptr && maker->is("ConstantOfShape")) {
    if (!maker->attributes.has("value")) return true;
    values = maker->attributes.tensor("value");
  }
  return values &&
         std::ranges::all_of(values->bytes(), [](std::byte b) { return b == std::byte(); });
}

/// Exporters write out the zeros that a recurrent layer starts from by default.
Variables drop_zero_states(Node& node, Builder& add) {
  constexpr size_t kFirstState = 5;
  Variables inputs = inputs_of(node);
  for (size_t i = kFirstState; i < std::min(inputs.size(), kFirstState + 2); ++i) {
    if (inputs[i] != nullptr && is_all_zeros(inputs[i])) inputs[i] = nullptr;
  }
  if (!node.domain.empty() || std::ranges::equal(inputs, node.inputs())) return {};
  while (inputs.back() == nullptr) inputs.pop_back();
  return copy_with(add, node, inputs);
}

bool is_matrix(const Variable& x) {
  return rank_of(&x) == 2 && (x.fact.type == DataType::Float32 || x.fact.type == DataType::Float16);
}

}  // namespace

void add_merges(Rewriter& rewriter) {
  rewriter.add_for({"Dropout"}, drop_dropout);
  rewriter.add_for({"Concat"}, merge_concats);
  rewriter.add_for({"Slice"}, merge_slices);
  rewriter.add_for({"Unsqueeze"}, merge_unsqueezes);
  rewriter.add_for({"Unsqueeze"}, keep_reduced_axes);
  rewriter.add_for({"Reshape"}, merge_reshapes);
  rewriter.add_for({"RNN", "GRU", "LSTM"}, drop_zero_states);

  const Pattern a = Pattern().where(is_matrix);
  const Pattern b = Pattern::constant().where(is_matrix);
  const Pattern c = Pattern::constant();
  const Pattern matmul = Pattern::op("MatMul", {a, b});
  rewriter.add(matmul + c, [=](const Match& m, Builder& add) -> Variable* {
    return same_shape(m[matmul], m.root()) ? add("Gemm", {m[a], m[b], m[c]}) : nullptr;
  });
}

}  // namespace ferrule::passes
