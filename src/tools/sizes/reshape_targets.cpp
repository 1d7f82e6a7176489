#include "tools/sizes/reshape_targets.h"

#include <algorithm>
#include <ranges>

#include "base/tensors.h"
#include "graph/constant.h"
#include "passes/queries.h"
#include "tools/analysis.h"
#include "tools/sizes/span.h"

namespace ferrule::tools {
namespace {

/// Whether splitting `size` into two axes, starting with `first`, leaves it unclear which axis
/// should grow. 16 split as (2, 8) may mean two halves or windows of 8, whereas (8, 2) clearly
/// means pairs.
bool is_ambiguous_split(int64_t size, int64_t first) {
  return first < size && (first == 0 || first <= size / first);
}

/// The axis whose size is not constant, if there is just one.
std::optional<size_t> sole_free_axis(const ir::Dims& shape) {
  const auto is_free = [](const ir::Dim& size) { return !size.is_constant(); };
  if (std::ranges::count_if(shape, is_free) != 1) return std::nullopt;
  return std::ranges::find_if(shape, is_free) - shape.begin();
}

/// Remembers where Reshapes have merged the freed size with others, as in (B, T, C) to (B * T, C).
/// That tells which axis must follow the freed size when a later Reshape splits them again.
class MergedSizes {
 public:
  /// Call this for each Reshape or Flatten in topological order, with its shapes at the old size.
  /// Returns the output axis that holds the freed size, if that size was merged or has moved and
  /// the axis is unambiguous.
  std::optional<size_t> follow(const ir::Node& node, const ir::Dims& from, const ir::Dims& to) {
    const ir::Dims& now = passes::shape_of(node.input(0));
    const std::optional<size_t> free_axis = sole_free_axis(now);
    const ir::Dim count = ir::product(from);
    if (now.size() != from.size() || !free_axis || !count.is_constant() || count.is(0) ||
        !ir::to_shape(to)) {
      return std::nullopt;
    }
    const size_t source = *free_axis;
    const Span whole{1, from[source].value()};
    const Span within = find(now[source]).value_or(whole);
    const Span freed = Span::of(from, source)->locate(within);
    merges_.push_back({node.output(), to, freed});
    const bool is_alone = within.first == whole.first && within.last == whole.last;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (!is_alone && freed.first < freed.last && Span::of(to, axis)->holds(freed)) return axis;
      const int64_t before = ir::product(to, 0, axis).value();
      const bool holds_it = freed.first == freed.last ? to[axis].is(1) : to[axis].value() > 1;
      if (before != freed.first || !holds_it) continue;
      if (is_ambiguous_split(freed.last / freed.first, to[axis].value())) break;
      // A size that was merged only with axes of size 1 has moved, but is otherwise unchanged.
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

  /// Where the freed size lies within the most recent axis that has this symbolic size.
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

/// The output axis of a Reshape that follows the freed size, if that size starts at the same axis
/// in the input and the output. `from` and `to` are the shapes at the old size. `now` is the
/// input's shape with the size freed.
std::optional<size_t> axis_in_line(const std::vector<int64_t>& target, const ir::Dims& from,
                                   const ir::Dims& to, const ir::Dims& now) {
  size_t axis = 0;
  while (axis < now.size() && (!from[axis].is_constant() || now[axis].is_constant())) ++axis;
  if (axis >= std::min(from.size(), to.size()) || target[axis] <= 0 ||
      !same(ir::product(from, 0, axis), ir::product(to, 0, axis))) {
    return std::nullopt;
  }
  if (same(from[axis], to[axis])) return axis;
  // When an inner axis of size 1 disappears, it may have merged with either neighbour.
  if (axis > 0 && from[axis].is(1)) return std::nullopt;
  // The size is merged with others or split. If the same number appears on a later axis, the
  // Reshape may stand for a Transpose that did nothing at the old size.
  const auto is_old_size = [&](const ir::Dim& size) { return same(size, from[axis]); };
  if (std::any_of(to.begin() + axis + 1, to.end(), is_old_size)) return std::nullopt;
  // If the size is split, a -1 in the second part may be the entry that is meant to grow.
  const bool is_inner_inferred = axis + 1 < target.size() && target[axis + 1] == -1;
  if (is_ambiguous_split(from[axis].value(), target[axis]) ||
      (is_inner_inferred && target[axis] < from[axis].value())) {
    return std::nullopt;
  }
  return axis;
}

/// Like axis_in_line(), for when earlier axes are merged or split too, as with the height in a
/// pixel shuffle.
std::optional<size_t> axis_out_of_line(const std::vector<int64_t>& target, const ir::Dims& from,
                                       const ir::Dims& to, const ir::Dims& now) {
  const std::optional<size_t> free_axis = sole_free_axis(now);
  if (!free_axis || !ir::to_shape(from) || !ir::to_shape(to) || ir::product(from).is(0) ||
      from[*free_axis].is(1)) {
    return std::nullopt;
  }
  const size_t source = *free_axis;
  const Span freed = *Span::of(from, source);
  std::optional<size_t> found;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Span span = *Span::of(to, axis);
    const bool starts_it = span.first == freed.first && freed.last % span.last == 0 &&
                           !is_ambiguous_split(from[source].value(), to[axis].value());
    // Another axis may be the one meant to grow if its entry is a -1 that is not the batch, or if
    // it equals the old size.
    const bool is_rival =
        (target[axis] == -1 && (axis > 0 || !same(to[0], from[0]))) || same(to[axis], from[source]);
    if (span.holds(freed) || starts_it) {
      found = axis;
    } else if (is_rival) {
      return std::nullopt;
    }
  }
  return found && target[*found] > 0 ? found : std::nullopt;
}

/// Whether a Gather takes every row in order, and so only reshapes. That is how an exporter writes
/// mask[arange(B)[:, None], arange(T)], on the flattened mask.
bool gathers_all_rows(const ir::Node& node) {
  const ir::Dims& from = passes::shape_of(node.input(0));
  const auto indices = passes::integers_of(node.input(1));
  return node.attributes.integer("axis", 0) == 0 && indices && indices->size() > 1 &&
         !from.empty() && from[0].is(std::ssize(*indices)) &&
         std::ranges::equal(*indices, std::views::iota(int64_t{0}, from[0].value()));
}

/// Makes a node a Reshape to a constant target, in which a 0 copies a size.
void make_reshape(ir::Graph& graph, ir::Node& node, ir::Variable* target) {
  node.op_type = "Reshape";
  node.attributes = {};
  graph.set_operand(&node, 1, target);
}

/// Chooses which entry of each Reshape's target shape follows the freed size. It decides on the
/// sample, where every other size is a number, and then writes the target so that it also holds for
/// the model's other free sizes.
class TargetPlanner {
 public:
  TargetPlanner(const ir::Model& model, const ir::Model& sample)
      : main_graph_(*model.graph), actual_(model), sample_(sample) {}

