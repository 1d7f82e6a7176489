#include "quantization/qdq/insert.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>

#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/fused/activation.h"
#include "ops/fused/rounding.h"
#include "quantization/policy/layer_weights.h"
#include "quantization/qdq/rewriting.h"

namespace ferrule::quantization {
namespace {

Variable* float_list(Builder& add, const std::vector<float>& numbers) {
  return add.constant(Tensor::from({std::ssize(numbers)}, numbers));
}

Variable* fake_quantized(Builder& add, Variable* x,
                         const std::optional<QuantParams>& input_params) {
  if (!input_params) return add("ferrule::RoundRows", {x});
  Variable* scale = add.scalar(input_params->scale, DataType::Float32);
  Variable* zero = add.scalar(input_params->zero_point, DataType::UInt8);
  Variable* quantized = add("QuantizeLinear", {x, scale, zero}, {{ops::kKeepsNaN, 1}});
  return add("DequantizeLinear", {quantized, scale, zero});
}

void name_as_quantizers(const Builder& add) {
  for (Node* added : add.added()) added->name += kQuantizerSuffix;
}

/// Adds the correction to a layer's bias, unless that bias is something other than a per-channel
/// constant.
void correct_bias(const Layer& layer, std::vector<float> bias_correction) {
  Node* owner = layer.node;
  size_t operand = 2;
  if (owner->is("MatMul")) {
    const Variable* matmul = owner->output();
    owner = passes::sole_reader(matmul);
    if (owner == nullptr || !owner->is("Add")) return;
    operand = owner->input(0) == matmul ? 1 : 0;
  }
  if (const Variable* old = owner->input(operand)) {
    const ir::ConstantPtr& bias = old->fact.constant;
    if (!bias || bias->shape() != Shape{std::ssize(bias_correction)}) return;
    const float* numbers = bias->tensor().data<float>();
    for (size_t i = 0; i < bias_correction.size(); ++i) bias_correction[i] += numbers[i];
  }
  Builder add(*layer.graph, owner);
  std::vector<Variable*> inputs(owner->inputs().begin(), owner->inputs().end());
  inputs.resize(std::max(inputs.size(), operand + 1));
  inputs[operand] = float_list(add, bias_correction);
  layer.graph->set_operands(owner, inputs);
  // A Gemm without a bias may have had any beta, which must not scale the new bias.
  owner->attributes.erase("beta");
}

class Quantizer {
 public:
  explicit Quantizer(std::span<const DecidedLayer> layers) {
    for (const auto& [layer, decision] : layers) is_quantized_[layer.node] = decision != nullptr;
  }

  void quantize(const Layer& layer, const LayerDecision& decision) {
    const LayerWeights weights(layer);
    const std::vector<float> factors =
        smoothing_scales(decision.smoothing, weights.input_channels());
    Builder add(*layer.graph, layer.node);
    Variable* x = layer.node->input(0);
    Variable*& input = inputs_[{x, decision.input_params, decision.smoothing}];
    if (input == nullptr) {
      std::vector<float> inverses = factors;
      for (float& factor : inverses) factor = 1 / factor;
      Variable* even = decision.smoothing.empty() ? x : add("Mul", {x, float_list(add, inverses)});
      input = fake_quantized(add, even, decision.input_params);
      if (layer.kind == Layer::Kind::Convolution && decision.input_params) {
        images_.push_back({layer.graph, x, input, *decision.input_params});
      }
    }

    Rounded& rounded = weights_[{layer.node->input(1), weights.axis(), decision.smoothing}];
    if (rounded.variable == nullptr) {
      rounded.units = weight_units(weights, factors);
      std::vector<float> scales = rounded.units;
      for (float& scale : scales) scale = std::abs(scale);
      rounded.variable =
          add("DequantizeLinear",
              {add.constant(rounded_weights(weights, factors, rounded.units)),
               float_list(add, scales), add.constant(Tensor(DataType::Int8, {std::ssize(scales)}))},
              {{"axis", weights.axis()}});
    }
    name_as_quantizers(add);
    layer.graph->set_operand(layer.node, 0, input);
    layer.graph->set_operand(layer.node, 1, rounded.variable);

    std::vector<float> bias_correction;
    for (const double correction : decision.bias_correction) {
      bias_correction.push_back(
          static_cast<float>(correction * rounded.units[bias_correction.size()]));
    }
    if (!bias_correction.empty()) correct_bias(layer, std::move(bias_correction));
  }

  /// Makes the other readers of a quantized image read its quantized version too, so that the
  /// convolution before it can write uint8 only.
  void keep_images_in_bytes() const {
    for (const Image& image : images_) {
      const Node* quantizer = image.rounded->producer()->input(0)->producer();
      const std::vector<ir::Use> uses = image.exact->uses();
      const auto needs_floats = [&](const ir::Use& use) {
        return is_quantized_.contains(use.node) || use.operand >= use.node->inputs().size() ||
               (use.node != quantizer && use.node->is("QuantizeLinear"));
      };
      if (image.exact->is_output() || std::ranges::any_of(uses, needs_floats) ||
          !ends_quantized_layer(image.exact)) {
        continue;
      }
      for (const ir::Use& use : uses) {
        if (use.node != quantizer) image.graph->set_operand(use.node, use.operand, image.rounded);
      }
      // Quantization is monotonic, so it can come before the MaxPool as well.
      if (Node* pool = image.exact->producer(); pool->is("MaxPool") && pool->output(1) == nullptr) {
        Builder add(*image.graph, pool);
        image.graph->set_operand(pool, 0, fake_quantized(add, pool->input(0), image.input_params));
        name_as_quantizers(add);
      }
    }
  }

 private:
  struct Rounded {
    Variable* variable = nullptr;
    std::vector<float> units;
  };
  struct Image {
    ir::Graph* graph;
    Variable* exact;
    Variable* rounded;
    QuantParams input_params;
  };

  /// Whether `x` is a quantized layer's result, perhaps after a residual, an activation and a pool.
  bool ends_quantized_layer(const Variable* x, int steps = 3) const {
    static const std::vector<std::string> activations = ops::activation_types();
    const Node* node = x->producer();
    if (node == nullptr) return false;
    if (const auto found = is_quantized_.find(node); found != is_quantized_.end())
      return found->second;
    const bool follows = node->is("Add") || node->is("Sum") || node->is("MaxPool") ||
                         std::ranges::count(activations, node->op_type) > 0;
    return follows && steps > 0 && std::ranges::any_of(node->inputs(), [&](const Variable* input) {
             return input != nullptr && passes::sole_reader(input) != nullptr &&
                    ends_quantized_layer(input, steps - 1);
           });
  }

  std::unordered_map<const Node*, bool> is_quantized_;
  std::map<std::tuple<const Variable*, std::optional<QuantParams>, std::vector<int>>, Variable*>
      inputs_;
  std::map<std::tuple<const Variable*, int64_t, std::vector<int>>, Rounded> weights_;
  std::vector<Image> images_;
};

}  // namespace

void quantize_layers(ir::Graph& graph, std::span<const DecidedLayer> layers) {
  Quantizer quantizer(layers);
  for (const auto& [layer, decision] : layers) {
    if (decision != nullptr) quantizer.quantize(layer, *decision);
  }
  quantizer.keep_images_in_bytes();
  graph.sort();
  graph.prune();
}

}  // namespace ferrule::quantization
