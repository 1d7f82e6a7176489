// The functions that a recurrent layer's gates may use.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/attributes.h"

namespace ferrule::ops {

struct GateActivation {
  enum class Kind : uint8_t {
    Relu,
    Tanh,
    Sigmoid,
    Affine,
    LeakyRelu,
    ThresholdedRelu,
    ScaledTanh,
    HardSigmoid,
    Elu,
    Softsign,
    Softplus,
  };

  Kind kind;
  float alpha;
  float beta;

  template <class T>
  T operator()(T x) const;
};

/// The functions of each direction in turn, from the attributes activations, activation_alpha and
/// activation_beta. `defaults` names those of one direction.
std::vector<GateActivation> read_activations(const ir::Attributes& attributes,
                                             std::span<const std::string_view> defaults,
                                             size_t directions);

}  // namespace ferrule::ops
