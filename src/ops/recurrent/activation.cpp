#include "ops/recurrent/activation.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace ferrule::ops {
namespace {

struct KnownActivation {
  std::string_view name;
  int parameter_count;
  GateActivation defaults;
};

using GateKind = GateActivation::Kind;

constexpr std::array<KnownActivation, 11> kKnownActivations{{
    {"Relu", 0, {GateKind::Relu}},
    {"Tanh", 0, {GateKind::Tanh}},
    {"Sigmoid", 0, {GateKind::Sigmoid}},
    {"Affine", 2, {GateKind::Affine, 1, 0}},
    {"LeakyRelu", 1, {GateKind::LeakyRelu, 0.01F}},
    {"ThresholdedRelu", 1, {GateKind::ThresholdedRelu, 1}},
    {"ScaledTanh", 2, {GateKind::ScaledTanh, 1, 1}},
    {"HardSigmoid", 2, {GateKind::HardSigmoid, 0.2F, 0.5F}},
    {"Elu", 1, {GateKind::Elu, 1}},
    {"Softsign", 0, {GateKind::Softsign}},
    {"Softplus", 0, {GateKind::Softplus}},
}};

/// Exporters differ in how they capitalise the names.
const KnownActivation& find_activation(std::string_view name) {
  const auto alike = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  for (const KnownActivation& known : kKnownActivations) {
    if (std::equal(name.begin(), name.end(), known.name.begin(), known.name.end(), alike)) {
      return known;
    }
  }
  fail(ErrorKind::Unsupported, "the activation \"{}\" is not supported", name);
}

}  // namespace

template <class T>
T GateActivation::operator()(T x) const {
  switch (kind) {
    case Kind::Relu:
      return std::max<T>(x, 0);
    case Kind::Tanh:
      return std::tanh(x);
    case Kind::Sigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::Affine:
      return alpha * x + beta;
    case Kind::LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::ThresholdedRelu:
      return x <= alpha ? 0 : x;
    case Kind::ScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::HardSigmoid:
      return std::clamp<T>(alpha * x + beta, 0, 1);
    case Kind::Elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::Softsign:
      return x / (1 + std::abs(x));
    case Kind::Softplus:
      break;
  }
  return std::max<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
}

template float GateActivation::operator()(float) const;
template double GateActivation::operator()(double) const;

std::vector<GateActivation> read_activations(const ir::Attributes& attributes,
                                             std::span<const std::string_view> defaults,
                                             size_t directions) {
  const std::vector<std::string>& names = attributes.texts("activations");
  const std::vector<float>& alphas = attributes.reals("activation_alpha");
  const std::vector<float>& betas = attributes.reals("activation_beta");
  const size_t count = defaults.size() * directions;
  // Some files list those of two directions although they have one.
  require(names.empty() || names.size() == count || names.size() == 2 * defaults.size(),
          "it needs {} activations, but has {}", count, names.size());
  std::vector<GateActivation> activations;
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  for (size_t i = 0; i < count; ++i) {
    const KnownActivation& known =
        find_activation(names.empty() ? defaults[i % defaults.size()] : names[i]);
    GateActivation& activation = activations.emplace_back(known.defaults);
    if (known.parameter_count >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (known.parameter_count >= 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

}  // namespace ferrule::ops
