#include "quantization/policy/policy.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "base/data_type.h"
#include "graph/constant.h"
#include "ops/fused/fused.h"
#include "ops/operator.h"
#include "passes/fuse/fuse.h"
#include "passes/rewriter.h"
#include "passes/simplify/simplify.h"
#include "quantization/policy/layer_weights.h"
#include "quantization/qdq/insert.h"

namespace ferrule::quantization {
namespace {

/// Whether any weight is NaN or larger in magnitude than `limit`.
bool exceeds(const ir::Constant& weights, float limit) {
  const std::span<const std::byte> bytes = weights.bytes();
  bool all_fit = true;
  for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    float weight = 0;
    std::memcpy(&weight, bytes.data() + at, sizeof(float));
    all_fit &= std::abs(weight) <= limit;
  }
  return !all_fit;
}

/// The layers whose weights overflow float16 once the factors that follow them are folded in.
std::set<std::string> overflowing_when_fused(const ir::Graph& graph) {
  std::set<std::string> names;
  passes::for_each_graph(*graph.clone(), [&](ir::Graph& each) {
    // Projections that are marked differently are not merged, and so keep their own names.
    bool is_marked = false;
    for (ir::Node& node : each.nodes()) {
      if ((!node.is("MatMul") && !node.is("Gemm")) || !node.input(1)->fact.constant) continue;
      is_marked = !is_marked;
      node.attributes.set(passes::kFp32Mark, is_marked ? 1 : 0);
    }
    passes::fuse(each);
    for (const ir::Node& node : each.nodes()) {
      if (node.is("Linear", ops::kFusedDomain) && node.input(1)->fact.constant &&
          exceeds(*node.input(1)->fact.constant, kLargestHalf)) {
        names.insert(node.name);
      }
    }
  });
  return names;
}

bool fits_int8(const LayerDecision& decision, const Layer& layer) {
  if (exceeds(*layer.weights(), FLT_MAX)) return false;
  if (!decision.input_params && layer.kind != Layer::Kind::Matrix) return false;
  const LayerWeights weights(layer);
  return (decision.bias_correction.empty() ||
          std::ssize(decision.bias_correction) == weights.output_channels()) &&
         (decision.smoothing.empty() ||
          (layer.kind == Layer::Kind::Matrix &&
           std::ssize(decision.smoothing) == weights.input_channels()));
}

}  // namespace

std::vector<Layer> Policy::layers_of(ir::Graph& graph) const {
  std::vector<Layer> layers = find_layers(graph);
  std::erase_if(layers,
                [&](const Layer& layer) { return !is_reached(layer, precision, is_on_gpu); });
  return layers;
}

Decisions default_decisions(ir::Graph& graph, const Policy& policy) {
  const std::vector<Layer> layers = policy.layers_of(graph);
  const bool is_half = policy.precision == Precision::Fp16;
  const std::set<std::string> overflowing =
      is_half ? overflowing_when_fused(graph) : std::set<std::string>();
  Decisions decisions{.others_are_fp32 = policy.is_int8()};
  for (const Layer& layer : layers) {
    const bool is_out_of_range = overflowing.contains(layer.name()) ||
                                 ((is_half || policy.is_int8()) && layer.weights() != nullptr &&
                                  exceeds(*layer.weights(), is_half ? kLargestHalf : FLT_MAX));
    decisions.layers.push_back({layer.name(), is_out_of_range ? kFp32ForRange : ""});
  }
  return decisions;
}

std::vector<std::string> apply_decisions(ir::Graph& graph, const Policy& policy,
                                         const Decisions& decisions) {
  std::map<std::string, const LayerDecision*> unused;
  for (const LayerDecision& decision : decisions.layers) unused[decision.name] = &decision;
  std::vector<std::string> misfits;
  std::vector<DecidedLayer> quantized;
  for (const Layer& layer : find_layers(graph)) {
    const auto entry = unused.extract(layer.name());
    if (!is_reached(layer, policy.precision, policy.is_on_gpu)) continue;
    const LayerDecision* decision = entry ? entry.mapped() : nullptr;
    if (!policy.is_int8()) {
      if (decision == nullptr ? decisions.others_are_fp32 : decision->is_fp32()) {
        layer.node->attributes.set(passes::kFp32Mark, 1);
      }
      continue;
    }
    const bool is_reduced = decision != nullptr && !decision->is_fp32();
    const bool fits = is_reduced && fits_int8(*decision, layer);
    if (is_reduced && !fits) misfits.push_back(layer.name());
    quantized.push_back({layer, fits ? decision : nullptr});
  }
  if (policy.is_int8()) quantize_layers(graph, quantized);
  for (const auto& entry : unused) misfits.push_back(entry.first);
  return misfits;
}

std::vector<std::string> apply_for_lowering(ir::Graph& graph, const Policy& policy,
                                            const Decisions& decisions) {
  std::vector<std::string> misfits = apply_decisions(graph, policy, decisions);
  if (policy.is_int8()) passes::simplify(graph);
  return misfits;
}

}  // namespace ferrule::quantization
