// Elementwise activations, on their own or fused onto another operator's result.
#include <algorithm>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

constexpr float kUsualSlope = 0.02F;

Variable* clip(Builder& add, Variable* x, float top) {
  return add("Clip", {x, add.real(0), add.real(top)});
}

Variable* hard_swish(Builder& add, Variable* x, float offset, float threshold, float scale) {
  if (offset == 3 && threshold == 6 && scale == 6) return add("HardSwish", {x});
  Variable* gate = clip(add, add("Add", {x, add.real(offset)}), threshold);
  return add("Div", {add("Mul", {x, gate}), add.real(scale)});
}

Variable* times(Builder& add, Variable* x, float factor) {
  return factor == 1 ? x : add("Mul", {x, add.real(factor)});
}

Variable* plus(Builder& add, Variable* x, float bias) {
  return bias == 0 ? x : add("Add", {x, add.real(bias)});
}

Variable* activate_alone(Builder& add, const Json& entry, Variable* x) {
  if (!is_activation(entry.key)) {
    fail(ErrorKind::Unsupported, "\"{}\" is not supported in \"fuse_opt\"", entry.key);
  }
  Settings settings(entry);
  Variable* y = activate(add, entry.key, x, settings);
  settings.refuse_the_rest();
  return y;
}

Variable* affine(Builder& add, Variable* x, Settings& settings) {
  const float factor = settings.real("scale", 1);
  const float bias = settings.real("bias", 0);
  return settings.flag("bias_after_scale", true) ? plus(add, times(add, x, factor), bias)
                                                 : times(add, plus(add, x, bias), factor);
}

Variable* dropout(Builder& add, Variable* x, Settings& settings) {
  settings.ignore({"fix_seed", "seed"});
  const float kept = 1 - settings.real("dropout_prob", 0.5F);
  const bool is_scaled = settings["dropout_implementation"].text == "downgrade_in_infer";
  return is_scaled ? times(add, x, kept) : x;
}

Variable* stated_hard_swish(Builder& add, Variable* x, Settings& settings) {
  return hard_swish(add, x, settings.real("offset", 3), settings.real("threshold", 6),
                    settings.real("scale", 6));
}

Variable* hard_sigmoid(Builder& add, Variable* x, Settings& settings) {
  return add("HardSigmoid", {x},
             {{"alpha", settings.real("slope", 0.2F)}, {"beta", settings.real("offset", 0.5F)}});
}

Variable* leaky_relu(Builder& add, Variable* x, Settings& settings) {
  return add("LeakyRelu", {x}, {{"alpha", settings.real("alpha", kUsualSlope)}});
}

Variable* power(Builder& add, Variable* x, Settings& settings) {
  return add("Pow", {x, add.real(settings.real("factor", 2))});
}

Variable* relu6(Builder& add, Variable* x, Settings& settings) {
  return clip(add, x, settings.real("threshold", 6));
}

/// Either a function, or the type of an ONNX operator that needs no attributes.
struct Activation {
  std::string_view type;
  Variable* (*function)(Builder&, Variable*, Settings&) = nullptr;
  std::string_view op_type = {};
};

constexpr Activation kActivations[] = {
    {"dropout", dropout},
    {.type = "exp", .op_type = "Exp"},
    {"hard_sigmoid", hard_sigmoid},
    {"hard_swish", stated_hard_swish},
    {"leakyRelu", leaky_relu},
    {"leaky_relu", leaky_relu},
    {"pow", power},
    {.type = "relu", .op_type = "Relu"},
    {"relu6", relu6},
    {"scale", affine},
    {.type = "sigmoid", .op_type = "Sigmoid"},
    {.type = "sqrt", .op_type = "Sqrt"},
    {.type = "tanh", .op_type = "Tanh"},
};

}  // namespace

bool is_activation(std::string_view type) {
  return std::ranges::count(kActivations, type, &Activation::type) > 0;
}

Variable* activate(Builder& add, std::string_view type, Variable* x, Settings& settings) {
  const Activation& found = *std::ranges::find(kActivations, type, &Activation::type);
  return found.function != nullptr ? found.function(add, x, settings) : add(found.op_type, {x});
}

Variable* activate_convolution(Step& step, Variable* x) {
  Settings& settings = step.settings;
  Builder& add = step.add;
  settings.ignore({"fuse_alpha", "fuse_beta"});
  const float top = settings.real("fuse_brelu_threshold", 6);
  const float slope = settings.real("leaky_relu_alpha", kUsualSlope);
  const float offset = settings.real("hard_swish_offset", 3);
  const float threshold = settings.real("hard_swish_threshold", 6);
  const float scale = settings.real("hard_swish_scale", 6);
  const Json& named = settings["act_type"];
  const bool has_relu = settings.flag("fuse_relu");
  require(!settings.flag("with_act") || has_relu || !named.is_off(),
          "\"with_act\" is set, but \"act_type\" is not");
  if (has_relu) return add("Relu", {x});
  if (named.is_off()) return x;

  // The converter repeats the activation in "fuse_opt", but it must be applied only once.
  step.applied = named.string();
  const Json& copy = settings["fuse_opt"][step.applied];
  if (!copy.is_off()) return activate_alone(add, copy, x);
  switch (settings.choice("act_type", {"relu", "relu6", "leaky_relu", "hard_swish"})) {
    case 0:
      return add("Relu", {x});
    case 1:
      return clip(add, x, top);
    case 2:
      return add("LeakyRelu", {x}, {{"alpha", slope}});
    default:
      return hard_swish(add, x, offset, threshold, scale);
  }
}

Variable* activate_fused(Step& step, Variable* x) {
  const Json& fused = step.settings["fuse_opt"];
  require(fused.is_off() || fused.kind == Json::Kind::Object, "\"fuse_opt\" must be an object");
  for (const Json& entry : fused.items) {
    if (entry.key != step.applied) x = activate_alone(step.add, entry, x);
  }
  return x;
}

}  // namespace ferrule::paddlejs
