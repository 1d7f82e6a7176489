// Matches nodes to steps through landmarks: the tensors that are in both the model and the lowered
// graph. A node's "ends" are the first landmarks downstream of it. A model node and an engine step
// with the same ends do the same work.
#include "tools/inspect/fusions.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_set>

#include "ops/operator.h"
#include "passes/fuse/duplicates.h"

namespace ferrule::tools {
namespace {

/// A set of landmarks, each identified by the model's node that produces it.
using Ends = std::set<const ir::Node*>;

auto present(std::span<ir::Variable* const> variables) {
  return variables | std::views::filter([](const ir::Variable* v) { return v != nullptr; });
}

bool makes_constants(const ir::Node& node) {
  return std::ranges::all_of(present(node.outputs()),
                             [](const ir::Variable* v) { return v->fact.constant != nullptr; });
}

/// Whether a build would drop the node because its output equals its input.
bool looks_idle(const ir::Node& node) {
  if (node.input(0) == nullptr || node.output() == nullptr) return false;
  if (node.is("Identity") || node.is("Dropout")) return true;
  const ir::Fact& from = node.input(0)->fact;
  const ir::Fact& to = node.output()->fact;
  return (ops::has_trait(node, ops::kView) || node.is("Cast") || node.is("Expand") ||
          node.is("Tile") || node.is("Slice") || node.is("Pad") || node.is("Concat")) &&
         from.type == to.type && from.shape && to.shape && same(*from.shape, *to.shape);
}

/// Maps each tensor's name to the name of the first tensor with the same content.
std::unordered_map<std::string, std::string> first_equals(const ir::Graph& original) {
  const ir::GraphPtr graph = original.clone();
  const std::vector<ir::Variable*> variables = graph->variables();
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const ir::Variable* variable : variables) names.push_back(variable->name());
  // A node that reads every tensor shows, after rewriting, what has replaced each.
  const ir::Node* reader =
      graph->add_node({.domain = "reader"}, variables, {graph->add_variable("all")});
  graph->set_outputs({reader->output()});
  for (const ir::Node& node : graph->nodes()) {
    if (looks_idle(node)) graph->replace(node.output(), node.input(0));
  }
  passes::merge_duplicates(*graph);
  std::unordered_map<std::string, std::string> firsts;
  for (size_t i = 0; i < names.size(); ++i) firsts[names[i]] = reader->input(i)->name();
  return firsts;
}

class FusionFinder {
 public:
  FusionFinder(const ir::Graph& model, const ir::Graph& general, const Steps& steps)
      : model_(model), general_(general), steps_(steps), firsts_(first_equals(general)) {}

  Fusions find(const ir::Graph& sized, const ir::Graph& lowered) {
    follow_lowered(lowered);
    find_constants();
    follow_model(sized);

    std::unordered_map<const ir::Node*, const Trail*> trails;
    for (const ir::Node& node : model_.nodes()) {
      const Trail* trail = trails[&node] = trail_of(node, sized);
      if (trail != nullptr && !trail->ends.empty()) claimed_.insert(trail->ends);
    }
    for (const ir::Node& node : model_.nodes()) {
      fusions_.outcomes[&node] = trails[&node] == nullptr ? Outcome() : outcome_of(*trails[&node]);
    }
    return std::move(fusions_);
  }

 private:
  using Outcome = Fusions::Outcome;
  using StepsByEnds = std::map<Ends, std::vector<size_t>>;
  struct Trail {
    Ends ends;
    /// The outcome if no step does the node's work.
    Fate otherwise = Fate::Unused;
  };

  /// The model's tensor that a lowered variable holds in either layout, or null.
  const ir::Variable* held_by(const ir::Variable* variable) const {
    const ir::Node* maker = variable->producer();
    const std::string_view name = variable->name();
    if (const ir::Variable* tensor = model_.find(name)) return tensor;
    if (const ir::Variable* tensor = model_.find(ir::tensor_held_by(name))) return tensor;
    const bool is_moved = maker != nullptr && maker->attributes.has("to_channels_last");
    return is_moved ? held_by(maker->input(0)) : nullptr;
  }