  /// Call this for each node of the freed sample in topological order, before the node's shapes are
  /// inferred.
  void visit(ir::Graph& graph, ir::Node& node) {
    if (node.input(0) != nullptr) earlier_.push_back(node.input(0));
    if ((!node.is("Reshape") && !node.is("Flatten") && !node.is("Gather")) ||
        node.output() == nullptr) {
      return;
    }
    const std::string& name = node.output()->name();
    const ir::Variable* old = sample_.graph().find(name);
    const ir::Variable* actual = actual_.graph().find(name);
    if (old == nullptr || actual == nullptr) return;
    const ir::Dims& from = passes::shape_of(old->producer()->input(0));
    const ir::Dims& to = passes::shape_of(old);
    const ir::Dims& now = passes::shape_of(node.input(0));
    if (node.is("Gather") && !gathers_all_rows(*actual->producer())) return;
    const std::optional<size_t> split_axis = merged_.follow(node, from, to);
    if (node.is("Gather")) {
      // The Gather clearly means "all rows" only if its rows are the freed size merged with
      // another.
      const std::optional<Shape> sizes = ir::to_shape(passes::shape_of(actual));
      if (!split_axis || !sizes || same(to[*split_axis], from[0])) return;
      std::vector<int64_t> target(sizes->begin(), sizes->end());
      target[*split_axis] = -1;
      record(name, {.constant = target});
      return try_target(graph, node, target);
    }
    const auto stated = passes::integers_of(node.input(1));
    if (!stated || now.size() != from.size() || to.size() != stated->size() ||
        passes::shape_of(actual).size() != to.size() ||
        (node.attributes.flag("allowzero") && std::ranges::count(*stated, 0) > 0)) {
      return;
    }
    // A -1 that stands for another free size says nothing about the size being freed.
    std::vector<int64_t> target = *stated;
    for (size_t i = 0; i < to.size(); ++i) {
      if (target[i] == -1 && !passes::shape_of(actual)[i].is_constant() && to[i].is_constant()) {
        target[i] = to[i].value();
      }
    }
    std::optional<size_t> axis = split_axis ? split_axis : axis_in_line(target, from, to, now);
    const bool is_copied = !split_axis && axis && same(from[*axis], to[*axis]);
    if (!axis) axis = axis_out_of_line(target, from, to, now);
    if (!axis) return;
    // Use the old sizes for the other entries, because a 0 might copy the merged axis.
    for (size_t i = 0; i < to.size(); ++i) {
      target[i] = is_copied || !to[i].is_constant() ? (*stated)[i] : to[i].value();
    }
    target[*axis] = is_copied ? 0 : -1;
    if (std::ranges::count(target, -1) > 1) return;

    if (ir::to_shape(passes::shape_of(actual->producer()->input(0))) &&
        ir::to_shape(passes::shape_of(actual))) {
      record(name, {.constant = target});
    } else if ((*stated)[*axis] > 0) {
      const std::vector<int64_t> constant = as_constant(*actual->producer(), *axis, is_copied);
      record(name, constant.empty() ? as_scaled(from, now, *axis, to.size())
                                    : NewTarget{.constant = constant});
    }
    try_target(graph, node, target);
  }

