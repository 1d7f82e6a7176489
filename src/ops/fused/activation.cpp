#include "ops/fused/activation.h"

#include <algorithm>
#include <array>
#include <limits>

namespace ferrule::ops {
namespace {

using Kind = Activation::Kind;

// Indexed by Kind.
constexpr std::array<std::string_view, 23> kActivationNames{
    "Identity", "Clip",     "LeakyRelu", "HardSigmoid", "HardSwish", "Sigmoid",    "Swish", "Tanh",
    "Gelu",     "GeluTanh", "Erf",       "Exp",         "Sqrt",      "Reciprocal", "Neg",   "Abs",
    "Square",   "Elu",      "Softplus",  "Mish",        "Log",       "Sin",        "Cos"};

std::optional<Kind> kind_named(std::string_view name) {
  const auto* found = std::find(kActivationNames.begin(), kActivationNames.end(), name);
  if (found == kActivationNames.end()) return std::nullopt;
  return static_cast<Kind>(found - kActivationNames.begin());
}

std::optional<Activation> clip_of(const ir::Node& node,
                                  FunctionRef<std::optional<float>(size_t)> scalar) {
  using Limits = std::numeric_limits<float>;
  if (node.opset < 11) {
    return Activation{Kind::Clip, node.attributes.real("min", Limits::lowest()),
                      node.attributes.real("max", Limits::max())};
  }
  const std::optional<float> low = node.input(1) == nullptr ? -Limits::infinity() : scalar(1);
  const std::optional<float> high = node.input(2) == nullptr ? Limits::infinity() : scalar(2);
  if (!low || !high || !(*low <= *high)) return std::nullopt;
  return Activation{Kind::Clip, *low, *high};
}

}  // namespace

std::optional<Activation> activation_of(const ir::Node& node,
                                        FunctionRef<std::optional<float>(size_t)> scalar) {
  if (!node.domain.empty()) return std::nullopt;
  if (node.is("Relu")) return Activation{Kind::Clip, 0, std::numeric_limits<float>::infinity()};
  if (node.is("Clip")) return clip_of(node, scalar);
  if (node.is("Pow")) {
    return scalar(1) == 2 ? std::optional(Activation{Kind::Square}) : std::nullopt;
  }
  const std::optional<Kind> kind = kind_named(node.op_type);
  if (!kind || kind == Kind::None) return std::nullopt;
  const ir::Attributes& attributes = node.attributes;
  switch (*kind) {
    case Kind::LeakyRelu:
      return Activation{*kind, attributes.real("alpha", 0.01F)};
    case Kind::HardSigmoid:
      return Activation{*kind, attributes.real("alpha", 0.2F), attributes.real("beta", 0.5F)};
    case Kind::Swish:
    case Kind::Elu:
      return Activation{*kind, attributes.real("alpha", 1)};
    case Kind::Gelu:
      return Activation{attributes.text("approximate", "") == "tanh" ? Kind::GeluTanh : *kind};
    default:
      return Activation{*kind};
  }
}

std::vector<std::string> activation_types() {
  std::vector<std::string> types(kActivationNames.begin() + 1, kActivationNames.end());
  types.insert(types.end(), {"Relu", "Pow"});
  return types;
}

std::string_view name_of(Kind kind) { return kActivationNames.at(static_cast<size_t>(kind)); }

Kind activation_named(std::string_view name) {
  const std::optional<Kind> kind = kind_named(name);
  if (!kind) fail(ErrorKind::InvalidModel, "\"{}\" is not an activation", name);
  return *kind;
}

Activation read_activation(const ir::Attributes& attributes, const std::string& prefix) {
  return {activation_named(attributes.text(prefix + "activation", name_of(Kind::None))),
          attributes.real(prefix + "alpha", 0), attributes.real(prefix + "beta", 0)};
}

ir::Attributes activation_attributes(const Activation& activation, const std::string& prefix) {
  return {{prefix + "activation", std::string(name_of(activation.kind))},
          {prefix + "alpha", activation.alpha},
          {prefix + "beta", activation.beta}};
}

Variable* apply_activation(Builder& add, const Activation& activation, Variable* x) {
  const std::string_view name = name_of(activation.kind);
  switch (activation.kind) {
    case Kind::None:
      return x;
    case Kind::Clip:
      return add(name, {x, add.scalar(activation.alpha, x->fact.type),
                        add.scalar(activation.beta, x->fact.type)});
    case Kind::LeakyRelu:
    case Kind::Swish:
    case Kind::Elu:
      return add(name, {x}, {{"alpha", activation.alpha}});
    case Kind::HardSigmoid:
      return add(name, {x}, {{"alpha", activation.alpha}, {"beta", activation.beta}});
    case Kind::GeluTanh:
      return add("Gelu", {x}, {{"approximate", std::string("tanh")}});
    case Kind::Square:
      return add("Mul", {x, x});
    default:
      return add(name, {x});
  }
}

}  // namespace ferrule::ops