  /// The model's tensor that a lowered node only converts (to NHWC, for example), or null.
  const ir::Variable* reordered_by(const ir::Node& node) const {
    if (node.input(0) == nullptr || node.output() == nullptr) return nullptr;
    const ir::Variable* tensor = held_by(node.input(0));
    return tensor == held_by(node.output()) ? tensor : nullptr;
  }

  void follow_lowered(const ir::Graph& lowered) {
    std::unordered_map<const ir::Node*, Ends> all_ends;
    for (const ir::Node& node : std::views::reverse(lowered.nodes())) {
      if (reordered_by(node) != nullptr) continue;
      Ends made;
      Ends further;
      for (const ir::Variable* output : present(node.outputs())) {
        if (const ir::Variable* tensor = held_by(output); tensor && tensor->producer()) {
          made.insert(tensor->producer());
          landmarks_.insert(tensor->name());
        }
        for (const ir::Use& use : output->uses()) further.merge(Ends(all_ends[use.node]));
      }
      const Ends& ends = all_ends[&node] = made.empty() ? further : made;
      for (const ir::Variable* operand : present(node.operands())) {
        const ir::Variable* tensor = held_by(operand);
        if (tensor == nullptr) continue;
        for (const ir::Node* end : ends) reads_[end].insert(firsts_.at(tensor->name()));
      }
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (const ir::Variable* tensor = reordered_by(*steps_[i].node)) fusions_.reorders[i] = tensor;
      steps_by_ends_[all_ends[steps_[i].node]].push_back(i);
    }
    for (const StepsByEnds::value_type& entry : steps_by_ends_) {
      for (const ir::Node* end : entry.first) entries_by_end_[end].push_back(&entry);
    }
  }

  /// The landmarks among this node's outputs.
  Ends landmarks_of(const ir::Node& node) const {
    Ends ends;
    for (const ir::Variable* output : present(node.outputs())) {
      if (landmarks_.contains(output->name())) ends.insert(model_.find(output->name())->producer());
    }
    return ends;
  }

  void find_constants() {
    const auto is_constant = [&](const ir::Variable* variable) {
      return variable->initializer || constants_.contains(variable->name());
    };
    for (const ir::Node& node : general_.nodes()) {
      const bool folds = node.subgraphs().empty() && !ops::has_trait(node, ops::kRandom) &&
                         std::ranges::all_of(present(node.operands()), is_constant);
      if (!landmarks_of(node).empty() || !(folds || makes_constants(node))) continue;
      for (const ir::Variable* output : present(node.outputs())) constants_.insert(output->name());
    }
  }

  void follow_model(const ir::Graph& sized) {
    for (const ir::Node& node : std::views::reverse(sized.nodes())) {
      Trail trail{landmarks_of(node)};
      const bool is_landmark = !trail.ends.empty();
      const bool is_sizes = makes_constants(node);
      bool is_needed = is_landmark;
      bool is_constant = false;
      bool is_fixed = true;
      bool is_repeated = false;
      for (const ir::Variable* output : present(node.outputs())) {
        is_needed |= output->is_output();
        is_constant |= constants_.contains(output->name());
        is_fixed &= general_.find(output->name())->fact.constant != nullptr;
        for (const ir::Use& use : output->uses()) {
          const Trail& reader = trails_[use.node];
          is_needed |= reader.otherwise != Fate::Unused;
          is_repeated |= reader.otherwise == Fate::Repeats;
          // Ends do not propagate between shape arithmetic and data. A step only receives computed
          // sizes, and a step that reads only a shape does not need the content.
          if (is_landmark || is_sizes != makes_constants(*use.node)) continue;
          for (const ir::Node* end : reader.ends) {
            const bool reads_an_equal = reads_[end].contains(firsts_.at(output->name()));
            is_repeated |= reads_an_equal;
            if (!reads_an_equal) trail.ends.insert(end);
          }
        }
      }
      if (!is_needed) continue;
      if (is_constant) {
        trail = {{}, Fate::Constant};
      } else if (is_sizes) {
        trail.otherwise = is_fixed ? Fate::Constant : Fate::Sizes;
      } else {
        trail.otherwise = is_repeated && trail.ends.empty() ? Fate::Repeats : Fate::Free;
      }
      trails_[&node] = std::move(trail);
    }
  }

