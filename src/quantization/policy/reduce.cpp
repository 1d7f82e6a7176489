#include "quantization/policy/reduce.h"

#include <algorithm>
#include <functional>

#include "base/names.h"
#include "base/notices.h"
#include "passes/rewriter.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/upcast.h"

namespace ferrule::quantization {
namespace {

/// The nodes are named first, so that the layers keep the model's names.
void simplify_with_names(ir::Graph& graph, const Policy& policy,
                         const std::optional<ModelPrecision>& own) {
  if (own) own->protect_float32_steps(graph);
  name_nodes(graph);
  passes::simplify(graph, !policy.is_on_gpu);
  passes::for_each_graph(graph, [](ir::Graph& each) { passes::upcast_halves(each); });
}

Decisions decide(const CalibrationTask& task, const std::optional<ModelPrecision>& own,
                 const std::string& model_name) {
  const Callbacks& callbacks = task.options.callbacks;
  const Policy& policy = task.policy;
  const std::vector<Layer> layers = policy.layers_of(task.graph);
  if (layers.empty() && !policy.is_on_gpu) {
    notify(callbacks, fmt::format("{} has no float layer with weights, so {} changes nothing.",
                                  model_name, policy.precision));
  }
  Decisions decisions = default_decisions(task.graph, policy);
  std::vector<std::string> out_of_range;
  for (const WideLayer& layer : decisions.fp32_layers()) out_of_range.push_back(layer.name);
  if (!out_of_range.empty()) {
    notify(callbacks, fmt::format("{} has weights beyond the range of {}, so it keeps {} in fp32.",
                                  model_name, policy.precision, some_names(out_of_range)));
  }
  if (own) {
    own->keep_other_layers_fp32(decisions);
  } else if (!task.samples.empty()) {
    return calibrate(task, decisions);
  } else if (policy.is_int8()) {
    require(
        std::ranges::count(layers, Layer::Kind::Convolution, &Layer::kind) == 0,
        "int8 needs typical inputs for a model with convolutions. Give a few dozen to calibrate");
  } else {
    std::erase_if(decisions.layers, std::not_fn(&LayerDecision::is_fp32));
  }
  return decisions;
}

}  // namespace

void reduce_precision(const CalibrationTask& task, const std::optional<ModelPrecision>& own,
                      const std::string& model_name, const std::string& target,
                      Decisions& decisions) {
  const Callbacks& callbacks = task.options.callbacks;
  simplify_with_names(task.graph, task.policy, own);
  if (const std::optional<Measurement>& measured = decisions.measurement;
      measured && measured->target != target) {
    notify(callbacks, fmt::format("{} keeps its layers' precisions, but its error and speed were "
                                  "measured on \"{}\", and may differ here.",
                                  model_name, measured->target));
  }
  if (decisions.is_empty()) decisions = decide(task, own, model_name);
  const std::vector<std::string> misfits = apply_for_lowering(task.graph, task.policy, decisions);
  if (misfits.empty()) return;
  notify(callbacks,
         fmt::format("{} holds a precision for {}, which fits no layer as this build reads the "
                     "model. Its error may differ: calibrate it again.",
                     model_name, some_names(misfits)));
}

void reduce_precision_again(ir::Graph& graph, const Policy& policy, const Decisions& decisions) {
  simplify_with_names(graph, policy,
                      decisions.follows_model ? ModelPrecision::of(graph) : std::nullopt);
  apply_for_lowering(graph, policy, decisions);
}

}  // namespace ferrule::quantization
