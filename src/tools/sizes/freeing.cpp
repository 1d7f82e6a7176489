#include "tools/sizes/freeing.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/build/samples.h"
#include "tools/models.h"
#include "tools/sizes/second_size.h"
#include "tools/sizes/sizes.h"

namespace ferrule::tools {
namespace {

using InputAxes = std::vector<InputAxis>;

ir::Dim& size_at(const ir::Model& model, const InputAxis& at) {
  return input_size(*model.graph, at.input, at.axis);
}

InputAxes axes_of_inputs(const ir::Model& model) {
  InputAxes axes;
  for (const ir::Variable* input : model.graph->inputs) {
    if (input->initializer || !input->declared || !input->declared->shape) continue;
    for (size_t axis = 0; axis < input->declared->shape->size(); ++axis) {
      axes.push_back({input->name(), axis});
    }
  }
  return axes;
}

ir::Model with_size(const ir::Model& model, const InputAxes& axes, const ir::Dim& size) {
  ir::Model changed = copy_of(model);
  for (const InputAxis& at : axes) size_at(changed, at) = size;
  return changed;
}

bool fits(const ir::Model& model) {
  try {
    const Analysis accepted(model);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The size to try when the exported size is 1. A size of 1 proves nothing, because it broadcasts
/// to any other, and 2 to 4 too often equal another size by chance.
constexpr int64_t kAfterOne = 5;

class FreeingPlanner {
 public:
  FreeingPlanner(const ir::Model& model, const InputAxis& wanted, const std::string& name,
                 const std::set<std::string>& keep)
      : model_(model),
        wanted_(wanted),
        keep_(keep),
        old_size_(size_at(model, wanted).value()),
        own_{wanted} {
    for (const InputAxis& at : axes_of_inputs(model)) {
      if (same(size_at(model, at), ir::Dim::symbol(name))) own_.push_back(at);
    }
    sample_ = sample_with_fixed_sizes();
  }

  Freeing plan() const {
    SizeFault fault = fault_with({});
    if (fault.reason.empty()) return edits_with(with_broadcast_axes({}));
    // Try freeing equal axes of other inputs too. Tokens and their mask, for example, share a
    // length, so neither can be freed alone.
    InputAxes equal = axes_of_inputs(model_);
    std::erase_if(equal, [&](const InputAxis& at) {
      return at.input == wanted_.input || !size_at(sample_, at).is(old_size_) ||
             std::ranges::count(own_, at) > 0;
    });
    InputAxes in_line = equal;
    std::erase_if(in_line, [&](const InputAxis& at) { return at.axis != wanted_.axis; });
    for (const InputAxes& companions : {in_line, equal}) {
      if (companions.empty()) continue;
      SizeFault other = fault_with(companions);
      if (other.reason.empty()) return edits_with(with_broadcast_axes(fewest_of(companions)));
      // Report the fault found with the other axes freed too, since that one is not just a mismatch
      // between inputs.
      if (fault.suspects.empty() && (companions == in_line || !other.suspects.empty())) {
        fault = std::move(other);
      }
    }
    const std::string remedy =
        fault.suspects.empty()
            ? "edit that node first"
            : fmt::format("pass keep=[\"{}\"] if {} right at any size",
                          fmt::join(fault.suspects, "\", \""),
                          fault.suspects.size() == 1 ? "that node is" : "all of those nodes are");
    fail(
        ErrorKind::Unsupported,
        "axis {} of \"{}\" is left at {}, because {}{}. Export the model with the axis dynamic, or "
        "{}",
        wanted_.axis, wanted_.input, old_size_, fault.reason, sample_sizes(), remedy);
  }

 private:
  /// The model with its other free sizes fixed at values that it accepts. Shape inference can
  /// reject only sizes that it knows. The sizes stay free if no guess is accepted.
  ir::Model sample_with_fixed_sizes() const {
    ir::Model partly = with_size(model_, own_, old_size_);
    InputAxes open = axes_of_inputs(partly);
    std::erase_if(open, [&](const InputAxis& at) { return size_at(partly, at).is_constant(); });
    const Shapes usual = engine::choose_shapes(engine::declared_signature(*partly.graph), {}, {});
    const ir::Model guessed = copy_of(partly);
    for (const InputAxis& at : open) {
      const Shape& shape = usual.at(at.input);
      if (at.axis < shape.size()) size_at(guessed, at) = shape[at.axis];
    }
    for (const ir::Model& sample : {guessed, with_size(partly, open, old_size_)}) {
      if (fits(sample)) return sample;
    }
    return partly;
  }

  /// Lists the guessed sizes for an error message, whose shapes show them although the user never
  /// gave them.
  std::string sample_sizes() const {
    std::vector<std::string> sizes;
    for (const InputAxis& at : axes_of_inputs(model_)) {
      if (!size_at(model_, at).is_constant() && size_at(sample_, at).is_constant() &&
          std::ranges::count(own_, at) == 0) {
        sizes.push_back(
            fmt::format("axis {} of \"{}\" at {}", at.axis, at.input, size_at(sample_, at)));
      }
    }
    return sizes.empty() ? "" : fmt::format(" (tried with the free {})", fmt::join(sizes, ", "));
  }

  InputAxes own_and(const InputAxes& companions) const {
    InputAxes axes = own_;
    axes.insert(axes.end(), companions.begin(), companions.end());
    return axes;
  }

  Freeing edits_with(const InputAxes& companions) const {
    Freeing edits{.axes = {wanted_}};
    for (const InputAxis& at : companions) {
      if (size_at(model_, at).is_constant()) edits.axes.push_back(at);
    }
    edits.targets =
        freed_targets(model_, sample_, with_size(sample_, own_and(companions), ir::Dim()));
    std::erase_if(edits.targets, [&](const auto& entry) { return keep_.contains(entry.first); });
    return edits;
  }

  ir::Model edited_sample(const InputAxes& companions) const {
    ir::Model edited = copy_of(sample_);
    ir::Graph& graph = *edited.graph;
    const GraphAdditions additions{
        .tensor = [&](const std::string& name) { return graph.add_variable(name); },
        .node =
            [&](const std::string& name, const std::string& op_type) {
              return graph.add_node({.op_type = op_type, .opset = opset_of(edited)}, {},
                                    {graph.add_variable(name)});
            }};
    for (const auto& [tensor, target] : edits_with(companions).targets) {
      set_target(graph, *graph.find(tensor)->producer(), target, additions);
    }
    return edited;
  }

  /// Adds other inputs' axes of size 1 that are broadcast along the freed axis, such as a mask's
  /// batch. Leaving them at 1 causes no error, so they are detected another way: the model accepts
  /// them at the freed size, but at no other.
  InputAxes with_broadcast_axes(InputAxes companions) const {
    if (old_size_ != 1) return companions;
    constexpr int64_t kAnother = 7;
    for (const InputAxis& at : axes_of_inputs(model_)) {
      if (at.input == wanted_.input || !size_at(model_, at).is(1) ||
          std::ranges::count(companions, at) > 0) {
        continue;
      }
      InputAxes more = companions;
      more.push_back(at);
      const ir::Model equal = with_size(edited_sample(more), own_and(more), kAnother);
      if (fits(equal) && !fits(with_size(equal, {at}, kAfterOne)) &&
          fault_with(more).reason.empty()) {
        companions = std::move(more);
      }
    }
    return companions;
  }

  /// Why the model might be wrong at a new size, if `companions` take that size too.
  SizeFault fault_with(const InputAxes& companions) const {
    const ir::Model edited = edited_sample(companions);
    const InputAxes changing = own_and(companions);
    // Try twice the size, which is still a multiple of every stride. Then try half, for a model
    // that was exported at its largest size, such as one with a table of position embeddings.
    const int64_t larger = old_size_ <= 1 ? kAfterOne : (ir::Dim(old_size_) * 2).value();
    const Analysis at_old(edited, Analysis::Faults::Ignore);
    SizeFault fault;
    for (const int64_t size : {larger, old_size_ / 2}) {
      if (size <= 1) continue;
      try {
        const Analysis at_new(with_size(edited, changing, size));
        return find_stale_size(at_old, at_new, {old_size_, size, wanted_.axis == 0}, keep_);
      } catch (const Error& error) {
        if (fault.reason.empty())
          fault.reason = fmt::format("at {} it fails in {}", size, error.what());
      }
    }
    return fault;
  }

  InputAxes fewest_of(InputAxes companions) const {
    for (const InputAxis& at : InputAxes(companions)) {
      InputAxes fewer = companions;
      std::erase(fewer, at);
      if (fault_with(fewer).reason.empty()) companions = std::move(fewer);
    }
    return companions;
  }

  const ir::Model& model_;
  const InputAxis& wanted_;
  const std::set<std::string>& keep_;
  int64_t old_size_;
  /// The requested axis, and the axes that already have its new name.
  InputAxes own_;
  ir::Model sample_;
};

}  // namespace

Freeing plan_freeing(const ir::Model& model, const InputAxis& wanted, const std::string& name,
                     const std::set<std::string>& keep) {
  if (!size_at(model, wanted).is_constant()) return {.axes = {wanted}};
  return FreeingPlanner(model, wanted, name, keep).plan();
}

}  // namespace ferrule::tools
