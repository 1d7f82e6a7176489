// com.microsoft's MoE, and QMoE, whose weights are quantized.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/attention/core.h"
#include "ops/experts/mixture.h"
#include "ops/math/types.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

/// Eight sums, so that the compiler can vectorize the loop without reordering any of them.
void reference_gemv(const float* x, const float* b, int64_t step, int64_t depth, int64_t columns,
                    float* y) {
  constexpr int kLanes = 8;
  for (int64_t column = 0; column < columns; ++column, b += step) {
    std::array<double, kLanes> sums{};
    int64_t k = 0;
    for (; k + kLanes <= depth; k += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) sums[lane] += double{x[k + lane]} * b[k + lane];
    }
    double sum = 0;
    for (; k < depth; ++k) sum += double{x[k]} * b[k];
    for (const double part : sums) sum += part;
    y[column] = static_cast<float>(sum);
  }
}

void refuse_prepacked(bool is_prepacked) {
  if (is_prepacked) {
    fail(ErrorKind::Unsupported,
         "its weights are prepacked for a GPU; export the model for the CPU");
  }
}

/// No attribute need mark CUDA's layout, but it has the columns last: [experts, depth, columns].
bool has_cuda_layout(const Inference& rule, const ProjectionInputs& layer) {
  if (layer.bits == 0 || !rule.has(layer.scales) || rule.rank(layer.scales) < 2) return false;
  const Dims& weights = rule.shape(layer.weights);
  const Dim& columns = rule.shape(layer.scales)[1];
  return columns.is_constant() && weights[1].is_constant() && !weights[1].is(columns.value()) &&
         (weights[2] * (8 / layer.bits)).is(columns.value());
}

ExpertActivation expert_activation(const ir::Attributes& attributes) {
  using Kind = ExpertActivation::Kind;
  const auto kind = static_cast<Kind>(attributes.choice(
      "activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"}));
  const int64_t fusion = attributes.integer("swiglu_fusion", 0);
  require(fusion >= 0 && fusion <= 2, "swiglu_fusion must be 0, 1 or 2, but is {}", fusion);
  require(fusion == 0 || kind == Kind::SwiGlu || kind == Kind::GeGlu,
          "swiglu_fusion needs the activation_type \"swiglu\" or \"geglu\"");
  const bool limits_after = attributes.flag("swiglu_limit_after_activation");
  require(!limits_after || kind == Kind::SwiGlu,
          "swiglu_limit_after_activation needs the activation_type \"swiglu\"");
  return {.kind = kind,
          .fusion = static_cast<ExpertActivation::Fusion>(fusion),
          .alpha = attributes.real("activation_alpha", 1),
          .beta = attributes.real("activation_beta", 0),
          .limit = attributes.real("swiglu_limit", HUGE_VALF),
          .limits_after_activation = limits_after};
}

class MixtureOfExperts final : public Operator {
 public:
  MixtureOfExperts(const Node& node, bool is_quantized)
      : router_{.k = count_attribute(node, "k", 1),
                .normalizes = node.attributes.flag("normalize_routing_weights"),
                .is_sparse_mixer = node.attributes.flag("use_sparse_mixer")},
        activation_(expert_activation(node.attributes)) {
    if (is_quantized) read_quantization(node);
    for (size_t i = is_quantized ? kInputs : 8; i < node.inputs().size(); ++i) {
      refuse(node.input(i) != nullptr, fmt::format("input {}", i));
    }
    require(!router_.is_sparse_mixer || router_.k == 2, "use_sparse_mixer needs k = 2, not {}",
            router_.k);
    require(!router_.is_sparse_mixer || node.input(kRouteWeightsInput) == nullptr,
            "use_sparse_mixer and router_weights exclude each other");
    const ProjectionInputs& fc3 = layers_[2];
    const bool has_fc3 = node.input(fc3.weights) != nullptr;
    for (const size_t input : {fc3.bias, fc3.scales, fc3.zeros}) {
      require(has_fc3 || node.input(input) == nullptr, "input {} needs fc3_experts_weights", input);
    }
    if (activation_.kind == ExpertActivation::Kind::SwiGlu ||
        activation_.kind == ExpertActivation::Kind::GeGlu) {
      require(has_fc3 != is_fused(),
              "its activation needs either fc3_experts_weights, or a swiglu_fusion of 1 or 2");
    }
  }

  void infer(Inference& rule) const override {
    const DataType type = require_family(rule.type(0), kFloats);
    refuse(type == DataType::Float64, "float64");
    rule.set_like(0, 0);
    const Dims& x = rule.shape(0);
    require(x.size() == 2 || x.size() == 3, "the input must have rank 2 or 3, but is {}", x);
    const Dims& weights = rule.shape(layers_[0].weights, 3);
    refuse_prepacked(has_cuda_layout(rule, layers_[0]));
    const Dim& experts = weights[0];
    for (const size_t input : {size_t{1}, kRouteWeightsInput}) {
      if (input != 1 && !rule.has(input)) continue;
      require_family(rule.type(input), kFloats);
      expect_shape(rule.shape(input), input == 1 ? "router_probs" : "router_weights",
                   {ir::product(x, 0, x.size() - 1), experts});
    }
    require(!experts.is_constant() || experts.value() >= router_.k,
            "k is {}, but there are only {} experts", router_.k, experts);
    const Dim& hidden = x.back();
    const Dim width = floor_div(weights[1], Dim(is_fused() ? 2 : 1));
    require(!hidden.is(0) && !width.is(0), "its hidden and intermediate sizes must not be 0");
    layers_[0].check(rule, experts, width * (is_fused() ? 2 : 1), hidden);
    require(rule.has(layers_[1].weights), "fc2_experts_weights is missing");
    layers_[1].check(rule, experts, hidden, width);
    if (rule.has(layers_[2].weights)) layers_[2].check(rule, experts, width, hidden);
  }