  const NewTargets& targets() const { return targets_; }

 private:
  /// Gives the sample's node the new target, so that the freed size propagates to later nodes.
  static void try_target(ir::Graph& graph, ir::Node& node, const std::vector<int64_t>& target) {
    make_reshape(graph, node,
                 graph.add_constant("target", ir::make_constant(int64_tensor(target))));
  }

  void record(const std::string& name, NewTarget target) {
    // A Reshape inside a function is shared by all its calls.
    const ir::Variable* reshaped = main_graph_.find(name);
    if (reshaped != nullptr && reshaped->producer()->domain.empty() &&
        (!target.constant.empty() || !target.source.empty())) {
      targets_[name] = std::move(target);
    }
  }

  /// The new target as a constant. Empty if the target is computed, or if its -1 is needed for
  /// another free size.
  static std::vector<int64_t> as_constant(const ir::Node& reshape, size_t axis, bool is_copied) {
    const ir::Dims& from = passes::shape_of(reshape.input(0));
    const ir::Dims& to = passes::shape_of(reshape.output());
    std::optional<std::vector<int64_t>> target = passes::integers_of(reshape.input(1));
    if (!target) return {};
    if (is_copied && axis < from.size() && same(from[axis], to[axis])) {
      (*target)[axis] = 0;
      return *target;
    }
    if (!same(ir::product(from), ir::product(to))) return {};
    for (size_t i = 0; i < to.size(); ++i) {
      if (to[i].is_constant()) (*target)[i] = to[i].value();
      if ((*target)[i] == -1) return {};
    }
    (*target)[axis] = -1;
    return *target;
  }

  /// Finds an earlier tensor's axis that was fixed and now grows in proportion to the Reshape's
  /// input. The earliest is preferred, because a later one may be merged with a size that will be
  /// freed next.
  NewTarget as_scaled(const ir::Dims& from, const ir::Dims& now, size_t axis, size_t rank) const {
    for (const ir::Variable* source : earlier_) {
      if (main_graph_.find(source->name()) == nullptr) continue;
      const ir::Variable* actual = actual_.graph().find(source->name());
      const ir::Dims& grown = passes::shape_of(source);
      if (actual == nullptr || passes::shape_of(actual).size() != grown.size()) continue;
      for (size_t i = 0; i < grown.size(); ++i) {
        const ir::Dim& length = passes::shape_of(actual)[i];
        if (length.is_constant() && !length.is(0) && !grown[i].is_constant() &&
            same(ir::product(now) * length, ir::product(from) * grown[i])) {
          return {.axis = axis,
                  .rank = rank,
                  .source = source->name(),
                  .source_axis = i,
                  .old_length = length.value()};
        }
      }
    }
    return {};
  }

  const ir::Graph& main_graph_;
  const Analysis actual_;
  const Analysis sample_;
  MergedSizes merged_;
  /// The first input of each node so far.
  std::vector<const ir::Variable*> earlier_;
  NewTargets targets_;
};

}  // namespace

NewTargets freed_targets(const ir::Model& model, const ir::Model& sample, const ir::Model& freed) {
  TargetPlanner planner(model, sample);
  const Analysis mended(freed, Analysis::Faults::Ignore,
                        [&](ir::Graph& graph, ir::Node& node) { planner.visit(graph, node); });
  return planner.targets();
}

void set_target(ir::Graph& graph, ir::Node& reshape, const NewTarget& target,
                const GraphAdditions& add) {
  const std::string stem = reshape.output()->name() + "_shape";
  const auto integers = [&](const std::vector<int64_t>& elements) {
    ir::Variable* list = add.tensor(stem);
    list->initializer = ir::make_constant(int64_tensor(elements));
    return list;
  };
  if (!target.constant.empty()) {
    make_reshape(graph, reshape, integers(target.constant));
    return;
  }
  const auto apply = [&](const std::string& op_type, const std::vector<ir::Variable*>& inputs) {
    ir::Node* node = add.node(fmt::format("{}_{}", stem, op_type), op_type);
    if (node->is("Concat")) node->attributes.set("axis", int64_t{0});
    graph.set_operands(node, inputs);
    return node->output();
  };
  // The target becomes target * (1, ..., length, ..., 1) / (1, ..., old length, ..., 1).
  std::vector<int64_t> picks(target.rank, 0);
  picks[target.axis] = static_cast<int64_t>(target.source_axis) + 1;
  std::vector<int64_t> divisors(target.rank, 1);
  divisors[target.axis] = target.old_length;
  ir::Variable* shape = apply("Shape", {graph.find(target.source)});
  ir::Variable* sizes = apply("Concat", {integers({1}), shape});
  ir::Variable* factors = apply("Gather", {sizes, integers(picks)});
  ir::Variable* scaled = apply("Mul", {reshape.input(1), factors});
  graph.set_operand(&reshape, 1, apply("Div", {scaled, integers(divisors)}));
}

}  // namespace ferrule::tools
