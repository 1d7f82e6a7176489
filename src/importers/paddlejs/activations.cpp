// Operators of one element, alone or fused onto another's result.
#include <algorithm>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

constexpr float kUsualSlope = 0.02F;

Term clip(Builder& add, Term x, float top) {
  return add("Clip", {x, add.scalar(0), add.scalar(top)});
}

Term hard_swish(Builder& add, Term x, float offset, float threshold, float scale) {
  if (offset == 3 && threshold == 6 && scale == 6) return add("HardSwish", {x});
  Term gate = clip(add, add("Add", {x, add.scalar(offset)}), threshold);
  return add("Div", {add("Mul", {x, gate}), add.scalar(scale)});
}

Term times(Builder& add, Term x, float factor) {
  return factor == 1 ? x : add("Mul", {x, add.scalar(factor)});
}

Term plus(Builder& add, Term x, float bias) {
  return bias == 0 ? x : add("Add", {x, add.scalar(bias)});
}

Term activate_alone(Builder& add, const Json& entry, Term x) {
  if (!is_activation(entry.key)) {
    fail(ErrorKind::Unsupported, "\"{}\" is not supported in \"fuse_opt\"", entry.key);
  }
  Settings settings(entry);
  Term y = activate(add, entry.key, x, settings);
  settings.refuse_the_rest();
  return y;
}

}  // namespace

bool is_activation(std::string_view type) {
  constexpr std::string_view kTypes[] = {"dropout",    "exp",     "hard_sigmoid", "hard_swish",
                                         "leaky_relu", "pow",     "relu",         "relu6",
                                         "scale",      "sigmoid", "sqrt",         "tanh"};
  return std::ranges::find(kTypes, type) != std::end(kTypes);
}

Term activate(Builder& add, std::string_view type, Term x, Settings& settings) {
  if (type == "relu6") return clip(add, x, settings.real("threshold", 6));
  if (type == "pow") return add("Pow", {x, add.scalar(settings.real("factor", 2))});
  if (type == "leaky_relu") {
    return add("LeakyRelu", {x}, {{"alpha", settings.real("alpha", kUsualSlope)}});
  }
  if (type == "hard_sigmoid") {
    return add("HardSigmoid", {x},
               {{"alpha", settings.real("slope", 0.2F)}, {"beta", settings.real("offset", 0.5F)}});
  }
  if (type == "hard_swish") {
    return hard_swish(add, x, settings.real("offset", 3), settings.real("threshold", 6),
                      settings.real("scale", 6));
  }
  if (type == "scale") {
    const float factor = settings.real("scale", 1);
    const float bias = settings.real("bias", 0);
    return settings.flag("bias_after_scale", true) ? plus(add, times(add, x, factor), bias)
                                                   : times(add, plus(add, x, bias), factor);
  }
  if (type == "dropout") {
    settings.ignore({"fix_seed", "seed"});
    const float kept = 1 - settings.real("dropout_prob", 0.5F);
    const bool is_scaled = settings["dropout_implementation"].text == "downgrade_in_infer";
    return is_scaled ? times(add, x, kept) : x;
  }
  // ONNX has the rest under the same names.
  std::string name(type);
  name[0] = static_cast<char>(name[0] - 'a' + 'A');
  return add(name, {x});
}

Term activate_convolution(Step& step, Term x) {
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

  // The converter copies the activation there, and it is meant once.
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

Term activate_fused(Step& step, Term x) {
  const Json& fused = step.settings["fuse_opt"];
  require(fused.is_off() || fused.kind == Json::Kind::Object, "\"fuse_opt\" must be an object");
  for (const Json& entry : fused.items) {
    if (entry.key != step.applied) x = activate_alone(step.add, entry, x);
  }
  return x;
}

}  // namespace ferrule::paddlejs