  /// A call of a function has become several nodes. The call counts as running if any of them runs.
  const Trail* trail_of(const ir::Node& node, const ir::Graph& sized) {
    const Trail* best = nullptr;
    for (const ir::Variable* output : present(node.outputs())) {
      const Trail& trail = trails_[sized.find(output->name())->producer()];
      if (landmarks_.contains(output->name())) return &trail;
      if (best == nullptr || best->otherwise == Fate::Unused || !trail.ends.empty()) best = &trail;
    }
    return best;
  }

  std::vector<size_t> steps_for(const Ends& ends) const {
    const bool has_its_own = steps_by_ends_.contains(ends);
    std::unordered_set<const StepsByEnds::value_type*> sharing;
    for (const ir::Node* end : ends) {
      const auto entries = entries_by_end_.find(end);
      if (entries == entries_by_end_.end()) continue;
      sharing.insert(entries->second.begin(), entries->second.end());
    }
    std::vector<size_t> found;
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): it is sorted afterwards.
    for (const StepsByEnds::value_type* entry : sharing) {
      const auto& [others, steps] = *entry;
      // Work may be merged into a step that serves others too, or be left to each of its readers.
      const bool is_merged = !claimed_.contains(others) && std::ranges::includes(others, ends);
      const bool is_spread = !has_its_own && std::ranges::includes(ends, others);
      if (others == ends || is_merged || is_spread) {
        found.insert(found.end(), steps.begin(), steps.end());
      }
    }
    std::ranges::sort(found);
    return found;
  }

  Outcome outcome_of(const Trail& trail) {
    if (trail.ends.empty()) return {trail.otherwise};
    if (const auto known = groups_.find(trail.ends); known != groups_.end()) {
      return {Fate::Runs, known->second};
    }
    std::vector<size_t> steps = steps_for(trail.ends);
    if (steps.empty()) return {trail.otherwise};
    fusions_.groups.push_back(std::move(steps));
    return {Fate::Runs, groups_[trail.ends] = fusions_.groups.size() - 1};
  }

  const ir::Graph& model_;
  const ir::Graph& general_;
  const Steps& steps_;
  std::unordered_map<std::string, std::string> firsts_;

  // Tensors, by name.
  std::unordered_set<std::string_view> landmarks_;
  std::unordered_set<std::string_view> constants_;
  /// For each end, the tensors that its lowered nodes read, named as in `firsts_`.
  std::unordered_map<const ir::Node*, std::unordered_set<std::string_view>> reads_;

  StepsByEnds steps_by_ends_;
  /// For each end, the entries of `steps_by_ends_` that contain it.
  std::unordered_map<const ir::Node*, std::vector<const StepsByEnds::value_type*>> entries_by_end_;
  std::unordered_map<const ir::Node*, Trail> trails_;
  /// The ends that some node of the model has.
  std::set<Ends> claimed_;
  std::map<Ends, size_t> groups_;
  Fusions fusions_;
};

}  // namespace

Fusions find_fusions(const ir::Graph& model, const ir::Graph& general, const ir::Graph& sized,
                     const ir::Graph& lowered, const Steps& steps) {
  return FusionFinder(model, general, steps).find(sized, lowered);
}

}  // namespace ferrule::tools