  double flops(Inference& rule) const override {
    const Mixture mixture = mixture_of(*this, rule);
    const int64_t columns = mixture.fc1.columns() + mixture.fc2.depth() * (mixture.fc3 ? 2 : 1);
    return 2.0 * static_cast<double>(mixture.tokens * router_.k) *
           static_cast<double>(columns * mixture.fc1.depth());
  }

  void run(Call& call) const override {
    Types types{};
    std::array<const void*, kInputs> data{};
    for (size_t i = 0; i < kInputs; ++i) {
      if (!call.has(i)) continue;
      types[i] = call.input(i).type();
      data[i] = call.input(i).raw_data();
    }
    const Mixture mixture = bound(types, [&](size_t i) { return call.input(i).shape(); });
    Team alone;
    mixture.run({.x = call.read<float>(0),
                 .logits = call.read<float>(1),
                 .route_weights =
                     call.has(kRouteWeightsInput) ? call.read<float>(kRouteWeightsInput) : nullptr,
                 .data = data,
                 .y = call.write<float>(0),
                 .scratch = call.scratch<std::byte>(static_cast<int64_t>(mixture.scratch_bytes())),
                 .buffers = call.scratch<float>(mixture.buffer_floats()),
                 .team = alone,
                 .gemv = reference_gemv});
  }

  static constexpr size_t kInputs = kRouteWeightsInput + 1;
  /// The type of each input, and Undefined for an omitted one.
  using Types = std::array<DataType, kInputs>;

  Mixture bound(const Types& types, FunctionRef<Shape(size_t)> shape_of) const {
    const auto layer = [&](const ProjectionInputs& inputs, int64_t depth) {
      const Shape scales = inputs.bits == 0 ? Shape() : shape_of(inputs.scales);
      return ExpertProjection(inputs, types, shape_of(inputs.weights)[1], depth,
                              scales.size() == 3 ? scales[2] : 0);
    };
    const int64_t hidden = shape_of(0).back();
    const ExpertProjection fc1 = layer(layers_[0], hidden);
    const bool has_fc3 = types[layers_[2].weights] != DataType::Undefined;
    return {.tokens = shape_of(1)[0],
            .experts = shape_of(1)[1],
            .router = router_,
            .activation = activation_,
            .fc1 = fc1,
            .fc2 = layer(layers_[1], fc1.columns() / (is_fused() ? 2 : 1)),
            .fc3 = has_fc3 ? std::optional(layer(layers_[2], hidden)) : std::nullopt};
  }

 private:
  bool is_fused() const { return activation_.fusion != ExpertActivation::Fusion::None; }

  void read_quantization(const Node& node) {
    const ir::Attributes& attributes = node.attributes;
    const std::string type = attributes.text("quant_type", "int");
    refuse(type != "int", fmt::format("the quant_type \"{}\"", type));
    const int64_t layout = attributes.integer("weights_prepacked", -1);
    refuse_prepacked(layout != -1 && layout != 0);
    const int64_t block =
        attributes.is_nonzero("block_size") ? count_attribute(node, "block_size") : 0;
    for (size_t i = 0; i < layers_.size(); ++i) {
      const char* name = layers_[i].name;
      const int64_t bits = attributes.integer(fmt::format("{}_expert_weight_bits", name),
                                              attributes.integer("expert_weight_bits", 4));
      if (bits != 2 && bits != 4 && bits != 8) {
        fail(ErrorKind::Unsupported, "weights of {} bits are not supported, only of 2, 4 and 8",
             bits);
      }
      require(block * bits % 8 == 0, "a block of {} weights is not whole bytes", block);
      layers_[i] = {.name = name,
                    .weights = 2 + 3 * i,
                    .bias = 4 + 3 * i,
                    .scales = 3 + 3 * i,
                    .zeros = 11 + i,
                    .bits = static_cast<int>(bits),
                    .block = block};
    }
    require(!is_fused() || !attributes.has("fc3_expert_weight_bits") ||
                layers_[2].bits == layers_[0].bits,
            "with swiglu_fusion, fc3_expert_weight_bits must be the same as fc1's");
  }

  Router router_;
  ExpertActivation activation_;
  std::array<ProjectionInputs, 3> layers_{{{"fc1", 2, 3}, {"fc2", 4, 5}, {"fc3", 6, 7}}};
};

const Registration kExpertOperators{
    {"MoE", make<MixtureOfExperts, false>, kNoTraits, kMicrosoftDomain},
    {"QMoE", make<MixtureOfExperts, true>, kNoTraits, kMicrosoftDomain},
};

}  // namespace

Mixture mixture_of(const Operator& op, const Inference& rule) {
  MixtureOfExperts::Types types{};
  for (size_t i = 0; i < types.size(); ++i) {
    if (rule.has(i)) types[i] = rule.type(i);
  }
  return dynamic_cast<const MixtureOfExperts&>(op).bound(
      types, [&](size_t i) { return rule.fact(i).sizes(); });
}

}  // namespace ferrule::ops
