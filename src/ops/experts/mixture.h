// A mixture of experts, as the reference kernel of MoE and QMoE and the CPU's step both compute it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/thread_pool.h"
#include "ops/experts/projection.h"
#include "ops/experts/routing.h"
#include "ops/operator.h"

namespace ferrule::ops {

/// What lies between an expert's layers: a function of the gate, times the linear part if there is
/// one.
struct ExpertActivation {
  enum class Kind : uint8_t { Relu, Gelu, Silu, Identity, Relu2, SwiGlu, GeGlu };
  /// Whether fc1 gives the linear part as well as the gate, and in which order.
  enum class Fusion : uint8_t { None, Interleaved, Concatenated };

  Kind kind;
  Fusion fusion;
  // These belong to SwiGLU.
  float alpha;
  float beta;
  float limit;
  bool limits_after_activation;

  float operator()(float gate, float linear) const;
};

/// One node, with concrete shapes. Each expert runs only on the tokens that are routed to it, and a
/// token's results are added in the order of the experts, so they do not depend on the batch or the
/// threads.
struct Mixture {
  /// The dot products of `x` with `columns` rows of `b`, which start `step` apart.
  using Gemv = void (*)(const float* x, const float* b, int64_t step, int64_t depth,
                        int64_t columns, float* y);

  struct Work {
    const float* x;
    const float* logits;
    /// QMoE's router_weights, or null.
    const float* route_weights;
    InputData data;
    float* y;
    std::byte* scratch;
    /// buffer_floats() for each thread of the team.
    float* buffers;
    Team& team;
    Gemv gemv;
  };

  uint64_t scratch_bytes() const;
  int64_t buffer_floats() const;
  void run(const Work& work) const;

  int64_t tokens;
  int64_t experts;
  Router router;
  ExpertActivation activation;
  ExpertProjection fc1;
  ExpertProjection fc2;
  std::optional<ExpertProjection> fc3;
};

/// The input of QMoE that holds router_weights.
constexpr size_t kRouteWeightsInput = 14;

/// The mixture of a MoE or QMoE operator whose shape rule has run on concrete shapes.
Mixture mixture_of(const Operator& op, const Inference& rule);

}  // namespace ferrule::ops
