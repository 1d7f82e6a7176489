#include "tools/sizes.h"

#include <algorithm>

#include "base/tensors.h"
#include "engine/signature.h"
#include "graph/constant.h"
#include "passes/rewriter.h"
#include "tools/declarations.h"
#include "tools/models.h"
#include "tools/span.h"

namespace ferrule::tools {
namespace {

/// Whether a size is parted in two, and the first is not the larger. (2, 8) of 16 may be halves as
/// well as windows of 8, whereas (8, 2) is pairs.
bool is_parted_doubtfully(int64_t size, int64_t first) {
  return first < size && (first == 0 || first <= size / first);
}

/// Remembers where Reshapes have merged the freed size with others, as in (B, T, C) to (B * T, C),
/// to tell which axis must follow it when they are parted again.
class MergedSizes {
 public:
  /// To be called for each Reshape or Flatten in order, with its shapes as they were. Returns the
  /// axis of its result that the freed size falls in, if it was merged or moves, and that is plain.
  std::optional<size_t> follow(const ir::Node& node, const ir::Dims& from, const ir::Dims& to) {
    const ir::Dims& now = passes::shape_of(node.input(0));
    const auto is_free = [](const ir::Dim& size) { return !size.is_constant(); };
    const ir::Dim count = ir::product(from);
    if (now.size() != from.size() || std::ranges::count_if(now, is_free) != 1 ||
        !count.is_constant() || count.is(0) || !ir::to_shape(to)) {
      return std::nullopt;
    }
    const size_t source = std::ranges::find_if(now, is_free) - now.begin();
    const Span whole{1, from[source].value()};
    const Span within = find(now[source]).value_or(whole);
    const Span freed = Span::of(from, source)->locate(within);
    merges_.push_back({node.output(), to, freed});
    const bool is_alone = within.first == whole.first && within.last == whole.last;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      const int64_t before = ir::product(to, 0, axis).value();
      const bool holds_it = freed.first == freed.last ? to[axis].is(1) : to[axis].value() > 1;
      if (before != freed.first || !holds_it) continue;
      if (is_parted_doubtfully(freed.last / freed.first, to[axis].value())) break;
      // A size that was merged only with 1s has a new place, but is otherwise as it was.
      const bool has_moved = axis != source && !to[axis].is(1) && same(to[axis], from[source]);
      return !is_alone || has_moved ? std::optional(axis) : std::nullopt;
    }
    return std::nullopt;
  }

 private:
  struct Merge {
    const ir::Variable* result;
    ir::Dims old_shape;
    Span freed;
  };

  /// Where the freed size lies within the latest axis of this size.
  std::optional<Span> find(const ir::Dim& size) const {
    for (auto merge = merges_.rbegin(); merge != merges_.rend(); ++merge) {
      const ir::Dims& shape = passes::shape_of(merge->result);
      for (size_t axis = 0; axis < std::min(shape.size(), merge->old_shape.size()); ++axis) {
        if (same(shape[axis], size)) return merge->freed.within(*Span::of(merge->old_shape, axis));
      }
    }
    return std::nullopt;
  }

  std::vector<Merge> merges_;
};

/// `from` and `to` are the Reshape's shapes as they were, and `now` is its input's.
std::optional<std::vector<int64_t>> freed_target(std::vector<int64_t> target, const ir::Dims& from,
                                                 const ir::Dims& to, const ir::Dims& now) {
  if (now.size() != from.size() || to.size() != target.size()) return std::nullopt;
  size_t axis = 0;
  while (axis < now.size() && (!from[axis].is_constant() || now[axis].is_constant())) ++axis;
  if (axis >= std::min(from.size(), to.size()) || target[axis] <= 0 ||
      !same(ir::product(from, 0, axis), ir::product(to, 0, axis))) {
    return std::nullopt;
  }
  if (same(from[axis], to[axis])) {
    target[axis] = 0;
    return target;
  }
  // An inner 1 that vanishes may have joined the axis before it as well as the one after.
  if (axis > 0 && from[axis].is(1)) return std::nullopt;
  // The size is merged with others, or parted from them. If it shows again further on, the
  // Reshape may stand for a Transpose that did nothing at the old size.
  const auto is_old_size = [&](const ir::Dim& size) { return same(size, from[axis]); };
  if (std::any_of(to.begin() + axis + 1, to.end(), is_old_size)) return std::nullopt;
  // Where it is parted, a -1 in the second part may be meant to follow it.
  const bool is_inner_inferred = axis + 1 < target.size() && target[axis + 1] == -1;
  if (is_parted_doubtfully(from[axis].value(), target[axis]) ||
      (is_inner_inferred && target[axis] < from[axis].value())) {
    return std::nullopt;
  }
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] != -1) continue;
    if (!to[i].is_constant()) return std::nullopt;
    target[i] = to[i].value();
  }
  target[axis] = -1;
  return target;
}

}  // namespace

ir::Dim& input_size(const ir::Graph& graph, const std::string& input, size_t axis) {
  ir::Variable* variable = graph.find(input);
  require(is_input(graph, variable), "the model has no input named \"{}\"", input);
  require(variable->declared && variable->declared->shape, "input \"{}\" states no shape", input);
  ir::Dims& shape = *variable->declared->shape;
  require(axis < shape.size(), "input \"{}\" is {}, so it has no axis {}", input, shape, axis);
  return shape[axis];
}

ir::Model with_shapes(const ir::Model& model, const Shapes& shapes) {
  engine::Signature signature = engine::declared_signature(*model.graph);
  engine::apply_limits({.shapes = shapes}, signature);  // For its errors.
  ir::Model fixed = copy_of(model);
  for (const auto& [name, shape] : shapes) {
    std::optional<ir::Fact>& declared = fixed.graph->find(name)->declared;
    declared =
        ir::Fact::tensor(declared ? declared->type : DataType::Undefined, ir::to_dims(shape));
  }
  if (!shapes.empty()) refresh_declarations(fixed, Analysis(fixed), model);
  return fixed;
}

std::map<std::string, std::vector<int64_t>> freed_targets(const ir::Model& before,
                                                          const ir::Model& freed) {
  const Analysis earlier(before);
  std::map<std::string, std::vector<int64_t>> targets;
  MergedSizes merged;
  const auto mend = [&](ir::Graph& graph, ir::Node& node) {
    if ((!node.is("Reshape") && !node.is("Flatten")) || node.output() == nullptr) return;
    const ir::Variable* old = earlier.graph().find(node.output()->name());
    if (old == nullptr) return;
    const ir::Dims& from = passes::shape_of(old->producer()->input(0));
    const ir::Dims& to = passes::shape_of(old);
    const std::optional<size_t> parted = merged.follow(node, from, to);
    const auto target = passes::integers_of(node.input(1));
    if (!target) return;
    if (node.attributes.flag("allowzero") && std::ranges::count(*target, 0) > 0) return;
    std::optional<std::vector<int64_t>> mended;
    if (parted) {
      // The old shape serves as the target, since a 0 might copy the merged axis.
      const Shape sizes = *ir::to_shape(to);
      mended.emplace(sizes.begin(), sizes.end());
      (*mended)[*parted] = -1;
    } else {
      mended = freed_target(*target, from, to, passes::shape_of(node.input(0)));
    }
    if (!mended) return;
    node.attributes.erase("allowzero");
    graph.set_operand(&node, 1,
                      graph.add_constant("target", ir::make_constant(int64_tensor(*mended))));
    targets[old->name()] = *mended;
  };
  const Analysis mended(freed, Analysis::Faults::Ignore, mend);
  return targets;
}

}  // namespace ferrule::tools
